/* What the commands share. */
#pragma once

#include <getopt.h>
#include <stdio.h>

#include "base/err.h"

struct command {
	const char *name;
	const char *summary;
	const char *help; /* from the usage line on */
	bool reads;	  /* it takes the options of reading.h */
	/* argv[0] is the command's name. */
	struct err *(*run)(const struct command *self, int argc, char **argv);
};

extern const struct command command_record, command_short_form, command_report, command_annotate,
	command_kernel, command_query, command_export, command_doctor;

extern const struct command command_view;
extern const struct command command_dap;
extern const struct command command_import;
extern const struct command command_stat;
extern const struct command command_simulate;
extern const struct command command_emulate, command_check;
extern const struct command command_merge;
extern const struct command command_whatif;
extern const struct command command_diff;
extern const struct command command_debug;

enum { EXIT_USAGE = 2 };

/* Prints and frees the error, and returns its exit status; 0 for NULL. */
int cli_finish(const struct command *command, struct err *err);

/* Prints "warpline: MESSAGE" on standard error. */
PRINTF_LIKE(1) void cli_say(const char *format, ...);

/*
 * getopt_long, which also serves --help and reports bad options. Returns the next option, or -1
 * at the end or after setting `*err_out`. `letters` starts with "+" to stop at the first operand.
 */
int cli_next_option(const struct command *command, int argc, char **argv, const char *letters,
		    const struct option *options, struct err **err_out);

MUST_USE struct err *cli_parse_number(const char *option, const char *text, int64_t least,
				      int64_t most, int64_t *number_out);

/* Reads "1.5", "250ms" or "2min". False if it is no such time; an empty text changes nothing. */
bool cli_parse_time(const char *text, int64_t *time_ns);

/* The position of `text` among `words`, which end with NULL. */
MUST_USE struct err *cli_parse_word(const char *option, const char *text, const char *const *words,
				    int *position_out);

/* The command whose name was probably meant, or NULL. */
const char *cli_nearest_command(const char *typed);

/* Where the agent's libraries are, beside this program. */
MUST_USE struct err *cli_library_folder(char **folder_out);
