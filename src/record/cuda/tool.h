/* Runs a helper program and collects its standard output. Several may run at once. */
#pragma once

#include "base/vec.h"

/* A zeroed struct runs nothing. */
struct tool {
	int pid, output_fd;
};

/* `arguments[0]` is a path. `input_fd` stays the caller's; a negative one gives no input. */
MUST_USE struct err *tool_start(struct tool *tool, const char *const *arguments, int input_fd);

/* Waits, for a minute at most. A zero byte follows the output. Fails unless it exited with 0. */
MUST_USE struct err *tool_finish(struct tool *tool, struct bytes *output);
