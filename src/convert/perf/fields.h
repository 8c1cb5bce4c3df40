/* The fields of the kernel's records, whose layout each event chooses. */
#pragma once

#include "convert/perf/header.h"

/* What a record lacks is 0 or empty, and a pid or tid -1. */
struct fields {
	struct header_event *event; /* NULL if the header lacks it */
	int32_t pid, tid;
	uint64_t time_ns, ip, period;
	/* Only fields_read_rest() sets these. */
	struct cursor counts;	/* as the event's `read_format` says */
	struct cursor chain;	/* addresses, from the leaf on */
	struct cursor branches; /* struct perf_branch_entry */
	uint64_t abi;
	struct cursor registers, stack;
	uint64_t room_bytes; /* of which `stack` is the part that the kernel filled */
};

/*
 * `record` starts after its head. Of a sample, reads as far as the period. Of another record, takes
 * the fields off its end.
 */
void fields_read(const struct header *header, uint32_t type, struct cursor *record,
		 struct fields *fields_out);

void fields_read_rest(struct cursor *sample, struct fields *fields);
