/* Asks what the GPU's counters can do, through the program that agent/cuda/collect/probe.c makes.
 */
#pragma once

#include "base/vec.h"
#include "format/gpu_request.h"

/* One line of its answer. Missing fields are "". */
struct probe_line {
	const char *kind, *first, *second;
};

/* A zeroed struct is empty. */
struct probe {
	struct bytes text;
	VEC(struct probe_line) lines;
	const struct probe_line *problem; /* its reason and remedy, if it could not answer */
};

/* `folder` holds the agent's libraries. `arguments` ends with NULL. */
MUST_USE struct err *probe_run(struct probe *probe, const char *folder,
			       const char *const *arguments);

void probe_deinit(struct probe *probe);

/* Fails with ERR_USAGE and the nearest names if the first GPU is known to lack a metric. */
MUST_USE struct err *probe_check_metrics(const char *folder, const struct gpu_request *request);
