/* The definitions of an OTF2 archive, and what its importer has learnt about each process. */
#pragma once

#include "base/map.h"
#include "convert/import.h"
#include "convert/named.h"
#include "convert/otf2/items.h"

enum { NO_MPI_RANK = -1 };

/* Every definition starts with its item. */
struct otf2_process {
	struct item item;
	int64_t number, rank, threads;
	bool has_events, has_init, has_finalize, has_meeting;
	int64_t start_ns, end_ns, init_ns, finalize_ns;
	int64_t arrival_ns, departure_ns; /* at the first barrier, or the like, of all ranks */
};

struct otf2_group {
	struct item item;
	const uint64_t *members;
	size_t count;
};

/* A zeroed struct with its `import` is empty. */
struct archive {
	struct import *import;
	struct arena arena;
	struct map definitions[ITEM_COMM + 1]; /* by kind and id */
	VEC(struct otf2_process *) processes;
	const struct otf2_group *ranks; /* the location of each */
	uint64_t ticks_per_s, first_tick, date_ns;
	uint64_t world; /* 1 + its id */

	struct map collectives; /* by process and communicator: how many there were */
	int64_t start_ns;	/* of the earliest event; 0 before the first */
	int64_t last_span_id;
	bool has_mpi;
	int64_t unread, disordered, unpaired, unended, unplaced;
};

MUST_USE struct err *archive_define(struct archive *archive, const struct item *item,
				    const struct bytes *extra);

/* Once all are defined: gives each process its rank. */
MUST_USE struct err *archive_settle(struct archive *archive);

void archive_deinit(struct archive *archive);

/* NULL if it is not defined. */
static inline void *archive_find(const struct archive *archive, enum item_kind kind, uint64_t id)
{
	return map_get_pointer(&archive->definitions[kind], id);
}

/* Empty if it is not defined. */
const char *archive_text(const struct archive *archive, uint64_t id);

/* False if it is more than a century from the first tick. Never 0. */
bool archive_time(const struct archive *archive, uint64_t ticks, int64_t *time_ns_out);

struct otf2_comm {
	int64_t number; /* as a recording has it */
	int64_t size;	/* with both groups of an inter-communicator */
	int64_t peer;	/* a rank of the world, or NO_MPI_RANK */
};

/* As the rank `own` sees it. False if its definition is missing. */
bool archive_comm(const struct archive *archive, uint64_t id, int64_t own, uint64_t peer,
		  struct otf2_comm *comm_out);

/* Rows of the writer. The process has had its first event. */
int64_t archive_process_row(const struct archive *archive, const struct otf2_process *process);
int64_t archive_clock_row(const struct archive *archive, const struct otf2_process *process,
			  bool is_own);
