/* I/O summed by file, and sampled allocations summed by place, over the model's selection. */
#pragma once

#include "analysis/resources.h"
#include "analysis/stacks.h"

struct file_row {
	int64_t name; /* → STRINGS */
	struct transfer read, written;
	struct place place; /* of the calls that took longest; all 0 if unknown */
};

struct file_rows {
	struct file_row *items; /* a vector, by time */
	size_t count, capacity;
};

MUST_USE struct err *usage_by_file(struct model *model, const struct stack_traits *traits,
				   struct file_rows *rows);

struct heap_row {
	struct place place;
	int64_t bytes, calls;
	int64_t kept_bytes; /* allocated less freed */
};

struct heap_rows {
	struct heap_row *items; /* a vector, by bytes */
	size_t count, capacity;
};

MUST_USE struct err *usage_of_heap(struct model *model, const struct stack_traits *traits,
				   struct heap_rows *rows);
