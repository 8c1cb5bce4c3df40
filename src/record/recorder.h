/* Records one command from its start to its end, or processes that already run. */
#pragma once

#include "record/attach.h"
#include "record/events/names.h"
#include "record/guests.h"
#include "record/keeper.h"

enum sampler { USE_BEST, USE_CYCLES, USE_CLOCK, USE_AGENT };

struct recorder_options {
	char *const *arguments;
	const char *program; /* the path that arguments[0] stands for; NULL if there is none */
	struct attach_target target;
	struct node *node; /* if not NULL, its ranks are measured, and nothing is started */
	struct pause_options pauses;
	struct keeper_options bounds;
	struct event_list events; /* to sample besides time */
	VEC(const char *) traced; /* what --trace named */
	enum sampler sampler;
	unsigned frequency_hz;
	struct guests_options guests;
	struct symbolizer_options symbols;
	void (*on_start)(void *context); /* called once the command runs */
	/* Called if the file is complete while the command still runs, before the wait for that. */
	void (*on_early_end)(void *context);
	void *context;
};

enum recorder_stage {
	RECORDER_NOT_READY,   /* the recorder failed before it tried the command */
	RECORDER_NOT_STARTED, /* the command could not be run; err_errno() says why */
	RECORDER_RAN,	      /* an error then means only that the recording is incomplete */
};

struct recorder_result {
	enum recorder_stage stage;
	int status;	     /* as wait4 gives it */
	struct err *warning; /* after RECORDER_RAN; the caller frees it */
};

/*
 * Takes over `fd`, the empty file at `path`. Leaves signals blocked, so that a second Ctrl-C does
 * not cost the report. `result` is filled in even on failure.
 */
MUST_USE struct err *recorder_run(const struct recorder_options *options, int fd, const char *path,
				  struct recorder_result *result);
