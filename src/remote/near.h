/* What the files of the near end share. */
#pragma once

#include "remote/remote.h"

/* link_wait(), failing on a signal too. */
MUST_USE struct err *near_wait(struct remote *remote);

/* Names the host in a failure of the link, which is of no more use. */
MUST_USE struct err *near_lost(struct remote *remote, struct err *cause);

/* The error that a FRAME_FAILED or FRAME_ABSENT stands for; NULL for other frames. */
MUST_USE struct err *near_refusal(const struct remote *remote, const struct frame *frame);

/* Talks with the shell there until Warpline has taken its place. */
MUST_USE struct err *near_start_server(struct remote *remote, const struct remote_options *options);
