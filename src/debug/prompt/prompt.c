/* Finding and running a command. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "debug/prompt/state.h"

enum { MOST_FILE_BYTES = 16 << 20, MOST_FILE_DEPTH = 32 };

static const struct prompt_command own_commands[6];

static const struct prompt_command *const tables[] = {
	prompt_run_commands, prompt_break_commands,    prompt_display_commands,
	prompt_gpu_commands, prompt_parallel_commands, own_commands,
};

#define FOR_COMMANDS(command)                                                                      \
	for (size_t table_ = 0; table_ < COUNT_OF(tables); table_++)                               \
		for (const struct prompt_command *command = tables[table_]; (command)->name;       \
		     (command)++)

struct err *prompt_init(struct prompt *prompt, struct session *session, FILE *out)
{
	*prompt = (struct prompt){ .session = session,
				   .out = out,
				   .focus = ranks_all(session->processes.count),
				   .waits = true,
				   .signal_fd = -1,
				   .state = mem_alloc(1, sizeof(struct prompt_state)) };
	return prompt->state ? NULL : err_no_memory();
}

void prompt_deinit(struct prompt *prompt)
{
	if (!prompt->state)
		return;
	vec_deinit(&prompt->state->departures);
	vec_deinit(&prompt->state->scripts);
	vec_deinit(&prompt->state->displays);
	vec_deinit(&prompt->state->groups);
	arena_deinit(&prompt->state->arena);
	mem_free(TAKE(prompt->state));
}

static const char *after_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

static size_t word_length(const char *text)
{
	size_t length = 0;
	while (isalnum((unsigned char)text[length]) || text[length] == '_' ||
	       (length && text[length] == '-' && isalpha((unsigned char)text[length + 1])))
		length++;
	return length ?: *text == '!';
}

bool prompt_take_word(const char **text, const char *word)
{
	size_t length = strlen(word);
	if (strncmp(*text, word, length) != 0 || isalpha((unsigned char)(*text)[length]) ||
	    (*text)[length] == '_')
		return false;
	*text = after_blanks(*text + length);
	return true;
}

bool prompt_take_number(const char **text, int *number_out)
{
	char *end;
	long number = strtol(*text, &end, 10);
	if (!isdigit((unsigned char)**text) || number > INT_MAX)
		return false;
	*number_out = (int)number;
	*text = after_blanks(end);
	return true;
}

/* Each word may be that of the alias, or be cut down to it. Returns the rest of the line. */
static const char *match(const struct prompt_command *command, const char *line)
{
	for (const char *name = command->name, *alias = command->alias ?: name; *name;) {
		size_t typed = word_length(line), whole = strcspn(name, " ");
		size_t least = strcspn(alias, " ");
		bool has_alias = typed >= least && strncmp(line, alias, least) == 0;
		bool is_cut = typed <= whole && strncmp(line, name, typed) == 0;
		if (!(is_cut && typed == whole) && !(has_alias && (is_cut || typed == least)))
			return NULL;
		line = after_blanks(line + typed);
		name = after_blanks(name + whole);
		alias = after_blanks(alias + least);
	}
	return line;
}

const struct prompt_command *prompt_find(const char *line, const char **operands_out)
{
	FOR_COMMANDS(command)
	if ((*operands_out = match(command, after_blanks(line))))
		return command;
	return NULL;
}

int prompt_nesting(const char *line)
{
	static const char *const openers[] = { "define", "document", "while", "if" };
	const char *operands;
	const struct prompt_command *command = prompt_find(line, &operands);
	line = after_blanks(line);
	for (size_t i = 0; i < COUNT_OF(openers); i++)
		if (prompt_take_word(&line, openers[i]))
			return 1;
	if (prompt_take_word(&line, "python") || prompt_take_word(&line, "py"))
		return !*line || strchr("\r\n", *line);
	if (prompt_take_word(&line, "end"))
		return -(!*line || strchr("\r\n", *line));
	return command && strcmp(command->name, "commands") == 0;
}

static struct err *ask_console(struct debuggee *process, const char *line, FILE *out)
{
	return TARGET(process->target, console, line, out);
}

static struct err *dispatch(struct prompt *prompt, const char *line)
{
	const char *operands;
	const struct prompt_command *command = prompt_find(line, &operands);
	if (command && command->run)
		return command->run(prompt, operands);
	struct ranks ranks = session_ranks(prompt->session, &prompt->focus, DEBUGGEE_STOPPED);
	if (command)
		return ranks_count(&ranks)
			       ? prompt_fold(prompt, &ranks, command->run_each, operands)
			       : err_new(ERR_NOT_FOUND, "The program is not stopped.");
	/* Settings are for all; questions are not for ranks that have ended while others live. */
	if (!ranks_count(&ranks) || prompt_take_word(&(const char *){ line }, "set"))
		VEC_FOR(process, &prompt->session->processes)
			if (ranks_has(&prompt->focus, process->rank) &&
			    process->state != DEBUGGEE_LOST)
				ranks_add(&ranks, process->rank);
	if (!ranks_count(&ranks))
		return err_new(ERR_ELSEWHERE, "gdb has gone");
	struct err *err = prompt_fold(prompt, &ranks, ask_console, line);
	if (prompt->waits && !prompt->state->is_in_script)
		err_keep_first(&err, prompt_settle(prompt));
	return err;
}

/* An open block would leave gdb waiting for its end. */
static struct err *check_blocks(const char *text)
{
	int depth = prompt_nesting(text);
	for (const char *line = text; (line = strchr(line, '\n'));) {
		if (depth <= 0)
			return err_new(ERR_USAGE, "a command must be one line, or one block");
		depth += prompt_nesting(++line);
	}
	return depth > 0 ? err_new(ERR_USAGE, "'%.*s' lacks its `end`", (int)strcspn(text, "\n"),
				   text)
			 : NULL;
}

struct err *prompt_execute(struct prompt *prompt, const char *line)
{
	AUTO(mem_release) char *trimmed = mem_strdup(after_blanks(line));
	if (!trimmed)
		return err_no_memory();
	for (size_t end = strlen(trimmed); end && isspace((unsigned char)trimmed[end - 1]);)
		trimmed[--end] = 0;
	if (!*trimmed || *trimmed == '#')
		return NULL;
	TRY(check_blocks(trimmed));
	struct err *err = dispatch(prompt, trimmed);
	fflush(prompt->out);
	return err;
}

static struct err *execute_lines(struct prompt *prompt, const char *text, unsigned *line_out)
{
	AUTO(vec_deinit) struct bytes command = { 0 };
	int depth = 0;
	while (*text && !prompt->quits &&
	       !(prompt->state->is_in_script && prompt->state->has_resumed)) {
		size_t length = strcspn(text, "\n"),
		       kept = length - (length && text[length - 1] == '\r');
		bool is_continued = kept && text[kept - 1] == '\\';
		depth += prompt_nesting(text);
		TRY(vec_append(&command, text, kept - is_continued));
		text += length + !!text[length];
		++*line_out;
		if (*text && is_continued)
			continue;
		TRY(vec_push(&command, *text && depth > 0 ? '\n' : 0));
		if (*text && depth > 0)
			continue;
		TRY(prompt_execute(prompt, (char *)command.items));
		command.count = 0;
		depth = 0;
	}
	return NULL;
}

struct err *prompt_execute_lines(struct prompt *prompt, const char *text)
{
	return execute_lines(prompt, text, &(unsigned){ 0 });
}

struct err *prompt_execute_file(struct prompt *prompt, const char *path)
{
	AUTO(vec_deinit) struct bytes content = { 0 };
	unsigned line = 0;
	if (prompt->state->depth == MOST_FILE_DEPTH)
		return err_new(ERR_UNSUPPORTED, "files of commands nest more than %d deep",
			       MOST_FILE_DEPTH);
	TRY(io_load(path, MOST_FILE_BYTES, &content));
	const char *text = (char *)content.items;
	if (strlen(text) != content.count)
		return err_new(ERR_MALFORMED, "%s holds a zero byte; save it as UTF-8", path);
	prompt->state->depth++;
	struct err *err =
		execute_lines(prompt, text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3), &line);
	prompt->state->depth--;
	return err_code(err) == ERR_UNSUPPORTED ? err : err_wrap(err, "%s:%u", path, line);
}

bool prompt_complain(struct prompt *prompt, struct err *err)
{
	if (!err)
		return false;
	fflush(prompt->out);
	prompt_put(stderr, err_message(err));
	fputc('\n', stderr);
	err_free(err);
	return true;
}

struct err *prompt_complete(struct prompt *prompt, const char *line, struct arena *arena,
			    struct debug_words *lines_out)
{
	struct debug_words theirs = { 0 };
	size_t rank = ranks_next(&prompt->focus, 0), most = 1;
	const char *operands;
	const struct prompt_command *typed = prompt_find(line, &operands);
	/* gdb lacks some of our commands, whose operands are mostly expressions. */
	bool is_ours = typed && !typed->run && *operands;
	const char *asked = is_ours ? arena_printf(arena, "print %s", operands) : line;
	if (asked && rank < prompt->session->processes.count)
		err_free(TARGET(prompt->session->processes.items[rank].target, complete, asked,
				arena, &theirs));
	FOR_COMMANDS(command)
	most++;
	struct debug_words all = { .items = arena_alloc(arena, most + theirs.count,
							sizeof(char *)) };
	if (!all.items)
		return err_no_memory();
	for (size_t i = 0; i < theirs.count; i++) {
		const char *whole = theirs.items[i];
		if (is_ours && str_starts(whole, "print "))
			whole = arena_printf(arena, "%.*s%s", (int)(operands - line), line,
					     whole + 6);
		if (whole)
			all.items[all.count++] = whole;
	}
	FOR_COMMANDS(command)
	{
		bool is_known = strncmp(command->name, line, strlen(line)) != 0;
		for (size_t i = 0; i < all.count && !is_known; i++)
			is_known = strcmp(all.items[i], command->name) == 0;
		if (!is_known)
			all.items[all.count++] = command->name;
	}
	*lines_out = all;
	return NULL;
}

static void put_help(FILE *out, const struct prompt_command *command)
{
	int width = fprintf(out, "  %s %s", command->name, command->usage ?: "");
	fprintf(out, "%*s%s\n", MAX(40 - width, 2), "", command->help);
}

static struct err *help(struct prompt *prompt, const char *topic)
{
	const char *rest;
	const struct prompt_command *asked = prompt_find(topic, &rest);
	if (*topic && !asked) {
		AUTO(mem_release) char *line = mem_printf("help %s", topic);
		struct ranks first = { 0 };
		ranks_add(&first, ranks_next(&prompt->focus, 0));
		return line ? prompt_fold(prompt, &first, ask_console, line) : err_no_memory();
	}
	FOR_COMMANDS(command)
	if (!asked || command == asked)
		put_help(prompt->out, command);
	if (!asked)
		fputs("\nAny other command is gdb's: print, x, backtrace, frame, up, list, info "
		      "locals, "
		      "thread, set var, ...\n`help all` lists those.\n",
		      prompt->out);
	return NULL;
}

static struct err *source(struct prompt *prompt, const char *path)
{
	const char *suffix = strrchr(path, '.');
	if (!*path)
		return err_new(ERR_USAGE, "source needs the name of a file");
	if (!suffix || strcmp(suffix, ".py") != 0)
		return prompt_execute_file(prompt, path);
	AUTO(mem_release) char *line = mem_printf("source %s", path);
	return line ? prompt_fold(prompt, &prompt->focus, ask_console, line) : err_no_memory();
}

static struct err *shell(struct prompt *prompt, const char *line)
{
	if (!prompt->waits)
		return err_new(ERR_USAGE, "there is no shell under an editor; use its terminal");
	fflush(prompt->out);
	/* NOLINTNEXTLINE(cert-env33-c): running the user's line is what was asked for. */
	return system(*line ? line : "exec \"${SHELL:-sh}\"") < 0
		       ? err_os(errno, "cannot start a shell")
		       : NULL;
}

static struct err *quit(struct prompt *prompt, const char *operands)
{
	int status = 0;
	if (*operands && (!prompt_take_number(&operands, &status) || *operands))
		return err_new(ERR_USAGE, "an exit status is a number");
	prompt->exit_code = status;
	prompt->quits = true;
	return NULL;
}

static const struct prompt_command own_commands[6] = {
	{ "source", "so", "FILE", "run the commands of a file", .run = source },
	{ "shell", "!", "COMMAND", "run a shell command", .run = shell },
	{ "help", "h", "[COMMAND]", "list these commands, or explain one of gdb's", .run = help },
	{ "quit", "q", "[STATUS]", "end a started program, let go of an attached one, and leave",
	  .run = quit },
	{ "exit", NULL, "[STATUS]", "the same", .run = quit },
	{ 0 },
};
