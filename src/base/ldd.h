/* Only the loader knows where it finds libraries. `ldd` asks it, without running the program. */
#pragma once

#include "base/vec.h"

/* Replaces `text` with what ldd prints about the files, and a zero byte. ERR_OS: it did not run. */
MUST_USE struct err *ldd_list(const char *const *paths, size_t count, struct bytes *text);
