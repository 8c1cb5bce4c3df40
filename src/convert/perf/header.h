/* What a perf.data file says about itself: in its header or, from a pipe, in its first records. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/map.h"
#include "base/pool.h"

#define HEADER_MAGIC "PERFILE2"

enum { HEADER_PIPE_BYTES = 16, HEADER_MAX_BUILD_ID_BYTES = 20 };

struct header_event {
	struct perf_event_attr attr;
	const char *name; /* NULL if the file does not say */
	size_t position;  /* for the user; 0 at first */
};

struct header_build_id {
	uint8_t bytes[HEADER_MAX_BUILD_ID_BYTES];
	size_t count;
};

/* A zeroed struct is empty. */
struct header {
	VEC(struct header_event) events;
	struct map ids; /* the kernel's, each to 1 + a place in `events` */
	const char *host, *release, *arch, *cpu_model, *command; /* NULL if unknown */
	int64_t cpu_count;
	uint64_t data_offset, data_bytes;
	bool is_cut, is_folder;

	struct arena arena;
	struct pool paths;
	VEC(struct header_build_id) build_ids; /* by path, from 0 */
};

/* Of a file that is not in the format for pipes. */
MUST_USE struct err *header_load(struct header *header, int fd, uint64_t size_bytes);

/* Takes a record of perf's own, from after its head. Other types are ignored. */
MUST_USE struct err *header_take_record(struct header *header, const struct perf_event_header *head,
					struct cursor record);

/* Its count is 0 if there is none. */
struct header_build_id header_build_id(const struct header *header, const char *path);

/* The event's name, which is made from its numbers if the file has none. NULL without memory. */
const char *header_event_name(struct header *header, struct header_event *event);

void header_deinit(struct header *header);
