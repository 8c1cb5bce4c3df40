/*
 * How the watcher of a rank talks to its node's recorder, over a local socket:
 *
 *   watcher:   WIRE_JOIN              WIRE_STARTED  WIRE_ENDED
 *   recorder:           WIRE_WELCOME                           WIRE_FAREWELL, to the last only
 *
 * The recorder may answer WIRE_FAREWELL in place of a welcome, if it cannot record.
 */
#pragma once

#include <limits.h>

#include "base/cursor.h"
#include "base/vec.h"

enum wire_type { WIRE_JOIN = 1, WIRE_WELCOME, WIRE_STARTED, WIRE_ENDED, WIRE_FAREWELL };

/* The environment's texts follow. A welcome has only those, as the program is to get them. */
struct wire_join {
	int32_t rank;
	char program[PATH_MAX]; /* from the root */
};

struct wire_started {
	int64_t time_ns;
	int64_t pid;
};

struct wire_ended {
	int64_t time_ns, user_ns, system_ns;
	int64_t status; /* as wait4 gives it */
};

/* Each may be empty. */
struct wire_farewell {
	char complaint[1024];
	char path[PATH_MAX]; /* of the job's recording, if this node was the one to finish it */
};

/* `texts` ends in NULL, or is NULL. Never raises SIGPIPE. */
MUST_USE struct err *wire_send(int fd, enum wire_type type, const void *head, size_t head_bytes,
			       char *const *texts);

/* Waits for a whole message. Returns 0 if the peer is gone or makes no sense. */
enum wire_type wire_receive(int fd, struct bytes *body);

struct wire_texts {
	char **items; /* a vector that ends in NULL */
	size_t count, capacity;
};

/* The rest of a body, which must outlive `texts`. */
MUST_USE struct err *wire_read_texts(struct cursor *body, struct wire_texts *texts);

/* The process at the other end, if it is this user's; else 0. */
int wire_peer(int fd);
