#include "symbols/bodies.h"

#include "base/mem.h"
#include "symbols/demangle.h"
#include "symbols/lookup.h"

#define ENTER_HOOK "__cyg_profile_func_enter"

enum { MAX_FOLLOWED = 16 };

struct err *bodies_each(struct symbols *symbols,
			struct err *(*take)(void *context, const char *name, struct extent extent),
			void *context)
{
	VEC_FOR(symbol, &symbols->table.symbols) {
		size_t length = demangle_stem_length(symbol->name);
		const char *ending = symbol->name + length;
		if (!symbol->has_size || strstr(ending, ".cold") || strstr(ending, ".part"))
			continue;
		length -= symbols->is_fortran && length > 1 && symbol->name[length - 1] == '_' &&
			  symbol->name[0] != '_';
		AUTO(mem_release) char *stem = mem_printf("%.*s", (int)length, symbol->name);
		if (!stem)
			return err_no_memory();
		AUTO(mem_release) char *name = demangle(stem);
		TRY(take(context, name ? name : stem, symbol->extent));
	}
	return NULL;
}

static bool is_chooser(const struct elf_file *file, uint64_t address)
{
	VEC_FOR(section, &file->sections) {
		unsigned type = section->header.sh_type;
		Elf_Data *data = type == SHT_SYMTAB || type == SHT_DYNSYM
					 ? elf_getdata(section->handle, NULL)
					 : NULL;
		GElf_Sym symbol;
		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
			if (symbol.st_value == address &&
			    GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
				return true;
	}
	return false;
}

static bool defines_hook(const struct symbols *symbols)
{
	VEC_FOR(symbol, &symbols->table.symbols)
		if (strcmp(symbol->name, ENTER_HOOK) == 0)
			return true;
	return false;
}

struct followed {
	struct extent extents[MAX_FOLLOWED];
	size_t count;
};

/* False if the jump leads out of sight. */
static bool follow(const struct symbols *symbols, uint64_t target, struct followed *followed)
{
	for (size_t i = 0; i < followed->count; i++)
		if (extent_holds(&followed->extents[i], target))
			return true;
	struct symbol symbol;
	if (!target || followed->count == MAX_FOLLOWED ||
	    plt_section_holds(&symbols->program, target) ||
	    !symbol_table_find(&symbols->table, target, &symbol) || !symbol.has_size)
		return false;
	followed->extents[followed->count++] = symbol.extent;
	return true;
}

/* A probe inside an instruction would wreck it, so code that does not decode cleanly gets none. */
static struct err *sweep(struct symbols *symbols, size_t position, struct followed *followed,
			 struct body_shape *shape)
{
	struct extent extent = followed->extents[position];
	size_t first_return = shape->returns.count;
	uint64_t address = extent.start;
	while (address < extent.end) {
		struct symbols_instruction instruction;
		TRY(symbols_decode(symbols, &address, 1, &instruction));
		const struct instruction *decoded = &instruction.decoded;
		if (!decoded->size_bytes || strcmp(decoded->mnemonic, "(bad)") == 0)
			break;
		if (decoded->kind == INSTRUCTION_RETURN)
			TRY(vec_push(&shape->returns, address));
		else if (decoded->kind == INSTRUCTION_JUMP || decoded->kind == INSTRUCTION_BRANCH)
			shape->escapes |= !follow(symbols, decoded->target, followed);
		else if (decoded->kind == INSTRUCTION_CALL && position == 0)
			shape->is_instrumented |= strstr(decoded->operands, ENTER_HOOK) != NULL;
		address += decoded->size_bytes;
	}
	if (address != extent.end) {
		shape->returns.count = first_return;
		shape->escapes = true;
	}
	return NULL;
}

struct err *bodies_examine(struct symbols *symbols, struct extent extent, struct body_shape *shape)
{
	shape->is_chooser = is_chooser(&symbols->program, extent.start);
	struct followed followed = { { extent }, 1 };
	for (size_t i = 0; i < followed.count; i++)
		TRY(sweep(symbols, i, &followed, shape));
	shape->is_instrumented = shape->is_instrumented && !defines_hook(symbols);
	return NULL;
}

/* glibc has such tables only for cancelled threads, whose unwinding may stop short without harm. */
bool bodies_has_exceptions(const struct symbols *symbols)
{
	return elf_file_section(&symbols->program, ".gcc_except_table") &&
	       strncmp(symbols->name, "libc.so", 7) != 0;
}

bool bodies_is_go(const struct symbols *symbols)
{
	return elf_file_section(&symbols->program, ".go.buildinfo") != NULL;
}

uint64_t bodies_file_offset(const struct symbols *symbols, uint64_t vaddr)
{
	VEC_FOR(segment, &symbols->program.segments)
		if (segment->p_type == PT_LOAD && vaddr - segment->p_vaddr < segment->p_filesz)
			return vaddr - segment->p_vaddr + segment->p_offset;
	return 0;
}
