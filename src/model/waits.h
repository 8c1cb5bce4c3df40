/*
 * The waits of a recording, with each instant of a thread counted once: a runtime's own wait or a
 * wait for the GPU stands for whatever blocked inside it. format/wait_keys.h describes the rows.
 *
 *	AUTO(wait_scan_deinit) struct wait_scan scan = { .model = model };
 *	for (const struct wait *wait; (wait = wait_scan_next(&scan));)
 *		…
 *	return TAKE(scan.rows.err);
 */
#pragma once

#include "model/scan.h"

enum cause {
	WAIT_LOCK,
	WAIT_CONDITION,
	WAIT_SEMAPHORE,
	WAIT_BARRIER,
	WAIT_JOIN,
	WAIT_PIPE,
	WAIT_CHILD,
	WAIT_FILE,
	WAIT_NETWORK,
	WAIT_SLEEP,
	WAIT_GPU,
	WAIT_IDLE,
	WAIT_MPI,
	WAIT_POLL,
	WAIT_OTHER,
	WAIT_CAUSES
};

/* Its CAUSE_ word. */
const char *cause_word(enum cause cause);

struct wait {
	int64_t start_ns, end_ns;
	int64_t time_ns; /* the part that is selected; for folded waits, their sum */
	int64_t count;
	int64_t track, stack, id, attributes;
	int64_t object; /* → STRINGS */
	enum cause cause;
	bool is_folded;	  /* many short ones, somewhere between the start and the end */
	bool is_spinning; /* the thread may have kept its core, and so have samples meanwhile */
};

/* Set `model`, and zero the rest. Gives the waits that touch the model's selection. */
struct wait_scan {
	struct model *model;
	struct scan rows;
	struct wait_covers *covers;
	struct wait wait;
};

/* Valid until the next call; NULL at the end, or after setting `rows.err`. */
const struct wait *wait_scan_next(struct wait_scan *scan);
void wait_scan_deinit(struct wait_scan *scan);
