/*
 * Knows what each descriptor is, and counts what goes through it. Most calls only add to the
 * thread's sums; one in each period takes a stack, tells the other end and sends the sums.
 */
#pragma once

#include <sys/types.h>

#include "agent/waits/wait.h"

enum { FILES_SLOTS = 1 << 16, FILES_LARGE_BYTES = 256 * 1024 };
enum way { WAY_READ, WAY_WRITE };

/* By descriptor: a word that changes when it is closed, and when it is described anew. */
extern atomic_ullong files_table[FILES_SLOTS];

struct transfer {
	struct transfers *sums; /* NULL unless it is counted */
	uint64_t file, start_ticks;
	uint32_t stack;
	bool is_sampled, is_announced;
};

void files_begin_slowly(struct transfer *transfer, const char *call, int fd, enum way way,
			size_t size_bytes);
void files_end_slowly(const struct transfer *transfer, const char *call, enum way way,
		      ssize_t result, uint64_t ticks);

/* `size_bytes` is 0 if unknown. These two keep errno. */
static inline __attribute__((always_inline)) void
files_begin(struct transfer *transfer, const char *call, int fd, enum way way, size_t size_bytes)
{
	struct tracker *tracker = tracker_get();
	*transfer = (struct transfer){ 0 };
	if (!tracker)
		return;
	struct transfers *sums = &tracker->transfers[((unsigned)fd * 2 + way) % TRACKER_FILES];
	transfer->file = atomic_load_explicit(&files_table[(unsigned)fd % FILES_SLOTS],
					      memory_order_relaxed);
	transfer->start_ticks = tracker_ticks();
	if (transfer->file == sums->file && transfer->start_ticks < sums->due_ticks &&
	    size_bytes < FILES_LARGE_BYTES)
		transfer->sums = sums;
	else
		files_begin_slowly(transfer, call, fd, way, size_bytes);
}

static inline __attribute__((always_inline)) void
files_end(const struct transfer *transfer, const char *call, enum way way, ssize_t result)
{
	struct transfers *sums = transfer->sums;
	if (!sums)
		return;
	uint64_t ticks = tracker_ticks() - transfer->start_ticks;
	if (transfer->is_sampled || ticks >= sums->slow_ticks || sums->file != transfer->file) {
		files_end_slowly(transfer, call, way, result, ticks);
	} else if (result >= 0) {
		sums->calls++;
		sums->bytes += result;
		sums->inside_ticks += ticks;
	}
}

/* Gives the wait the descriptor as its object, and its cause. False if it is not open. */
bool files_name_wait(struct wait *wait, int fd, enum way way);

/* Wakes whoever accepts at that address, as of the start of connect(). */
void files_connected(const void *to, size_t size_bytes, int64_t start_ns);

/* Before a descriptor is closed: wakes whoever reads its other end. */
void files_closing(int fd);

/* The descriptor may be another file from now on. Safe anywhere, and keeps errno. */
void files_forget(int fd);
void files_forget_range(unsigned first, unsigned last);

/* Needs a SENDING scope. */
void files_flush(struct tracker *tracker);

void files_prepare_stdio(void);
