/* The recorder's side of one runtime in the agent, such as CUDA: it turns messages into rows. */
#pragma once

#include "base/cursor.h"
#include "record/run.h"

/* One attached process image. */
struct guest;

struct process *guest_process(const struct guest *guest);

/* For close(): when the guest ended, or now if it did not say. */
int64_t guest_end_ns(const struct guest *guest);

/*
 * The writer's id for a number that the agent's stack() gave; 0 if unknown. A stack is known by the
 * time of the next message of the thread that took it. The agent may reuse numbers: ask at once.
 */
int64_t guest_stack(struct guest *guest, uint32_t number);

/* The writer's id for the frame at an address of the guest's code; 0 if none is known there. */
int64_t guest_frame(struct guest *guest, uint64_t address);

struct runtime {
	uint32_t message_base;
	/* Makes the runtime's state for a guest, at its first message. NULL if memory ran out. */
	void *(*open)(struct run *run, struct guest *guest);
	/* A thread's messages come in order; those of different threads need not. Untrusted. */
	void (*message)(void *state, int tid, uint32_t type, struct cursor payload);
	/*
	 * Ends a round of draining. Whatever any thread committed before a message of the previous
	 * round has been delivered by now.
	 */
	void (*settle)(void *state, int64_t now_ns);
	/* The guest or the recording has ended: writes what is held back, and frees the state. */
	void (*close)(void *state);
};
