/* Joins a thread's native and Python frames into one stack. Safe in a signal handler. */
#pragma once

#include "agent/python/frames.h"

struct native_frames {
	const uint64_t *pcs, *sps; /* innermost first */
	size_t count;
	bool is_complete;
	/* Whether the address lies in the interpreter's file. */
	bool (*is_interpreter)(void *context, uint64_t pc);
	void *context;
};

/*
 * Puts Python frames just inside the native frame that runs them, or at the root if the walk did
 * not get that far. `words_out` has room for both. Returns how many it holds, innermost first.
 */
size_t python_weave(const struct native_frames *native, const struct python_frames *python,
		    enum python_mode mode, uint64_t *words_out);
