/*
 * Under `check`, follows what orders the work of streams and graphs, and what the host has waited
 * for. What one of its threads has waited for, all have. The caller holds the emulator's lock.
 */
#pragma once

#include "emulate/check/jobs.h"

/* Where a stream, or a node of a graph, has come to. */
struct queue {
	uint32_t stream; /* its number in the journal */
	unsigned lane;
	struct job_clock clock;
};

/* NULL unless the program is being checked. */
extern struct jobs *queued_jobs;

MUST_USE struct err *queues_start(void);

/* The lanes of a stream other than the legacy one, and of a node that is about to run. */
unsigned queue_lane_of_stream(uint32_t number);
unsigned queue_lane_of_node(void);
bool queue_lane_is_of_node(unsigned lane);

/* From now on the program has work that may run at once. */
void queues_may_overlap(void);

/* Around each launch, copy, fill and free. A job that `signals` may tell the host of its end. */
void queue_begin_job(struct queue *queue, uint32_t stack, const char *reads, const char *writes);
void queue_end_job(struct queue *queue, bool signals);

void host_waits_for(const struct job_clock *clock);
void host_waits_for_all(void);

/* The allocation is about to be freed. */
void queues_forget(const struct allocation *allocation);

/* Without the lock: the host is about to hand these bytes to the kernel. */
void queues_touch(const void *bytes, size_t size_bytes, bool writes);

/*
 * Without the lock: the kernel may write up to so many bytes. If this returns true, no page is
 * protected until queues_take_back() is told how many it did write.
 */
bool queues_lend(const void *bytes, size_t size_bytes);
void queues_take_back(const void *bytes, size_t written_bytes);

/* For SIGSEGV, without the lock. Returns whether it came from memory that a job still uses. */
bool queues_on_fault(uint64_t address);
