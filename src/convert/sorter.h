/*
 * Sorts any number of records in fixed memory. What does not fit goes, in sorted runs, to a
 * nameless file in $TMPDIR or /var/tmp. Equal keys keep their order. A zeroed struct is an empty
 * sorter.
 */
#pragma once

#include "base/vec.h"

struct sort_key {
	int64_t major, minor;
};

struct sorter_entry {
	struct sort_key key;
	uint64_t position; /* in `records`; while merging, the number of a run */
};

struct sorter {
	size_t memory_bytes; /* 0 for the default */
	int64_t count;

	struct bytes records;
	VEC(struct sorter_entry) entries; /* while merging, a heap */
	size_t next_entry;
	bool has_spill;
	int spill_fd;
	VEC(struct sorter_run) runs;
	bool is_reading;
};

/* Gives room for a record, aligned to 8 bytes, which the caller fills at once. */
MUST_USE struct err *sorter_add(struct sorter *sorter, struct sort_key key, size_t size_bytes,
				void **record_out);

/* The next record, valid until the next call, or NULL. Nothing can be added afterwards. */
MUST_USE struct err *sorter_next(struct sorter *sorter, const void **record_out);

void sorter_deinit(struct sorter *sorter);
