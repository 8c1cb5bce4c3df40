/*
 * Writes a Callgrind part as totals by stack.
 *
 * A part has no stacks, only calls. So each function's costs are shared among its calls, as those
 * state, and each call's share among the stacks of the caller. Every instruction's and line's
 * count is kept exactly. A call that closes a cycle is left out, which shortens recursions.
 */
#pragma once

#include "convert/callgrind/parser.h"
#include "format/writer.h"

struct callgrind_target {
	struct writer *writer; /* is not flushed */
	int64_t track;
	/* The frame of a cost or call. It is asked once for each. */
	int64_t (*frame)(void *context, const struct callgrind *file,
			 const struct callgrind_cost *cost);
	void *context;
};

/* Reorders the part's costs. */
MUST_USE struct err *callgrind_write_totals(struct callgrind *file,
					    const struct callgrind_target *target);

/* The facts that name the part's events and caches. */
MUST_USE struct err *callgrind_write_facts(const struct callgrind *file, struct writer *writer);

/* A frame from the names in the file, for code that cannot be looked up. */
int64_t callgrind_named_frame(struct writer *writer, const struct callgrind *file,
			      const struct callgrind_cost *cost);
