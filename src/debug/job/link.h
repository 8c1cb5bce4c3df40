/*
 * The links between the ranks of a job and the front end. Ranks on its host use a Unix socket that
 * admits only its user. A TCP port is opened only if some ranks are elsewhere, and only until they
 * have joined. Either way, both ends prove that they know the job's secret, which never crosses the
 * link. What follows is not encrypted.
 */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

/*
 * Holds the invitation: where the front end listens, and the secret. Every launcher passes on a
 * variable with this prefix, and none puts it on a command line.
 */
#define LINK_VARIABLE "OMPI_WARPLINE_INVITATION"

/* Each rank has one link to its keeper, and one to its engine. */
enum link_role { LINK_KEEPER, LINK_ENGINE, LINK_ROLES };

struct link_identity {
	uint32_t role, rank, size;
	uint32_t is_job_on_one_host;
};

struct link_door;

MUST_USE struct err *link_door_open(struct link_door **door_out);

/* Stops listening. Accepts NULL. */
void link_door_close(struct link_door *door);

static inline void link_door_release(struct link_door **door)
{
	link_door_close(*door);
}

/* The value for LINK_VARIABLE. */
const char *link_door_invitation(const struct link_door *door);

/*
 * Waits up to about `timeout_ms` for a caller that proves itself; `*fd_out` is -1 if none did. No
 * other caller can hold it up. A signal that has a handler makes it fail.
 */
MUST_USE struct err *link_door_admit(struct link_door *door, int timeout_ms,
				     struct link_identity *identity_out, int *fd_out);

/* The rank's side. */
MUST_USE struct err *link_join(const char *invitation, const struct link_identity *identity,
			       int *fd_out);

/* A text with its length before it. */
MUST_USE struct err *link_put_text(int fd, const char *text);
MUST_USE struct err *link_get_text(int fd, struct arena *arena, char **text_out);
