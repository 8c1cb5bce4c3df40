#include "agent/debug/probe.h"

#include "agent/core/exports.h"
#include "agent/core/system.h"

EXPORT struct probe warpline_probe;

static struct watched {
	const char *signs[2];
	void (*watch)(const struct dl_phdr_info *library);
	atomic_bool is_found;
} watched[] = {
	{ { "PMPI_Init", "PMPI_Send" }, messages_watch, false },
	{ { "cuInit", "cuLaunchKernel" }, launches_watch, false },
};

void *probe_export(const struct dl_phdr_info *library, const char *name)
{
	const Elf64_Sym *symbol = exports_find(library, name);
	return symbol ? (void *)(library->dlpi_addr + symbol->st_value) : NULL;
}

static int inspect(struct dl_phdr_info *library, size_t size_bytes, void *context)
{
	(void)size_bytes;
	static _Atomic uint64_t searched_loads;
	bool *has_begun = context;
	if (!*has_begun &&
	    atomic_exchange(&searched_loads, library->dlpi_adds) == library->dlpi_adds)
		return 1;
	*has_begun = true;
	for (struct watched *item = watched; item < watched + COUNT_OF(watched); item++)
		if (!item->is_found && exports_find(library, item->signs[0]) &&
		    exports_find(library, item->signs[1]) &&
		    !atomic_exchange(&item->is_found, true))
			item->watch(library);
	return 0;
}

static __attribute__((constructor)) void look(void)
{
	KEEP_ERRNO;
	bool has_begun = false;
	dl_iterate_phdr(inspect, &has_begun);
}

/* Every library calls this between its relocation and its constructors; see core/mpi_watch.c. */
void __gmon_start__(void); /* NOLINT(bugprone-reserved-identifier) */

EXPORT void __gmon_start__(void) /* NOLINT(bugprone-reserved-identifier) */
{
	look();
}
