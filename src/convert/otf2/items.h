/*
 * An OTF2 archive as a sequence of items: all definitions, then each location's events in turn.
 * libotf2 aborts or crashes on some damaged files, so it runs in a child process.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/vec.h"

enum { ITEM_MAX_EXTRA_BYTES = 16 << 20, ITEMS_MAX_LOCATIONS = 1 << 20 };

/* With what `id` and `values` hold. References to definitions are as the archive has them. */
enum item_kind {
	ITEM_FAULT, /* extra: the library's message; any further items are of the next location */
	ITEM_END,
	ITEM_CLOCK,    /* id: ticks a second; the first tick, its date */
	ITEM_TEXT,     /* extra: the text */
	ITEM_NODE,     /* name */
	ITEM_PROCESS,  /* name, node */
	ITEM_LOCATION, /* name, process, type */
	ITEM_REGION,   /* name, file, line */
	ITEM_GROUP,    /* type, paradigm, flags; extra: the members */
	ITEM_COMM,  /* group, parent; of an inter-communicator, group, none, 1, the other group */
	ITEM_OPEN,  /* id: the location whose events follow */
	ITEM_CLOSE, /* how many events had no item */
	/* Events. Their `id` is the time. */
	ITEM_INSTANT,
	ITEM_ENTER,	 /* region */
	ITEM_LEAVE,	 /* region */
	ITEM_SEND,	 /* request, communicator, peer, bytes, tag */
	ITEM_RECEIVE,	 /* the same */
	ITEM_COLLECTIVE, /* request, communicator, root, bytes, operation */
	ITEM_REQUEST,	/* request: a receive or collective begins, of which more is said at its end
			 */
	ITEM_SENT,	/* request */
	ITEM_CANCELLED, /* request */
};

enum { VALUE_REQUEST, VALUE_COMM, VALUE_PEER, VALUE_BYTES, VALUE_TAG, VALUE_COUNT };

struct item {
	uint16_t kind;	      /* enum item_kind */
	uint16_t has_request; /* the operation does not block */
	uint32_t extra_bytes;
	uint64_t id;
	uint64_t values[VALUE_COUNT];
};

/* Start with zeroes. */
struct items {
	pid_t child;
	FILE *pipe;
	struct bytes extra; /* of the present item, with a zero after it */
};

/* `anchor_path` is that of the *.otf2 file. Call it while the process has no other threads. */
MUST_USE struct err *items_open(struct items *items, const char *anchor_path);

/* Fails if the library does not live to give ITEM_END. */
MUST_USE struct err *items_next(struct items *items, struct item *item_out);

void items_close(struct items *items);
