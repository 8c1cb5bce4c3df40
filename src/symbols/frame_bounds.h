/* The bounds of functions according to `.eh_frame`, which stripping leaves in place. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/extent.h"

struct frame_bounds {
	struct extent *items; /* a vector, sorted */
	size_t count, capacity;
};

/* Takes what is readable of a damaged table. */
MUST_USE struct err *frame_bounds_load(const struct elf_file *file, struct frame_bounds *bounds);
