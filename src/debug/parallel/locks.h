/*
 * What a sleeping thread waits for. It is read from the arguments of its futex call and from
 * glibc's locks, which name their holders, so it also works on a core or an attached process.
 */
#pragma once

#include "debug/parallel/snapshot.h"

/* Fills in `thread->lock`. The thread must be selected. */
MUST_USE struct err *locks_read(struct snapshot *snapshot, struct seen_thread *thread);
