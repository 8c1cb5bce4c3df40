/* How Python frames travel in the rings, among the addresses of native ones. */
#pragma once

#include "base/macros.h"

enum python_mode {
	PYTHON_ON,   /* the interpreter's own frames count as the Python line that they serve */
	PYTHON_FULL, /* they are kept */
	PYTHON_OFF,
};

enum { PYTHON_SLOTS = 2048, PYTHON_MAX_NAME_BYTES = 512, PYTHON_MAX_PATH_BYTES = 2048 };

/*
 * Puts a frame in one of the ring's slots, for later MESSAGE_FRAMES to name. Two texts follow, in
 * UTF-8: the function's qualified name, and its file.
 */
struct message_python_frame {
	uint32_t slot;
	uint32_t line;
	uint32_t first_line, last_line; /* of the function; the last is 0 if unknown */
};

/* No code has an address with this top byte. Below it, a message holds a slot. */
#define PYTHON_TAG (UINT64_C(0x80) << 56)

static inline bool python_is_frame(uint64_t word)
{
	return word >> 56 == PYTHON_TAG >> 56;
}

static inline uint64_t python_tagged(uint64_t value)
{
	return PYTHON_TAG | (value << 8 >> 8);
}
