#include "emulate/ptx/ptx.h"

#include <string.h>

#include "base/mem.h"
#include "format/gpu_metrics.h"

static const struct {
	const char *name;
	unsigned length, bits;
} types[PTX_TYPE_COUNT] = {
#define ROW(constant, name, bits) [PTX_##constant] = { #name, sizeof(#name) - 1, bits },
	[PTX_NO_TYPE] = { "", 0, 0 }, PTX_TYPES(ROW)
#undef ROW
};

enum ptx_type ptx_type_named(const char *name, size_t length)
{
	for (enum ptx_type type = PTX_PRED; type < PTX_TYPE_COUNT; type++)
		if (types[type].length == length && memcmp(types[type].name, name, length) == 0)
			return type;
	return PTX_NO_TYPE;
}

const char *ptx_type_name(enum ptx_type type)
{
	return types[type].name;
}

unsigned ptx_type_bits(enum ptx_type type)
{
	return types[type].bits;
}

const char *ptx_file(const struct ptx_module *module, uint32_t number)
{
	VEC_FOR(file, &module->files)
		if (file->number == number)
			return file->path;
	return "";
}

const struct ptx_location *ptx_own_location(const struct ptx_module *module, uint32_t id)
{
	const struct ptx_location *location = ptx_location(module, id);
	while (location && location->caller &&
	       gpu_is_system_header(ptx_file(module, location->file)))
		location = ptx_location(module, location->caller);
	return location;
}

void ptx_free(struct ptx_module *module)
{
	if (!module)
		return;
	VEC_FOR(variable, &module->all_variables) {
		vec_deinit(&(*variable)->initial);
		vec_deinit(&(*variable)->relocations);
	}
	VEC_FOR(function, &module->functions) {
		vec_deinit(&(*function)->results);
		vec_deinit(&(*function)->parameters);
		vec_deinit(&(*function)->variables);
		vec_deinit(&(*function)->registers);
		vec_deinit(&(*function)->instructions);
		vec_deinit(&(*function)->labels);
	}
	vec_deinit(&module->variables);
	vec_deinit(&module->all_variables);
	vec_deinit(&module->functions);
	vec_deinit(&module->locations);
	vec_deinit(&module->files);
	vec_deinit(&module->sections);
	pool_deinit(&module->names);
	arena_deinit(&module->arena);
	mem_free(module);
}
