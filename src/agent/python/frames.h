/*
 * The calling thread's Python frames. No other thread changes them, so the GIL is not needed. Safe
 * in a signal handler; changes errno.
 */
#pragma once

#include "agent/python/interpreter.h"
#include "format/ring.h"

struct python_frame {
	uint64_t word; /* tagged; the same for the same instruction of the same code */
	uint64_t code;
	/* An address in the native frame that runs this one; 0 if that runs its caller too. */
	uint64_t anchor;
	uint32_t instruction;
};

/* Zeroed, it is empty. Belongs to one thread and ring. */
struct python_frames {
	const struct interpreter *interpreter; /* NULL if the thread is none of Python's */
	struct python_frame *items;	       /* innermost first */
	size_t count, capacity;
	bool is_cut; /* memory ran out */
	uint64_t hash;
	uint64_t sent[PYTHON_SLOTS]; /* the word that each of the ring's slots stands for */
};

/* `interpreter` may be NULL. A thread that a signal interrupted may be changing its frames. */
void python_frames_read(struct python_frames *frames, const struct interpreter *interpreter,
			bool is_interrupted);

void python_frames_deinit(struct python_frames *frames);

static inline uint32_t python_frames_slot(uint64_t word)
{
	return word % PYTHON_SLOTS;
}

static inline bool python_frames_is_sent(const struct python_frames *frames, uint64_t word)
{
	return frames->sent[python_frames_slot(word)] == word;
}

/* Puts a frame in its slot, unless it is there. False if the ring is full. */
bool python_frames_send(struct python_frames *frames, size_t index, struct ring_writer *writer);
