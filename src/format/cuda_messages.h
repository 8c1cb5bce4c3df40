/*
 * What the CUDA agent tells the recorder. Both come from one build, so the structs travel as they
 * are. Texts follow their struct, each ending in a zero byte. "GPU time" is CUPTI's clock; other
 * times are on the host clock.
 */
#pragma once

#include "base/macros.h"
#include "format/message.h"

enum cuda_message {
	CUDA_MESSAGE_VERSIONS = MESSAGE_BASE_CUDA, /* struct cuda_versions */
	CUDA_MESSAGE_DEVICE,			   /* struct cuda_device, its name, its UUID */
	CUDA_MESSAGE_NAME,			   /* struct cuda_name, the text */
	CUDA_MESSAGE_CALL,			   /* struct cuda_call */
	CUDA_MESSAGE_WORK,			   /* struct cuda_work */
	CUDA_MESSAGE_CLOCK,			   /* struct cuda_clock */
	CUDA_MESSAGE_CUBIN,			   /* struct cuda_cubin, bytes */
	CUDA_MESSAGE_RANGE,			   /* struct cuda_range, its name, its domain */
	CUDA_MESSAGE_DROPPED,			   /* uint32_t: records that CUPTI dropped */
	CUDA_MESSAGE_FLUSHED,			   /* int64_t: when CUPTI gave all it had */
	/* See cuda_kernel_messages.h. */
	CUDA_MESSAGE_CODE,
	CUDA_MESSAGE_COSTS,
	CUDA_MESSAGE_REPLAY,
	CUDA_MESSAGE_THROUGHPUT,
	CUDA_MESSAGE_SAMPLING,
	CUDA_MESSAGE_MATCHED, /* empty: a kernel matches --kernel */
};

/* Longer texts are cut. */
enum { CUDA_MAX_SYMBOL_BYTES = 16384, CUDA_MAX_RANGE_NAME_BYTES = 1024 };

struct cuda_versions {
	uint32_t driver; /* 1000 * major + 10 * minor; 0 if unknown */
	uint32_t cupti;
};

struct cuda_device {
	uint32_t ordinal; /* in this process */
	uint32_t number;  /* on this host */
	uint64_t memory_bytes, memory_bytes_per_s;
	uint32_t major, minor;
	uint32_t multiprocessors, clock_khz, l2_bytes;
	/* The limits of one multiprocessor. */
	uint32_t max_warps, max_blocks, registers, shared_bytes;
};

/* Names a function of the API or a kernel, before its first use. */
struct cuda_name {
	uint64_t key;
};

enum cuda_action {
	CUDA_ACTION_NONE,
	CUDA_ACTION_KERNEL,	  /* queues one kernel */
	CUDA_ACTION_GRAPH,	  /* queues any amount of work; `object` is the graph, or 0 */
	CUDA_ACTION_TRANSFER,	  /* queues copies or fills */
	CUDA_ACTION_ALLOCATE,	  /* `object` is the address */
	CUDA_ACTION_FREE,	  /* the same */
	CUDA_ACTION_RECORD_EVENT, /* `object` is the event */
	CUDA_ACTION_AWAIT_EVENT,  /* the stream waits for the event `object` */
	CUDA_ACTION_SYNC_EVENT,	  /* the caller does */
	CUDA_ACTION_SYNC_STREAM,
	CUDA_ACTION_SYNC_CONTEXT,
	CUDA_ACTION_BEGIN_CAPTURE,
	CUDA_ACTION_END_CAPTURE,
	CUDA_ACTION_END_STREAM, /* its handle may come back as another stream's */
};

enum cuda_memory {
	CUDA_MEMORY_UNKNOWN,
	CUDA_MEMORY_PAGEABLE,
	CUDA_MEMORY_PINNED,
	CUDA_MEMORY_DEVICE,
	CUDA_MEMORY_ARRAY,
	CUDA_MEMORY_MANAGED,
};

enum cuda_call_flag {
	CUDA_CALL_BEGUN = 1 << 0, /* a wait has begun; the same call comes again when it returns */
	CUDA_CALL_FAILED = 1 << 1,
	CUDA_CALL_BLOCKING = 1 << 2, /* a transfer that may return only when it is done */
};

/* Other streams are named by their handle. */
enum { CUDA_STREAM_UNKNOWN, CUDA_STREAM_LEGACY, CUDA_STREAM_PER_THREAD };

struct cuda_call {
	int64_t start_ns, end_ns;
	uint64_t context, stream, object;
	uint64_t bytes;	      /* 0 if the call does not say */
	uint32_t correlation; /* shared with the work that it queued */
	uint32_t stack;
	uint16_t name;	/* the key of a cuda_name */
	uint8_t kind;	/* enum span_kind */
	uint8_t action; /* enum cuda_action */
	uint8_t flags;	/* enum cuda_call_flag */
	uint8_t memory; /* enum cuda_memory */
};

enum cuda_direction {
	CUDA_DIRECTION_UNKNOWN,
	CUDA_DIRECTION_HOST_TO_DEVICE,
	CUDA_DIRECTION_DEVICE_TO_HOST,
	CUDA_DIRECTION_DEVICE_TO_DEVICE,
	CUDA_DIRECTION_HOST_TO_HOST,
	CUDA_DIRECTION_PEER_TO_PEER,
};

/* What repeats from one piece of work to the next. It has no padding; unused fields are 0. */
struct cuda_shape {
	uint64_t kernel;      /* the key of a cuda_name */
	uint32_t graph, node; /* `graph` is 0 outside a graph */
	uint32_t grid[3], block[3];
	uint32_t registers, static_shared_bytes, dynamic_shared_bytes, local_bytes;
	uint16_t source_device, destination_device; /* ordinals, from peer to peer */
	uint8_t kind;				    /* enum span_kind */
	uint8_t direction;			    /* enum cuda_direction */
	uint8_t source, destination;		    /* enum cuda_memory */
};

struct cuda_work {
	int64_t start_ns, end_ns; /* GPU time; 0 if the work had not finished */
	uint64_t bytes;
	uint32_t correlation; /* 0 if the GPU itself started it */
	uint32_t device, stream;
	struct cuda_shape shape;
};

/* Both clocks, read together. */
struct cuda_clock {
	int64_t gpu_ns, host_ns, error_ns;
};

/*
 * A piece of a cubin. Only the parts that the recorder reads are sent, by one thread; a piece
 * without bytes ends them.
 */
struct cuda_cubin {
	uint64_t size_bytes, file_offset;
};

enum { CUDA_MAX_CUBIN_BYTES = 256 << 20 };

enum cuda_range_action {
	CUDA_RANGE_PUSH, /* `id` is the number of pushed ranges around it */
	CUDA_RANGE_POP,	 /* the same */
	CUDA_RANGE_START,
	CUDA_RANGE_END, /* from any thread */
	CUDA_RANGE_MARK,
	CUDA_RANGE_NAME_THREAD, /* `id` is the thread */
};

struct cuda_range {
	int64_t time_ns;
	uint64_t id;
	uint32_t action; /* enum cuda_range_action */
	uint32_t domain; /* 0 for the default one */
};
