/* The debug console, which takes the prompt's commands. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "debug/dap/adapter.h"
#include "present/json.h"

/*
 * Commands apply to the editor's frame. What `up` or `thread` selects lasts until the editor shows
 * another, although its other requests move the target's selection meanwhile.
 */
static struct debuggee *enter_frame(struct adapter *adapter, const json_t *arguments)
{
	struct dap_place frame = { 0 };
	struct debuggee *process = NULL;
	AUTO(err_release) struct err *err = dap_find_frame(adapter, arguments, &frame);
	if (err)
		return NULL;
	if (frame.thread != adapter->console_frame.thread ||
	    frame.level != adapter->console_frame.level)
		adapter->console_frame = adapter->console_place = frame;
	/* The other ranks answer for where they stopped, whatever the editor has looked at. */
	RANKS_FOR(rank, &adapter->prompt.focus) {
		struct debuggee *other = &adapter->session.processes.items[rank];
		const struct dap_process *own = &adapter->processes[rank];
		if (rank != adapter->threads.items[frame.thread - 1].rank &&
		    other->state == DEBUGGEE_STOPPED && own->selected.thread) {
			int thread = dap_number_thread(adapter, rank, other->last.stop.thread,
						       &own->focus);
			err_free(dap_select(adapter, (struct dap_place){ thread, 0 }, &other));
		}
	}
	err = dap_select(adapter, adapter->console_place, &process);
	return err ? NULL : process;
}

DAP_REQUEST(dap_console)
{
	struct debuggee *process = enter_frame(adapter, arguments);
	AUTO(mem_release) char *text = NULL;
	size_t size_bytes = 0;
	FILE *out = open_memstream(&text, &size_bytes);
	if (!out)
		return err_no_memory();
	adapter->prompt.out = out;
	struct err *err =
		prompt_execute_lines(&adapter->prompt, dap_string(arguments, "expression") ?: "");
	adapter->prompt.out = stderr;
	if (fclose(out) != 0)
		err_keep_first(&err, err_no_memory());
	VEC_FOR(each, &adapter->session.processes)
		adapter->processes[each->rank].selected = (struct dap_place){ 0 };
	if (process && process->state == DEBUGGEE_STOPPED)
		err_free(dap_read_selection(adapter, process, &adapter->console_place));
	dap_marks_sweep(adapter);
	dap_streams_flush(&adapter->streams);
	if (err && size_bytes)
		dap_write_output(&adapter->writer, "console", text);
	TRY(err);
	if (size_bytes && text[size_bytes - 1] == '\n')
		text[size_bytes - 1] = 0;
	return dap_answer(json_pack("{so si}", "result", dap_text(text), "variablesReference", 0),
			  body_out);
}

/* Columns count UTF-16 units. */
static size_t bytes_of_units(const char *text, int64_t units)
{
	size_t at = 0;
	while (text[at] && units > 0) {
		units -= 1 + ((uint8_t)text[at] >= 0xf0);
		for (at++; ((uint8_t)text[at] & 0xc0) == 0x80; at++)
			continue;
	}
	return at;
}

DAP_REQUEST(dap_completions)
{
	const char *text = dap_string(arguments, "text") ?: "";
	for (int64_t line = dap_number(arguments, "line", 0);
	     line > adapter->first_line && strchr(text, '\n'); line--)
		text = strchr(text, '\n') + 1;
	int64_t units = dap_number(arguments, "column", INT32_MAX) - adapter->first_column;
	size_t end = MIN(bytes_of_units(text, units), strcspn(text, "\r\n")), start = end;
	const char *typed = arena_copy(&adapter->scratch, text, end);
	if (!typed)
		return err_no_memory();
	while (start && (isalnum((uint8_t)typed[start - 1]) || typed[start - 1] == '_'))
		start--;

	enter_frame(adapter, arguments);
	struct debug_words lines = { 0 };
	TRY(prompt_complete(&adapter->prompt, typed, &adapter->scratch, &lines));
	json_t *targets = json_array();
	/* Editors disagree on the base of "start"; without it, they replace the word at the cursor.
	 */
	VEC_FOR(line, &lines)
		if (strncmp(*line, typed, end) == 0)
			json_push(&targets, json_pack("{so sI}", "label", dap_text(*line + start),
						      "length", (json_int_t)(end - start)));
	return dap_answer(json_pack("{so}", "targets", targets), body_out);
}
