/* Nameless temporary files, in $TMPDIR or /var/tmp. */
#pragma once

#include "base/err.h"

MUST_USE struct err *scratch_open(int *fd_out);

/* A failure names the folder, and how to choose another. */
MUST_USE struct err *scratch_write(int fd, const void *bytes, size_t size_bytes);

/* Where they go; also the place for other large temporary files. */
const char *scratch_folder(void);
