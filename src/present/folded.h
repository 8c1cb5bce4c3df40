/* Folded stacks, as flame graph tools read them: "root;caller;leaf WEIGHT", in nanoseconds. */
#pragma once

#include <stdio.h>

#include "model/model.h"

enum metric {
	METRIC_CPU,
	METRIC_WALL, /* CPU time, and each thread's time off the CPU */
	METRIC_GPU,  /* device work, on top of the stack that queued it */
};

/* As JSON it is an array of objects with `stack` and `weight_ns`. */
MUST_USE struct err *folded_print(FILE *out, struct model *model, enum metric metric, bool as_json);

/* The same for a counted event, with `count` as the key; NULL stands for the first event. */
MUST_USE struct err *folded_print_event(FILE *out, struct model *model, const char *name,
					bool as_json);
