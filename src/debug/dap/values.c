/* Scopes, variables and expressions. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "debug/dap/adapter.h"
#include "present/json.h"

/* An editor that does not ask for a part gets this many, then a row that holds the rest. */
enum { PAGE_MEMBERS = 200, MAX_MEMBERS = 10000 };

/* 4 for "float [4][8]"; 0 for "float (*)[8]" and all else. */
static json_int_t array_length(const char *type)
{
	const char *bracket =
		type && *type && type[strlen(type) - 1] == ']' ? strrchr(type, '[') : NULL;
	while (bracket && bracket > type && bracket[-1] == ']')
		bracket = memrchr(type, '[', bracket - type);
	if (!bracket || (bracket > type && bracket[-1] == ')'))
		return 0;
	return MIN(strtoll(bracket + 1, NULL, 10), INT32_MAX);
}

/* Where a pointer points. An address in a GPU's shared or local memory means nothing alone. */
static json_t *pointee(struct adapter *adapter, struct dap_place place,
		       const struct debug_value *value)
{
	const char *digits = value->text ? strstr(value->text, "0x") : NULL;
	if (!digits || !value->type || !strchr(value->type, '*') || *value->text == '{' ||
	    strstr(value->type, "@shared") || strstr(value->type, "@local"))
		return NULL;
	return dap_address(adapter, adapter->threads.items[place.thread - 1].rank,
			   strtoull(digits, NULL, 16));
}

/* Requests differ in `key`, the member that has the text. */
static struct err *describe(struct adapter *adapter, struct dap_place place,
			    const struct debug_value *value, const char *key, json_t **json_out)
{
	json_int_t reference = 0, length = value->has_members ? array_length(value->type) : 0;
	if (value->has_members && value->expression)
		TRY(dap_new_handle(adapter,
				   (struct dap_handle){ HANDLE_MEMBERS, place,
							.expression = value->expression,
							.is_array = length > 0 },
				   &reference));
	return dap_answer(json_pack("{so so* sI so* so*}", key, dap_text(value->text), "type",
				    dap_optional_text(value->type), "variablesReference", reference,
				    "indexedVariables", length > 0 ? json_integer(length) : NULL,
				    "memoryReference", pointee(adapter, place, value)),
			  json_out);
}

DAP_REQUEST(dap_scopes)
{
	struct dap_handle handle = { 0 };
	json_int_t locals = 0, registers = 0;
	TRY(dap_find_handle(adapter, dap_number(arguments, "frameId", 0), &handle));
	TRY(dap_new_handle(adapter, (struct dap_handle){ HANDLE_LOCALS, .place = handle.place },
			   &locals));
	TRY(dap_new_handle(adapter, (struct dap_handle){ HANDLE_REGISTERS, .place = handle.place },
			   &registers));
	return dap_answer(json_pack("{s[{ss ss sI sb} {ss ss sI sb}]}", "scopes", "name", "Locals",
				    "presentationHint", "locals", "variablesReference", locals,
				    "expensive", false, "name", "Registers", "presentationHint",
				    "registers", "variablesReference", registers, "expensive",
				    true),
			  body_out);
}

static struct err *contents(struct adapter *adapter, const struct dap_handle *handle, size_t first,
			    size_t most, struct debug_values *values_out)
{
	struct debuggee *process = NULL;
	TRY(dap_select(adapter, handle->place, &process));
	if (handle->kind == HANDLE_MEMBERS)
		return TARGET(process->target, members, handle->expression, first, most,
			      &adapter->scratch, values_out);
	if (handle->kind == HANDLE_REGISTERS)
		return TARGET(process->target, registers, &adapter->scratch, values_out);
	return TARGET(process->target, variables, &adapter->scratch, values_out);
}

DAP_REQUEST(dap_variables)
{
	struct dap_handle handle = { 0 };
	TRY(dap_find_handle(adapter, dap_number(arguments, "variablesReference", 0), &handle));
	const char *filter = dap_string(arguments, "filter");
	size_t first = handle.first + MIN((uint64_t)dap_number(arguments, "start", 0), INT32_MAX);
	size_t count = MIN((uint64_t)dap_number(arguments, "count", 0), MAX_MEMBERS);
	struct debug_values values = { 0 };
	if (!handle.is_array || !filter || strcmp(filter, "named") != 0)
		TRY(contents(adapter, &handle, first, count ? count : PAGE_MEMBERS + 1, &values));
	bool has_more = handle.kind == HANDLE_MEMBERS && !count && values.count > PAGE_MEMBERS;
	values.count -= has_more;

	json_auto_t *rows = json_array();
	VEC_FOR(value, &values) {
		json_t *row = NULL;
		TRY(describe(adapter, handle.place, value, "value", &row));
		json_object_set_new(row, "name", dap_text(value->name));
		json_object_set_new(row, "evaluateName", dap_optional_text(value->expression));
		json_push(&rows, row);
	}
	if (has_more) {
		json_int_t rest = 0;
		handle.first = first + values.count;
		handle.is_array = false;
		TRY(dap_new_handle(adapter, handle, &rest));
		json_push(&rows, json_pack("{ss ss sI}", "name", "more", "value", "...",
					   "variablesReference", rest));
	}
	return dap_answer(json_pack("{so}", "variables", TAKE(rows)), body_out);
}

static struct err *find_member(struct adapter *adapter, const json_t *arguments,
			       struct dap_place *place_out, const char **expression_out)
{
	struct dap_handle handle = { 0 };
	TRY(dap_find_handle(adapter, dap_number(arguments, "variablesReference", 0), &handle));
	const char *name = dap_string(arguments, "name") ?: "";
	/* An element is found by its index, however far in it is. */
	size_t index = strtoull(name + (*name == '['), NULL, 10);
	const size_t tries[][2] = { { index, 1 }, { handle.first, MAX_MEMBERS } };
	for (size_t i = !index || index > INT32_MAX; i < COUNT_OF(tries); i++) {
		struct debug_values values = { 0 };
		TRY(contents(adapter, &handle, tries[i][0], tries[i][1], &values));
		VEC_FOR(value, &values) {
			if (!value->name || !value->expression || strcmp(value->name, name) != 0)
				continue;
			*place_out = handle.place;
			*expression_out = value->expression;
			return NULL;
		}
	}
	return err_new(ERR_NOT_FOUND, "there is no variable \"%s\" here", name);
}

static struct err *evaluate(struct adapter *adapter, struct dap_place place, const char *expression,
			    const char *key, json_t **body_out)
{
	struct debuggee *process = NULL;
	struct debug_value value = { 0 };
	if (!expression)
		return err_no_memory();
	TRY(dap_select(adapter, place, &process));
	TRY(TARGET(process->target, evaluate, expression, &adapter->scratch, &value));
	return describe(adapter, place, &value, key, body_out);
}

/* The answer names the variable alone, so that opening it does not assign again. */
static struct err *assign(struct adapter *adapter, struct dap_place place, const char *expression,
			  const json_t *arguments, json_t **body_out)
{
	const char *text = dap_string(arguments, "value");
	if (!expression || !text)
		return err_new(ERR_USAGE, "the variable or its value is missing");
	json_auto_t *result = NULL;
	TRY(evaluate(adapter, place, arena_printf(&adapter->scratch, "%s = %s", expression, text),
		     "value", &result));
	return evaluate(adapter, place, expression, "value", body_out);
}

DAP_REQUEST(dap_set_variable)
{
	struct dap_place place = { 0 };
	const char *expression = NULL;
	TRY(find_member(adapter, arguments, &place, &expression));
	return assign(adapter, place, expression, arguments, body_out);
}

DAP_REQUEST(dap_set_expression)
{
	struct dap_place place = { 0 };
	TRY(dap_find_frame(adapter, arguments, &place));
	return assign(adapter, place, dap_string(arguments, "expression"), arguments, body_out);
}

/* Pointing at code must not change the program. */
static bool may_have_effect(const char *expression)
{
	for (const char *at = expression; *at; at++) {
		bool is_comparison =
			at[1] == '=' && strchr("=!<>", *at) && (at == expression || at[-1] != *at);
		bool is_call =
			at[1 + strspn(at + 1, " ")] == '(' && (isalnum((uint8_t)*at) || *at == '_');
		if (is_comparison)
			at++;
		else if (*at == '=' || is_call || (strchr("+-", *at) && at[1] == *at))
			return true;
	}
	return false;
}

DAP_REQUEST(dap_evaluate)
{
	const char *context = dap_string(arguments, "context") ?: "";
	const char *expression = dap_string(arguments, "expression") ?: "";
	if (strcmp(context, "repl") == 0)
		return dap_console(adapter, arguments, body_out);
	if (strcmp(context, "hover") == 0 && may_have_effect(expression))
		return err_new(ERR_USAGE, "a hover does not assign or call");
	struct dap_place place = { 0 };
	TRY(dap_find_frame(adapter, arguments, &place));
	return evaluate(adapter, place, expression, "result", body_out);
}

DAP_REQUEST(dap_data_breakpoint_info)
{
	struct dap_place place = { 0 };
	const char *expression = dap_string(arguments, "name") ?: "";
	json_auto_t *value = NULL;
	AUTO(err_release)
	struct err *err = dap_number(arguments, "variablesReference", 0)
				  ? find_member(adapter, arguments, &place, &expression)
				  : dap_find_frame(adapter, arguments, &place);
	if (err || (err = evaluate(adapter, place, expression, "value", &value)))
		return dap_answer(
			json_pack("{sn so}", "dataId", "description", dap_text(err_message(err))),
			body_out);
	const char *id =
		arena_printf(&adapter->scratch, "%d:%u:%s", place.thread, place.level, expression);
	return dap_answer(json_pack("{so so s[sss]}", "dataId", dap_text(id), "description",
				    dap_text(expression), "accessTypes", "write", "read",
				    "readWrite"),
			  body_out);
}
