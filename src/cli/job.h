/* Recording a parallel job: around its launcher, or as one of its ranks. */
#pragma once

#include "cli/record_options.h"

/*
 * Returns NULL at once if the command is neither a launcher nor a rank of a job. Otherwise it exits
 * as the command did, or fails before starting it. `argv` is what `request` was parsed from.
 */
MUST_USE struct err *job_record(const struct command *self, char **argv,
				const struct record_request *request);
