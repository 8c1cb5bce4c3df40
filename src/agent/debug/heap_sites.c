#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "agent/debug/heap.h"

enum owner { OWNER_NOBODY, OWNER_PROGRAM, OWNER_LANGUAGE, OWNER_LIBRARY };

struct search {
	const struct probe_stack *stack;
	enum owner owners[PROBE_FRAMES];
};

static uint32_t library_sites;
static uintptr_t operator_new;
static bool is_direct[PROBE_OWN_SITES];

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes;
}

static enum owner owner_of(const char *path)
{
	static const char *const languages[] = { "libc.so", "libc-",	   "libstdc++",
						 "libc++",  "libgfortran", "libwarpline-debug-",
						 NULL };
	static const char *const vendors[] = { "ld-",	 "libmpi",	"libopen-",  "libpmix",
					       "mca_",	 "libuc",	"libfabric", "libhwloc",
					       "libcu",	 "libnv",	"libnccl",   "libgomp",
					       "libomp", PROBE_LIBRARY, NULL };
	static const char *const folders[] = { "/lib", "/usr/lib", NULL };
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	if (starts_with_any(name, languages))
		return OWNER_LANGUAGE;
	return starts_with_any(name, vendors) || starts_with_any(path, folders) ? OWNER_LIBRARY
										: OWNER_PROGRAM;
}

static int find_owners(struct dl_phdr_info *loaded, size_t size_bytes, void *context)
{
	(void)size_bytes;
	struct search *search = context;
	for (const Elf64_Phdr *segment = loaded->dlpi_phdr;
	     segment < loaded->dlpi_phdr + loaded->dlpi_phnum; segment++)
		for (int i = 0; segment->p_type == PT_LOAD && i < PROBE_FRAMES; i++)
			if (search->stack->returns[i] &&
			    search->stack->returns[i] - loaded->dlpi_addr - segment->p_vaddr <
				    segment->p_memsz)
				search->owners[i] = owner_of(loaded->dlpi_name);
	return 0;
}

enum site_kind site_classify(const struct probe_stack *stack)
{
	enum { OPERATOR_NEW_BYTES = 96 };
	struct search search = { .stack = stack };
	dl_iterate_phdr(find_owners, &search);
	int first = 0;
	while (first < PROBE_FRAMES - 1 && search.owners[first] == OWNER_LANGUAGE)
		first++;
	if (search.owners[first] != OWNER_PROGRAM)
		return SITE_LIBRARY;
	return first == 0 || stack->returns[0] - operator_new < OPERATOR_NEW_BYTES ? SITE_DIRECT
										   : SITE_OWN;
}

enum site_kind site_kind(uint32_t site)
{
	return site >= PROBE_OWN_SITES ? SITE_LIBRARY : is_direct[site] ? SITE_DIRECT : SITE_OWN;
}

/* Holds 1 more than the stack's site, or 0. */
static uint32_t *slot_of(const struct probe_stack *stack)
{
	uint64_t hash = 0;
	for (int i = 0; i < PROBE_FRAMES; i++)
		hash = hash_u64(hash + stack->returns[i]);
	for (;; hash++) {
		uint32_t *slot = &heap_tables->site_slots[hash % HEAP_SITE_SLOTS];
		if (!*slot ||
		    memcmp(&heap_tables->sites[*slot - 1].stack, stack, sizeof(*stack)) == 0)
			return slot;
	}
}

bool site_find(const struct probe_stack *stack, uint32_t *site_out)
{
	const uint32_t *slot = slot_of(stack);
	*site_out = *slot - 1;
	return *slot;
}

/* The last site has no stack, and takes all that find no room. */
uint32_t site_add(const struct probe_stack *stack, enum site_kind kind)
{
	uint32_t *slot = slot_of(stack);
	struct probe_table *own = &warpline_heap_probe.sites;
	if (*slot)
		return *slot - 1;
	uint32_t site = PROBE_SITES - 1;
	if (kind != SITE_LIBRARY && own->count < PROBE_OWN_SITES) {
		site = own->count++;
		is_direct[site] = kind == SITE_DIRECT;
	} else {
		own->dropped += kind != SITE_LIBRARY;
		if (PROBE_OWN_SITES + library_sites == site)
			return site;
		site = PROBE_OWN_SITES + library_sites++;
	}
	heap_tables->sites[site].stack = *stack;
	*slot = site + 1;
	return site;
}

void sites_start(void)
{
	operator_new = (uintptr_t)dlsym(RTLD_DEFAULT, "_Znwm");
	dlerror();
}
