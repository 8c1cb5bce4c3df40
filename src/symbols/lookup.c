#include "symbols/lookup.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "symbols/demangle.h"

enum { MAX_TARGET_NAME_BYTES = 160 };

/* Where a body of code lies, and its symbol if it has one. */
struct outline {
	struct extent extent; /* empty if nothing holds the address */
	const char *symbol;
	bool is_stub;
};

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
	/* One entry of the unwind table may cover named code too. */
	extent_fit(&symbols->table.symbols, address, &outline_out->extent);
	extent_fit(&symbols->plt.stubs, address, &outline_out->extent);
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
	const char *copy = map_get_pointer(&symbols->copies, (uintptr_t)*text);
	if (!copy && !(copy = arena_strdup(&symbols->cache, *text)))
		return err_no_memory();
	TRY(map_put_pointer(&symbols->copies, (uintptr_t)*text, copy));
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

struct err *lookup_chain(struct symbols *symbols, uint64_t address, struct symbols_chain *chain)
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

struct err *lookup_instruction(struct symbols *symbols, uint64_t address,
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

struct err *lookup_starts(struct symbols *symbols, uint64_t address, uint64_t end,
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
