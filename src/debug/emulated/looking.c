/* Variables, expressions, registers and memory, as the target's operations. */
#include <ctype.h>
#include <stdlib.h>

#include "base/str.h"
#include "debug/emulated/sitting.h"

/* The value history is shared with gdb, which also keeps the convenience variables. */
static struct value recall(struct viewpoint *view, const char *name)
{
	struct emulated *self = view->context;
	char *end;
	uint64_t number = strtoull(name + 1, &end, 10);
	if (strcmp(name, "$") == 0 || strcmp(name, "$$") == 0)
		number = self->last_value - (name[1] == '$');
	else if (*end)
		number = 0;
	const struct value *known = map_get_pointer(&self->history, number);
	if (known)
		return *known;
	struct debug_value answer;
	AUTO(err_release)
	struct err *err = TARGET(self->host, evaluate, name, view->arena, &answer);
	if (err || strcmp(answer.text, "void") == 0)
		return value_fail(
			view, "%s has no value; the GPU's registers are $r1, $rd1, $f1 and so on.",
			name);
	const struct type *type = value_parse_type(view, answer.type ?: "");
	uint64_t integer = strtoull(answer.text, &end, 0);
	if (!type || end == answer.text)
		return value_fail(view, "%s is not a number.", name);
	return value_is_real((struct value){ .type = type })
		       ? value_of_real(view, type, strtod(answer.text, NULL))
		       : value_of_integer(view, type, integer);
}

struct viewpoint looking_from(struct emulated *self, const struct device_frame *frame,
			      struct arena *arena)
{
	return (struct viewpoint){ &self->device, frame, arena, .recall = recall, .context = self };
}

static unsigned setting(struct emulated *self, const char *name, unsigned otherwise)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	char question[64];
	struct debug_value answer;
	snprintf(question, sizeof(question), "$_gdb_setting(\"print %s\")", name);
	AUTO(err_release) struct err *err = TARGET(self->host, evaluate, question, &arena, &answer);
	return err ? otherwise : strtoul(answer.text, NULL, 0);
}

struct print_options looking_options(struct emulated *self)
{
	if (!self->knows_options) {
		self->options.elements = setting(self, "elements", self->options.elements);
		self->options.repeats = setting(self, "repeats", self->options.repeats);
		self->options.is_pretty = setting(self, "pretty", false);
	}
	self->knows_options = true;
	return self->options;
}

static bool is_letter(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == ':' || c == '$';
}

static bool is_host_local(struct emulated *self, const char *name, size_t length)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct debug_values locals = { 0 };
	err_free(TARGET(self->host, variables, &arena, &locals));
	for (size_t i = 0; i < locals.count; i++)
		if (strncmp(locals.items[i].name, name, length) == 0 &&
		    !locals.items[i].name[length])
			return true;
	return false;
}

/* gdb would show the stand-in that nvcc gives the host for a __device__ variable. */
static bool names_device_variable(struct emulated *self, const char *name, size_t length)
{
	VEC_FOR(module, &self->device.code.modules)
		for (const struct variable *at = (*module)->globals; at; at = at->next)
			if (strncmp(at->name, name, length) == 0 && !at->name[length] &&
			    at->home_count && at->homes->variable &&
			    at->homes->variable->space <= PTX_CONST)
				return !is_host_local(self, name, length);
	return false;
}

bool looking_is_ours(struct emulated *self, const char *expression)
{
	for (const char *at = expression; *at && !self->focus.path;) {
		const char *end = at;
		while (is_letter(*end))
			end++;
		bool is_member = at > expression && (at[-1] == '.' || at[-1] == '>');
		if (end > at && !is_member && names_device_variable(self, at, end - at))
			return true;
		if (*at == '"')
			end = strchrnul(at + 1, '"');
		at = end + (*end && (end == at || *at == '"'));
	}
	return self->focus.path;
}

static bool has_members(struct viewpoint *view, struct value value)
{
	if (value.place == VALUE_OPTIMIZED_OUT)
		return false;
	const struct type *plain = type_plain(value.type);
	if (plain->kind == TYPE_REFERENCE)
		return has_members(view, value_referred(view, value));
	if (plain->kind != TYPE_POINTER)
		return (plain->kind == TYPE_ARRAY ||
			(type_is_record(plain) && !value_is_real(value))) &&
		       plain->count;
	enum type_kind target = type_plain(plain->target)->kind;
	return target != TYPE_VOID && target != TYPE_CHAR && target != TYPE_FUNCTION &&
	       value_pointer(view, value);
}

static struct debug_value describe(struct viewpoint *view, struct value value, const char *name,
				   const char *expression)
{
	struct emulated *self = view->context;
	struct debug_value described = { .name = name ?: "", .expression = expression };
	struct text_stream stream;
	if (!view->err && text_stream_open(&stream)) {
		type_print(stream.out, value.type, NULL, "");
		described.type = text_stream_close(&stream, view->arena);
	}
	described.text = value_text(view, value, self->options);
	described.has_members = has_members(view, value) && !view->err;
	err_free(TAKE(view->err));
	return described;
}

static bool is_aggregate(const struct type *type)
{
	type = type_plain(type);
	type = type->kind == TYPE_REFERENCE ? type_plain(type->target) : type;
	return type->kind == TYPE_ARRAY || (type_is_record(type) && !type_half_kind(type));
}

struct err *looking_list(struct emulated *self, const struct device_frame *frame,
			 bool wants_arguments, bool wants_locals, bool is_brief,
			 struct arena *arena, struct debug_values *values_out)
{
	AUTO(vec_deinit) VEC(const struct variable *) found = { 0 };
	for (int arguments = wants_arguments; arguments >= !wants_locals; arguments--)
		for (const struct scope *scope = frame->scope; scope;
		     scope = scope == scope->owner ? NULL : scope->parent)
			for (const struct variable *at = scope->variables; at; at = at->next)
				if (at->is_argument == arguments)
					TRY(vec_push(&found, at));
	TRY(LIST_ALLOC(arena, values_out, found.count));
	VEC_FOR(at, &found) {
		const struct variable *variable = *at;
		struct viewpoint view = looking_from(self, frame, arena);
		struct debug_value value = { variable->name, .text = "...",
					     .expression = variable->name };
		if (!is_brief || !is_aggregate(variable->type))
			value = describe(
				&view,
				value_of_variable(&view, frame->spot.function->module, variable),
				variable->name, variable->name);
		value.is_argument = variable->is_argument;
		values_out->items[values_out->count++] = value;
	}
	return NULL;
}

struct err *looking_variables(struct target *target, struct arena *arena,
			      struct debug_values *values_out)
{
	struct emulated *self = emulated_of(target);
	if (!self->focus.path)
		return TARGET(self->host, variables, arena, values_out);
	looking_options(self);
	return looking_list(self, selected_frame(self), true, true, false, arena, values_out);
}

static int compare_registers(const void *left, const void *right)
{
	return strverscmp(((const struct debug_value *)left)->name,
			  ((const struct debug_value *)right)->name);
}

struct err *looking_registers(struct target *target, struct arena *arena,
			      struct debug_values *values_out)
{
	struct emulated *self = emulated_of(target);
	const struct device_frame *frame = selected_frame(self);
	if (!frame)
		return TARGET(self->host, registers, arena, values_out);
	struct viewpoint view = looking_from(self, frame, arena);
	const struct ptx_function *ptx = frame->spot.function->ptx;
	TRY(LIST_ALLOC(arena, values_out, ptx->registers.count + 1));
	values_out->items[values_out->count++] =
		describe(&view, value_evaluate(&view, "$pc", NULL), "pc", "$pc");
	for (size_t i = 0; i < ptx->registers.count; i++) {
		const struct ptx_register *own = &ptx->registers.items[i];
		/* Those of inline assembly share their names. */
		if (own->number < 0 &&
		    function_register(frame->spot.function, own->name) != (int64_t)i)
			continue;
		const char *name = arena_printf(arena, own->number < 0 ? "$%s" : "$%s%ld",
						own->name + (*own->name == '%'), (long)own->number);
		if (!name)
			return err_no_memory();
		values_out->items[values_out->count++] =
			describe(&view, value_of_register(&view, i), name + 1, name);
	}
	qsort(values_out->items + 1, values_out->count - 1, sizeof(*values_out->items),
	      compare_registers);
	return NULL;
}

struct err *looking_evaluate(struct target *target, const char *expression, struct arena *arena,
			     struct debug_value *value_out)
{
	struct emulated *self = emulated_of(target);
	if (!looking_is_ours(self, expression))
		return HOST_SERVING(self, evaluate, expression, arena, value_out);
	looking_options(self);
	struct viewpoint view = looking_from(self, selected_frame(self), arena);
	struct value value = value_evaluate(&view, expression, NULL);
	if (value.place != VALUE_OPTIMIZED_OUT)
		value_bytes(&view, &value);
	TRY(view.err);
	expression = arena_strdup(arena, expression);
	*value_out = describe(&view, value, expression, expression);
	return NULL;
}

struct listing {
	struct viewpoint view;
	size_t skipped, most;
	VEC(struct debug_value) found;
};

static void listing_deinit(struct listing *listing)
{
	vec_deinit(&listing->found);
	viewpoint_deinit(&listing->view);
}

static struct err *list_fields(struct listing *listing, struct value record, const char *expression,
			       unsigned depth)
{
	struct viewpoint *view = &listing->view;
	const struct type *plain = type_plain(record.type);
	for (size_t i = 0;
	     type_is_record(plain) && i < plain->count && listing->found.count < listing->most;
	     i++) {
		const char *name = plain->members[i].name;
		if (*name && listing->skipped) {
			listing->skipped--;
			continue;
		}
		struct value field = value_field(view, record, &plain->members[i]);
		if (*name)
			TRY(vec_push(&listing->found, describe(view, field, name,
							       arena_printf(view->arena, "(%s).%s",
									    expression, name))));
		else if (depth < 8)
			TRY(list_fields(listing, field, expression, depth + 1));
	}
	return NULL;
}

static struct err *list_members(struct listing *listing, struct value value, const char *expression)
{
	struct viewpoint *view = &listing->view;
	const struct type *plain = type_plain(value.type);
	if (plain->kind == TYPE_POINTER) {
		value = value_pointed(view, value);
		const char *name = arena_printf(view->arena, "*(%s)", expression);
		if (!type_is_record(type_plain(value.type)) || value_is_real(value))
			return listing->skipped || !listing->most
				       ? NULL
				       : vec_push(&listing->found,
						  describe(view, value, name, name));
	}
	if (plain->kind != TYPE_ARRAY)
		return list_fields(listing, value, expression, 0);
	for (size_t i = listing->skipped; i < plain->count && listing->found.count < listing->most;
	     i++)
		TRY(vec_push(&listing->found,
			     describe(view, value_element(view, value, (int64_t)i),
				      arena_printf(view->arena, "%zu", i),
				      arena_printf(view->arena, "(%s)[%zu]", expression, i))));
	return NULL;
}

struct err *looking_members(struct target *target, const char *expression, size_t first,
			    size_t most, struct arena *arena, struct debug_values *values_out)
{
	struct emulated *self = emulated_of(target);
	if (!looking_is_ours(self, expression))
		return TARGET(self->host, members, expression, first, most, arena, values_out);
	AUTO(listing_deinit)
	struct listing listing = { looking_from(self, selected_frame(self), arena), first,
				   .most = MIN(most, VALUE_MAX_BYTES / 4) };
	struct value value =
		value_referred(&listing.view, value_evaluate(&listing.view, expression, NULL));
	TRY(TAKE(listing.view.err));
	TRY(list_members(&listing, value, expression));
	TRY(LIST_ALLOC(arena, values_out, listing.found.count));
	VEC_FOR(member, &listing.found)
		values_out->items[values_out->count++] = *member;
	return NULL;
}

struct err *looking_read_memory(struct target *target, const char *address, size_t size_bytes,
				void *bytes_out)
{
	struct emulated *self = emulated_of(target);
	if (!looking_is_ours(self, address))
		return TARGET(self->host, read_memory, address, size_bytes, bytes_out);
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct viewpoint view = looking_from(self, selected_frame(self), &arena);
	uint64_t start = value_pointer(&view, value_evaluate(&view, address, NULL)), host = 0;
	TRY(view.err);
	TRY(device_translate(&self->device, self->focus, start, size_bytes, &host));
	return device_peek(&self->device, host, size_bytes, bytes_out);
}

struct completion {
	struct arena *arena;
	const char *line, *word; /* `word` is the end of the line */
	VEC(const char *) lines;
};

static struct err *offer(struct completion *completion, const char *name)
{
	if (!*name || strncmp(name, completion->word, strlen(completion->word)) != 0)
		return NULL;
	const char *line =
		arena_printf(completion->arena, "%.*s%s",
			     (int)(completion->word - completion->line), completion->line, name);
	if (!line)
		return err_no_memory();
	VEC_FOR(known, &completion->lines)
		if (strcmp(*known, line) == 0)
			return NULL;
	return vec_push(&completion->lines, line);
}

static struct err *offer_members(struct emulated *self, struct completion *completion)
{
	const char *end = completion->word - (completion->word[-1] == '>' ? 2 : 1), *start = end;
	while (start > completion->line && (is_letter(start[-1]) || strchr(".->[]", start[-1])))
		start--;
	const char *expression = arena_copy(completion->arena, start, MAX(end - start, 0));
	AUTO(viewpoint_deinit)
	struct viewpoint view = looking_from(self, selected_frame(self), completion->arena);
	view.untaken = 1;
	const struct type *type = type_plain(value_evaluate(&view, expression ?: "", NULL).type);
	if (type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE)
		type = type_plain(type->target);
	for (size_t i = 0; type_is_record(type) && i < type->count; i++)
		TRY(offer(completion, type->members[i].name));
	return NULL;
}

static struct err *offer_names(const struct device_frame *frame, struct completion *completion)
{
	static const char *const builtins[] = { "threadIdx", "blockIdx", "blockDim", "gridDim",
						"warpSize" };
	for (const struct scope *scope = frame->scope; scope;
	     scope = scope == scope->owner ? NULL : scope->parent)
		for (const struct variable *at = scope->variables; at; at = at->next)
			TRY(offer(completion, at->name));
	const struct module *module = frame->spot.function->module;
	for (const struct variable *at = module->globals; at; at = at->next)
		TRY(offer(completion, at->name));
	for (size_t i = 0; i < module->ptx->functions.count; i++)
		TRY(offer(completion, module->functions[i].name));
	for (size_t i = 0; i < COUNT_OF(builtins); i++)
		TRY(offer(completion, builtins[i]));
	return NULL;
}

static void completion_deinit(struct completion *completion)
{
	vec_deinit(&completion->lines);
}

struct err *looking_complete(struct target *target, const char *line, struct arena *arena,
			     struct debug_words *lines_out)
{
	struct emulated *self = emulated_of(target);
	AUTO(completion_deinit)
	struct completion completion = { arena, line, .word = strchr(line, '\0') };
	while (completion.word > line && is_letter(completion.word[-1]))
		completion.word--;
	if (self->focus.path && completion.word > line + 1 && !str_starts(line, "info "))
		TRY(strchr(".>", completion.word[-1])
			    ? offer_members(self, &completion)
			    : offer_names(selected_frame(self), &completion));
	if (!completion.lines.count)
		return TARGET(self->host, complete, line, arena, lines_out);
	TRY(LIST_ALLOC(arena, lines_out, completion.lines.count));
	VEC_FOR(each, &completion.lines)
		lines_out->items[lines_out->count++] = *each;
	return NULL;
}
