/* The editor's breakpoints. Each request replaces one group; those that stay keep their counts. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "debug/dap/adapter.h"
#include "present/json.h"

enum { MAX_MARKS = 10000 };

struct dap_mark *dap_mark_of(struct adapter *adapter, int number)
{
	VEC_FOR(mark, &adapter->marks)
		if (number && mark->number == number)
			return mark;
	return NULL;
}

static struct err *read_hit_condition(const char *text, unsigned *ignore_count_out)
{
	if (!text || !text[strspn(text, " ")])
		return NULL;
	text += strspn(text, " ");
	bool is_beyond = text[0] == '>' && text[1] != '=';
	const char *digits = text + (*text == '>' ? 2 - is_beyond : 0);
	char *end = NULL;
	long long count = strtoll(digits, &end, 10);
	if (end == digits || end[strspn(end, " ")] || count < !is_beyond || count > INT32_MAX)
		return err_new(ERR_USAGE, "a hit count is N or >=N, to stop from hit N on, or >N");
	*ignore_count_out = count - !is_beyond;
	return NULL;
}

/* A dataId is "THREAD:LEVEL:EXPRESSION". */
static struct err *aim_at_data(struct adapter *adapter, const json_t *wish,
			       struct break_request *request, struct ranks *ranks)
{
	char *end = (char *)(dap_string(wish, "dataId") ?: "");
	struct dap_place place = { (int)strtol(end, &end, 10), 0 };
	if (*end == ':')
		place.level = strtoul(end + 1, &end, 10);
	if (*end != ':')
		return err_new(ERR_USAGE, "the dataId is not one that Warpline gave");
	const char *access = dap_string(wish, "accessType") ?: "";
	request->kind = strcmp(access, "read") == 0	   ? BREAK_READ
			: strcmp(access, "readWrite") == 0 ? BREAK_ACCESS
							   : BREAK_WRITE;
	request->place = end + 1;
	struct debuggee *process = NULL;
	TRY(dap_select(adapter, place, &process));
	*ranks = (struct ranks){ 0 };
	ranks_add(ranks, process->rank);
	return NULL;
}

static struct err *aim(struct adapter *adapter, const struct dap_mark *mark,
		       struct break_request *request, struct ranks *ranks)
{
	const json_t *wish = mark->wish;
	char *end = NULL;
	if (mark->kind == MARK_DATA)
		return aim_at_data(adapter, wish, request, ranks);
	if (mark->kind == MARK_SOURCE) {
		int64_t line = dap_number(wish, "line", -1) + 1 - adapter->first_line;
		if (line < 1 || line > INT32_MAX)
			return err_new(ERR_USAGE, "the breakpoint has no line");
		request->place = arena_printf(&adapter->scratch, "%s:%" PRId64,
					      dap_path_there(adapter, mark->path), line);
	} else if (mark->kind == MARK_FUNCTION) {
		request->place = session_place(&adapter->session, &adapter->scratch,
					       dap_string(wish, "name") ?: "");
	} else if (mark->kind == MARK_INSTRUCTION) {
		uint64_t address =
			strtoull(dap_string(wish, "instructionReference") ?: "", &end, 0);
		request->place = arena_printf(&adapter->scratch, "*0x%" PRIx64,
					      address + dap_number(wish, "offset", 0));
		/* Ranks may have their code at different addresses. */
		uint64_t rank = *end == '@' ? strtoull(end + 1, NULL, 10) : RANKS_MAX;
		if (ranks_has(ranks, rank)) {
			*ranks = (struct ranks){ 0 };
			ranks_add(ranks, rank);
		}
	} else if ((request->place = json_string_value(wish))) {
		request->kind = strcmp(request->place, "launch") == 0 ? BREAK_LAUNCH : BREAK_CATCH;
	}
	return request->place && *request->place
		       ? NULL
		       : err_new(ERR_USAGE, "the breakpoint has no place");
}

static const char *unless_empty(const char *text)
{
	return text && *text ? text : NULL;
}

static struct err *try_to_set(struct adapter *adapter, struct dap_mark *mark)
{
	if (dap_flag(adapter->configuration, "noDebug"))
		return err_new(ERR_USAGE, "the program runs without debugging");
	struct break_request request = { BREAK_CODE, .condition = unless_empty(
							     dap_string(mark->wish, "condition")) };
	struct ranks ranks = { 0 };
	VEC_FOR(process, &adapter->session.processes)
		if (process->state != DEBUGGEE_LOST && process->state != DEBUGGEE_ENDED)
			ranks_add(&ranks, process->rank);
	TRY(read_hit_condition(dap_string(mark->wish, "hitCondition"), &request.ignore_count));
	TRY(aim(adapter, mark, &request, &ranks));
	struct breakpoint *breakpoint = NULL;
	TRY(session_break(&adapter->session, &ranks, &request,
			  unless_empty(dap_string(mark->wish, "logMessage")), &breakpoint));
	mark->number = breakpoint->number;
	return NULL;
}

static void set(struct adapter *adapter, struct dap_mark *mark)
{
	AUTO(err_release) struct err *err = try_to_set(adapter, mark);
	mem_free(mark->complaint);
	mark->complaint = err ? mem_strdup(err_message(err)) : NULL;
}

static json_t *mark_json(struct adapter *adapter, const struct dap_mark *mark)
{
	const struct breakpoint *breakpoint =
		mark->number ? session_breakpoint(&adapter->session, mark->number) : NULL;
	bool has_code = mark->kind < MARK_DATA;
	if (!breakpoint || (breakpoint->site.is_pending && has_code))
		return json_pack("{si sb ss so}", "id", mark->id, "verified", false, "reason",
				 mark->complaint ? "failed" : "pending", "message",
				 dap_text(mark->complaint ?: "its code is not loaded yet"));
	const struct debug_frame *frame = &breakpoint->site.frame;
	bool has_line = has_code && frame->line;
	return json_pack("{si sb so* so*}", "id", mark->id, "verified", true, "line",
			 has_line ? json_integer(frame->line - 1 + adapter->first_line) : NULL,
			 "source",
			 has_line && !mark->path ? dap_source_json(adapter, frame->path) : NULL);
}

void dap_mark_report(struct adapter *adapter, const struct dap_mark *mark)
{
	dap_write_event(
		&adapter->writer, "breakpoint",
		json_pack("{ss so}", "reason", "changed", "breakpoint", mark_json(adapter, mark)));
}

void dap_marks_apply(struct adapter *adapter)
{
	if (adapter->marks.count)
		err_free(dap_hold(adapter));
	VEC_FOR(mark, &adapter->marks) {
		set(adapter, mark);
		dap_mark_report(adapter, mark);
	}
}

static void mark_deinit(struct dap_mark *mark)
{
	mem_free(mark->path);
	mem_free(mark->complaint);
	json_decref(mark->wish);
}

void dap_marks_sweep(struct adapter *adapter)
{
	for (size_t i = adapter->marks.count; i-- > 0;) {
		struct dap_mark *mark = &adapter->marks.items[i];
		if (!mark->number || session_breakpoint(&adapter->session, mark->number))
			continue;
		dap_write_event(&adapter->writer, "breakpoint",
				json_pack("{ss s{si sb}}", "reason", "removed", "breakpoint", "id",
					  mark->id, "verified", false));
		mark_deinit(mark);
		*mark = adapter->marks.items[--adapter->marks.count];
	}
}

void dap_marks_deinit(struct adapter *adapter)
{
	VEC_FOR(mark, &adapter->marks)
		mark_deinit(mark);
	vec_deinit(&adapter->marks);
}

struct group {
	enum mark_kind kind;
	const char *path;
	json_t *wishes;
};

static bool is_in(const struct dap_mark *mark, const struct group *group)
{
	return mark->kind == group->kind && (!group->path || strcmp(mark->path, group->path) == 0);
}

static bool is_wished(const struct dap_mark *mark, const struct group *group)
{
	for (size_t i = 0; i < json_array_size(group->wishes); i++)
		if (json_equal(mark->wish, json_array_get(group->wishes, i)))
			return true;
	return false;
}

static struct dap_mark *find(struct adapter *adapter, const struct group *group, json_t *wish)
{
	VEC_FOR(mark, &adapter->marks)
		if (is_in(mark, group) && json_equal(mark->wish, wish))
			return mark;
	return NULL;
}

/* The first change that needs the session stops the program for all that follow. */
static struct err *hold_once(struct adapter *adapter, bool *is_held)
{
	bool was_held = *is_held;
	*is_held = true;
	return was_held ? NULL : dap_hold(adapter);
}

static struct err *update(struct adapter *adapter, const struct group *group, bool *is_held,
			  json_t **rows)
{
	for (size_t i = adapter->marks.count; i-- > 0;) {
		struct dap_mark *mark = &adapter->marks.items[i];
		if (!is_in(mark, group) || is_wished(mark, group))
			continue;
		if (mark->number) {
			TRY(hold_once(adapter, is_held));
			/* A rank that has ended may refuse; the session forgets it anyway. */
			err_free(session_remove_breakpoint(&adapter->session, mark->number));
		}
		mark_deinit(mark);
		*mark = adapter->marks.items[--adapter->marks.count];
	}
	for (size_t i = 0; i < json_array_size(group->wishes); i++) {
		json_t *wish = json_array_get(group->wishes, i);
		struct dap_mark *mark = find(adapter, group, wish);
		if (!mark) {
			AUTO(mem_release) char *path = group->path ? mem_strdup(group->path) : NULL;
			if (group->path && !path)
				return err_no_memory();
			TRY(vec_push(&adapter->marks,
				     (struct dap_mark){ ++adapter->last_mark, .kind = group->kind,
							.path = TAKE(path),
							.wish = json_incref(wish) }));
			mark = &adapter->marks.items[adapter->marks.count - 1];
		}
		if (adapter->has_session && !mark->number) {
			TRY(hold_once(adapter, is_held));
			set(adapter, mark);
		}
		json_push(rows, mark_json(adapter, mark));
	}
	return NULL;
}

static struct err *replace(struct adapter *adapter, enum mark_kind kind, const char *path,
			   json_t *wishes, json_t **body_out)
{
	if (adapter->marks.count + json_array_size(wishes) > MAX_MARKS)
		return err_new(ERR_UNSUPPORTED, "there may be at most %d breakpoints", MAX_MARKS);
	json_auto_t *rows = json_array();
	bool is_held = false;
	struct err *err = update(adapter, &(struct group){ kind, path, wishes }, &is_held, &rows);
	if (is_held)
		dap_release(adapter);
	return err ? err : dap_answer(json_pack("{so}", "breakpoints", TAKE(rows)), body_out);
}

DAP_REQUEST(dap_set_breakpoints)
{
	const json_t *source = json_object_get(arguments, "source");
	const char *path = dap_string(source, "path") ?: dap_string(source, "name");
	if (!path)
		return err_new(ERR_USAGE, "the source has no path");
	return replace(adapter, MARK_SOURCE, path, json_object_get(arguments, "breakpoints"),
		       body_out);
}

DAP_REQUEST(dap_set_function_breakpoints)
{
	return replace(adapter, MARK_FUNCTION, NULL, json_object_get(arguments, "breakpoints"),
		       body_out);
}

DAP_REQUEST(dap_set_instruction_breakpoints)
{
	return replace(adapter, MARK_INSTRUCTION, NULL, json_object_get(arguments, "breakpoints"),
		       body_out);
}

DAP_REQUEST(dap_set_data_breakpoints)
{
	return replace(adapter, MARK_DATA, NULL, json_object_get(arguments, "breakpoints"),
		       body_out);
}

DAP_REQUEST(dap_set_exception_breakpoints)
{
	return replace(adapter, MARK_FILTER, NULL, json_object_get(arguments, "filters"), body_out);
}
