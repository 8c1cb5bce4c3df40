/* What the commands that run a program share. */
#pragma once

#include "cli/cli.h"

/* The report of a recording that was just made, on standard error. */
MUST_USE struct err *cli_print_page(const char *path);

/* Ends as the command did: whoever waits for us sees the same status or signal. */
_Noreturn void cli_exit_like(int status);

/* Says why `name` could not be run, frees `err`, and exits with 126 or 127 as a shell does. */
_Noreturn void cli_exit_not_started(const struct command *self, const char *name, struct err *err);
