/* The far end of a running command. */
#pragma once

#include "remote/link.h"

/*
 * Carries out a FRAME_RUN, up to its FRAME_DONE. If the link fails meanwhile, the command and all
 * that it started are ended first. The caller ignores SIGPIPE.
 */
MUST_USE struct err *child_run(struct link *link, struct frame request);
