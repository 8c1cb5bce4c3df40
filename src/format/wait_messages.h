/* What the agent says about waits, I/O and the heap. Times are on the host clock. */
#pragma once

#include "base/macros.h"
#include "format/cause.h"
#include "format/message.h"

enum {
	MESSAGE_WAIT_BEGIN = MESSAGE_BASE_WAITS + 1, /* not sent for every wait */
	MESSAGE_WAIT_END,			     /* complete in itself */
	MESSAGE_WAITS_FOLDED,
	MESSAGE_WAKE,
	MESSAGE_FILE,
	MESSAGE_SOCKET_PAIR,
	MESSAGE_TRANSFERS,
	MESSAGE_THREAD_BEGAN,
	MESSAGE_THREAD_ENDED,
	MESSAGE_LAST_USAGE,
	MESSAGE_FAULTS,
};

enum { MESSAGE_ALLOCATION = MESSAGE_BASE_HEAP + 1, MESSAGE_FREE };

/* The mean distance between samples of the heap, unless they come too fast. */
enum { HEAP_INTERVAL_BYTES = 32 * 1024 };

/* What a wait and the wake-up that ends it have in common. */
enum object_kind {
	OBJECT_NONE,
	OBJECT_ADDRESS,	    /* in the process's own memory */
	OBJECT_SHARED,	    /* a hash of a mapped file and the offset in it */
	OBJECT_GIL,	    /* Python's; an address */
	OBJECT_THREAD,	    /* the end of a pthread_t */
	OBJECT_CHILD,	    /* the end of a pid, or with 0 of any child */
	OBJECT_INPUT,	    /* a file's number: something to read there */
	OBJECT_OUTPUT,	    /* the same: room to write */
	OBJECT_LISTENER,    /* a connection for the socket that has this key */
	OBJECT_NEW_THREAD,  /* a number that the new thread repeats */
	OBJECT_NEW_PROCESS, /* has no number */
	OBJECT_KINDS
};

enum wait_flag {
	WAIT_TIMED_OUT = 1 << 0,
	WAIT_SIGNALLED = 1 << 1,  /* a signal ended it, perhaps a child's */
	WAIT_HAS_HOLDER = 1 << 2, /* whoever releases the object held it until then */
};

enum { WAIT_CALL_BYTES = 32 };

struct message_wait {
	int64_t start_ns, end_ns;
	int64_t blocked_ns; /* 0 if the call did not block after all */
	uint64_t object;
	uint32_t stack;
	uint32_t count; /* of folded waits, for which the rest is the last one's */
	int32_t holder_tid;
	uint8_t kind;  /* enum object_kind */
	uint8_t cause; /* enum cause */
	uint16_t flags;
	char call[WAIT_CALL_BYTES];
};

struct message_wake {
	int64_t time_ns;
	uint64_t object;   /* for a file, OBJECT_OUTPUT means that the thread wrote to it */
	uint64_t taken_pc; /* where the lock was taken; 0 if unknown */
	uint32_t stack;
	uint8_t kind;
	/* Whether that was in a callee of the stack's last frame, rather than in that frame. */
	uint8_t was_taken_deeper;
};

/* Gives a descriptor a number, until that is given again. Its name follows. */
struct message_file {
	int64_t time_ns;
	/* What is written to one key can be read at the other. 0 if there is no other end. */
	uint64_t own_key, peer_key;
	uint32_t number;
};

/* Keys of two sockets that cannot tell their peers. */
struct message_socket_pair {
	int64_t time_ns;
	uint64_t keys[2];
};

struct message_transfers {
	int64_t time_ns;
	int64_t bytes, inside_ns;
	uint32_t calls, file, stack, is_write;
};

struct message_thread {
	int64_t time_ns;
	uint64_t object;   /* OBJECT_NEW_THREAD at its beginning, OBJECT_THREAD at its end */
	int64_t queued_ns; /* all its time without a core; 0 if unknown */
};

/* The process is about to exit or to try an `exec`. */
struct message_last_usage {
	int64_t time_ns;
	int64_t peak_bytes, resident_bytes, minor_faults, major_faults;
	int64_t queued_ns; /* of the calling thread */
};

/* The process is about to pause or resume the recording. */
struct message_faults {
	int64_t time_ns, minor, major;
};

/* One sampled allocation, which stands for `bytes` in `calls` of its size. */
struct message_allocation {
	int64_t time_ns;
	uint64_t address;
	int64_t bytes, calls;
	uint32_t stack;
};
