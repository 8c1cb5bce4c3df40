/* Device work summed by kernel, and by kind of copy. */
#pragma once

#include "analysis/stacks.h"

struct work_row {
	int64_t kind;	  /* enum span_kind */
	int64_t name;	  /* → STRINGS */
	int64_t function; /* a routine; 0 unless it is a kernel */
	bool is_replayed; /* launches replayed for counters have a row only if there are no others
			   */
	int64_t count, total_ns, least_ns, most_ns;
	int64_t bytes, pageable_count;
	int64_t warp_instructions; /* of an emulated kernel, which has no times */
	int64_t longest_start_ns, longest_attributes;
	/* The code that queued most of its time; NULL if no stack was seen. */
	const struct place *launcher;
	int64_t launcher_ns;
};

struct work_rows {
	struct work_row *items; /* a vector, by total time */
	size_t count, capacity;
};

MUST_USE struct err *work_sum(struct model *model, const struct stack_traits *traits,
			      struct work_rows *kernels, struct work_rows *copies);
