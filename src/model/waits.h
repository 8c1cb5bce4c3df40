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

#include "format/cause.h"
#include "model/scan.h"

struct wait {
	int64_t start_ns, end_ns;
	int64_t time_ns; /* the part that is selected; for folded waits, their sum */
	int64_t count;
	int64_t track, stack, id, attributes;
	int64_t object; /* → STRINGS */
	enum cause cause;
	/* Many short ones, laid end to end. Their time and their count come as two waits. */
	bool is_folded;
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
