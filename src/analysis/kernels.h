/* Device work summed by kernel, and by kind of copy. */
#pragma once

#include "analysis/weights.h"

struct work_row {
	int64_t kind;	  /* enum span_kind */
	int64_t name;	  /* → STRINGS */
	int64_t function; /* a routine; 0 unless it is a kernel */
	bool is_replayed; /* launches replayed for counters have a row only if there are no others
			   */
	int64_t count, total_ns, least_ns, most_ns;
	int64_t bytes, pageable_count;
	int64_t warp_instructions; /* of an emulated kernel, which has no times */
	int64_t longest_start_ns;
	/* The code that queued most of its time; NULL if no stack was seen. */
	const struct place *launcher;
	int64_t launcher_ns;
};

struct work_rows {
	struct work_row *items; /* a vector, by total time */
	size_t count, capacity;
};

/* Set the first four, and zero the rest. It also gives `weights` their GPU time. */
struct work_summer {
	struct model *model;
	const struct stack_traits *traits;
	struct weights *weights;
	bool has_replays;

	struct work_rows rows;
	struct pool keys;
	struct pool sites;    /* of a row and a line that launches it */
	VEC(int64_t) site_ns; /* by site */
	/* By a hash of its stack and name: the last span's row and site, which the next mostly has.
	 */
	struct work_memo *memos;
};

/* Either each selected span of work on a device, from a scan that is made anyway; or all at once.
 */
MUST_USE struct err *work_summer_add(struct work_summer *summer, const struct span_row *span);
MUST_USE struct err *work_summer_add_all(struct work_summer *summer);

MUST_USE struct err *work_summer_finish(struct work_summer *summer, struct work_rows *kernels,
					struct work_rows *copies);
void work_summer_deinit(struct work_summer *summer);
