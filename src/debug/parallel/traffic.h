/*
 * MPI messages that are under way. Each rank counts what it has sent and received on each channel,
 * and messages do not overtake each other, so comparing the ranks shows what has found its match.
 */
#pragma once

#include "debug/parallel/snapshot.h"

struct traffic {
	struct snapshots *snapshots;
	struct map backlog;  /* by sender's channel: 1 + messages that no receive has asked for */
	struct map answered; /* the receives for which a message has been sent */
};

/* Start with a zeroed struct. The snapshots need SNAPSHOT_MESSAGES, of as many ranks as there are.
 */
MUST_USE struct err *traffic_match(struct traffic *traffic, struct snapshots *snapshots);
void traffic_deinit(struct traffic *traffic);

/* Whether a send or receive of that rank needs nothing more of its peer's program. */
bool traffic_is_matched(const struct traffic *traffic, size_t rank,
			const struct probe_operation *operation);

/* A table of those of `ranks`; `*count_out` is how many rows there are. Prints nothing for none. */
MUST_USE struct err *traffic_put(FILE *out, const struct traffic *traffic,
				 const struct ranks *ranks, size_t *count_out);

/* The same as an array. NULL if memory ran out. */
json_t *traffic_json(const struct traffic *traffic);

/* What is not known, as lines. */
void traffic_put_gaps(FILE *out, const struct snapshots *snapshots);
