/* The option --host, and what each command does with it. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "cli/cli.h"

#define HOST_HELP "  --host HOST[:FOLDER]  do it on [USER@]HOST, through ssh\n"

struct record_request;
struct reading;

struct host_option {
	const char *place; /* NULL without the option */
	int end;	   /* it ends at argv[end - 1] */
};

/* Takes the option that getopt just gave. */
MUST_USE struct err *host_take_option(struct host_option *option, const char *value);

/* Any member may be NULL. */
struct host_command {
	const char *first_option;
	const char *map_option;	 /* is given the map from the folder there to this one */
	const char *result_path; /* in one of the words: a file that the command writes */
	FILE *result;		 /* gets that file */
};

/* Runs the command of `argv` there, and exits as it did. */
MUST_USE struct err *host_run(const struct host_option *option, char **argv,
			      const struct host_command *command);

/* Returns NULL at once without --host. Otherwise it records there and exits, or fails. */
MUST_USE struct err *host_record(const struct command *self, char **argv,
				 const struct record_request *request);

/* Temporary copies of recordings. Starts zeroed. */
struct host_copies {
	const char *folder;
	struct arena arena;
};

/* Fetches the recording of `reading`, and `*other_path` if that is set, and points both at them. */
MUST_USE struct err *host_fetch(const struct host_option *option, struct reading *reading,
				const char **other_path, struct host_copies *copies);
void host_copies_deinit(struct host_copies *copies);
