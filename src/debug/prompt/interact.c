/* Reading commands: from a terminal with editing, history and completion, or from a pipe. */
#include <errno.h>
#include <fcntl.h>
#include <histedit.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#include "base/mem.h"
#include "debug/prompt/state.h"

enum { HISTORY_LINES = 1000, MOST_SHOWN = 200 };

struct reader {
	struct prompt *prompt;
	EditLine *editor; /* NULL without a terminal */
	History *history;
	char *history_path;
	int depth;
	struct bytes line, command;
	char *repeated; /* what an empty line means */
};

static struct reader *reader_of(EditLine *editor)
{
	struct reader *reader = NULL;
	el_get(editor, EL_CLIENTDATA, &reader);
	return reader;
}

static char *label(EditLine *editor)
{
	return reader_of(editor)->depth ? "> " : "(warpline) ";
}

/* False at the end of the input, or once a signal has come, even before the call. */
static bool read_byte(const struct reader *reader, char *byte_out)
{
	struct pollfd wanted[] = { { STDIN_FILENO, POLLIN, 0 },
				   { reader->prompt->signal_fd, POLLIN, 0 } };
	return TEMP_FAILURE_RETRY(poll(wanted, 2, -1)) > 0 && !wanted[1].revents &&
	       read(STDIN_FILENO, byte_out, 1) == 1;
}

static int read_key(EditLine *editor, wchar_t *key_out)
{
	mbstate_t state = { 0 };
	for (char byte; read_byte(reader_of(editor), &byte);) {
		size_t used = mbrtowc(key_out, &byte, 1, &state);
		if (used <= 1)
			return 1;
		if (used == (size_t)-1)
			state = (mbstate_t){ 0 };
	}
	return -1;
}

static unsigned char complete(EditLine *editor, int key)
{
	(void)key;
	AUTO(arena_deinit) struct arena arena = { 0 };
	const LineInfo *info = el_line(editor);
	size_t typed = (size_t)(info->cursor - info->buffer);
	const char *line = arena_copy(&arena, info->buffer, typed);
	struct debug_words lines = { 0 };
	if (line)
		err_free(prompt_complete(reader_of(editor)->prompt, line, &arena, &lines));
	if (!lines.count || strncmp(lines.items[0], line, typed) != 0)
		return CC_ERROR;
	size_t common = strcspn(lines.items[0], "\033\n\r");
	for (size_t i = 1; i < lines.count; i++)
		while (strncmp(lines.items[0], lines.items[i], common) != 0)
			common--;
	if (common > typed || lines.count == 1) {
		const char *rest =
			arena_printf(&arena, "%.*s%s", (int)(MAX(common, typed) - typed),
				     lines.items[0] + typed, lines.count == 1 ? " " : "");
		return rest && el_insertstr(editor, rest) == 0 ? CC_REFRESH : CC_ERROR;
	}
	const char *blank = strrchr(line, ' ');
	size_t word = blank ? (size_t)(blank + 1 - line) : 0;
	for (size_t i = 0; i < MIN(lines.count, MOST_SHOWN); i++) {
		fputs(i ? "  " : "\n", stdout);
		prompt_put(stdout, lines.items[i] + MIN(word, strlen(lines.items[i])));
	}
	puts(lines.count > MOST_SHOWN ? "  ..." : "");
	return CC_REDISPLAY;
}

static char *history_path(void)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	char *path = state && *state == '/' ? mem_printf("%s/warpline/history", state)
		     : home		    ? mem_printf("%s/.local/state/warpline/history", home)
					    : NULL;
	for (char *slash = path; slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = 0;
		mkdir(path, 0700);
	}
	return path;
}

static struct err *open_editor(struct reader *reader)
{
	HistEvent event;
	reader->editor = el_init("warpline", stdin, stdout, stderr);
	reader->history = history_init();
	if (!reader->editor || !reader->history)
		return err_no_memory();
	history(reader->history, &event, H_SETSIZE, HISTORY_LINES);
	history(reader->history, &event, H_SETUNIQUE, 1);
	if ((reader->history_path = history_path()))
		history(reader->history, &event, H_LOAD, reader->history_path);
	el_set(reader->editor, EL_CLIENTDATA, reader);
	el_set(reader->editor, EL_PROMPT, label);
	el_set(reader->editor, EL_GETCFN, read_key);
	el_set(reader->editor, EL_EDITOR, "emacs");
	el_set(reader->editor, EL_HIST, history, reader->history);
	/* The narrow form leaks its copies of the two texts. */
	el_wset(reader->editor, EL_ADDFN, L"complete", L"Complete the word", complete);
	el_set(reader->editor, EL_BIND, "^I", "complete", NULL);
	el_set(reader->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
	el_set(reader->editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
	el_set(reader->editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
	el_source(reader->editor, NULL);
	return NULL;
}

static void reader_deinit(struct reader *reader)
{
	HistEvent event;
	if (reader->history_path)
		history(reader->history, &event, H_SAVE, reader->history_path);
	if (reader->history)
		history_end(reader->history);
	if (reader->editor)
		el_end(reader->editor);
	mem_free(reader->history_path);
	mem_free(reader->repeated);
	vec_deinit(&reader->line);
	vec_deinit(&reader->command);
}

/* A byte at a time, as the rest of the input may be meant for the program. */
static struct err *read_piped(struct reader *reader)
{
	for (char byte = 0; byte != '\n' && read_byte(reader, &byte);)
		TRY(vec_push(&reader->line, byte));
	return NULL;
}

static struct err *read_typed(struct reader *reader)
{
	HistEvent event;
	int count = 0;
	el_resize(reader->editor);
	const char *line = el_gets(reader->editor, &count);
	if (!line || count <= 0) {
		el_reset(reader->editor);
		putchar('\n');
		return NULL;
	}
	AUTO(mem_release) char *kept = mem_printf("%.*s", (int)strcspn(line, "\n"), line);
	if (kept && *kept)
		history(reader->history, &event, H_ENTER, kept);
	return vec_append(&reader->line, line, strlen(line));
}

/* gdb's `list` and `x` go on from where they ended. */
static char *repetition_of(const char *line)
{
	const char *rest;
	const struct prompt_command *command = prompt_find(line, &rest);
	if (command || prompt_nesting(line))
		return command && command->repeats ? mem_strdup(line) : NULL;
	rest = line;
	if (prompt_take_word(&rest, "list") || prompt_take_word(&rest, "l"))
		return mem_strdup(*rest == '-' ? "list -" : "list");
	if (line[0] == 'x' && (line[1] == '/' || line[1] == ' '))
		return mem_printf("%.*s", (int)strcspn(line, " "), line);
	return mem_strdup(line);
}

static struct err *take_line(struct reader *reader, const char *line)
{
	if (reader->editor && !reader->depth && !line[strspn(line, " \t\r\n")])
		return reader->repeated ? prompt_execute(reader->prompt, reader->repeated) : NULL;
	reader->depth = MAX(reader->depth + prompt_nesting(line), 0);
	TRY(vec_append(&reader->command, line, strcspn(line, "\r\n")));
	TRY(vec_push(&reader->command, reader->depth ? '\n' : 0));
	if (reader->depth)
		return NULL;
	reader->command.count = 0;
	mem_free(reader->repeated);
	reader->repeated = repetition_of((char *)reader->command.items);
	return prompt_execute(reader->prompt, (char *)reader->command.items);
}

struct err *prompt_interact(struct prompt *prompt)
{
	AUTO(reader_deinit) struct reader reader = { .prompt = prompt };
	if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
		TRY(open_editor(&reader));
	while (!prompt->quits) {
		prompt_complain(prompt, prompt_catch_up(prompt));
		reader.line.count = 0;
		TRY(reader.editor ? read_typed(&reader) : read_piped(&reader));
		if (prompt_take_signals(prompt) && (!reader.line.count || prompt->quits)) {
			reader.command.count = 0;
			reader.depth = 0;
			continue;
		}
		if (!reader.line.count)
			break;
		TRY(vec_push(&reader.line, 0));
		prompt_complain(prompt, take_line(&reader, (char *)reader.line.items));
	}
	return NULL;
}
