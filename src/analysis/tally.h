/* Time summed by function, by line or by caller. Recursion counts once toward a total. */
#pragma once

#include "analysis/weights.h"

enum tally_key { TALLY_FUNCTION, TALLY_LINE, TALLY_CALLER };

struct tally_row {
	uint32_t routine;
	uint32_t caller; /* by caller: a routine, or 0 at the root of a stack */
	/* By function, its hottest line, else its definition; by caller, the call. */
	uint32_t file, line;
	int64_t self_ns, total_ns;
	int64_t gpu_ns;	 /* of the work that it or its callees queued */
	bool is_inlined; /* wherever it was seen */
};

/* What tells one row from another. */
struct tally_id {
	uint32_t routine, caller, file, line;
};

/* `caller` is NULL at the root of a stack. */
struct tally_id tally_id_of(const struct model *model, enum tally_key key,
			    const struct place *place, const struct place *caller);

struct tally {
	struct tally_row *items; /* a vector, by self time and then total time */
	size_t count, capacity;
};

/* With `folds_inlined`, inlined code counts as the function that it was inlined into. */
MUST_USE struct err *tally_make(const struct model *model, const struct weights *weights,
				enum tally_key key, bool folds_inlined, struct tally *tally);

/* Orders by total CPU and GPU time instead. */
void tally_sort_by_total(struct tally *tally);
