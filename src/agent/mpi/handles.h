/*
 * What is known about the program's communicators, windows, files and requests. Safe for threads
 * once handles_start() has been told that several may be in MPI at once.
 */
#pragma once

#include <stdatomic.h>

#include "agent/mpi/library.h"
#include "format/mpi_messages.h"

enum handle_kind {
	HANDLE_COMMUNICATOR,
	HANDLE_WINDOW,
	HANDLE_FILE,
	HANDLE_REQUEST,
	HANDLE_MESSAGE
};

/* The ranks behind a communicator, window or file. They derive `id` alike, without talking. */
struct team {
	int64_t id;
	_Atomic int64_t collectives; /* begun so far */
	atomic_uint holders;
	int rank, size;
	int members; /* of both sides */
	bool is_inter;
	int peer_count;
	int peers[]; /* world ranks: of the other side, if there is one; -1 for another job's */
};

/* A request that has yet to be completed or freed, or a message that a probe has matched. */
struct request {
	struct message_mpi_part part; /* of kind 0 if nothing is to be recorded */
	struct team *team;	      /* held, if the status will name a source */
	bool is_persistent, is_active, may_be_cancelled;
	uint8_t class; /* enum mpi_class */

	const void *thread;
	struct request *next;
};

/* Returns the world; NULL if memory ran out. */
struct team *handles_start(bool has_threads);

/* Gives back what MPI would report as leaked. Call it before MPI_Finalize. */
void handles_stop(void);

/* A number that rises with each call. */
int64_t handles_next_number(void);

/* Valid until the program frees the handle. NULL if it is unknown, or memory ran out. */
struct team *team_find(enum handle_kind kind, word handle);

/* A new communicator. `origin` is a number that its members agree on, or 0 if they share none. */
struct team *team_describe(word communicator, uint64_t origin, int tag);

/* A new object with the ranks of `model`. */
void team_copy(const struct team *model, enum handle_kind kind, word handle, uint64_t origin);

/* Forgets the handle, and hands its hold on the team to the caller. */
struct team *team_take(enum handle_kind kind, word handle);

struct team *team_hold(struct team *team);
void team_drop(struct team *team);

/* The same on each rank, for the team's collective with this number. Never 0. */
int64_t team_derive_id(const struct team *team, int64_t order);

static inline int team_peer(const struct team *team, int rank)
{
	return rank >= 0 && rank < team->peer_count ? team->peers[rank] : -1;
}

/*
 * Takes over the hold on its team. Libraries give many finished requests one handle, so a handle
 * stands for a queue: a thread gets its own oldest request, or else the oldest.
 */
void request_add(enum handle_kind kind, word handle, const struct request *request);

/* A request that stays known, which only the thread that uses it may change. May be NULL. */
struct request *request_find(word handle);

/* Forgets a request, and hands the hold on its team to the caller. */
bool request_take(enum handle_kind kind, word handle, struct request *request_out);

/* As request_take(), but a persistent request only becomes inactive. */
bool request_complete(word handle, struct request *request_out);
