/* The Python frames that agents have described, and their rows. For the draining thread. */
#pragma once

#include "base/cursor.h"
#include "record/run.h"

/*
 * Takes MESSAGE_PYTHON_FRAME from a process with this address space. Returns a tagged word for
 * run_stack(), or 0 if the message makes no sense.
 */
uint64_t python_describe(struct run *run, const struct process *process,
			 const struct address_space *space, struct cursor payload,
			 uint32_t *slot_out);

/* The id of such a word's frame. Also asks for its source text. */
int64_t python_frame_id(struct run *run, uint64_t word);

/* After the symbolizer has finished. Accepts NULL. */
void python_free(struct python *python);
