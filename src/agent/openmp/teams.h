/*
 * Follows what each thread does for OpenMP, whichever runtime tells of it. The threads of a team
 * keep their sums in memory of the thread that opened the region, which sends them all when that
 * ends. A thread's calls nest. All functions keep errno, and do nothing unless it is recording.
 */
#pragma once

#include "format/openmp_messages.h"

struct team;

/* What a runtime's part keeps for the threads of a team. */
struct team_call {
	void *first_word; /* libgomp reads a region's reductions from the start of its data */
	void (*body)(void *);
	void *data;
	const struct binding *runtime;
	struct team *team;
};

/* Opens a region; `most_threads` is 0 unless it is parallel. If this is NULL, skip the rest. */
struct team *team_begin(enum construct construct, const void *body, unsigned most_threads);
struct team_call *team_call(struct team *team);
void team_add_bytes(struct team *team, uint64_t bytes);
void team_end(struct team *team);

/* The calling thread begins its share. The thread that opened the region has index 0. */
void team_enter(struct team *team, unsigned index, unsigned size);

/* The calling thread has reached the region's end. It may still run tasks. */
void team_arrive(void);

/* A worker has left its team, whose memory may now be that of another region. */
void team_leave(void);

/* That of the calling thread's innermost team; NULL if it is in none. */
const struct team_call *team_current(void);

/* A barrier or a wait for tasks. `code` lies inside the call. */
void team_wait_begin(enum construct construct, uint64_t code);
void team_wait_end(void);

/* Gives the time for team_lock_end(), which is called with the lock held; 0 if it was free. */
int64_t team_lock_begin(void);
void team_lock_end(enum construct construct, uint64_t code, uint64_t object, int64_t start_ns);

/* Gives the word that a new task carries, which is never 0. With `may_link`, it serves once. */
uint64_t team_task_create(uint64_t code, bool may_link);
/* The word for any later start of the same task. */
uint64_t team_task_resumed(uint64_t word);
/* `task` tells it from others that run at the same time. */
void team_task_begin(uint64_t word, const void *task);
/* Does nothing unless that is the calling thread's innermost task. */
void team_task_end(const void *task, bool is_finished);
/* Whether the calling thread has begun this task, and not ended it. */
bool team_task_is_open(const void *task);
