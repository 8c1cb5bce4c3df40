#include "symbols/symbols.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "symbols/debug_info.h"
#include "symbols/demangle.h"
#include "symbols/frame_bounds.h"
#include "symbols/guard.h"
#include "symbols/plt.h"

enum {
	/* A file up to this size is copied, so it can still be read after it has been rewritten. */
	COPY_LIMIT_BYTES = 8 << 20,
	CACHE_LIMIT_BYTES = 24 << 20,
	MAX_COMMENT_BYTES = 4096,
	MAX_TARGET_NAME_BYTES = 160,
};

struct symbols {
	struct elf_file program, debug, shared;
	struct arena lasting;
	struct symbols_summary summary;
	const char *name; /* of the file */
	bool is_fortran, has_changed;

	struct symbol_table table;
	struct debug_info *dwarf;
	struct disassembler *disassembler;
	struct frame_bounds bounds;
	struct plt plt;
	bool has_bounds, has_plt;

	struct arena cache;
	struct map bodies; /* their start to a `struct symbols_function` */
	struct map names;  /* the address of a symbol's name to its name in the source */
};

/* Where a body of code lies, and its symbol if it has one. */
struct outline {
	struct extent extent; /* empty if nothing holds the address */
	const char *symbol;
	bool is_stub;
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

/* A file that has changed is not read, and what was read while it changed is not used. */
#define GUARDED(symbols, call) (guard_enter(), leave(symbols, has_changed(symbols) ? NULL : (call)))

static struct err *summarize(struct symbols *symbols, const char *debug_path)
{
	const struct elf_file *program = &symbols->program;
	struct symbols_summary *summary = &symbols->summary;
	memcpy(summary->build_id, program->build_id, sizeof(summary->build_id));
	summary->size_bytes = program->status.st_size;
	summary->modified_ns = (int64_t)((uint64_t)program->status.st_mtim.tv_sec * NS_PER_S +
					 program->status.st_mtim.tv_nsec);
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

/* Some of the vDSO's entry points are one jump to code that has no symbol. It gets their name. */
static struct err *name_vdso_bodies(struct symbols *symbols)
{
	TRY(frame_bounds_load(&symbols->program, &symbols->bounds));
	symbols->has_bounds = true;
	for (size_t i = 0, count = symbols->table.symbols.count; i < count; i++) {
		struct symbol symbol = symbols->table.symbols.items[i];
		struct cursor code = elf_file_bytes_at(&symbols->program, symbol.extent.start);
		struct instruction first = { 0 };
		for (uint64_t at = symbol.extent.start;
		     at < symbol.extent.end && cursor_left(&code) &&
		     (!first.size_bytes || !strncmp(first.mnemonic, "endbr", 5));
		     at += first.size_bytes, cursor_take(&code, first.size_bytes))
			symbols->disassembler->decode(symbols->disassembler, code, at, &first);
		const struct extent *body = extent_find(&symbols->bounds, first.target);
		if (first.kind != INSTRUCTION_JUMP || !body || body->start != first.target)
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
	if (debug_file_shared_link(dwarf_file(symbols), shared_id) &&
	    !debug_file_find_shared(search, dwarf_file(symbols), debug_path ? debug_path : own_path,
				    &symbols->shared))
		symbols->summary.dwarf_problem = "the dwz file that it refers to was not found";
	TRY(summarize(symbols, debug_path));

	TRY(symbol_table_add(&symbols->table, &symbols->debug, SHT_SYMTAB));
	if (!symbols->table.is_complete)
		TRY(symbol_table_add(&symbols->table, program, SHT_SYMTAB));
	if (!symbols->table.is_complete)
		TRY(symbol_table_add(&symbols->table, program, SHT_DYNSYM));
	if (!symbols->table.is_complete && symbols->disassembler && !strcmp(search->path, "[vdso]"))
		TRY(name_vdso_bodies(symbols));
	symbol_table_sort(&symbols->table, program);
	return NULL;
}

struct err *symbols_open(int fd, const struct debug_search *search, struct symbols **symbols_out)
{
	struct symbols *symbols = mem_alloc(1, sizeof(*symbols));
	if (!symbols)
		return err_no_memory();
	struct err *err = GUARDED(symbols, open_files(symbols, fd, search));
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
	return GUARDED(symbols, load_dwarf(symbols));
}

static void forget(struct symbols *symbols)
{
	map_deinit(&symbols->bodies);
	map_deinit(&symbols->names);
	arena_deinit(&symbols->cache);
	symbols->bodies = symbols->names = (struct map){ 0 };
	symbols->cache = (struct arena){ 0 };
	if (symbols->dwarf)
		debug_info_forget(symbols->dwarf);
}

void symbols_close(struct symbols *symbols)
{
	if (!symbols)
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
	return held_bytes + symbols->table.symbols.count * sizeof(struct symbol) +
	       symbols->bounds.count * sizeof(struct extent);
}

static struct err *need_plt(struct symbols *symbols)
{
	if (symbols->has_plt)
		return NULL;
	symbols->has_plt = true;
	return plt_load(&symbols->program, &symbols->table, &symbols->plt);
}

static struct err *need_bounds(struct symbols *symbols)
{
	if (symbols->has_bounds)
		return NULL;
	symbols->has_bounds = true;
	return frame_bounds_load(&symbols->program, &symbols->bounds);
}

/* A symbol without a size ends where the unwind tables show another function. */
static uint64_t sizeless_end(const struct symbols *symbols, const struct symbol *symbol)
{
	const struct frame_bounds *bounds = &symbols->bounds;
	const struct extent *own = extent_find(bounds, symbol->extent.start);
	if (own)
		return MIN(symbol->extent.end, own->end);
	/* In a stripped file, what follows an exported label may be anything. */
	if (!symbols->table.is_complete)
		return symbol->extent.start;
	size_t next = extent_rank(bounds, symbol->extent.start);
	return next < bounds->count ? MIN(symbol->extent.end, bounds->items[next].start)
				    : symbol->extent.end;
}

static struct err *find_outline(struct symbols *symbols, uint64_t address,
				struct outline *outline_out)
{
	*outline_out = (struct outline){ 0 };
	struct symbol symbol;
	bool has_symbol = symbol_table_find(&symbols->table, address, &symbol);
	if (has_symbol && !symbol.has_size) {
		TRY(need_bounds(symbols));
		symbol.extent.end = sizeless_end(symbols, &symbol);
	}
	if (has_symbol && address < symbol.extent.end) {
		*outline_out = (struct outline){ symbol.extent, symbol.name, false };
		return NULL;
	}

	if (plt_section_holds(&symbols->program, address)) {
		TRY(need_plt(symbols));
		const struct plt_stub *stub = extent_find(&symbols->plt.stubs, address);
		if (stub) {
			*outline_out = (struct outline){ stub->extent, stub->target, true };
			return NULL;
		}
	}
	TRY(need_bounds(symbols));
	const struct extent *bounds = extent_find(&symbols->bounds, address);
	struct debug_body body = { 0 };
	if (!bounds && symbols->dwarf)
		TRY(debug_info_body(symbols->dwarf, address, &body));
	outline_out->extent = bounds ? *bounds : body.extent;
	return NULL;
}

static struct err *name_symbol(struct symbols *symbols, const char *symbol, const char **name_out)
{
	if ((*name_out = map_get_pointer(&symbols->names, (uintptr_t)symbol)))
		return NULL;
	AUTO(mem_release) char *demangled = demangle(symbol);
	size_t length = demangled ? strlen(demangled) : demangle_stem_length(symbol);
	if (!demangled && symbols->is_fortran && islower((unsigned char)symbol[0]) &&
	    symbol[length - 1] == '_')
		length--;
	if (!(*name_out = arena_copy(&symbols->cache, demangled ? demangled : symbol, length)))
		return err_no_memory();
	return map_put_pointer(&symbols->names, (uintptr_t)symbol, *name_out);
}

static struct err *name_outline(struct symbols *symbols, const struct outline *outline,
				const char **name_out)
{
	if (outline->symbol)
		TRY(name_symbol(symbols, outline->symbol, name_out));
	else
		*name_out = arena_printf(&symbols->cache, "%s+0x%" PRIx64, symbols->name,
					 outline->extent.start);
	if (outline->is_stub)
		*name_out = arena_printf(&symbols->cache, "%s@plt", *name_out);
	return *name_out ? NULL : err_no_memory();
}

/* Bodies and inlined copies both come through here, so that they agree. */
static struct err *describe(struct symbols *symbols, const struct debug_function *source,
			    struct symbols_function *function)
{
	function->name = source->name;
	function->file = source->file;
	function->line = source->line;
	const char *alias = NULL;
	if (source->name && source->is_bare)
		TRY(symbol_table_public_name(&symbols->table, source->name, &alias));
	return alias ? name_symbol(symbols, alias, &function->name) : NULL;
}

static struct err *describe_body(struct symbols *symbols, const struct outline *outline,
				 struct symbols_function *function)
{
	function->address = outline->extent.start;
	function->size_bytes = outline->extent.end - outline->extent.start;
	struct debug_body body = { 0 };
	if (symbols->dwarf && !outline->is_stub)
		TRY(debug_info_body(symbols->dwarf, function->address, &body));
	function->compiler = body.compiler;
	function->is_unoptimized = body.is_unoptimized;
	function->lacks_split_file = body.lacks_split_file;
	if (body.function)
		TRY(describe(symbols, body.function, function));
	if (symbols->dwarf && !function->file)
		TRY(debug_info_line(symbols->dwarf, function->address, &function->file,
				    &function->line));

	const char *linker_name;
	TRY(name_outline(symbols, outline, &linker_name));
	function->is_unnamed = !function->name && !outline->symbol;
	/* With line tables alone, DWARF names a C++ function without its scopes. */
	if (!function->name || (body.function && body.function->is_bare && outline->symbol &&
				!strncmp(outline->symbol, "_Z", 2) && strstr(linker_name, "::")))
		function->name = linker_name;
	if (outline->symbol && !outline->is_stub) {
		size_t length = strcspn(outline->symbol, "@");
		if (strncmp(outline->symbol, function->name, length) != 0 || function->name[length])
			if (!(function->symbol =
				      arena_copy(&symbols->cache, outline->symbol, length)))
				return err_no_memory();
	}
	return NULL;
}

/* Texts in a mapped file cannot be handed out: they may be gone by the time they are read. */
static struct err *keep_text(struct symbols *symbols, const char **text)
{
	if (!*text)
		return NULL;
	const char *copy = map_get_pointer(&symbols->names, ~(uintptr_t)*text);
	if (!copy && !(copy = arena_strdup(&symbols->cache, *text)))
		return err_no_memory();
	TRY(map_put_pointer(&symbols->names, ~(uintptr_t)*text, copy));
	*text = copy;
	return NULL;
}

static struct err *get_body(struct symbols *symbols, const struct outline *outline,
			    struct symbols_function *function_out)
{
	struct symbols_function *body = map_get_pointer(&symbols->bodies, outline->extent.start);
	if (!body) {
		if (!(body = arena_alloc(&symbols->cache, 1, sizeof(*body))))
			return err_no_memory();
		TRY(describe_body(symbols, outline, body));
		TRY(keep_text(symbols, &body->name));
		TRY(keep_text(symbols, &body->compiler));
		TRY(map_put_pointer(&symbols->bodies, outline->extent.start, body));
	}
	*function_out = *body;
	return NULL;
}

static struct err *locate(struct symbols *symbols, uint64_t address, struct symbols_chain *chain)
{
	struct outline outline;
	TRY(find_outline(symbols, address, &outline));
	chain->count = extent_holds(&outline.extent, address);
	struct symbols_place *place = chain->places;
	*place = (struct symbols_place){ 0 };
	if (chain->count)
		TRY(get_body(symbols, &outline, &place->function));
	if (!chain->count || !symbols->dwarf)
		return NULL;

	struct debug_inline inlines[SYMBOLS_MAX_DEPTH - 1];
	size_t count;
	TRY(debug_info_inlines(symbols->dwarf, address, COUNT_OF(inlines), inlines, &count));
	for (size_t i = 0; i < count; i++) {
		place->file = inlines[i].call_file;
		place->line = inlines[i].call_line;
		/* Code of a function that has lost its name stays at the call. */
		if (!inlines[i].function->name)
			return NULL;
		place = &chain->places[chain->count++];
		*place = (struct symbols_place){ 0 };
		TRY(describe(symbols, inlines[i].function, &place->function));
		TRY(keep_text(symbols, &place->function.name));
	}
	return debug_info_line(symbols->dwarf, address, &place->file, &place->line);
}

struct err *symbols_locate(struct symbols *symbols, uint64_t address,
			   struct symbols_chain *chain_out)
{
	return GUARDED(symbols, locate(symbols, address, chain_out));
}

/* From the symbol table alone: DWARF would mean reading the compile unit of every callee. */
static struct err *name_target(struct symbols *symbols, uint64_t address,
			       struct instruction *instruction)
{
	const char *name = NULL;
	if (instruction->slot) {
		TRY(need_plt(symbols));
		const char *symbol = map_get_pointer(&symbols->plt.slots, instruction->slot);
		if (symbol) {
			TRY(name_symbol(symbols, symbol, &name));
			snprintf(instruction->operands, sizeof(instruction->operands), "[%.*s@got]",
				 MAX_TARGET_NAME_BYTES, name);
		}
		return NULL;
	}
	struct outline outline;
	TRY(find_outline(symbols, instruction->target, &outline));
	if (outline.extent.start != instruction->target ||
	    (extent_holds(&outline.extent, address) && instruction->kind != INSTRUCTION_CALL))
		return NULL;
	TRY(name_outline(symbols, &outline, &name));
	char *last = strrchr(instruction->operands, ' ');
	last = last ? last + 1 : instruction->operands;
	bool is_cold = outline.symbol && strstr(outline.symbol, ".cold");
	snprintf(last, instruction->operands + sizeof(instruction->operands) - last, "%.*s%s%s",
		 MAX_TARGET_NAME_BYTES, name, strlen(name) > MAX_TARGET_NAME_BYTES ? "..." : "",
		 is_cold ? ".cold" : "");
	return NULL;
}

static struct err *decode(struct symbols *symbols, uint64_t address,
			  struct symbols_instruction *instruction)
{
	*instruction = (struct symbols_instruction){ 0 };
	struct cursor code = elf_file_bytes_at(&symbols->program, address);
	if (!symbols->disassembler || !cursor_left(&code))
		return NULL;
	symbols->disassembler->decode(symbols->disassembler, code, address, &instruction->decoded);
	if (instruction->decoded.target || instruction->decoded.slot)
		TRY(name_target(symbols, address, &instruction->decoded));
	if (!symbols->dwarf)
		return NULL;
	return debug_info_line(symbols->dwarf, address, &instruction->file, &instruction->line);
}

struct err *symbols_decode(struct symbols *symbols, uint64_t address,
			   struct symbols_instruction *instruction_out)
{
	return GUARDED(symbols, decode(symbols, address, instruction_out));
}

static struct err *find_instructions(struct symbols *symbols, uint64_t address, uint64_t end,
				     struct addresses *starts)
{
	struct cursor code = elf_file_bytes_at(&symbols->program, address);
	while (symbols->disassembler && address < end && cursor_left(&code)) {
		TRY(vec_push(starts, address));
		unsigned size_bytes = symbols->disassembler->measure(symbols->disassembler, code);
		cursor_take(&code, size_bytes);
		address += size_bytes;
	}
	return NULL;
}

struct err *symbols_find_instructions(struct symbols *symbols, uint64_t start, uint64_t end,
				      struct addresses *starts)
{
	return GUARDED(symbols, find_instructions(symbols, start, end, starts));
}
