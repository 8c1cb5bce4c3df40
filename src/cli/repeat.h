/* `record --repeat` and `--append`: each run is an ordinary `record`, copied into the one file. */
#pragma once

#include "base/vec.h"
#include "cli/cli.h"

struct record_request;

/* Where one of the two options stood: it ends at argv[end - 1]. */
struct repeat_use {
	int end;
	const char *value;
};

struct repeat_options {
	int64_t count; /* 0 without --repeat */
	bool appends;
	VEC(struct repeat_use) uses;
};

/* Takes the option that getopt just gave: --repeat with its value, or with NULL --append. */
MUST_USE struct err *repeat_take_option(struct repeat_options *options, const char *value);

/* Returns NULL at once without those options. Otherwise it records and exits, or fails. */
MUST_USE struct err *repeat_record(const struct command *self, char **argv,
				   const struct record_request *request);
