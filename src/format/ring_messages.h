/* The messages of the agent's core. Times are on the host clock; texts end in a zero byte. */
#pragma once

#include "base/macros.h"
#include "format/message.h"

enum {
	MESSAGE_HELLO = MESSAGE_BASE_CORE + 1, /* a guest's first message */
	MESSAGE_COMMAND,		       /* a text: the arguments, joined by spaces */
	MESSAGE_ENDING,
	MESSAGE_NOTE,
	/* These work on state that the recorder keeps for each ring, so they need no other's order.
	 */
	MESSAGE_MAPPING,
	MESSAGE_FRAMES,
	MESSAGE_STACK,
	MESSAGE_SAMPLE,
	MESSAGE_UNSAMPLED,
	MESSAGE_THREAD_NAME, /* a text */
	MESSAGE_RING_END,
	MESSAGE_PYTHON_FRAME, /* see format/ring_python.h */
};

enum hello_kind {
	HELLO_EXEC = 1,
	HELLO_FORK,
	/* Sent on behalf of a program that the agent cannot enter, by its own process or its
	   parent. */
	HELLO_ABSENT,
	HELLO_ABSENT_CHILD,
};

struct message_hello {
	int64_t time_ns;
	int64_t cpu_ns;		/* the process's so far; 0 unless the agents sample */
	uint64_t pid_namespace; /* its inode; 0 if unknown */
	int32_t pid, parent_pid;
	uint32_t kind; /* enum hello_kind */
	char name[20];
};

/* The process is about to exit or to try an `exec`. */
struct message_ending {
	int64_t time_ns;
	int64_t cpu_ns;
};

/* Three texts follow: the subject, the reason and the remedy. */
struct message_note {
	uint32_t kind; /* enum note_kind */
};

/* The path follows. */
struct message_mapping {
	uint64_t start, end, file_offset, inode;
	uint64_t build_id_bytes;
	uint8_t build_id[32];
};

enum { MESSAGE_MAX_FRAMES = 1 << 22 };

/* Keeps the ring's outermost `kept` frames, and appends the addresses that follow, outermost first.
 */
struct message_frames {
	uint64_t kept;
};

/* A stack's number is its ring's, then this many bits for its slot in that ring's table. */
enum { MESSAGE_SLOT_BITS = 12 };

/* Gives the ring's frames a number. */
struct message_stack {
	uint32_t number;
	uint32_t end; /* enum unwind_end */
};

/* A sample of the ring's frames. */
struct message_sample {
	int64_t time_ns;
	int64_t user_ns, kernel_ns;
	uint64_t end; /* enum unwind_end */
};

/* CPU time that the thread used after its last sample. */
struct message_unsampled {
	int64_t time_ns;
	int64_t cpu_ns;
};
