#include "debug/emulated/code.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "emulate/debug/protocol.h"
#include "emulate/ptx/fatbin.h"
#include "symbols/demangle.h"

enum { MODULE_SHIFT = 48, FUNCTION_SHIFT = 28, INSTRUCTION_SHIFT = 4 };

void code_release(struct code *code)
{
	VEC_FOR(module, &code->modules) {
		ptx_free((*module)->ptx);
		pool_deinit(&(*module)->names);
		map_deinit(&(*module)->types);
		map_deinit(&(*module)->enumerators);
	}
	vec_deinit(&code->modules);
	arena_deinit(&code->arena);
}

struct module *code_module(const struct code *code, uint64_t key)
{
	VEC_FOR(module, &code->modules)
		if ((*module)->key == key)
			return *module;
	return NULL;
}

const char *code_source_name(struct arena *arena, const char *symbol)
{
	AUTO(mem_release) char *name = symbol ? demangle(symbol) : NULL;
	/* nvcc puts what is static in a namespace that it makes up. */
	const char *rest = name && str_starts(name, "_INTERNAL_") ? strstr(name, "::") : NULL;
	return name ? arena_strdup(arena, rest ? rest + 2 : name) : NULL;
}

static struct err *describe(struct arena *arena, struct module *module)
{
	const struct ptx_module *ptx = module->ptx;
	module->functions =
		arena_alloc(arena, ptx->functions.count + 1, sizeof(*module->functions));
	module->addresses = arena_alloc(arena, ptx->all_variables.count + 1, sizeof(uint64_t));
	if (!module->functions || !module->addresses)
		return err_no_memory();
	VEC_FOR(function, &ptx->functions) {
		const char *name = code_source_name(arena, (*function)->name);
		module->functions[(*function)->index] =
			(struct function){ *function, module, name ? name : (*function)->name,
					   NULL };
	}
	AUTO(err_release) struct err *err = ptx->is_debug ? dwarf_read(arena, module) : NULL;
	if (err)
		module->problem = arena_strdup(arena, err_message(err));
	return NULL;
}

struct err *code_add(struct code *code, const char *text)
{
	uint64_t key = probe_module_key(text);
	if (code_module(code, key))
		return NULL;
	struct module *module = arena_alloc(&code->arena, 1, sizeof(*module));
	if (!module)
		return err_no_memory();
	TRY(vec_reserve(&code->modules, code->modules.count + 1));
	TRY(ptx_parse(text, strlen(text), &module->ptx));
	module->key = key;
	module->number = code->modules.count + 1;
	struct err *err = describe(&code->arena, module);
	if (err)
		ptx_free(module->ptx);
	else
		code->modules.items[code->modules.count++] = module;
	return err;
}

static void add_fatbins(struct code *code, struct cursor section)
{
	while (cursor_left(&section) >= FATBIN_HEADER_BYTES) {
		size_t size_bytes = fatbin_size_bytes(section.at);
		AUTO(vec_deinit) struct bytes text = { 0 };
		struct cursor fatbin = cursor_slice(&section, size_bytes ? size_bytes : 8);
		AUTO(err_release)
		struct err *err =
			size_bytes ? fatbin_ptx(fatbin, EMULATED_ARCHITECTURE, &text) : NULL;
		if (!err && text.count)
			err = code_add(code, (const char *)text.items);
	}
}

void code_add_file(struct code *code, const char *path)
{
	AUTO(fd_release) int fd = io_open(path, O_RDONLY);
	elf_version(EV_CURRENT);
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
	size_t names = 0;
	for (Elf_Scn *section = NULL;
	     elf && !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;
		if (!name ||
		    (strcmp(name, ".nv_fatbin") != 0 && strcmp(name, "__nv_relfatbin") != 0))
			continue;
		const Elf_Data *data = elf_getdata(section, NULL);
		if (data)
			add_fatbins(code, cursor_over(data->d_buf, data->d_size));
	}
	elf_end(elf);
}

uint64_t spot_address(struct spot spot)
{
	return (uint64_t)spot.function->module->number << MODULE_SHIFT |
	       (uint64_t)spot.function->ptx->index << FUNCTION_SHIFT |
	       (uint64_t)spot.instruction << INSTRUCTION_SHIFT;
}

struct spot code_spot_at(const struct code *code, uint64_t address)
{
	uint64_t number = address >> MODULE_SHIFT,
		 index = address % (UINT64_C(1) << MODULE_SHIFT) >> FUNCTION_SHIFT,
		 instruction = address % (1 << FUNCTION_SHIFT) >> INSTRUCTION_SHIFT;
	const struct module *module =
		number - 1 < code->modules.count ? code->modules.items[number - 1] : NULL;
	if (!module || index >= module->ptx->functions.count ||
	    instruction >= module->functions[index].ptx->instructions.count)
		return (struct spot){ 0 };
	return spot_in(&module->functions[index], instruction);
}

static uint32_t row_of(struct spot spot)
{
	const struct ptx_function *ptx = spot.function->ptx;
	return spot.instruction < ptx->instructions.count
		       ? ptx->instructions.items[spot.instruction].location
		       : 0;
}

const struct ptx_location *spot_location(struct spot spot)
{
	return ptx_location(spot.function->module->ptx, row_of(spot));
}

const struct scope *spot_scope(struct spot spot)
{
	return spot.function->scopes && spot.instruction < spot.function->ptx->instructions.count
		       ? spot.function->scopes[spot.instruction]
		       : NULL;
}

bool spot_starts_row(struct spot spot)
{
	return row_of(spot) != row_of(spot_in(spot.function, spot.instruction - 1));
}

uint32_t spot_calls_begun(struct spot spot)
{
	const struct scope *scope = spot_scope(spot),
			   *before = spot_scope(spot_in(spot.function, spot.instruction - 1));
	uint32_t count = 0;
	for (; scope && scope->owner->parent; scope = scope->owner->parent, count++)
		for (const struct scope *at = before; at; at = at->parent)
			if (at == scope->owner)
				return count;
	return count;
}

bool spot_is_in_kernel(struct spot spot)
{
	const struct scope *scope = spot_scope(spot);
	for (uint32_t i = 0; scope && i < spot.hidden; i++)
		scope = scope->owner->parent;
	const struct ptx_location *location = spot_location(spot);
	return spot.function->ptx->is_kernel &&
	       (scope ? !scope->owner->parent : !location || !location->caller);
}

uint32_t function_body(const struct function *function)
{
	if (function->module->ptx->is_debug)
		for (uint32_t i = 0; i < function->ptx->instructions.count; i++)
			if (row_of(spot_in(function, i)) > function->ptx->location + 1 ||
			    (i && spot_starts_row(spot_in(function, i))))
				return i;
	return 0;
}

int64_t function_register(const struct function *function, const char *name)
{
	size_t stem = strcspn(name, "0123456789");
	int64_t number = name[stem] ? strtoll(name + stem, NULL, 10) : -1;
	VEC_FOR(at, &function->ptx->registers)
		if (at->number < 0 ? strcmp(at->name, name) == 0
				   : at->number == number && strncmp(at->name, name, stem) == 0 &&
					     !at->name[stem])
			return at - function->ptx->registers.items;
	return -1;
}

static const char *skip_arguments(const char *name)
{
	if (*name != '<')
		return name;
	int depth = 0;
	do
		depth += (*name == '<') - (*name == '>');
	while (*++name && depth);
	return name;
}

static bool matches_here(const char *name, const char *wanted, const char *end)
{
	for (; wanted < end; name++, wanted++) {
		if (*wanted != '<')
			name = skip_arguments(name);
		while (*wanted == ' ' && *name != ' ' && wanted + 1 < end)
			wanted++;
		while (*name == ' ' && *wanted != ' ')
			name++;
		if (!*name || *name != *wanted)
			return false;
	}
	return !*skip_arguments(name);
}

bool code_name_matches(const char *name, const char *wanted, size_t wanted_length)
{
	for (const char *at = name; at; at = (at = strstr(at, "::")) ? at + 2 : NULL)
		if (matches_here(at, wanted, wanted + wanted_length))
			return true;
	return false;
}
