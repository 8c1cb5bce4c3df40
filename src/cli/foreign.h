/* Opening other tools' files: for `import`, and in place of a recording. */
#pragma once

#include "convert/import.h"

/* `operand` is a file, a folder or "-". Sets the import's name. Errors call it "it". */
MUST_USE struct err *foreign_open(struct import *import, const char *operand);

/* import_run(), with progress on a terminal. */
MUST_USE struct err *foreign_run(struct import *import, int fd, const char *path);

/*
 * If `operand` is another tool's file, gives a temporary recording of it. Leaves `*fd_out` alone
 * for a recording, and for what whoever opens recordings can better explain.
 */
MUST_USE struct err *foreign_as_recording(const char *operand, int *fd_out);

/* What messages call an operand. */
const char *foreign_name(const char *operand);
