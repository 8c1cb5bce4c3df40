/* The commands that set, change and list breakpoints. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/mem.h"
#include "debug/prompt/state.h"
#include "present/sheet.h"

static const char *const kind_names[] = {
	[BREAK_CODE] = "Breakpoint",	  [BREAK_WRITE] = "Watchpoint",
	[BREAK_READ] = "Read watchpoint", [BREAK_ACCESS] = "Access watchpoint",
	[BREAK_LAUNCH] = "Catchpoint",	  [BREAK_CATCH] = "Catchpoint",
};

const char *prompt_script(const struct prompt *prompt, int number, bool is_in_step)
{
	for (size_t i = prompt->state->scripts.count; i--;) {
		const struct breakpoint_script *script = &prompt->state->scripts.items[i];
		if (script->number == number)
			return (is_in_step ? script->text_in_step : NULL) ?: script->text;
	}
	return NULL;
}

static struct target *first_target(const struct prompt *prompt)
{
	struct ranks stopped = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_STOPPED);
	size_t rank = ranks_next(ranks_count(&stopped) ? &stopped : &prompt->focus, 0);
	return prompt->session->processes.items[rank].target;
}

/* Where `word` stands alone and outside brackets and quotes, or NULL. */
static char *find_keyword(char *text, const char *word)
{
	int depth = 0;
	size_t length = strlen(word);
	for (char *at = text, quote = 0; *at; at++) {
		if (quote || *at == '"' || *at == '\'')
			quote = *at == quote ? 0 : quote ?: *at;
		else if (!depth && (at == text || at[-1] == ' ') &&
			 strncmp(at, word, length) == 0 && (at[length] == ' ' || at[length] == '('))
			return at;
		else
			depth += (*at == '(') - (*at == ')');
	}
	return NULL;
}

/* Ends `text` before `word`, and returns what followed that. */
static const char *cut_at(char *text, const char *word)
{
	char *at = find_keyword(text, word);
	if (!at)
		return NULL;
	const char *rest = at + strlen(word);
	while (at > text && at[-1] == ' ')
		at--;
	*at = 0;
	return rest + strspn(rest, " ");
}

/* "PLACE [thread N] [if CONDITION]" */
static struct err *parse(struct prompt *prompt, const char *operands, struct arena *arena,
			 struct break_request *request)
{
	char *place = arena_strdup(arena, operands);
	if (!place)
		return err_no_memory();
	request->condition = cut_at(place, "if");
	const char *thread = cut_at(place, "thread");
	request->place = place;
	if (thread && !(request->condition = arena_printf(arena, "$_thread == %s && (%s)", thread,
							  request->condition ?: "1")))
		return err_no_memory();
	if (request->kind == BREAK_CODE && !*place) {
		struct debug_frame frame;
		TRY(TARGET(first_target(prompt), selected_frame, arena, &frame));
		request->place = frame.line ? arena_printf(arena, "%s:%u", frame.file, frame.line)
					    : arena_printf(arena, "*0x%" PRIx64, frame.address);
	} else if (request->kind == BREAK_CODE)
		request->place = session_place(prompt->session, arena, place);
	else if (!*place)
		return err_new(ERR_USAGE, "say what to %s",
			       request->kind == BREAK_CATCH ? "catch" : "watch");
	else if (request->kind == BREAK_CATCH && strcmp(place, "launch") == 0)
		request->kind = BREAK_LAUNCH;
	else if (request->kind != BREAK_CODE && (prompt_take_word(&request->place, "-location") ||
						 prompt_take_word(&request->place, "-l"))) {
		struct debug_value pointer = { .text = "" };
		const char *address = arena_printf(arena, "&(%s)", request->place);
		TRY(address ? TARGET(first_target(prompt), evaluate, address, arena, &pointer)
			    : err_no_memory());
		request->place = arena_printf(arena, "*(%s) %.*s", pointer.type ?: "int *",
					      (int)strcspn(pointer.text, " "), pointer.text);
	}
	return request->place ? NULL : err_no_memory();
}

static const char *describe(struct arena *arena, const struct breakpoint *breakpoint)
{
	const struct break_site *site = &breakpoint->site;
	const char *text = breakpoint->request.place;
	if (breakpoint->request.kind != BREAK_CODE)
		return text;
	if (site->is_pending)
		text = arena_printf(arena, "%s, pending until such code is loaded", text);
	else if (site->frame.line)
		text = arena_printf(arena, "%s at %s:%u", site->frame.function ?: "??",
				    site->frame.file ?: "??", site->frame.line);
	if (text && site->count > 1)
		text = arena_printf(arena, "%s, the first of %u places", text, site->count);
	return text ?: "";
}

static struct err *set(struct prompt *prompt, struct break_request request, const char *operands)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct breakpoint *breakpoint;
	TRY(parse(prompt, operands, &arena, &request));
	TRY(session_break(prompt->session, &prompt->focus, &request, NULL, &breakpoint));
	fprintf(prompt->out, "%s %d%s: ", kind_names[request.kind], breakpoint->number,
		request.is_temporary ? " (temporary)" : "");
	prompt_put(prompt->out, describe(&arena, breakpoint));
	fputc('\n', prompt->out);
	return NULL;
}

#define SETTER(name, ...)                                                                          \
	static struct err *name(struct prompt *prompt, const char *operands)                       \
	{                                                                                          \
		return set(prompt, (struct break_request){ __VA_ARGS__ }, operands);               \
	}

SETTER(set_break, .kind = BREAK_CODE)
SETTER(set_tbreak, .kind = BREAK_CODE, .is_temporary = true)
SETTER(set_watch, .kind = BREAK_WRITE)
SETTER(set_rwatch, .kind = BREAK_READ)
SETTER(set_awatch, .kind = BREAK_ACCESS)
SETTER(set_catch, .kind = BREAK_CATCH)
SETTER(set_tcatch, .kind = BREAK_CATCH, .is_temporary = true)

static struct err *set_on_launch(struct prompt *prompt, const char *operands)
{
	if (strcmp(operands, "none") != 0)
		return set_catch(prompt, "launch");
	for (size_t i = prompt->session->breakpoints.count; i--;)
		if (prompt->session->breakpoints.items[i].request.kind == BREAK_LAUNCH)
			TRY(session_remove_breakpoint(
				prompt->session, prompt->session->breakpoints.items[i].number));
	return NULL;
}

static struct err *attach_script(struct prompt *prompt, struct breakpoint_script script)
{
	return script.text ? vec_push(&prompt->state->scripts, script) : err_no_memory();
}

static struct err *set_dprintf(struct prompt *prompt, const char *operands)
{
	const char *format = strchr(operands, '"');
	size_t length = format ? (size_t)(format - operands) : 0;
	while (length && strchr(", ", operands[length - 1]))
		length--;
	if (!length)
		return err_new(ERR_USAGE, "dprintf takes PLACE,\"FORMAT\",VALUE...");
	const char *place = arena_copy(&prompt->state->arena, operands, length);
	const char *print = arena_printf(&prompt->state->arena, "printf %s\n", format);
	TRY(place && print ? set_break(prompt, place) : err_no_memory());
	const char *text = arena_printf(&prompt->state->arena, "silent\n%scontinue\n", print);
	return attach_script(
		prompt, (struct breakpoint_script){ prompt->session->last_number, text, print });
}

static struct err *take_breakpoint(struct prompt *prompt, const char **operands,
				   struct breakpoint *breakpoint_out)
{
	int number;
	if (!prompt_take_number(operands, &number))
		return err_new(ERR_USAGE, "the number of a breakpoint is needed");
	const struct breakpoint *found = session_breakpoint(prompt->session, number);
	if (!found)
		return err_new(ERR_NOT_FOUND, "No breakpoint number %d.", number);
	*breakpoint_out = *found;
	return NULL;
}

static struct err *set_commands(struct prompt *prompt, const char *operands)
{
	struct breakpoint breakpoint = { .number = prompt->session->last_number };
	if (*operands != '\n' || !breakpoint.number)
		TRY(take_breakpoint(prompt, &operands, &breakpoint));
	if (*operands != '\n')
		return err_new(ERR_USAGE, "commands takes the number of one breakpoint");
	const char *end = strrchr(operands, '\n'), *body = operands + strspn(operands, " \t\n");
	const char *text =
		arena_copy(&prompt->state->arena, body, end > body ? (size_t)(end - body) : 0);
	return attach_script(prompt, (struct breakpoint_script){ breakpoint.number, .text = text });
}

static struct err *set_condition(struct prompt *prompt, const char *operands)
{
	struct breakpoint breakpoint = { 0 };
	TRY(take_breakpoint(prompt, &operands, &breakpoint));
	breakpoint.request.condition = *operands ? operands : NULL;
	return session_change_breakpoint(prompt->session, breakpoint.number, &breakpoint.request);
}

static struct err *set_ignore(struct prompt *prompt, const char *operands)
{
	struct breakpoint breakpoint = { 0 };
	int count;
	TRY(take_breakpoint(prompt, &operands, &breakpoint));
	if (!prompt_take_number(&operands, &count) || *operands)
		return err_new(ERR_USAGE, "ignore takes a breakpoint and a count");
	breakpoint.request.ignore_count = (unsigned)count;
	return session_change_breakpoint(prompt->session, breakpoint.number, &breakpoint.request);
}

enum deed { DELETE, DISABLE, ENABLE };

static struct err *apply_between(struct session *session, enum deed deed, int first, int last)
{
	for (size_t i = session->breakpoints.count; i--;) {
		struct breakpoint breakpoint = session->breakpoints.items[i];
		breakpoint.request.is_disabled = deed == DISABLE;
		if (breakpoint.number >= first && breakpoint.number <= last)
			TRY(deed == DELETE ? session_remove_breakpoint(session, breakpoint.number)
					   : session_change_breakpoint(session, breakpoint.number,
								       &breakpoint.request));
	}
	return NULL;
}

/* "1 3-5", or nothing for all. */
static struct err *apply(struct prompt *prompt, enum deed deed, const char *operands)
{
	prompt_take_word(&operands, "breakpoints");
	if (!*operands)
		return apply_between(prompt->session, deed, 1, INT32_MAX);
	for (int first = 0, last = 0; *operands;) {
		const char *word = operands;
		bool is_read = prompt_take_number(&operands, &first), is_range = *operands == '-';
		last = first;
		operands += is_range;
		if (!is_read || (is_range && !prompt_take_number(&operands, &last)) ||
		    *operands == '.')
			return err_new(ERR_USAGE, "'%s' is not the number of a breakpoint", word);
		if (!is_range && !session_breakpoint(prompt->session, first))
			return err_new(ERR_NOT_FOUND, "No breakpoint number %d.", first);
		TRY(apply_between(prompt->session, deed, first, last));
	}
	return NULL;
}

static struct err *delete_some(struct prompt *prompt, const char *operands)
{
	return apply(prompt, DELETE, operands);
}

static struct err *disable(struct prompt *prompt, const char *operands)
{
	return apply(prompt, DISABLE, operands);
}

static struct err *enable(struct prompt *prompt, const char *operands)
{
	return apply(prompt, ENABLE, operands);
}

static bool is_at(const struct breakpoint *breakpoint, const char *place)
{
	const struct debug_frame *frame = &breakpoint->site.frame;
	const char *colon = strrchr(place, ':'), *file = io_base_name(frame->file ?: "");
	const char *name = io_base_name(place);
	char *end;
	unsigned long line = strtoul(colon ? colon + 1 : place, &end, 10);
	return strcmp(breakpoint->request.place, place) == 0 ||
	       (line && !*end && line == frame->line &&
		(!colon || (colon - name == (ptrdiff_t)strlen(file) &&
			    strncmp(name, file, strlen(file)) == 0)));
}

static struct err *clear(struct prompt *prompt, const char *operands)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct session *session = prompt->session;
	struct break_request request = { .kind = BREAK_CODE };
	size_t count = session->breakpoints.count;
	TRY(parse(prompt, operands, &arena, &request));
	for (size_t i = count; i--;)
		if (is_at(&session->breakpoints.items[i], request.place ?: ""))
			TRY(session_remove_breakpoint(session,
						      session->breakpoints.items[i].number));
	return session->breakpoints.count < count
		       ? NULL
		       : err_new(ERR_NOT_FOUND, "No breakpoint at %s.", request.place);
}

static void add_ranks(struct sheet *sheet, const struct ranks *ranks)
{
	char text[200] = "";
	AUTO(file_release) FILE *out = fmemopen(text, sizeof(text) - 1, "w");
	if (out) {
		ranks_put(out, ranks);
		fflush(out);
	}
	sheet_cell(sheet, "%s", text);
}

static struct err *list(struct prompt *prompt, const char *operands)
{
	(void)operands;
	static const char *const titles[] = { "Num",   "Type", "Enb",	    "Hits",
					      "Ranks", "What", "Condition", "Then" };
	AUTO(sheet_deinit) struct sheet sheet = { .out = prompt->out };
	if (!prompt->session->breakpoints.count) {
		fputs("No breakpoints or watchpoints.\n", prompt->out);
		return NULL;
	}
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		sheet_column(&sheet, SHEET_TEXT, titles[i]);
	VEC_FOR(breakpoint, &prompt->session->breakpoints) {
		const struct break_request *request = &breakpoint->request;
		sheet_cell(&sheet, "%d", breakpoint->number);
		sheet_cell(&sheet, "%s%s",
			   breakpoint->log ? "Tracepoint" : kind_names[request->kind],
			   request->is_temporary ? " (temporary)" : "");
		sheet_cell(&sheet, request->is_disabled ? "n" : "y");
		sheet_cell(&sheet, "%" PRIu64, breakpoint->hits);
		add_ranks(&sheet,
			  prompt->session->is_job ? &breakpoint->ranks : &(struct ranks){ 0 });
		sheet_cell(&sheet, "%s", describe(&sheet.arena, breakpoint));
		if (request->ignore_count)
			sheet_cell(&sheet, "after %u more hits %s", request->ignore_count,
				   request->condition ?: "");
		else
			sheet_cell(&sheet, "%s", request->condition ?: "");
		char *script = arena_strdup(&sheet.arena, breakpoint->log ?: prompt_script(prompt, breakpoint->number, false) ?: "");
		for (char *at = script; at && (at = strchr(at, '\n'));)
			*at = at[1] ? ';' : 0;
		sheet_cell(&sheet, "%s", script ?: "");
	}
	return sheet_print(&sheet, false);
}

const struct prompt_command prompt_break_commands[] = {
	{ "break", "b", "[PLACE] [if CONDITION]",
	  "stop at FILE:LINE, FUNCTION or *ADDRESS, also in a kernel", .run = set_break },
	{ "tbreak", "tb", "[PLACE] [if CONDITION]", "the same, once", .run = set_tbreak },
	{ "watch", "wa", "[-l] EXPRESSION [if ...]",
	  "stop when it changes; -l keeps to its address", .run = set_watch },
	{ "rwatch", "rw", "[-l] EXPRESSION", "stop when it is read", .run = set_rwatch },
	{ "awatch", "aw", "[-l] EXPRESSION", "stop when it is read or written", .run = set_awatch },
	{ "catch", "cat", "launch|throw|syscall|...",
	  "stop in each kernel as it starts, or at gdb's events", .run = set_catch },
	{ "tcatch", "tc", "EVENT", "the same, once", .run = set_tcatch },
	{ "set cuda break_on_launch", NULL, "all|none", "cuda-gdb's way to say `catch launch`",
	  .run = set_on_launch },
	{ "dprintf", "dp", "PLACE,\"FORMAT\",VALUE...", "print there, and go on",
	  .run = set_dprintf },
	{ "condition", "cond", "N [CONDITION]", "change or remove a condition",
	  .run = set_condition },
	{ "ignore", "ig", "N COUNT", "pass over the next hits", .run = set_ignore },
	{ "commands", "comm", "[N]", "the lines up to `end` run at each hit", .run = set_commands },
	{ "delete", "d", "[N]...", "remove these breakpoints, or all", .run = delete_some },
	{ "clear", "cl", "[PLACE]", "remove those at a place", .run = clear },
	{ "disable", "dis", "[N]...", "switch them off", .run = disable },
	{ "enable", "en", "[N]...", "switch them on", .run = enable },
	{ "info breakpoints", "i b", NULL, "list them", .run = list },
	{ "info watchpoints", "i wat", NULL, "the same", .run = list },
	{ 0 },
};
