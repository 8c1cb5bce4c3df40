#include "symbols/symbols.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "symbols/guard.h"
#include "symbols/lookup.h"

enum {
	/* A file up to this size is copied, so it can still be read after it has been rewritten. */
	COPY_LIMIT_BYTES = 2 << 20,
	CACHE_LIMIT_BYTES = 24 << 20,
	MAX_COMMENT_BYTES = 4096,
};

static struct elf_file *dwarf_file(struct symbols *symbols)
{
	return symbols->debug.elf ? &symbols->debug : &symbols->program;
}

static bool has_changed(struct symbols *symbols)
{
	symbols->has_changed |=
		(symbols->program.is_mapped && elf_file_changed(&symbols->program)) ||
		elf_file_changed(&symbols->debug) || elf_file_changed(&symbols->shared);
	return symbols->has_changed;
}

static struct err *leave(struct symbols *symbols, struct err *err)
{
	symbols->has_changed |= !guard_leave();
	if (!has_changed(symbols))
		return err;
	err_free(err);
	return err_new(ERR_MALFORMED, "it was rewritten while in use");
}

static struct err *abandon(struct symbols *symbols)
{
	guard_leave();
	symbols->is_abandoned = true;
	return err_no_memory();
}

/* A file that has changed is not read, and what was read while it changed is not used. */
#define RETURN_GUARDED(symbols, call)                                                              \
	do {                                                                                       \
		sigjmp_buf rescue;                                                                 \
		if (sigsetjmp(rescue, 0))                                                          \
			return abandon(symbols);                                                   \
		if ((symbols)->is_abandoned)                                                       \
			return err_no_memory();                                                    \
		guard_enter();                                                                     \
		guard_set_rescue(&rescue);                                                         \
		return leave(symbols, has_changed(symbols) ? NULL : (call));                       \
	} while (0)

static struct err *summarize(struct symbols *symbols, const char *debug_path)
{
	const struct elf_file *program = &symbols->program;
	struct symbols_summary *summary = &symbols->summary;
	memcpy(summary->build_id, program->build_id, sizeof(summary->build_id));
	summary->size_bytes = program->status.st_size;
	summary->modified_ns = clock_timespec_ns(program->status.st_mtim);
	summary->has_dwarf = elf_file_section(dwarf_file(symbols), ".debug_info");
	summary->inflated_bytes = elf_file_inflated_bytes(dwarf_file(symbols)) +
				  elf_file_inflated_bytes(&symbols->shared);
	if (debug_path && !(summary->debug_path = arena_strdup(&symbols->lasting, debug_path)))
		return err_no_memory();

	struct cursor bytes = elf_section_bytes(elf_file_section(dwarf_file(symbols), ".comment"));
	size_t length = MIN(cursor_left(&bytes), (size_t)MAX_COMMENT_BYTES);
	char *comments = arena_copy(&symbols->lasting, bytes.at, length);
	if (!comments)
		return err_no_memory();
	for (size_t i = 0; i < length; i++)
		if (!comments[i])
			comments[i] = '\n';
	summary->comments = comments;
	return NULL;
}

static bool uses_fortran_library(const struct elf_file *file)
{
	const struct elf_section *section = elf_file_section(file, ".dynamic");
	Elf_Data *data = section ? elf_getdata(section->handle, NULL) : NULL;
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		const char *name =
			entry.d_tag == DT_NEEDED
				? elf_strptr(file->elf, section->header.sh_link, entry.d_un.d_val)
				: NULL;
		if (name && !strncmp(name, "libgfortran", 11))
			return true;
	}
	return false;
}

/* Where the code at an address jumps before it does anything else, or 0. */
static uint64_t first_jump(struct symbols *symbols, uint64_t address)
{
	struct instruction first = { .mnemonic = "endbr64" };
	for (; !strcmp(first.mnemonic, "endbr64"); address += first.size_bytes) {
		struct cursor code = elf_file_bytes_at(&symbols->program, address);
		if (!cursor_left(&code))
			return 0;
		symbols->disassembler->decode(symbols->disassembler, code, address, &first);
	}
	return first.kind == INSTRUCTION_JUMP ? first.target : 0;
}

/* Some of the vDSO's entry points are one jump to code that has no symbol. It gets their name. */
static struct err *name_vdso_bodies(struct symbols *symbols)
{
	TRY(frame_bounds_load(&symbols->program, &symbols->bounds));
	symbols->has_bounds = true;
	for (size_t i = 0, count = symbols->table.symbols.count; i < count; i++) {
		struct symbol symbol = symbols->table.symbols.items[i];
		uint64_t target = first_jump(symbols, symbol.extent.start);
		const struct extent *body = extent_find(&symbols->bounds, target);
		if (!body || body->start != target)
			continue;
		symbol.extent = *body;
		TRY(vec_push(&symbols->table.symbols, symbol));
	}
	return NULL;
}

/* Only this machine's code is ever run, and loading the other library would slow each start. */
static struct err *start_disassembler(struct symbols *symbols)
{
	unsigned machine = symbols->program.machine;
#if defined(__aarch64__)
	if (machine != EM_AARCH64)
		return NULL;
	symbols->disassembler = disassembler_new_aarch64();
#else
	if (machine != EM_X86_64 && machine != EM_386)
		return NULL;
	symbols->disassembler = disassembler_new_x86(machine == EM_X86_64);
#endif
	return symbols->disassembler ? NULL : err_no_memory();
}

static struct err *open_files(struct symbols *symbols, int fd, const struct debug_search *search)
{
	int own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (own_fd < 0)
		return err_os(errno, "cannot open it");
	struct elf_file *program = &symbols->program;
	TRY(elf_file_open(own_fd, COPY_LIMIT_BYTES, program));
	symbols->has_changed = elf_file_changed(program);
	symbols->is_fortran = uses_fortran_library(program);
	if (!(symbols->name = arena_strdup(&symbols->lasting, io_base_name(search->path))))
		return err_no_memory();
	TRY(start_disassembler(symbols));

	AUTO(mem_release) char *debug_path = NULL;
	if (!elf_file_section(program, ".debug_info"))
		debug_path = debug_file_find(search, program, &symbols->debug);
	char shared_id[BUILD_ID_TEXT_BYTES];
	AUTO(mem_release) char *own_path = mem_printf("%s%s", search->root, search->path);
	if (!own_path)
		return err_no_memory();
	/* Debian's stripped programs keep their link to a dwz file. */
	if (elf_file_section(dwarf_file(symbols), ".debug_info") &&
	    debug_file_shared_link(dwarf_file(symbols), shared_id) &&
	    !debug_file_find_shared(search, dwarf_file(symbols), debug_path ? debug_path : own_path,
				    &symbols->shared))
		symbols->summary.dwarf_problem = "the dwz file that it refers to was not found";
	TRY(summarize(symbols, debug_path));

	TRY(symbol_table_add(&symbols->table, &symbols->debug, SHT_SYMTAB));
	if (!symbols->table.is_complete)
		TRY(symbol_table_add(&symbols->table, program, SHT_SYMTAB));
	if (!symbols->table.is_complete)
		TRY(symbol_table_add(&symbols->table, program, SHT_DYNSYM));
	if (!symbols->table.is_complete && debug_file_open_embedded(program, &symbols->embedded))
		TRY(symbol_table_add(&symbols->table, &symbols->embedded, SHT_SYMTAB));
	if (!symbols->table.is_complete && symbols->disassembler && !strcmp(search->path, "[vdso]"))
		TRY(name_vdso_bodies(symbols));
	symbol_table_sort(&symbols->table, program);
	return NULL;
}

static struct err *open_guarded(struct symbols *symbols, int fd, const struct debug_search *search)
{
	guard_install();
	RETURN_GUARDED(symbols, open_files(symbols, fd, search));
}

struct err *symbols_open(int fd, const struct debug_search *search, struct symbols **symbols_out)
{
	struct symbols *symbols = mem_alloc(1, sizeof(*symbols));
	if (!symbols)
		return err_no_memory();
	struct err *err = open_guarded(symbols, fd, search);
	if (err)
		symbols_close(symbols);
	else
		*symbols_out = symbols;
	return err;
}

static struct err *load_dwarf(struct symbols *symbols)
{
	struct symbols_summary *summary = &symbols->summary;
	if (!summary->has_dwarf)
		return NULL;
	AUTO(err_release) struct err *err = NULL;
	if (summary->inflated_bytes > SYMBOLS_MAX_INFLATED_BYTES)
		err = err_new(ERR_UNSUPPORTED, "it is compressed, and larger than %d MiB",
			      SYMBOLS_MAX_INFLATED_BYTES >> 20);
	else
		err = debug_info_open(&symbols->program, dwarf_file(symbols), &symbols->shared,
				      &symbols->dwarf);
	if (err_code(err) == ERR_NO_MEMORY)
		return TAKE(err);
	if (err && !(summary->dwarf_problem = arena_strdup(&symbols->lasting, err_message(err))))
		return err_no_memory();
	return NULL;
}

struct err *symbols_load_dwarf(struct symbols *symbols)
{
	RETURN_GUARDED(symbols, load_dwarf(symbols));
}

static void forget(struct symbols *symbols)
{
	map_deinit(&symbols->bodies);
	map_deinit(&symbols->names);
	map_deinit(&symbols->copies);
	arena_deinit(&symbols->cache);
	if (symbols->dwarf)
		debug_info_forget(symbols->dwarf);
}

void symbols_close(struct symbols *symbols)
{
	if (!symbols || symbols->is_abandoned)
		return;
	guard_enter();
	forget(symbols);
	debug_info_close(symbols->dwarf);
	if (symbols->disassembler)
		symbols->disassembler->free(symbols->disassembler);
	symbol_table_deinit(&symbols->table);
	vec_deinit(&symbols->bounds);
	plt_deinit(&symbols->plt);
	elf_file_close(&symbols->program);
	elf_file_close(&symbols->debug);
	elf_file_close(&symbols->shared);
	elf_file_close(&symbols->embedded);
	guard_leave();
	arena_deinit(&symbols->lasting);
	mem_free(symbols);
}

const struct symbols_summary *symbols_summary(const struct symbols *symbols)
{
	return &symbols->summary;
}

size_t symbols_trim(struct symbols *symbols)
{
	if (symbols->is_abandoned)
		return 0;
	size_t held_bytes = symbols->cache.total_bytes +
			    (symbols->dwarf ? debug_info_cache_bytes(symbols->dwarf) : 0);
	if (held_bytes > CACHE_LIMIT_BYTES) {
		forget(symbols);
		held_bytes = 0;
	}
	const struct elf_file *files[] = { &symbols->program, &symbols->debug, &symbols->shared };
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		elf_file_trim(files[i]);
		held_bytes += files[i]->heap_bytes;
	}
	return held_bytes + symbols->embedded.size_bytes +
	       symbols->table.symbols.count * sizeof(struct symbol) +
	       symbols->bounds.count * sizeof(struct extent);
}

struct err *symbols_locate(struct symbols *symbols, uint64_t address,
			   struct symbols_chain *chain_out)
{
	RETURN_GUARDED(symbols, lookup_chain(symbols, address, chain_out));
}

static struct err *decode_each(struct symbols *symbols, const uint64_t *addresses, size_t count,
			       struct symbols_instruction *instructions_out)
{
	for (size_t i = 0; i < count; i++)
		TRY(lookup_instruction(symbols, addresses[i], &instructions_out[i]));
	return NULL;
}

struct err *symbols_decode(struct symbols *symbols, const uint64_t *addresses, size_t count,
			   struct symbols_instruction *instructions_out)
{
	RETURN_GUARDED(symbols, decode_each(symbols, addresses, count, instructions_out));
}

struct err *symbols_find_instructions(struct symbols *symbols, uint64_t start, uint64_t end,
				      struct addresses *starts)
{
	RETURN_GUARDED(symbols, lookup_starts(symbols, start, end, starts));
}
