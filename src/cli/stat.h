/* What `warpline stat` measured, and the two ways to show it. */
#pragma once

#include <stdio.h>
#include <sys/resource.h>

#include "record/events/topdown.h"

struct stat_result {
	char *const *arguments;
	const struct attach_target *target;
	const struct event_list *events;
	struct count *counts; /* by event */
	struct topdown_plans plans;
	bool wants_topdown;
	int64_t wall_ns;
	bool has_status, has_usage; /* of a command; the second only if all of it was measured */
	int status;
	struct rusage usage;
};

MUST_USE struct err *stat_print(FILE *out, const struct stat_result *result);
MUST_USE struct err *stat_print_json(FILE *out, const struct stat_result *result);
