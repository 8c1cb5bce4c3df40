/* Variables, expressions, registers and memory. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "debug/gdb/gdb.h"

static bool has_members(const struct debug_value *value)
{
	const char *text = value->text, *type = value->type ?: "", *star = strrchr(type, '*');
	size_t length = strlen(text);
	if (length && text[length - 1] == '}')
		return true;
	if (star && !strchr(type, '(') && str_starts(text, "0x"))
		return strtoull(text, NULL, 16) && !strchr(text, '"') && !strstr(type, "void *");
	return strchr(type, '[') && *text != '<';
}

static bool is_entry_value(const json_t *item)
{
	return strstr(mi_text(item, "name") ?: "", "@entry");
}

struct err *gdb_values(struct arena *arena, const json_t *list, struct debug_values *values_out)
{
	TRY(LIST_ALLOC(arena, values_out, json_array_size(list)));
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		const char *name = gdb_text(arena, item, "name") ?: "";
		if (is_entry_value(item))
			continue;
		values_out->items[values_out->count++] = (struct debug_value){
			.name = name,
			.expression = name,
			.text = gdb_text(arena, item, "value") ?: "",
			.is_argument = mi_number(item, "arg"),
		};
	}
	return NULL;
}

struct err *gdb_variables(struct target *target, struct arena *arena,
			  struct debug_values *values_out)
{
	AUTO(mi_release) json_t *texts = NULL;
	AUTO(mi_release) json_t *types = NULL;
	struct debug_values values;
	TRY(channel_ask(gdb_channel(target), &texts, "-stack-list-variables --all-values"));
	TRY(channel_ask(gdb_channel(target), &types, "-stack-list-variables --simple-values"));
	TRY(gdb_values(arena, json_object_get(texts, "variables"), &values));
	/* The two lists must stay in step. */
	json_t *typed = json_object_get(types, "variables");
	for (size_t i = json_array_size(typed); i--;)
		if (is_entry_value(json_array_get(typed, i)))
			json_array_remove(typed, i);
	TRY(LIST_ALLOC(arena, values_out, values.count));
	for (int arguments = 1; arguments >= 0; arguments--) {
		for (size_t i = 0; i < values.count; i++) {
			struct debug_value value = values.items[i];
			if (value.is_argument != arguments)
				continue;
			value.type = gdb_text(arena, json_array_get(typed, i), "type");
			value.has_members = has_members(&value);
			values_out->items[values_out->count++] = value;
		}
	}
	return NULL;
}

struct err *gdb_registers(struct target *target, struct arena *arena,
			  struct debug_values *values_out)
{
	AUTO(mi_release) json_t *names = NULL;
	AUTO(mi_release) json_t *result = NULL;
	TRY(channel_ask(gdb_channel(target), &names, "-data-list-register-names"));
	TRY(channel_ask(gdb_channel(target), &result,
			"-data-list-register-values --skip-unavailable N"));
	const json_t *list = json_object_get(result, "register-values");
	TRY(LIST_ALLOC(arena, values_out, json_array_size(list)));
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		const char *name = json_string_value(json_array_get(
			json_object_get(names, "register-names"), mi_number(item, "number")));
		const char *expression = arena_printf(arena, "$%s", name ?: "");
		if (!expression)
			return err_no_memory();
		struct debug_value value = { .name = expression + 1,
					     .expression = expression,
					     .text = gdb_text(arena, item, "value") ?: "" };
		value.has_members = has_members(&value);
		if (*value.name)
			values_out->items[values_out->count++] = value;
	}
	return NULL;
}

struct err *gdb_evaluate(struct target *target, const char *expression, struct arena *arena,
			 struct debug_value *value_out)
{
	struct channel *channel = gdb_channel(target);
	AUTO(mi_release) json_t *result = NULL;
	TRY(channel_ask(channel, &result, "-data-evaluate-expression %s",
			channel_quote(channel, expression)));
	const char *line = arena_printf(arena, "whatis %s", expression);
	if (!line)
		return err_no_memory();
	struct debug_value value = { .name = line + strlen("whatis "),
				     .expression = line + strlen("whatis "),
				     .text = gdb_text(arena, result, "value") ?: "" };
	char *type = NULL;
	if (!strchr(line, '\n'))
		err_free(channel_capture(channel, line, arena, &type));
	if (type && str_starts(type, "type = ")) {
		type[strcspn(type, "\n")] = 0;
		value.type = type + 7;
	}
	value.has_members = has_members(&value);
	*value_out = value;
	return NULL;
}

struct members {
	struct channel *channel;
	struct arena *arena;
	size_t skipped, most;
	VEC(struct debug_value) found;
};

static struct err *add_member(struct members *members, const json_t *child)
{
	AUTO(mi_release) json_t *path = NULL;
	struct arena *arena = members->arena;
	err_free(channel_ask(members->channel, &path, "-var-info-path-expression %s",
			     channel_quote(members->channel, mi_text(child, "name") ?: "")));
	struct debug_value value = { .name = gdb_text(arena, child, "exp") ?: "",
				     .type = gdb_text(arena, child, "type"),
				     .text = gdb_text(arena, child, "value")
						     ?: "<error: cannot be read>",
				     .expression = gdb_text(arena, path, "path_expr") };
	value.has_members = value.expression && mi_number(child, "numchild") &&
			    strcmp(value.text, "0x0") != 0 && !strchr(value.text, '"');
	return vec_push(&members->found, value);
}

/* Looks through what no expression names: C++'s "public" and its kin, and anonymous unions. */
static struct err *collect(struct members *members, const char *parent, bool is_array,
			   unsigned depth)
{
	AUTO(mi_release) json_t *result = NULL;
	size_t from = is_array ? members->skipped : 0;
	size_t to = is_array ? MIN(from + members->most, INT32_MAX) : INT32_MAX;
	members->skipped -= from;
	TRY(channel_ask(members->channel, &result, "-var-list-children --all-values %s %zu %zu",
			channel_quote(members->channel, parent), from, to));
	const json_t *children = json_object_get(result, "children");
	for (size_t i = 0; i < json_array_size(children) && members->found.count < members->most;
	     i++) {
		const json_t *child = json_array_get(children, i);
		bool is_group = !mi_text(child, "type") ||
				strncmp(mi_text(child, "exp") ?: "", "<anonymous", 10) == 0;
		if (is_group && depth < MI_MAX_DEPTH)
			TRY(collect(members, mi_text(child, "name") ?: "", false, depth + 1));
		else if (members->skipped)
			members->skipped--;
		else
			TRY(add_member(members, child));
	}
	return NULL;
}

struct err *gdb_members(struct target *target, const char *expression, size_t first, size_t most,
			struct arena *arena, struct debug_values *values_out)
{
	struct channel *channel = gdb_channel(target);
	struct members members = {
		channel, arena, MIN(first, INT32_MAX), MIN(most, INT32_MAX), { 0 }
	};
	AUTO(mi_release) json_t *root = NULL;
	TRY(channel_ask(channel, &root, "-var-create members * %s",
			channel_quote(channel, expression)));
	struct err *err = collect(&members, "members", *(mi_text(root, "value") ?: "") == '[', 0);
	err_keep_first(&err, channel_ask(channel, NULL, "-var-delete members"));
	err = err ?: LIST_ALLOC(arena, values_out, members.found.count);
	for (size_t i = 0; !err && i < members.found.count; i++)
		values_out->items[values_out->count++] = members.found.items[i];
	vec_deinit(&members.found);
	return err;
}

/* With the focus on a GPU, cuda-gdb's -data-read-memory-bytes gives zeroes; `x` is right. */
static struct err *examine(struct channel *channel, const char *address, size_t size_bytes,
			   uint8_t *bytes_out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	char *text = NULL;
	size_t count = 0;
	const char *line = arena_printf(&arena, "x/%zuxb %.*s", size_bytes,
					(int)strcspn(address, "\n"), address);
	if (!line)
		return err_no_memory();
	TRY(channel_capture(channel, line, &arena, &text));
	while (count < size_bytes && (text = strstr(text, "\t0x")))
		bytes_out[count++] = (uint8_t)strtoul(text, &text, 16);
	return count == size_bytes ? NULL : err_new(ERR_NOT_FOUND, "Unable to read memory.");
}

struct err *gdb_read_memory(struct target *target, const char *address, size_t size_bytes,
			    void *bytes_out)
{
	struct channel *channel = gdb_channel(target);
	AUTO(mi_release) json_t *result = NULL;
	struct gpu_focus focus;
	uint8_t *bytes = bytes_out;
	if (!size_bytes)
		return NULL;
	TRY(gdb_gpu_focus(target, &focus));
	if (focus.is_set)
		return examine(channel, address, size_bytes, bytes);
	TRY(channel_ask(channel, &result, "-data-read-memory-bytes -- %s %zu",
			channel_quote(channel, address), size_bytes));
	const char *digits =
		mi_text(json_array_get(json_object_get(result, "memory"), 0), "contents");
	if (!digits || strlen(digits) != 2 * size_bytes)
		return err_new(ERR_NOT_FOUND, "Unable to read memory.");
	for (size_t i = 0; i < size_bytes; i++)
		bytes[i] =
			(uint8_t)strtoul((char[]){ digits[2 * i], digits[2 * i + 1], 0 }, NULL, 16);
	return NULL;
}
