/*
 * What the agent's core offers to the library of each runtime. Every function keeps errno, and
 * does nothing once the recorder is gone.
 */
#pragma once

#include "base/macros.h"
#include "format/gpu_request.h"

/* Messages of one runtime are numbered from its base; the recorder dispatches on that. */
#include "format/message.h"

enum { AGENT_MAX_MESSAGE_BYTES = 32 * 1024 };

/* Addresses from `start` up to, but without, `end`. */
struct agent_range {
	uint64_t start, end;
};

struct agent_api {
	bool (*is_recording)(void);

	/* The host clock. */
	int64_t (*now_ns)(void);

	/*
	 * Room for one message in the calling thread's ring, aligned to 8 bytes; commit() sends it.
	 * Never blocks or allocates: NULL means that the message was dropped and counted.
	 */
	void *(*reserve)(uint32_t type, size_t size_bytes);
	/* The same, but waits for room while the recorder lives. For bulk data off the hot path. */
	void *(*reserve_waiting)(uint32_t type, size_t size_bytes);
	void (*commit)(void);

	/*
	 * Walks the calling thread's stack, leaving out the agent's frames and those that they were
	 * called from inside the `skipped` ranges, and returns its number in this process; 0 if it
	 * could not be sent. A repeated stack sends nothing. Not between reserve() and commit(),
	 * nor in a signal handler.
	 */
	uint32_t (*stack)(const struct agent_range *skipped, size_t skipped_count);

	/* Tells the reader what was not measured, or how it was. `kind` is an enum note_kind. */
	void (*note)(int kind, const char *subject, const char *reason, const char *remedy);

	/* Calls `flush` before `exit`, `_exit` and `exec` end this image; not in a forked child. */
	void (*before_end)(void (*flush)(void));

	const struct gpu_request *(*gpu_request)(void);

	/* Pauses or resumes the recording, as the program asked. */
	void (*set_paused)(bool is_paused);
};

/* The core's one export besides what it intercepts. Attaches if it has not; NULL if it cannot. */
const struct agent_api *warpline_agent(void);
