/* The files that the running Warpline needs on another host: itself, its parts, their libraries. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

struct bundle_file {
	const char *name; /* below the root of the copy */
	const char *path; /* here */
	size_t size_bytes;
};

/* Starts zeroed. */
struct bundle {
	VEC(struct bundle_file) files;
	struct bytes content; /* of all the files, one after another */
	char digest[33];      /* of the names and the content */
	struct arena arena;
};

/* `library_folder` is PREFIX/lib/warpline. glibc is left out. Reads every file. */
MUST_USE struct err *bundle_gather(struct bundle *bundle, const char *library_folder);

void bundle_deinit(struct bundle *bundle);
