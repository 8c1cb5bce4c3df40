/*
 * Takes over the CUDA runtime, shared or static, by writing a jump over the start of each of its
 * public functions, which the file's own symbol tables name.
 */
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "emulate/cuda/emulator.h"

extern const struct entry __start_runtime_entries[], __stop_runtime_entries[];

struct function {
	const char *name;
	uint8_t *code;
	size_t size_bytes;
	const struct entry *entry;
};

struct functions {
	struct function *items;
	size_t count, capacity;
};

#if defined(__x86_64__)
enum { JUMP_BYTES = 5 };

/* movabs $argument, %rdi, if there is one; movabs $target, %r11; jmp *%r11 */
static void write_stub(uint8_t *code, void (*target)(void), const void *argument)
{
	if (argument)
		code = mempcpy(mempcpy(code, "\x48\xbf", 2), &argument, sizeof(argument));
	memcpy(mempcpy(mempcpy(code, "\x49\xbb", 2), &target, sizeof(target)),
	       (uint8_t[]){ 0x41, 0xff, 0xe3 }, 3);
}

static void write_jump(uint8_t *code, const uint8_t *target)
{
	int32_t distance = (int32_t)(target - code - JUMP_BYTES);
	memcpy(mempcpy(code, "\xe9", 1), &distance, sizeof(distance));
}
#elif defined(__aarch64__)
enum { JUMP_BYTES = 4 };

/* bti c; ldr x16, target; ldr x0, argument, or nop; br x16 */
static void write_stub(uint8_t *code, void (*target)(void), const void *argument)
{
	uint32_t words[] = { 0xd503245f, 0x58000070, argument ? 0x58000080 : 0xd503201f,
			     0xd61f0200 };
	memcpy(mempcpy(mempcpy(code, words, sizeof(words)), &target, sizeof(target)), &argument,
	       sizeof(argument));
}

static void write_jump(uint8_t *code, const uint8_t *target)
{
	uint32_t word = 0x14000000 | ((uint32_t)((target - code) / 4) & 0x3ffffff);
	memcpy(code, &word, sizeof(word));
}
#endif

void takeover_refuse(const char *name)
{
	emulator_stop("the emulator does not support %s()", name);
}

void takeover_write_refusal(uint8_t *code, const char *name)
{
	write_stub(code, (void (*)(void))takeover_refuse, name);
}

static struct err *list_functions(Elf *elf, uint64_t bias, struct functions *functions)
{
	Elf_Scn *table = NULL;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || (header.sh_type == SHT_DYNSYM && !table)))
			table = section;
	Elf_Data *data = table && gelf_getshdr(table, &header) ? elf_getdata(table, NULL) : NULL;
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_shndx ||
		    symbol.st_size < JUMP_BYTES)
			continue;
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		if (name && (strncmp(name, "cuda", 4) == 0 || strncmp(name, "__cuda", 6) == 0) &&
		    !strchr(name, '.'))
			TRY(vec_push(functions,
				     (struct function){ name, (uint8_t *)(bias + symbol.st_value),
							symbol.st_size, NULL }));
	}
	return NULL;
}

static bool has(const struct functions *functions, const char *name)
{
	VEC_FOR(function, functions)
		if (strcmp(function->name, name) == 0)
			return true;
	return false;
}

static const struct entry *entry_named(const char *name, size_t length, unsigned version)
{
	for (const struct entry *entry = __start_runtime_entries; entry < __stop_runtime_entries;
	     entry++)
		if (strncmp(entry->name, name, length) == 0 && !entry->name[length] &&
		    version >= entry->oldest && version <= entry->newest)
			return entry;
	return NULL;
}

static const struct entry *entry_for(const char *name, unsigned version)
{
	const struct entry *entry = entry_named(name, strlen(name), version);
	const char *suffix = strstr(name, "_pt");
	return entry || !suffix ? entry : entry_named(name, suffix - name, version);
}

static struct err *patch(struct functions *functions)
{
	unsigned version = has(functions, "cudaGetDeviceProperties_v2") ? 12
			   : has(functions, "cudaThreadSynchronize")	? 11
									: 13;
	emulator.runtime_version = version;
	/* The runtime is one piece. Outside it, such names are the program's own functions. */
	uint8_t *start = (uint8_t *)UINTPTR_MAX, *end = NULL;
	struct function roomiest = { 0 };
	VEC_FOR(function, functions) {
		if (!(function->entry = entry_for(function->name, version)))
			continue;
		start = MIN(start, function->code);
		end = MAX(end, function->code + function->size_bytes);
		roomiest = function->size_bytes > roomiest.size_bytes ? *function : roomiest;
	}
	uint8_t *pages = (uint8_t *)((uintptr_t)start & -(uintptr_t)getpagesize());
	if (mprotect(pages, end - pages, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
		return err_os(errno, "cannot take over the CUDA runtime");
	size_t used = TAKEOVER_STUB_BYTES;
	VEC_FOR(function, functions) {
		if (!function->entry &&
		    (function->code < start || function->code >= end || *function->name == '_'))
			continue;
		uint8_t *stub = function->code;
		/* No function's body is needed any more, so a long one has room for a short one's
		 * stub. */
		if (function->size_bytes < TAKEOVER_STUB_BYTES &&
		    used + TAKEOVER_STUB_BYTES <= roomiest.size_bytes) {
			write_jump(function->code, stub = roomiest.code + used);
			used += TAKEOVER_STUB_BYTES;
		} else if (function->size_bytes < TAKEOVER_STUB_BYTES) {
			return err_new(ERR_UNSUPPORTED, "cannot take over %s()", function->name);
		}
		if (function->entry)
			write_stub(stub, function->entry->function, NULL);
		else
			takeover_write_refusal(stub, mem_strdup(function->name) ?: "a function");
	}
	mprotect(pages, end - pages, PROT_READ | PROT_EXEC);
	__builtin___clear_cache((char *)start, (char *)end);
	return NULL;
}

static struct err *scan_file(const char *path, uint64_t bias)
{
	AUTO(fd_release) int fd = io_open(path, O_RDONLY);
	AUTO(vec_deinit) struct functions functions = { 0 };
	Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
	struct err *err = elf ? list_functions(elf, bias, &functions) : NULL;
	if (!err && has(&functions, "__cudaRegisterFatBinary"))
		err = patch(&functions);
	elf_end(elf);
	return err;
}

/* The loader's lock keeps other threads out of this. */
static int visit(struct dl_phdr_info *file, size_t size_bytes IGNORED, void *err)
{
	static struct map seen;
	static unsigned long long unloads;
	uint64_t key = (uintptr_t)file->dlpi_phdr;
	/* After an unload, another file may have the same address. Patching again does no harm. */
	if (file->dlpi_subs != unloads) {
		map_deinit(&seen);
		seen = (struct map){ 0 };
		unloads = file->dlpi_subs;
	}
	if (!map_get(&seen, key)) {
		err_keep_first(err, map_put(&seen, key, true));
		err_keep_first(err, scan_file(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe",
					      file->dlpi_addr));
	}
	return 0;
}

void takeover_scan(void)
{
	int saved = errno;
	struct err *err = NULL;
	elf_version(EV_CURRENT);
	dl_iterate_phdr(visit, &err);
	if (err)
		emulator_stop("%s", err_message(err));
	errno = saved;
}

/* Every file calls this hook of gprof's, if there is one, before its constructors register kernels.
 */
__attribute__((visibility("default"))) void __gmon_start__(void);
void __gmon_start__(void)
{
	takeover_scan();
}
