#include "agent/core/loader.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "agent/core/system.h"
#include "format/ring_messages.h"
#include "unwind/cfi.h"

enum { MAX_SEGMENTS = 32, MAX_LIBRARIES = 1 << 14, FINGERPRINT_BYTES = 1024 };

/* The start of glibc's `struct dl_find_object`, which older headers lack, and room for the rest. */
struct found_object {
	uint64_t flags, map_start, map_end;
	struct link_map *link_map;
	uint64_t rest[12];
};

struct segments {
	Elf64_Phdr items[MAX_SEGMENTS];
	size_t count;
};

static int (*find_object)(void *address, struct found_object *found_out);
static uint64_t page_bytes, program_header, vdso_header;

void loader_init(void)
{
	page_bytes = getauxval(AT_PAGESZ);
	program_header = getauxval(AT_PHDR) & -page_bytes;
	vdso_header = getauxval(AT_SYSINFO_EHDR);
	find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
	if (!find_object)
		dlerror(); /* the program must not find this failure there */
}

bool loader_is_slow(void)
{
	return !find_object;
}

/* A library's header lies at its bias. A program that is not relocated has a bias of 0. */
static uint64_t header_of(const struct link_map *library)
{
	return library->l_addr ? library->l_addr : program_header;
}

/* The library that starts closest below `address`. Entries can be freed while they are read. */
static bool search_list(uint64_t address, struct link_map *library_out, uint64_t *header_out)
{
	struct link_map library = { .l_next = _r_debug.r_map };
	*header_out = 0;
	for (unsigned i = 0; library.l_next && i < MAX_LIBRARIES; i++) {
		if (!system_read((uintptr_t)library.l_next, sizeof(library), &library))
			break;
		uint64_t header = header_of(&library);
		if (header <= address && header > *header_out) {
			*header_out = header;
			*library_out = library;
		}
	}
	return *header_out != 0;
}

static bool find_library(uint64_t address, struct link_map *library_out, uint64_t *header_out)
{
	if (!find_object)
		return search_list(address, library_out, header_out);
	struct found_object found;
	if (find_object((void *)address, &found) !=
	    0) /* it learns of a library once that is ready */
		return _r_debug.r_state != RT_CONSISTENT &&
		       search_list(address, library_out, header_out);
	if (!system_read((uintptr_t)found.link_map, sizeof(*library_out), library_out))
		return false;
	/* A program with gaps between its segments is found one segment at a time. */
	*header_out = found.link_map == _r_debug.r_map ? program_header : found.map_start;
	return true;
}

bool loader_find_library(uint64_t address, struct link_map *library_out)
{
	uint64_t header_address;
	return find_library(address, library_out, &header_address);
}

static bool read_segments(uint64_t header_address, Elf64_Ehdr *header_out,
			  struct segments *segments_out)
{
	if (!system_read(header_address, sizeof(*header_out), header_out) ||
	    memcmp(header_out->e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	segments_out->count = MIN(header_out->e_phnum, MAX_SEGMENTS);
	return system_read(header_address + header_out->e_phoff,
			   segments_out->count * sizeof(Elf64_Phdr), segments_out->items);
}

static const Elf64_Phdr *segment_at(const struct segments *segments, uint64_t vaddr)
{
	for (size_t i = 0; i < segments->count; i++) {
		const Elf64_Phdr *segment = &segments->items[i];
		if (segment->p_type == PT_LOAD && vaddr - segment->p_vaddr < segment->p_memsz)
			return segment;
	}
	return NULL;
}

static size_t read_code(const struct unwind_table *table, uint64_t vaddr, size_t size_bytes,
			uint8_t *bytes_out)
{
	const struct loaded_code *code = (const struct loaded_code *)table;
	uint64_t address = code->bias + vaddr;
	if (address < code->start || address >= code->end)
		return 0;
	size_bytes = MIN(size_bytes, code->end - address);
	return system_read(address, size_bytes, bytes_out) ? size_bytes : 0;
}

/* The rules are read in place: a library stays loaded while a stack has frames in it. */
static void find_rules(const struct segments *segments, struct loaded_code *code)
{
	for (size_t i = 0; i < segments->count; i++) {
		const Elf64_Phdr *segment = &segments->items[i];
		uint8_t head[32];
		if (segment->p_type != PT_GNU_EH_FRAME ||
		    !system_read(code->bias + segment->p_vaddr, MIN(segment->p_memsz, sizeof(head)),
				 head))
			continue;
		struct unwind_table table = code->table;
		table.header = head; /* of which only the fields before the index are read here */
		table.header_bytes = segment->p_memsz;
		table.header_vaddr = segment->p_vaddr;
		if (!cfi_frames_vaddr(&table, &table.frames_vaddr))
			return;
		const Elf64_Phdr *holder = segment_at(segments, table.frames_vaddr);
		if (!holder)
			return;
		table.header = (const uint8_t *)(code->bias + table.header_vaddr);
		table.frames = (const uint8_t *)(code->bias + table.frames_vaddr);
		table.frames_bytes = holder->p_vaddr + holder->p_memsz - table.frames_vaddr;
		code->table = table;
	}
}

/* Of the file's name and first bytes, which hold its layout and usually its build id. */
static uint64_t fingerprint_of(uint64_t start, const uint64_t *words, const char *name)
{
	uint64_t hash = start;
	for (size_t i = 0; i < FINGERPRINT_BYTES / 8; i++)
		hash = (hash << 5 | hash >> 59) + hash_u64(words[i] + i);
	for (size_t i = 0; i + 1 < FINGERPRINT_BYTES && name[i]; i++)
		hash = hash * 257 + (uint8_t)name[i];
	return hash | 1;
}

static uint64_t take_fingerprint(const struct loaded_code *code, bool *is_agent_out)
{
	uint64_t words[FINGERPRINT_BYTES / 8];
	char name[FINGERPRINT_BYTES];
	if (!system_read(code->header_address, sizeof(words), words))
		return 0;
	system_read_text(code->name_address, sizeof(name), name);
	const char *base = system_base_name(name);
	*is_agent_out = strlen(base) > strlen(RING_LIBRARY_PREFIX) &&
			memcmp(base, RING_LIBRARY_PREFIX, strlen(RING_LIBRARY_PREFIX)) == 0;
	return fingerprint_of(code->start, words, name);
}

enum loader_result loader_find(uint64_t address, struct loaded_code *code_out)
{
	struct link_map library;
	uint64_t header_address;
	Elf64_Ehdr header;
	struct segments segments;
	if (!find_library(address, &library, &header_address) ||
	    !read_segments(header_address, &header, &segments))
		return LOADER_UNKNOWN;
	const Elf64_Phdr *segment = segment_at(&segments, address - library.l_addr);
	if (!segment)
		return LOADER_UNKNOWN;
	if (!(segment->p_flags & PF_X))
		return LOADER_DATA;

	uint64_t start = library.l_addr + segment->p_vaddr;
	*code_out = (struct loaded_code){
		.table = { .read_code = read_code, .entry_vaddr = header.e_entry },
		.start = start & -page_bytes,
		.end = align_up(start + segment->p_memsz, page_bytes),
		.bias = library.l_addr,
		.file_offset = segment->p_offset & -page_bytes,
		.header_address = header_address,
		.name_address = (uintptr_t)library.l_name,
	};
	find_rules(&segments, code_out);
	code_out->fingerprint = take_fingerprint(code_out, &code_out->is_agent);
	return code_out->fingerprint ? LOADER_CODE : LOADER_UNKNOWN;
}

bool loader_still_has(const struct loaded_code *code)
{
	if (code->header_address == program_header)
		return true;
	/* What the loader lists can be read in place, like its rules, unless it is at work. */
	struct found_object found;
	if (find_object && find_object((void *)code->start, &found) == 0 &&
	    found.map_start == code->header_address && _r_debug.r_state == RT_CONSISTENT)
		return fingerprint_of(code->start, (const uint64_t *)found.map_start,
				      found.link_map->l_name) == code->fingerprint;
	bool is_agent;
	return take_fingerprint(code, &is_agent) == code->fingerprint;
}

static int read_counters(struct dl_phdr_info *info, size_t size_bytes, void *epoch_out)
{
	(void)size_bytes;
	*(uint64_t *)epoch_out = info->dlpi_adds + info->dlpi_subs;
	return 1;
}

static atomic_ullong last_counters = 1, unloads;

uint64_t loader_known_epoch(void)
{
	return atomic_load(&last_counters) + (atomic_load(&unloads) << 20);
}

uint64_t loader_epoch(void)
{
	uint64_t counters = 0;
	dl_iterate_phdr(read_counters, &counters);
	if (counters != atomic_load(&last_counters))
		atomic_store(&last_counters, counters);
	return counters + (atomic_load(&unloads) << 20);
}

/* Also before, as another thread may load a library in its place before this one returns. */
EXPORT int dlclose(void *library)
{
	static void *_Atomic next;
	atomic_fetch_add(&unloads, 1);
	int result = NEXT(dlclose, next)(library);
	atomic_fetch_add(&unloads, 1);
	return result;
}

static void find_build_id(const struct loaded_code *code, struct message_mapping *mapping)
{
	Elf64_Ehdr header;
	struct segments segments;
	if (!read_segments(code->header_address, &header, &segments))
		return;
	for (size_t i = 0; i < segments.count; i++) {
		const Elf64_Phdr *segment = &segments.items[i];
		uint8_t bytes[512];
		struct cursor notes = cursor_over(bytes, MIN(segment->p_memsz, sizeof(bytes)));
		if (segment->p_type != PT_NOTE || segment->p_align > 4 ||
		    !system_read(code->bias + segment->p_vaddr, cursor_left(&notes), bytes))
			continue;
		for (Elf64_Nhdr note; cursor_read(&notes, sizeof(note), &note);) {
			const char *owner = cursor_take(&notes, align_up(note.n_namesz, 4));
			const void *id = cursor_take(&notes, align_up(note.n_descsz, 4));
			if (!id || note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 ||
			    memcmp(owner, "GNU", 4) != 0 ||
			    note.n_descsz > sizeof(mapping->build_id))
				continue;
			mapping->build_id_bytes = note.n_descsz;
			memcpy(mapping->build_id, id, note.n_descsz);
		}
	}
}

static bool read_link(const char *link, char *path_out)
{
	long length = syscall(SYS_readlinkat, AT_FDCWD, link, path_out, PATH_MAX - 1);
	path_out[MAX(length, 0)] = 0;
	return length > 0;
}

/* The kernel's name is absolute and has no links in it; the loader's is as the program gave it. */
static void find_path(const struct loaded_code *code, char *path_out)
{
	char link[64], *end = system_append(link, link + sizeof(link), "/proc/self/map_files/");
	end = system_append_number(end, link + sizeof(link), code->start, 16);
	end = system_append(end, link + sizeof(link), "-");
	system_append_number(end, link + sizeof(link), code->end, 16);
	if (code->header_address == vdso_header) {
		system_append(path_out, path_out + PATH_MAX, "[vdso]");
		return;
	}
	if (read_link(link, path_out) ||
	    (code->header_address == program_header && read_link("/proc/self/exe", path_out)))
		return;
	uint64_t name =
		code->header_address == program_header ? getauxval(AT_EXECFN) : code->name_address;
	system_read_text(name, PATH_MAX, path_out);
	if (path_out[0] == '/' || syscall(SYS_getcwd, path_out, PATH_MAX / 2) <= 0)
		return;
	end = system_append(path_out + strlen(path_out), path_out + PATH_MAX, "/");
	system_read_text(name, path_out + PATH_MAX - end, end);
}

static bool send_mapping(struct ring_writer *writer, const struct message_mapping *mapping,
			 const char *path)
{
	size_t path_bytes = strlen(path) + 1;
	struct message_mapping *message =
		ring_reserve(writer, MESSAGE_MAPPING, sizeof(*message) + path_bytes, false);
	if (!message)
		return false;
	*message = *mapping;
	memcpy(message + 1, path, path_bytes);
	ring_commit(writer);
	return true;
}

bool loader_describe(const struct loaded_code *code, struct ring_writer *writer)
{
	struct message_mapping mapping = { code->start, code->end,
					   .file_offset = code->file_offset };
	char path[PATH_MAX];
	find_build_id(code, &mapping);
	find_path(code, path);
	struct stat status;
	if (!mapping.build_id_bytes && syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0)
		mapping.inode = status.st_ino;
	return send_mapping(writer, &mapping, path);
}

bool loader_describe_generated(uint64_t start, uint64_t end, struct ring_writer *writer)
{
	return send_mapping(writer, &(struct message_mapping){ .start = start, .end = end },
			    "//anon");
}

static int describe_library(struct dl_phdr_info *info, size_t size_bytes, void *writer)
{
	(void)size_bytes;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &info->dlpi_phdr[i];
		struct loaded_code code;
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    loader_find(info->dlpi_addr + segment->p_vaddr, &code) == LOADER_CODE)
			loader_describe(&code, writer);
	}
	return 0;
}

void loader_describe_all(struct ring_writer *writer)
{
	dl_iterate_phdr(describe_library, writer);
}
