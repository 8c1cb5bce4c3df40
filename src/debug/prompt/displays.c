/* Expressions that are shown at each stop. */
#include <string.h>

#include "base/mem.h"
#include "debug/prompt/state.h"

static struct err *put_display(struct target *target, const struct numbered_text *display,
			       FILE *out)
{
	const char *text = display->text, *expression = *text == '/' ? strchrnul(text, ' ') : text;
	int format_length = (int)(expression - text);
	bool examines = memchr(text, 'i', (size_t)format_length) ||
			memchr(text, 's', (size_t)format_length);
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct debug_value value;
	TRY(TARGET(target, evaluate, expression, &arena, &value));
	if (!format_length) {
		fprintf(out, "%d: %s = %s\n", display->number, text, value.text);
		return NULL;
	}
	AUTO(mem_release) char *line = mem_printf("%s%s", examines ? "x" : "output", text);
	fprintf(out, examines ? "%d: x%s\n" : "%d: %s = ", display->number, text);
	struct err *err = line ? TARGET(target, console, line, out) : err_no_memory();
	if (!examines)
		fputc('\n', out);
	return err;
}

/* One that is out of scope is left out, as in gdb. */
void prompt_put_displays(const struct prompt *prompt, struct target *target, FILE *out)
{
	VEC_FOR(display, &prompt->state->displays)
		err_free(put_display(target, display, out));
}

static struct err *show_one(struct debuggee *process, const void *display, FILE *out)
{
	return put_display(process->target, display, out);
}

static struct err *show_all(struct debuggee *process, const void *prompt, FILE *out)
{
	prompt_put_displays(prompt, process->target, out);
	return NULL;
}

static struct err *display(struct prompt *prompt, const char *text)
{
	struct prompt_state *state = prompt->state;
	struct ranks stopped = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_STOPPED);
	if (!*text)
		return prompt_fold_with(prompt, &stopped, show_all, prompt);
	struct numbered_text added = { state->last_display + 1, arena_strdup(&state->arena, text) };
	if (!added.text)
		return err_no_memory();
	TRY(prompt_fold_with(prompt, &stopped, show_one, &added));
	state->last_display++;
	return vec_push(&state->displays, added);
}

static struct err *undisplay(struct prompt *prompt, const char *operands)
{
	struct prompt_state *state = prompt->state;
	if (!*operands)
		state->displays.count = 0;
	for (int number; *operands;) {
		size_t kept = 0;
		if (!prompt_take_number(&operands, &number))
			return err_new(ERR_USAGE, "'%s' is not the number of a display", operands);
		VEC_FOR(item, &state->displays)
			if (item->number != number)
				state->displays.items[kept++] = *item;
		if (kept == state->displays.count)
			return err_new(ERR_NOT_FOUND, "No display number %d.", number);
		state->displays.count = kept;
	}
	return NULL;
}

static struct err *list(struct prompt *prompt, const char *operands)
{
	(void)operands;
	if (!prompt->state->displays.count)
		fputs("There are no displays.\n", prompt->out);
	VEC_FOR(item, &prompt->state->displays)
		fprintf(prompt->out, "%d: %s\n", item->number, item->text);
	return NULL;
}

const struct prompt_command prompt_display_commands[] = {
	{ "display", "disp", "[/FORMAT] [EXPRESSION]", "show it at each stop", .run = display },
	{ "undisplay", "und", "[N]...", "stop showing these, or all", .run = undisplay },
	{ "info display", "i di", NULL, "list them", .run = list },
	{ 0 },
};
