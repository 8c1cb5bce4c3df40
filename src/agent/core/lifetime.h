/* The start and end of a process image. */
#pragma once

/* See `before_end` in api.h. */
void lifetime_add_flush(void (*flush)(void));

/* Runs the flushes and reports the CPU time so far. Does nothing in the child of a `vfork`. */
void lifetime_prepare_end(void);
