#include "agent/core/binding.h"

#include <limits.h>
#include <link.h>
#include <string.h>

#include "agent/core/loader.h"
#include "agent/core/system.h"

#ifdef __x86_64__
enum { RELOCATION_CALL = R_X86_64_JUMP_SLOT, RELOCATION_ADDRESS = R_X86_64_GLOB_DAT };
#else
enum { RELOCATION_CALL = R_AARCH64_JUMP_SLOT, RELOCATION_ADDRESS = R_AARCH64_GLOB_DAT };
#endif

struct object {
	uint64_t start, end, bias;
	const char *name;
	const Elf64_Dyn *dynamic;
};

/* Looks for the object that holds `address` or, if that is 0, the one at `position`. */
struct object_search {
	uint64_t address;
	size_t position;
	struct object found;
};

/* A function of the library that a caller's relocations already lead to. */
struct witness {
	const char *name;
	uint64_t address;
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern const char __ehdr_start[] __attribute__((visibility("hidden"))),
	etext[] __attribute__((visibility("hidden")));

bool binding_is_agent(const void *address)
{
	return (uintptr_t)address >= (uintptr_t)__ehdr_start &&
	       (uintptr_t)address < (uintptr_t)etext;
}

static int visit_object(struct dl_phdr_info *info, size_t size_bytes, void *context)
{
	(void)size_bytes;
	struct object_search *search = context;
	struct object object = { UINT64_MAX, .bias = info->dlpi_addr, .name = info->dlpi_name };
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &info->dlpi_phdr[i];
		uint64_t start = info->dlpi_addr + segment->p_vaddr;
		if (segment->p_type == PT_DYNAMIC)
			object.dynamic = (const Elf64_Dyn *)start;
		if (segment->p_type == PT_LOAD) {
			object.start = MIN(object.start, start);
			object.end = MAX(object.end, start + segment->p_memsz);
		}
	}
	bool is_found = search->address
				? search->address >= object.start && search->address < object.end
				: search->position-- == 0;
	if (is_found)
		search->found = object;
	return is_found;
}

/* Zeroed if there is none. */
static struct object find_object(uint64_t address, size_t position)
{
	struct object_search search = { .address = address, .position = position };
	dl_iterate_phdr(visit_object, &search);
	return search.found;
}

static uint64_t identity_of(const struct object *object)
{
	uint64_t hash = object->start ^ hash_u64(object->end);
	for (const char *at = object->name; at && *at; at++)
		hash = hash * 257 + (uint8_t)*at;
	return hash;
}

static uint64_t dynamic_value(const struct object *object, int64_t tag)
{
	for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader adds the bias in place, unless the section is read-only. */
static const void *dynamic_table(const struct object *object, int64_t tag)
{
	uint64_t address = dynamic_value(object, tag);
	return (const void *)(address && address < object->bias ? address + object->bias : address);
}

static bool has_prefix(const struct binding_family *family, const char *name)
{
	for (const char *const *prefix = family->prefixes; *prefix; prefix++)
		if (strlen(name) > strlen(*prefix) && memcmp(name, *prefix, strlen(*prefix)) == 0)
			return true;
	return false;
}

/* A call that is yet to be bound still points into the caller. */
static struct witness find_witness(const struct binding_family *family, const struct object *caller)
{
	static const int64_t tables[][2] = { { DT_JMPREL, DT_PLTRELSZ }, { DT_RELA, DT_RELASZ } };
	const Elf64_Sym *symbols = dynamic_table(caller, DT_SYMTAB);
	const char *names = dynamic_table(caller, DT_STRTAB);
	for (size_t i = 0; symbols && names && i < COUNT_OF(tables); i++) {
		const Elf64_Rela *relocations = dynamic_table(caller, tables[i][0]);
		size_t count = dynamic_value(caller, tables[i][1]) / sizeof(*relocations);
		for (size_t k = 0; relocations && k < count; k++) {
			uint64_t type = ELF64_R_TYPE(relocations[k].r_info);
			if (type != RELOCATION_CALL && type != RELOCATION_ADDRESS)
				continue;
			const char *name =
				names + symbols[ELF64_R_SYM(relocations[k].r_info)].st_name;
			uint64_t address =
				*(const uint64_t *)(caller->bias + relocations[k].r_offset);
			if (address && (address < caller->start || address >= caller->end) &&
			    !binding_is_agent((const void *)address) && has_prefix(family, name))
				return (struct witness){ name, address };
		}
	}
	return (struct witness){ 0 };
}

static void *look_up(void *handle, const char *name)
{
	void *function = dlsym(handle, name);
	if (!function)
		dlerror(); /* the program must not find this failure there */
	return binding_is_agent(function) ? NULL : function;
}

static void *open_object(const struct object *object)
{
	void *handle = object->name && *object->name ? dlopen(object->name, RTLD_LAZY | RTLD_NOLOAD)
						     : NULL;
	if (!handle)
		dlerror();
	return handle;
}

/* The lock holds a pid, so that a fork can take over what a thread of its parent held. */
static void lock(struct binding_cache *cache)
{
	int pid = system_pid();
	while (atomic_exchange(&cache->writer_pid, pid) == pid)
		syscall(SYS_sched_yield);
}

static void unlock(struct binding_cache *cache)
{
	atomic_store(&cache->writer_pid, 0);
}

static const struct binding *known_library(struct binding_cache *cache, uint64_t address)
{
	unsigned count = atomic_load(&cache->library_count);
	for (unsigned i = 0; i < count; i++)
		if (address >= cache->libraries[i].start && address < cache->libraries[i].end)
			return &cache->libraries[i];
	return NULL;
}

/* The copy that a search from `handle` finds, or NULL. */
static const struct binding *bind_handle(const struct binding_family *family, void *handle)
{
	struct binding_cache *cache = family->cache;
	uint64_t first = (uintptr_t)look_up(handle, family->names[0]);
	const struct binding *known = known_library(cache, first);
	if (known || !first)
		return known;
	struct object library = find_object(first, 0);
	(void)open_object(&library); /* never closed */
	struct binding binding = { .start = library.start, .end = library.end };
	for (size_t i = 0; i < family->name_count; i++)
		binding.functions[i] = look_up(handle, family->names[i]);

	lock(cache);
	unsigned count = atomic_load(&cache->library_count);
	if (!known_library(cache, first) && count < BINDING_MAX_LIBRARIES) {
		cache->libraries[count] = binding;
		atomic_store(&cache->library_count, count + 1);
	}
	unlock(cache);
	return known_library(cache, first);
}

static const struct binding *bind_object(const struct binding_family *family, struct object object)
{
	void *handle = open_object(&object);
	if (!handle)
		return NULL;
	const struct binding *binding = bind_handle(family, handle);
	dlclose(handle);
	return binding;
}

/* As the loader would now: all global libraries, then the caller's own. */
static const struct binding *bind_caller(const struct binding_family *family,
					 const struct object *caller)
{
	struct witness witness = find_witness(family, caller);
	const struct binding *binding = known_library(family->cache, witness.address);
	if (!binding && witness.name &&
	    (uintptr_t)look_up(RTLD_NEXT, witness.name) != witness.address)
		binding = bind_object(family, find_object(witness.address, 0));
	if (!binding)
		binding = bind_handle(family, RTLD_NEXT);
	if (!binding)
		binding = bind_object(family, *caller);
	/* The caller relies on a library that was loaded beside it, or made a tail call. */
	if (!binding && atomic_load(&family->cache->library_count))
		return family->cache->libraries;
	struct object object;
	for (size_t i = 0; !binding && (object = find_object(0, i)).end; i++)
		binding = bind_object(family, object);
	return binding;
}

const struct binding *binding_search(const struct binding_family *family, const void *caller)
{
	static const struct binding none;
	KEEP_ERRNO;
	struct binding_cache *cache = family->cache;
	struct object object = find_object((uintptr_t)caller, 0);
	const struct binding *binding = bind_caller(family, &object);
	if (!binding)
		return &none;
	uint64_t identity = identity_of(&object);
	if (!object.end) { /* generated code */
		object.start = (uintptr_t)caller & -SYSTEM_LEAST_PAGE_BYTES;
		object.end = object.start + SYSTEM_LEAST_PAGE_BYTES;
	}
	lock(cache);
	unsigned count = atomic_load(&cache->caller_count), at = 0;
	while (at < count &&
	       (cache->callers[at].start != object.start || !atomic_load(&cache->callers[at].end)))
		at++;
	if (at == count && count < BINDING_MAX_CALLERS) {
		cache->callers[count] =
			(struct bound_caller){ object.start, identity, object.end, binding };
		atomic_store(&cache->caller_count, count + 1);
	}
	unlock(cache);
	return binding;
}

void binding_refresh(const struct binding_family *family)
{
	struct binding_cache *cache = family->cache;
	uint64_t epoch = loader_epoch();
	if (atomic_load_explicit(&cache->epoch, memory_order_relaxed) == epoch)
		return;
	unsigned count = atomic_load(&cache->caller_count);
	for (struct bound_caller *known = cache->callers; known < cache->callers + count; known++) {
		struct object object = find_object(known->start, 0);
		if (identity_of(&object) != known->identity)
			atomic_store(&known->end, 0);
	}
	atomic_store_explicit(&cache->epoch, epoch, memory_order_relaxed);
}
