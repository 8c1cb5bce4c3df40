#include "emulate/exec/loader.h"

#include <string.h>

#include "base/map.h"

/* What the modules share, by the number of a name. */
struct exports {
	struct pool names;
	struct map definitions;
};

static void exports_deinit(struct exports *exports)
{
	pool_deinit(&exports->names);
	map_deinit(&exports->definitions);
}

static uint64_t key_of(uint32_t name, bool is_function)
{
	return map_key_pair(name, is_function);
}

/* The first definition of a name counts, as weak ones are all alike. */
static struct err *export(struct exports *exports, const char *name, bool is_function,
			  void *definition)
{
	uint32_t id;
	TRY(pool_intern(&exports->names, name, strlen(name), &id));
	uint64_t key = key_of(id, is_function);
	return map_get(&exports->definitions, key)
		       ? NULL
		       : map_put_pointer(&exports->definitions, key, definition);
}

static void *imported(const struct exports *exports, const char *name, bool is_function)
{
	return map_get_pointer(&exports->definitions,
			       key_of(pool_find(&exports->names, name, strlen(name)), is_function));
}

static struct err *define(struct memory *memory, struct ptx_module *module, struct exports *exports)
{
	VEC_FOR(at, &module->functions) {
		struct ptx_function *function = *at;
		function->address = (uintptr_t)function;
		function->definition = function->is_defined ? function : NULL;
		if (function->is_defined && function->is_visible)
			TRY(export(exports, function->name, true, function));
	}
	VEC_FOR(at, &module->variables) {
		struct ptx_variable *variable = *at;
		variable->is_extern |= variable->space != PTX_SHARED && variable->is_visible &&
				       imported(exports, variable->name, false);
		if (variable->space == PTX_SHARED || variable->is_extern)
			continue;
		enum allocation_kind kind = variable->is_managed	   ? ALLOCATION_MANAGED
					    : variable->space == PTX_CONST ? ALLOCATION_CONSTANT
									   : ALLOCATION_VARIABLE;
		struct allocation *allocation =
			memory_allocate(memory, kind, MAX(variable->size_bytes, 1), NULL);
		if (!allocation)
			return err_no_memory();
		allocation->name = variable->name;
		variable->address = allocation->address;
		if (variable->is_visible)
			TRY(export(exports, variable->name, false, variable));
	}
	return NULL;
}

static void resolve(struct ptx_module *module, const struct exports *exports)
{
	VEC_FOR(function, &module->functions)
		if (!(*function)->is_defined)
			(*function)->definition = imported(exports, (*function)->name, true);
	VEC_FOR(variable, &module->variables) {
		const struct ptx_variable *definition =
			(*variable)->is_extern ? imported(exports, (*variable)->name, false) : NULL;
		if (definition && (*variable)->space != PTX_SHARED)
			(*variable)->address = definition->address;
	}
}

static struct allocation *allocation_of(struct memory *memory, const struct ptx_variable *variable)
{
	return variable->address && !variable->is_extern ? memory_find(memory, variable->address)
							 : NULL;
}

static void initialize(struct memory *memory, const struct ptx_module *module, bool is_zeroed)
{
	VEC_FOR(at, &module->variables) {
		const struct ptx_variable *variable = *at;
		const struct allocation *allocation = allocation_of(memory, variable);
		if (allocation && !is_zeroed)
			memset(allocation->host, 0, allocation->size_bytes);
		if (!allocation || !variable->initial.count)
			continue;
		memcpy(allocation->host, variable->initial.items, variable->initial.count);
		VEC_FOR(relocation, &variable->relocations) {
			const struct ptx_operand *target = &relocation->target;
			uint64_t address = target->kind == PTX_VARIABLE ? target->variable->address
					   : target->function->definition
						   ? target->function->definition->address
						   : 0;
			address = (address + target->value) >> relocation->shift;
			memcpy(allocation->host + relocation->offset, &address,
			       relocation->size_bytes);
		}
	}
}

struct err *loader_load(struct memory *memory, struct ptx_module *const *modules, size_t count)
{
	AUTO(exports_deinit) struct exports exports = { 0 };
	for (size_t i = 0; i < count; i++) {
		modules[i]->linked = modules[(i + 1) % count];
		TRY(define(memory, modules[i], &exports));
	}
	for (size_t i = 0; i < count; i++)
		resolve(modules[i], &exports);
	for (size_t i = 0; i < count; i++)
		initialize(memory, modules[i], true);
	return NULL;
}

void loader_reset(struct memory *memory, const struct ptx_module *module)
{
	initialize(memory, module, false);
}

void loader_unload(struct memory *memory, struct ptx_module *module)
{
	VEC_FOR(variable, &module->variables) {
		struct allocation *allocation = allocation_of(memory, *variable);
		if (allocation) {
			allocation->name = "a variable of an unloaded module";
			memory_free(memory, allocation);
		}
		(*variable)->address = 0;
	}
}
