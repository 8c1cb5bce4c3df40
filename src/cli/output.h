/*
 * The file that a new recording goes to. It replaces nothing but another recording, and that waits
 * under another name until the new one is sure to come. Start with `fd` at -1.
 */
#pragma once

#include "base/err.h"

struct output {
	bool must_be_undoable; /* fail, rather than overwrite what cannot be set aside */
	char *path;
	char *old_path; /* where the recording that it replaces waits */
	int fd;		/* the caller closes it */
	bool is_file;	/* rather than a device or pipe */
};

MUST_USE struct err *output_create(struct output *output, const char *path);

/* NAME.N.wl in this folder, after the base name of `source`, with the first N that is free. */
MUST_USE struct err *output_create_numbered(struct output *output, const char *source);

/* Removes the old recording. */
void output_commit(const struct output *output);

/* Removes the new recording and brings back the old. Safe in a signal handler. */
void output_undo(const struct output *output);

void output_deinit(struct output *output);
