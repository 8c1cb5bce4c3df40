/*
 * `warpline help`. Manual pages are made from the commands' help texts, and completions from their
 * option tables, so neither can drift from the program.
 *
 * A help text is paragraphs of prose, a "Usage:" and an "Example:" whose further lines are
 * indented, and options: two spaces, the option, two or more spaces, and its description.
 */
#pragma once

#include "cli/cli.h"

struct command_list {
	const struct command *const *items;
	size_t count;
};

/* NULL if there is none of that name. */
const struct command *help_find_command(struct command_list commands, const char *name);

/* The page of `warpline --help`. */
void help_print_overview(FILE *out, struct command_list commands);

/* argv[0] is "help". */
MUST_USE struct err *help_run(struct command_list commands, int argc, char **argv);

/* A part of a help text; not terminated. */
struct help_span {
	const char *text;
	int length;
};

struct help_line {
	int indent;
	struct help_span all;	     /* without the indent */
	struct help_span term, rest; /* before and after the first two spaces */
	bool is_option;
};

/* Reads the line at `*text`, and moves past it. False at the end. */
bool help_next_line(const char **text, struct help_line *line_out);

/* Prints a manual page, as roff. That of the short form also lists the commands. */
void help_print_manual(FILE *out, struct command_list commands, const struct command *command);

/*
 * Prints what may replace the last of `words`, which follow "warpline". The first line is "words",
 * "files", "commands" for words or programs, or "program N" where the measured command starts at
 * words[N]. Each further line is a word, a tab and a description.
 */
_Noreturn void help_complete(struct command_list commands, int count, char **words);

/*
 * Completion runs the command itself, to see its real options and words. While it does, these two
 * stand in for cli_next_option() and cli_parse_word(), and end the program with the answer.
 */
bool help_is_completing(void);
int help_complete_option(const struct command *command, const char *letters,
			 const struct option *options);
_Noreturn void help_complete_word(const char *const *words);
