/*
 * Passes on the launcher's output until it is muted. When the debugger ends a job, launchers blame
 * whichever rank goes first, which would contradict the report.
 */
#pragma once

#include "base/err.h"

struct relay;

/* What is written to `fds_out`, which the caller closes, goes to `destinations`. */
MUST_USE struct err *relay_open(const int destinations[2], struct relay **relay_out,
				int fds_out[2]);

/* These accept NULL. Closing first passes on what has been written. */
void relay_mute(struct relay *relay);
void relay_close(struct relay *relay);
