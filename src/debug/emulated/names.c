/* What the names in an expression stand for. */
#include "base/str.h"
#include "debug/emulated/value.h"

struct value value_of_register(struct viewpoint *view, uint32_t index)
{
	const struct device_frame *frame = view->frame;
	enum ptx_type type = frame->spot.function->ptx->registers.items[index].type;
	unsigned bits = ptx_type_bits(type), lane = frame->thread.lane;
	uint32_t row = frame->call ? frame->routine->rows[index] : PROBE_NO_ROW;
	struct value value = { .type = type == PTX_PRED	 ? &type_bool
				       : type == PTX_F32 ? &type_float
				       : type == PTX_F64 ? &type_double
				       : bits == 64	 ? &type_long
				       : bits == 32	 ? &type_int
							 : type_builtin("short"),
			       .place = VALUE_IN_REGISTER,
			       .address = frame->call ? frame->call->rows + row : 0 };
	if (row == PROBE_NO_ROW || bits > 64) {
		value.place = VALUE_OPTIMIZED_OUT;
	} else if (type == PTX_PRED) {
		value.address += lane / 8;
		value.bit_offset = lane % 8;
		value.bit_count = 1;
	} else {
		value.address += (uint64_t)lane * (bits == 64 ? 8 : 4);
	}
	return value;
}

static struct value in_register(struct viewpoint *view, const struct home *home,
				const struct type *type)
{
	int64_t index = view->frame
				? function_register(view->frame->spot.function, home->register_name)
				: -1;
	struct value value = { .type = type, .place = VALUE_OPTIMIZED_OUT };
	if (index >= 0)
		value = value_of_register(view, index);
	if (home->kind == HOME_POINTED && value.place == VALUE_IN_REGISTER)
		return value_at(type, value_integer(view, value) + home->offset, PTX_GENERIC);
	if (!value.bit_count && type_size(type) > MAX(type_size(value.type), sizeof(uint32_t)))
		value.place = VALUE_OPTIMIZED_OUT;
	value.type = type;
	return value;
}

static struct value in_variable(struct viewpoint *view, const struct module *module,
				const struct home *home, const struct type *type)
{
	uint64_t address =
		device_variable_address(view->device, view->frame, module, home->variable);
	if (!address && home->variable->space <= PTX_CONST && !view->untaken)
		return value_fail(view,
				  "the GPU has no such variable now: its code is loaded when the "
				  "program first uses it");
	if (!address && view->untaken)
		return value_at(type, 0, home->variable->space);
	if (!address)
		return (struct value){ .type = type, .place = VALUE_OPTIMIZED_OUT };
	/* The launch says how large an `extern __shared__` array is. */
	const struct type *plain = type_plain(type);
	if (plain->kind == TYPE_ARRAY && !plain->count && home->variable->space == PTX_SHARED)
		type = value_derive_type(
			view, TYPE_ARRAY, plain->target,
			(view->device->launch.shared_bytes - (address - SHARED_WINDOW)) /
				MAX(type_size(plain->target), 1),
			PTX_GENERIC);
	return value_at(type, address + home->offset, home->variable->space);
}

static struct value at_home(struct viewpoint *view, const struct module *module,
			    const struct home *home, const struct type *type)
{
	struct value bits;
	switch (home->kind) {
	case HOME_REGISTER:
	case HOME_POINTED:
		return in_register(view, home, type);
	case HOME_VARIABLE:
		return in_variable(view, module, home, type);
	case HOME_CONSTANT:
		bits = value_of_integer(view, &type_long, home->offset);
		bits.type = type;
		if (type_size(type) <= sizeof(uint64_t))
			return bits;
		/* fall through */
	default:
		return value_fail(
			view, "the compiler describes its place in a way that is not supported");
	}
}

struct value value_of_variable(struct viewpoint *view, const struct module *module,
			       const struct variable *variable)
{
	uint32_t instruction = view->frame ? view->frame->spot.instruction : 0;
	for (uint32_t i = 0; i < variable->home_count; i++) {
		const struct home *home = &variable->homes[i];
		if (instruction < home->first || instruction >= home->end)
			continue;
		if (!home->is_indirect)
			return at_home(view, module, home, variable->type);
		return value_at(
			variable->type,
			value_integer(view, at_home(view, module, home, &type_unsigned_long)),
			PTX_GENERIC);
	}
	return (struct value){ .type = variable->type, .place = VALUE_OPTIMIZED_OUT };
}

static bool find_local(struct viewpoint *view, const char *name, struct value *value_out)
{
	for (const struct scope *scope = view->frame ? view->frame->scope : NULL; scope;
	     scope = scope == scope->owner ? NULL : scope->parent) {
		for (const struct variable *at = scope->variables; at; at = at->next) {
			if (strcmp(at->name, name) == 0) {
				*value_out = value_of_variable(
					view, view->frame->spot.function->module, at);
				return true;
			}
		}
	}
	return false;
}

static bool find_in_this(struct viewpoint *view, const char *name, struct value *value_out)
{
	struct value self;
	if (!find_local(view, "this", &self) || type_plain(self.type)->kind != TYPE_POINTER ||
	    !value_member(view, value_at(type_plain(self.type)->target, 0, PTX_GENERIC), name,
			  value_out))
		return false;
	return value_member(view, value_pointed(view, self), name, value_out);
}

static bool find_builtin(struct viewpoint *view, const char *name, struct value *value_out)
{
	static const char *const names[] = { "threadIdx", "blockIdx", "blockDim", "gridDim" };
	if (strcmp(name, "warpSize") == 0) {
		*value_out = value_of_integer(view, &type_int, LANES);
		return true;
	}
	size_t index = 0;
	while (index < COUNT_OF(names) && strcmp(names[index], name) != 0)
		index++;
	struct triple *triple =
		view->frame && index < COUNT_OF(names) ? value_alloc(view, sizeof(*triple)) : NULL;
	if (!triple)
		return false;
	const struct probe_launch *launch = &view->device->launch;
	if (index >= 2) {
		memcpy(triple, index == 2 ? launch->block : launch->grid, sizeof(*triple));
	} else if (view->frame->thread.path) {
		struct probe_thread id = device_thread_id(view->frame->thread);
		*triple = device_unravel(index ? id.block : id.thread,
					 index ? launch->grid : launch->block);
	}
	view->depends_on_lane |= !index && !view->untaken;
	*value_out = (struct value){ .type = index < 2 ? &type_uint3 : &type_dim3,
				     .bytes = (uint8_t *)triple };
	return true;
}

/* The frame's own module comes first, and NULL after the last. */
static const struct module *module_in_turn(const struct viewpoint *view, size_t turn)
{
	const struct code *code = &view->device->code;
	size_t first = view->frame ? view->frame->spot.function->module->number - 1 : 0;
	return turn < code->modules.count
		       ? code->modules.items[(first + turn) % code->modules.count]
		       : NULL;
}

static const struct type *look_up(const struct module *module, const struct map *map,
				  const char *name)
{
	/* nvcc does not say which namespace or class a type is in. */
	for (const char *at = name; at; at = (at = strstr(at, "::")) ? at + 2 : NULL) {
		uint32_t id = pool_find(&module->names, at, strlen(at));
		if (id && map_get(map, id))
			return map_get_pointer(map, id);
	}
	return NULL;
}

static bool find_global(struct viewpoint *view, const struct module *module, const char *name,
			struct value *value_out)
{
	const struct variable *found = NULL;
	for (const struct variable *at = module->globals; at; at = at->next)
		if (strcmp(at->name, name) == 0 ||
		    (!found && code_name_matches(at->name, name, strlen(name))))
			found = at;
	if (found) {
		*value_out = value_of_variable(view, module, found);
		return true;
	}
	const struct type *type = look_up(module, &module->enumerators, name);
	const char *last = strrchr(name, ':');
	for (size_t i = 0; type && i < type->count; i++) {
		if (strcmp(type->members[i].name, last ? last + 1 : name) == 0) {
			*value_out = value_of_integer(view, type, type->members[i].value);
			return true;
		}
	}
	return false;
}

bool value_named(struct viewpoint *view, const char *name, struct value *value_out)
{
	if (str_starts(name, "::"))
		name += 2;
	else if (find_local(view, name, value_out) || find_in_this(view, name, value_out))
		return true;
	if (find_builtin(view, name, value_out))
		return true;
	const struct module *module;
	for (size_t turn = 0; (module = module_in_turn(view, turn)); turn++)
		if (find_global(view, module, name, value_out))
			return true;
	return false;
}

const struct type *value_type_named(const struct viewpoint *view, const char *name)
{
	const struct module *module;
	for (size_t turn = 0; (module = module_in_turn(view, turn)); turn++) {
		const struct type *type = look_up(module, &module->types, name);
		if (type)
			return type;
	}
	return type_builtin(name);
}
