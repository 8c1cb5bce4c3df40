/* What the prompt's files share. */
#pragma once

#include "debug/prompt/prompt.h"

/* Where a process was when it was last resumed. A step that stays there shows only its line. */
struct departure {
	uint64_t function_hash;
	int thread;
	struct gpu_focus focus;
};

struct numbered_text {
	int number;
	const char *text;
};

struct breakpoint_script {
	int number;
	const char *text;
	const char *text_in_step; /* if it differs: a dprintf must not turn a step into a run */
};

struct rank_group {
	const char *name;
	struct ranks ranks;
};

struct prompt_state {
	struct arena arena;
	VEC(struct departure) departures; /* by rank */
	VEC(struct breakpoint_script) scripts;
	VEC(struct numbered_text) displays; /* "/x count" */
	VEC(struct rank_group) groups;
	int last_display;
	unsigned depth;	   /* of files that run files */
	bool is_in_script; /* a breakpoint's commands end with the first that resumes */
	bool has_resumed;
	enum resume how;    /* of the last resumption */
	bool was_cut_short; /* the last wait ended in something other than the end of a step */
};

/* prompt.c */
const struct prompt_command *prompt_find(const char *line, const char **operands_out);
/* 1 if the line opens a block, -1 if it closes one. */
int prompt_nesting(const char *line);
/* Reads a whole number and the blanks after it. */
bool prompt_take_number(const char **text, int *number_out);
/* Reads this word and the blanks after it. */
bool prompt_take_word(const char **text, const char *word);

/* fold.c */
struct err *prompt_fold_with(struct prompt *prompt, const struct ranks *ranks,
			     struct err *(*print)(struct debuggee *process, const void *context,
						  FILE *out),
			     const void *context);
/* "[0-3] " before each line, in a job. */
void prompt_put_ranked(struct prompt *prompt, const struct ranks *ranks, const char *text);

/* stops.c */
struct err *prompt_depart(struct prompt *prompt);
struct err *prompt_print_halts(struct prompt *prompt, const struct ranks *ranks);
void prompt_put_focus(FILE *out, const struct gpu_focus *focus);

/* wait.c: takes the signals that have come, and says whether there was a Ctrl-C. */
bool prompt_take_signals(struct prompt *prompt);
/* Prints what has happened, without waiting. */
struct err *prompt_catch_up(struct prompt *prompt);

/* breakpoints.c: the commands of a breakpoint, or NULL. */
const char *prompt_script(const struct prompt *prompt, int number, bool is_in_step);

/* displays.c */
void prompt_put_displays(const struct prompt *prompt, struct target *target, FILE *out);

/* compare.c */
struct err *prompt_compare(struct prompt *prompt, const char *operands);
struct err *prompt_slice(struct prompt *prompt, const char *operands);
