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
	bool quits;
	int exit_code;
	struct prompt_state *state;
};

struct prompt_command {
	const char *name;  /* one or more words: "next", "info cuda warps" */
	const char *alias; /* "n", or NULL */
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
	prompt_gpu_commands[];

MUST_USE struct err *prompt_init(struct prompt *prompt, struct session *session, FILE *out);
void prompt_deinit(struct prompt *prompt);

MUST_USE struct err *prompt_execute(struct prompt *prompt, const char *line);

/* Whole lines that start with `line`. */
MUST_USE struct err *prompt_complete(struct prompt *prompt, const char *line, struct arena *arena,
				     struct debug_words *lines_out);

/* Runs `print` for these ranks at once, and prints each different text or error once. */
MUST_USE struct err *prompt_fold(struct prompt *prompt, const struct ranks *ranks,
				 struct err *(*print)(struct debuggee *process,
						      const char *operands, FILE *out),
				 const char *operands);
