/*
 * How agents send messages to the recorder, through one System V shared memory segment that the
 * recorder owns. A ring has one writer. It is a chain of blocks from a common pool, so an idle
 * thread holds one page and a busy one takes what it needs:
 *
 *   writer:   sets a bit in `claimed`, fills in the block's head, appends messages, closes it
 *   recorder: reads the claimed blocks in the order of their serials, and clears the bits
 *
 * The writer's side needs libc alone, never allocates, and is safe in a signal handler.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "format/gpu_request.h"
#include "format/ring_environment.h"
#include "format/ring_python.h"
#include "format/ring_trace.h"

#define RING_MAGIC UINT64_C(0x01676e6972706c77) /* "wlpring", then the protocol's version */

enum {
	RING_SMALL_BYTES = 4 * 1024,
	RING_SMALL_BLOCKS = 8192,
	RING_LARGE_BYTES = 64 * 1024,
	RING_LARGE_BLOCKS = 1024,
	RING_BLOCKS = RING_SMALL_BLOCKS + RING_LARGE_BLOCKS,
	RING_MAX_MESSAGE_BYTES = 32 * 1024,
	RING_PAGE_BYTES = 64 * 1024, /* the largest that any supported system has */
};

/* Written by the recorder alone; agents map it read-only. */
struct ring_control {
	uint64_t magic;
	uint64_t token;		  /* tells this segment from a later one with the same id */
	pthread_mutex_t lifeline; /* robust, so the kernel marks it when the recorder dies */
	atomic_uint is_open;
	atomic_uint rounds;	 /* of draining */
	atomic_uint stack_epoch; /* when it changes, agents send their stacks anew */
	uint32_t owner_uid;
	int64_t sample_period_ns; /* 0 unless the agents sample */
	int64_t python_period_ns; /* else, if not 0, they sample the processes that run Python */
	int64_t pulse_period_ns;  /* 0 unless they may use pulses: see format/ring_pulse.h */
	uint32_t python;	  /* enum python_mode */
	bool tracks_waits;
	struct ring_names names;
	struct gpu_request gpu;
	struct ring_trace trace;
	bool skips_mpi;
};

enum ring_loss {
	RING_LOST_EVENTS,
	RING_LOST_STACKS,
	RING_LOST_SAMPLES,
	RING_LOST_PROCESSES,
	RING_LOSS_KINDS
};

/*
 * A request to pause or resume is one word, in any free slot: the low bits of its time, its pid and
 * its kind. The recorder must know of it before it reads the samples that follow it.
 */
enum {
	RING_SWITCHES = 4096,
	RING_SWITCH_TIME_BITS = 40,
	RING_SWITCH_PID_BITS = 22,
	RING_SWITCH_KIND_BITS = 2
};

/* The last comes from a process that exits while it has the recording paused. */
enum ring_switch { RING_RESUME, RING_PAUSE, RING_LEAVE };

struct ring_pool {
	atomic_ullong last_serial;
	atomic_uint last_guest;
	atomic_ullong lost[RING_LOSS_KINDS];
	atomic_ullong claimed[RING_BLOCKS / 64];
	atomic_uint switch_count;
	atomic_ullong switches[RING_SWITCHES];
};

struct ring_area {
	struct ring_control control;
	uint8_t after_control[RING_PAGE_BYTES - sizeof(struct ring_control)];
	struct ring_pool pool;
	uint8_t after_pool[RING_PAGE_BYTES - sizeof(struct ring_pool)];
	uint8_t small[RING_SMALL_BLOCKS][RING_SMALL_BYTES];
	uint8_t large[RING_LARGE_BLOCKS][RING_LARGE_BYTES];
};

struct ring_source {
	uint32_t guest; /* numbers a process image; 0 for a message about none */
	uint32_t ring;	/* in its guest; 0 for a ring that is closed at once */
	int32_t tid;
};

enum { RING_CLOSED = 1 << 30 };

/* Messages follow it, each a `struct ring_message` and a payload padded to 8 bytes. */
struct ring_block {
	atomic_ullong serial; /* 0 until `source` is valid */
	struct ring_source source;
	atomic_uint committed; /* bytes of messages, and RING_CLOSED */
};

struct ring_message {
	uint32_t type, size_bytes;
};

static inline struct ring_block *ring_block_at(struct ring_area *area, unsigned index)
{
	return (void *)(index < RING_SMALL_BLOCKS ? area->small[index]
						  : area->large[index - RING_SMALL_BLOCKS]);
}

static inline uint32_t ring_block_capacity(unsigned index)
{
	return (index < RING_SMALL_BLOCKS ? RING_SMALL_BYTES : RING_LARGE_BYTES) -
	       sizeof(struct ring_block);
}

/* Maps the segment that `name` (see ring_names) stands for. NULL if it is gone or forbidden. */
struct ring_area *ring_attach(const char *name);

/* Whether the recorder still reads. Costs two loads. */
static inline bool ring_is_open(const struct ring_area *area)
{
	enum { OWNER_DIED = 0x40000000 }; /* FUTEX_OWNER_DIED */
	const struct ring_control *control = &area->control;
	return atomic_load_explicit(&control->is_open, memory_order_relaxed) &&
	       !(__atomic_load_n(&control->lifeline.__data.__lock, __ATOMIC_RELAXED) & OWNER_DIED);
}

/* Set `area` and `source`, and zero the rest. */
struct ring_writer {
	struct ring_area *area;
	struct ring_source source;
	struct ring_block *block;
	uint32_t used_bytes, reserved_bytes, capacity_bytes;
	uint32_t claimed_in_round;
};

/* For ring_reserve(): moves on to a block with room for `size_bytes`. Keeps errno. */
bool ring_advance(struct ring_writer *writer, size_t size_bytes, bool may_wait);

/* Room for a payload, aligned to 8 bytes. After NULL, the caller counts the loss. */
static inline void *ring_reserve(struct ring_writer *writer, uint32_t type, size_t size_bytes,
				 bool may_wait)
{
	writer->reserved_bytes = 0;
	if (size_bytes > RING_MAX_MESSAGE_BYTES)
		return NULL;
	uint32_t total_bytes = sizeof(struct ring_message) + align_up(size_bytes, 8);
	if ((!writer->block || total_bytes > writer->capacity_bytes - writer->used_bytes) &&
	    !ring_advance(writer, total_bytes, may_wait))
		return NULL;
	struct ring_message *message = (void *)((char *)(writer->block + 1) + writer->used_bytes);
	*message = (struct ring_message){ type, (uint32_t)size_bytes };
	writer->reserved_bytes = total_bytes;
	return message + 1;
}

static inline void ring_commit(struct ring_writer *writer)
{
	if (!writer->reserved_bytes)
		return;
	writer->used_bytes += writer->reserved_bytes;
	writer->reserved_bytes = 0;
	/* Pairs with the load in ring_reader_peek(). */
	atomic_store_explicit(&writer->block->committed, writer->used_bytes, memory_order_release);
}

/* Gives the block back. The writer may be used again. */
void ring_close(struct ring_writer *writer);

static inline void ring_count_loss(struct ring_area *area, enum ring_loss kind)
{
	atomic_fetch_add_explicit(&area->pool.lost[kind], 1, memory_order_relaxed);
}
