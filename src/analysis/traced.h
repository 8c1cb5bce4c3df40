/* The calls of the functions that --trace named, summed over the model's selection. */
#pragma once

#include "model/model.h"

struct traced_function {
	const char *name;
	bool uses_uprobes;
	int64_t calls;
	int64_t unfinished; /* among them; their durations are unknown, and in none of the rest */
	int64_t total_ns;   /* recursion counts once */
	int64_t sum_ns, least_ns, most_ns;
	int64_t cost_ns; /* what tracing adds to a call; 0 if that was not measured */
};

struct traced_functions {
	struct traced_function *items; /* a vector, greatest total first */
	size_t count, capacity;
};

MUST_USE struct err *traced_sum(struct model *model, struct traced_functions *functions);
