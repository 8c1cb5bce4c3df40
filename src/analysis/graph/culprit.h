/* The user's function that has most of the critical path, with the libraries that it calls. */
#pragma once

#include "analysis/graph/blame.h"
#include "analysis/graph/critical.h"
#include "analysis/weights.h"

struct culprit_function {
	struct blame_row
		line; /* its line with most of the path; all 0 if there is no such function */
	int64_t path_ns, cpu_ns;
	int64_t gain_ns; /* if it took no time, but for its calls to a GPU's runtime or MPI */
};

/* Counts only the part of the path that lies `within`. */
MUST_USE struct err *culprit_find(struct critical *critical, const struct weights *weights,
				  const struct intervals *within,
				  struct culprit_function *culprit_out);
