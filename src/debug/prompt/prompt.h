/*
 * The debugger's commands. A line goes to the first command of ours that it names, and otherwise to
 * each process's console. What processes print alike is printed once, after their ranks.
 */
#pragma once

#include "debug/session.h"

struct prompt {
	struct session *session;
	FILE *out;
	struct ranks focus; /* the processes that commands go to */
	/* If false, as under an editor, a command that resumes returns at once. */
	bool waits;
	/* The numbers of the signals that we get, a byte each; does not block. -1 for none. */
	int signal_fd;
	bool quits;
	int exit_code;
	struct prompt_state *state;
};

struct prompt_command {
	const char *name;  /* one or more words: "next", "info cuda warps" */
	const char *alias; /* its shortest form, "n" or "i b"; or NULL */
	const char *usage; /* what follows the name */
	const char *help;
	bool repeats; /* on an empty line */
	/* One of these: for the whole focus, or for each stopped process of it, as session_each().
	 */
	struct err *(*run)(struct prompt *prompt, const char *operands);
	struct err *(*run_each)(struct debuggee *process, const char *operands, FILE *out);
};

/* Each file of commands has such a table, which ends with a NULL name; prompt.c lists them. */
extern const struct prompt_command prompt_run_commands[], prompt_break_commands[],
	prompt_gpu_commands[], prompt_display_commands[], prompt_parallel_commands[];

MUST_USE struct err *prompt_init(struct prompt *prompt, struct session *session, FILE *out);
void prompt_deinit(struct prompt *prompt);

/* One command. That of a block, such as `commands`, has all its lines up to `end`. */
MUST_USE struct err *prompt_execute(struct prompt *prompt, const char *line);

/* Runs lines, or those of a file, up to the first that fails. */
MUST_USE struct err *prompt_execute_lines(struct prompt *prompt, const char *text);
MUST_USE struct err *prompt_execute_file(struct prompt *prompt, const char *path);

/* Reads commands from standard input until it ends or `quits` is set. */
MUST_USE struct err *prompt_interact(struct prompt *prompt);

/* Waits until none of the focus runs, prints how each stopped, and runs breakpoints' commands. */
MUST_USE struct err *prompt_settle(struct prompt *prompt);

/* Prints a message as the prompt shows errors, and frees it. Returns whether there was one. */
bool prompt_complain(struct prompt *prompt, struct err *err);

/* Text that may have come from the program: only its newlines and tabs act on a terminal. */
void prompt_put(FILE *out, const char *text);

/* The frame's line of source, after its number. */
void prompt_put_source(FILE *out, const struct debug_frame *frame);

/* Whole lines that start with `line`. */
MUST_USE struct err *prompt_complete(struct prompt *prompt, const char *line, struct arena *arena,
				     struct debug_words *lines_out);

/* Runs `print` for these ranks at once, and prints each different text or error once. */
MUST_USE struct err *prompt_fold(struct prompt *prompt, const struct ranks *ranks,
				 struct err *(*print)(struct debuggee *process,
						      const char *operands, FILE *out),
				 const char *operands);
