/* The options of `record` and of the short form. RECORD_OPTIONS in record_options.c lists them. */
#pragma once

#include "cli/cli.h"
#include "cli/gpu_options.h"
#include "cli/host.h"
#include "cli/repeat.h"
#include "record/recorder.h"

/* What the command line asked for. Its texts point into argv. */
struct record_request {
	struct recorder_options recorder;
	const char *output_path; /* NULL for a numbered name */
	const char *job_name;
	struct gpu_options gpu;
	struct repeat_options repeat;
	struct host_option host;
};

extern const char record_help[], record_short_form_help[];

/* `request` starts zeroed. Fills in defaults, and refuses options that contradict each other. */
MUST_USE struct err *record_options_parse(const struct command *self, int argc, char **argv,
					  struct record_request *request);

void record_request_deinit(struct record_request *request);
