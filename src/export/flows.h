/* Joins links with the slices at their ends, in fixed memory. */
#pragma once

#include "convert/sorter.h"
#include "export/slices.h"

/* One end of an arrow. Its target always comes later than its source, as viewers demand. */
struct flow_end {
	int64_t number; /* from 1; the same at both ends */
	int64_t slice;	/* its id */
	int64_t start_ns, end_ns;
	int64_t source; /* at a target: the id of the other slice */
	uint32_t row;
	uint8_t kind; /* enum link_kind */
	bool is_target;
	bool is_at_end; /* of the slice: a target that began before its source */
};

/* Zeroed is empty. */
struct flows {
	struct sorter by_slice;
	int64_t count;
};

/* First the recording's links, MPI's included; then each slice; then the visit. */
MUST_USE struct err *flows_add_links(struct flows *flows, struct model *model);
MUST_USE struct err *flows_add_slice(struct flows *flows, const struct slice *slice);

/* Passes both ends of each link whose slices were both added. */
MUST_USE struct err *flows_visit(struct flows *flows,
				 struct err *(*visit)(void *context, const struct flow_end *),
				 void *context);

void flows_deinit(struct flows *flows);
