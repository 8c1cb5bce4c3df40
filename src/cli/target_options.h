/* The options that `record` and `stat` share: what to measure, and when. */
#pragma once

#include "record/attach.h"

#define TARGET_HELP_PID                                                                            \
	"  -p, --pid PID[,PID]   attach to running processes, until Ctrl-C or their end\n"
#define TARGET_HELP_ALL                                                                            \
	"  -a, --all             the whole system, until Ctrl-C or the command's end\n"
#define TARGET_HELP_DELAY "  --delay TIME          leave out the start: seconds, or 250ms, 2min\n"
#define TARGET_HELP_DURATION "  --duration TIME       stop after that long; the program runs on\n"

MUST_USE struct err *target_options_pids(struct attach_target *target, const char *text);
MUST_USE struct err *target_options_time(const char *option, const char *text, int64_t *time_ns);

/* Refuses a command line that names nothing to measure, or too much. */
MUST_USE struct err *target_options_check(const struct attach_target *target, bool has_command);

/* Says on standard error that measuring has begun, and how to end it. */
void target_options_announce(const struct attach_target *target, int64_t duration_ns);
