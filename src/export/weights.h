/* The selection as weighed stacks, for one measure. */
#pragma once

#include "export/export.h"

struct weight {
	int64_t time_ns; /* a sample's own, at the end of what it stands for; else a start */
	int64_t value;	 /* never 0 */
	uint32_t row;
	uint32_t stack; /* never 0; it may end in labels, such as a kernel or "[off CPU]" */
};

/* Passes them in no order. The model has more stacks after each call. */
MUST_USE struct err *weights_visit(struct export *export, const struct measure *measure,
				   struct err *(*visit)(void *context, const struct weight *),
				   void *context);

struct stack_sums {
	int64_t *items; /* a vector, by stack; it ends with the last stack that has a weight */
	size_t count, capacity;
};

MUST_USE struct err *weights_by_stack(struct export *export, const struct measure *measure,
				      struct stack_sums *sums);
