/* The memory of teams and their threads. For this folder alone. */
#pragma once

#include <stdatomic.h>

#include "agent/core/api.h"
#include "agent/openmp/teams.h"

enum { MEMBER_TALLIES = 8, MAX_ACTIVITIES = 1024, CACHE_LINE_BYTES = 64 };

/*
 * One thread of a team writes it; the thread that opened the region reads it after the join. Each
 * line that passes between cores is a large part of a tiny region, so most touch only the first.
 */
struct member {
	_Alignas(CACHE_LINE_BYTES) int64_t start_ns;
	int64_t waiting_ns; /* when its present wait began; 0 while it works */
	struct openmp_folded folded;
	uint32_t id;
	uint16_t depth, tally_count;
	bool has_waited; /* else the four sums are 0 */

	_Alignas(CACHE_LINE_BYTES) int64_t imbalance_ns;
	int64_t closing_ns, lock_ns, overhead_ns;
	struct openmp_tally tallies[MEMBER_TALLIES];
};

struct team {
	struct team_call call;
	int64_t start_ns;
	struct member *members;
	int tid;
	unsigned capacity : 24, level : 8;

	/* For the thread that opened it alone. */
	_Alignas(CACHE_LINE_BYTES) unsigned size;
	unsigned first_activity;
	int64_t bytes;

	/* The latest arrival at even and odd barriers: its time in the region, then its index. */
	_Alignas(CACHE_LINE_BYTES) atomic_ullong arrivals[2];
};

/* A thread's place in its innermost team. Zeroed outside any. */
struct seat {
	struct team *team;
	struct member *member;
	unsigned size, barriers;
	bool is_in_team; /* of several threads, at any level */
};

enum activity_kind { ACTIVITY_REGION, ACTIVITY_SHARE, ACTIVITY_TASK, ACTIVITY_WAIT };

struct activity {
	enum activity_kind kind;
	enum construct construct;
	unsigned depth; /* of a span inside it */
	uint32_t id, maker_id;
	uint64_t code; /* 0 for the wait at a region's end */
	const void *task;
	int64_t start_ns, created_ns;
	int64_t resumed_ns, own_ns; /* its time as the innermost activity */
};

struct worker {
	const struct agent_api *agent;
	struct worker *next_free;
	int tid;
	struct openmp_join joined;
	struct seat seat;
	int64_t paid_until_ns; /* spans are paid for in time, which bounds their rate */
	int64_t flushed_ns;
	unsigned level;
	unsigned count;	     /* may be above MAX_ACTIVITIES; the excess is not followed */
	struct member alone; /* its sums outside any team */
	struct seat outer_seats[OPENMP_MAX_LEVELS];
	struct team teams[OPENMP_MAX_LEVELS];
	struct activity activities[MAX_ACTIVITIES];
};

extern _Thread_local struct worker *worker_current;

/* For worker_get(). Its memory is never unmapped, as other threads may still point into it. */
struct worker *worker_new(void);

/* NULL if nothing is recorded. */
static inline struct worker *worker_get(void)
{
	return worker_current ? worker_current : worker_new();
}

static inline struct activity *worker_top(struct worker *worker)
{
	return worker->count - 1 < MAX_ACTIVITIES ? &worker->activities[worker->count - 1] : NULL;
}

static inline struct member *worker_member(struct worker *worker)
{
	return worker->seat.member ? worker->seat.member : &worker->alone;
}

/* Whether `spans` more spans are within the thread's budget, which it then takes them from. */
bool worker_affords(struct worker *worker, int64_t now_ns, unsigned spans);

void worker_send(struct worker *worker, uint32_t type, const void *message, size_t size_bytes);

/* Adds to one of the member's tallies; if none is free, sends them all first. */
void worker_tally(struct worker *worker, struct member *member, const struct openmp_tally *tally);
void worker_send_tallies(struct worker *worker, struct member *member);

/* Sends the thread's own sums if they have grown old or large, or if it is in no team. */
void worker_flush_if_due(struct worker *worker, int64_t now_ns);

/* Interrupts the innermost activity. NULL if the new one is too deep to follow. */
struct activity *activity_push(struct worker *worker, enum activity_kind kind, int64_t now_ns);
/* Resumes the one before. */
void activity_pop(struct worker *worker, int64_t now_ns);
