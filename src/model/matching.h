/*
 * Pairs the two ends of each MPI message, and gathers the ranks' parts in each collective:
 *
 *	AUTO(matcher_deinit) struct matcher matcher = { .model = model };
 *	for (const struct match *match; (match = matcher_next(&matcher));)
 *		…
 *	return TAKE(matcher.err);
 *
 * It follows MPI's own order of matching, so it is exact and uses no times. It covers the whole
 * job, whatever the model is narrowed to. Matches come in batches, roughly in order of time; memory
 * is that of a batch and of what is still unmatched, and time is linear.
 */
#pragma once

#include "model/model.h"

/* One rank's part in a communication: a struct operation_row, made small. */
struct operation {
	int64_t begin_ns;	  /* the start of the call that began it */
	int64_t call_ns, end_ns;  /* the call that ended it; the same one if that blocks */
	int64_t begin_span, span; /* their ids; `span` is 0 if no call ended it */
	int64_t communicator, order, bytes;
	uint32_t track; /* of the ending call */
	uint32_t begin_stack, stack;
	uint32_t name; /* → STRINGS: of the beginning call */
	int32_t rank, peer, tag;
	enum operation_kind kind;
};

enum match_kind {
	MATCH_MESSAGE,	  /* items[0] is the send and items[1] the receive */
	MATCH_COLLECTIVE, /* by `begin_ns`; fewer than items[0].tag if some are missing */
	MATCH_UNMATCHED,  /* one send or receive, whose other end the recording lacks */
	MATCH_ACCESS,	  /* one put, get, read or write, which has no other end */
};

struct match {
	enum match_kind kind;
	const struct operation *items;
	size_t count;
};

/* Set `model`, and zero the rest. */
struct matcher {
	struct model *model;
	size_t batch_rows; /* 0 for the default */
	/* NULL, or which operations to match at all. It must take whole channels and collectives.
	 */
	bool (*wants)(const void *context, int32_t rank, const struct operation_row *row);
	const void *context;
	struct err *err;
	/* All matches whose operations began before this have been given. It only rises. */
	int64_t settled_ns;
	struct matching *state;
};

/* Valid until the next call; NULL at the end, or after setting `err`. */
const struct match *matcher_next(struct matcher *matcher);
void matcher_deinit(struct matcher *matcher);

/* Another rank's call, without which an operation could not end. */
struct holder {
	const struct operation *operation; /* NULL if nothing held it back */
	int64_t arrival_ns;		   /* when that call began, within the call that it held */
	int64_t span;
	uint32_t stack;
};

/*
 * Who held back the call that ended `match->items[position]`: the last of the others to arrive
 * while it lasted. The other end of a non-blocking message arrives twice, as it begins and as it
 * is waited for, since a library may move data only inside its calls.
 */
struct holder match_holder(const struct match *match, size_t position);

/*
 * The link that ends at `match->items[position]`, if it has one: a LINK_MESSAGE to each receive,
 * and a LINK_COLLECTIVE to each call that was held back.
 */
bool match_link(const struct match *match, size_t position, struct link_row *link_out);

/* When a message had arrived: the end of its receive, and never before its send began. */
static inline int64_t match_received_ns(const struct match *message)
{
	return MAX(message->items[1].end_ns, message->items[0].begin_ns);
}

/* True if some may have been dropped, after which a channel's messages are paired wrongly. */
bool matching_lost_operations(const struct model *model);
