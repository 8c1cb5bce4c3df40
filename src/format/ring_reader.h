/*
 * The recorder's side of the rings. Nothing in the shared memory is trusted. A round is collect,
 * then peek and consume for each block in turn, then sweep.
 */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"
#include "format/ring.h"

struct ring_claim {
	uint64_t serial;
	struct ring_source source;
	uint32_t index, consumed_bytes, peeked_bytes;
	bool is_closed;	   /* as of the last peek */
	bool is_abandoned; /* set by the caller: its writer is dead */
};

struct ring_reader {
	struct ring_area *area;
	VEC(struct ring_claim) claims; /* each ring's blocks are in order */
	uint64_t damaged_blocks;

	uint64_t known[RING_BLOCKS / 64], sighted[RING_BLOCKS / 64];
	pthread_mutex_t lifeline; /* as it was when it was locked */
	uint64_t copy[RING_LARGE_BYTES / 8];
};

/*
 * Makes the segment, which vanishes with its last user, and sets `names.segment` in it. Agents
 * take the end of the calling thread for the recorder's; close it on that thread.
 */
MUST_USE struct err *ring_reader_open(struct ring_reader **reader_out);
void ring_reader_close(struct ring_reader *reader);

/* Adds the blocks that were claimed since the last round. */
MUST_USE struct err *ring_reader_collect(struct ring_reader *reader);

/* A private copy of the block's new messages, valid until the next peek. */
struct cursor ring_reader_peek(struct ring_reader *reader, struct ring_claim *claim);

static inline void ring_reader_consume(struct ring_claim *claim)
{
	claim->consumed_bytes = claim->peeked_bytes;
}

/* Frees the blocks that are abandoned, or closed and consumed. */
void ring_reader_sweep(struct ring_reader *reader);

/* False at the end; `messages` has then failed if it was damaged. */
bool ring_next_message(struct cursor *messages, uint32_t *type_out, struct cursor *payload_out);
