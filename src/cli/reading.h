/* The options of every command that reads a recording, and opening it. */
#pragma once

#include "cli/cli.h"
#include "model/model.h"

enum {
	OPTION_JSON = 0x100,
	OPTION_TIME,
	OPTION_RANGE,
	OPTION_PID,
	OPTION_RANK,
	OPTION_SOURCE_MAP,
	OPTION_RUN,
	OPTION_OWN
};

/* Ends a command's table of options. */
/* clang-format off */
#define READING_OPTIONS                                                                            \
	{ "json", no_argument, NULL, OPTION_JSON },                                                \
	{ "time", required_argument, NULL, OPTION_TIME },                                          \
	{ "range", required_argument, NULL, OPTION_RANGE },                                        \
	{ "pid", required_argument, NULL, OPTION_PID },                                            \
	{ "rank", required_argument, NULL, OPTION_RANK },                                          \
	{ "run", required_argument, NULL, OPTION_RUN },                                            \
	{ "source-map", required_argument, NULL, OPTION_SOURCE_MAP },                              \
	{ "help", no_argument, NULL, 'h' },                                                        \
	{ 0 }
/* clang-format on */

extern const char reading_help[];

/* Zeroed, it reads the newest recording whole. */
struct reading {
	const char *path;
	bool as_json;
	int64_t run; /* as in struct model_options */
	struct narrowing narrowing;
	char host[256]; /* for `narrowing` */
	VEC(const char *) source_maps;
	struct model *model;
};

/* Takes one of READING_OPTIONS. */
MUST_USE struct err *reading_option(struct reading *reading, int option, const char *value);

/*
 * Takes the operands: an optional FILE, then one more if `operand_name` is not NULL. That one is
 * then the last of `argv`.
 */
MUST_USE struct err *reading_operands(struct reading *reading, int argc, char **argv,
				      const char *operand_name);

/* Sets `model`, narrowed, and with the symbols that a killed recorder missed. */
MUST_USE struct err *reading_open(struct reading *reading);

/* Refuses a `path` to write that is the open file, or any recording. It may be NULL. */
MUST_USE struct err *reading_check_output(const struct reading *reading, const char *option,
					  const char *path);

/* Whether a command without FILE would read the same recording. */
bool reading_is_default(const struct reading *reading);

/* For output that has no place for it: says on standard error if events are missing. */
void reading_warn(const struct reading *reading);

void reading_deinit(struct reading *reading);
