/* Tells whether a scalar loop is of the kind that vector instructions would speed up. */
#pragma once

#include "analysis/listing.h"

struct streaming {
	int64_t element_bytes; /* the widest that it steps through */
	bool sums_floats;      /* a compiler may not reorder that unasked */
	bool has_stores;
};

/*
 * True only if the evidence is plain: the loop has no branch or call inside, walks through arrays
 * element by element, computes, and carries nothing to the next iteration but counters and sums.
 */
bool streaming_check(const struct listing *listing, const struct loop *loop,
		     struct streaming *streaming_out);
