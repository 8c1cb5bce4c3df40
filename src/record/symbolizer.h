/*
 * Explains addresses on a thread of its own while the program runs, and writes the functions,
 * locations, instructions and source lines that make a recording self-contained.
 */
#pragma once

#include "record/image.h"

struct symbolizer;

struct symbolizer_options {
	bool without_source;
	bool is_thorough; /* read costly debug information even if there are few requests */
};

MUST_USE struct err *symbolizer_start(struct sink *sink, const struct symbolizer_options *options,
				      struct symbolizer **symbolizer_out);

/*
 * Asks for the locations of a frame; `is_sampled` counts one sample on that very instruction.
 * Called for every frame of every stack, from one thread: repeats are cheap, and it never waits
 * for a lookup. The image must outlive the symbolizer.
 */
void symbolizer_request(struct symbolizer *symbolizer, const struct image *image, uint64_t address,
			bool is_sampled);

/* Asks for lines of the source file that an image of MODULE_PYTHON is. */
void symbolizer_request_lines(struct symbolizer *symbolizer, const struct image *image,
			      uint32_t first, uint32_t last);

/* Hands the requests so far to the thread. Call it after each round of draining. */
void symbolizer_submit(struct symbolizer *symbolizer);

/* Finishes all requests, writes their rows and frees the symbolizer. Accepts NULL. */
void symbolizer_finish(struct symbolizer *symbolizer);
