#include "agent/core/mpi_watch.h"

#include "agent/core/exports.h"
#include "agent/core/session.h"
#include "agent/core/system.h"
#include "format/mpi_keys.h"
#include "format/schema.h"

struct search {
	uint64_t loads; /* the loader's count, as of the last search */
	bool has_begun, has_mpi;
	struct dl_phdr_info library;
};

static atomic_bool is_watching;
static _Atomic uint64_t searched_loads;

/* Stubs seldom have the profiling interface, and never all of this. */
static int inspect(struct dl_phdr_info *library, size_t size_bytes, void *context)
{
	(void)size_bytes;
	struct search *search = context;
	if (!search->has_begun && library->dlpi_adds == search->loads)
		return 1;
	search->has_begun = true;
	search->loads = library->dlpi_adds;
	search->has_mpi = exports_find(library, "PMPI_Init") && exports_find(library, "PMPI_Send");
	search->library = *library;
	return search->has_mpi;
}

static void load_part(const struct dl_phdr_info *library)
{
	char path[PATH_MAX];
	system_append(path, path + sizeof(path), session.area->control.names.library);
	system_append((char *)system_base_name(path), path + sizeof(path), RING_MPI_LIBRARY);
	void *part = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	void (*start)(const struct dl_phdr_info *) = part ? dlsym(part, "warpline_mpi") : NULL;
	if (start)
		start(library);
	else if (session_guest())
		session_send_note(NOTE_NOT_MEASURED, NOTE_MPI_CALLS, dlerror(),
				  "install Warpline again");
}

static void look(void)
{
	if (!atomic_load(&is_watching))
		return;
	KEEP_ERRNO;
	struct search search = { .loads = atomic_load(&searched_loads) };
	dl_iterate_phdr(inspect, &search);
	atomic_store(&searched_loads, search.loads);
	if (search.has_mpi && atomic_exchange(&is_watching, false) && session_is_open())
		load_part(&search.library);
}

void mpi_watch_start(void)
{
	atomic_store(&is_watching, !session.area->control.skips_mpi);
	look();
}

/*
 * glibc's start-up code in every library calls this, if it exists, between relocation and the
 * constructors. Wrapping dlopen() instead would change whose search path that uses.
 */
void __gmon_start__(void); /* NOLINT(bugprone-reserved-identifier) */

EXPORT void __gmon_start__(void) /* NOLINT(bugprone-reserved-identifier) */
{
	look();
}
