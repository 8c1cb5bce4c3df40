/*
 * Fat binaries, in which nvcc and clang embed device code: a list of PTX texts and cubins, each for
 * one architecture and perhaps compressed.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

enum { FATBIN_MAGIC = (int)0xba55ed50, FATBIN_HEADER_BYTES = 16, FATBIN_MAX_BYTES = 1 << 30 };

/* The whole size, as the first FATBIN_HEADER_BYTES give it; 0 if they are not a fat binary's. */
size_t fatbin_size_bytes(const void *header);

/*
 * Replaces `text` with the newest PTX that a GPU of this architecture (90 for sm_90) could run, or
 * else the oldest. A zero byte follows it. ERR_NOT_FOUND means that there is none.
 */
MUST_USE struct err *fatbin_ptx(struct cursor fatbin, unsigned architecture, struct bytes *text);

/* The same for a cubin. */
MUST_USE struct err *fatbin_cubin(struct cursor fatbin, unsigned architecture, struct bytes *image);

/* The registers a thread that a cubin gives to a kernel; 0 if it does not say. */
unsigned cubin_registers(struct cursor cubin, const char *kernel);
