/*
 * A private folder in which a file is written, so that it takes its place only when it is whole.
 * The folder goes when the process ends by an error or a signal, too. One at a time.
 */
#pragma once

#include "base/err.h"

/* Zeroed, it needs no staging_deinit(), but allows it. */
struct staging {
	char *target; /* NULL for standard output */
	char *folder;
	char *path;	/* of the file to write, in `folder`; it has the target's base name */
	bool is_beside; /* the target, so that renaming replaces it; else it is copied */
};

/* `target` may be NULL, a link, a device or a pipe. */
MUST_USE struct err *staging_init(struct staging *staging, const char *target);

/*
 * Moves the file into place. With `companions`, suffixes up to a NULL, the files or folders whose
 * names have those in place of the target's last suffix go with it: all of them, or none.
 */
MUST_USE struct err *staging_commit(struct staging *staging, const char *const *companions);

void staging_deinit(struct staging *staging);
