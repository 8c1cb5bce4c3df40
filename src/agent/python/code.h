/* Reads CPython's code objects, which must be alive. Safe in a signal handler. */
#pragma once

#include "agent/python/interpreter.h"
#include "format/ring.h"

/* Differs for another code object, also at the same address. */
uint64_t python_code_key(const struct python_layout *layout, uint64_t code);

/* Sends MESSAGE_PYTHON_FRAME for the instruction with this index. False if the ring is full. */
bool python_code_send(const struct python_layout *layout, uint64_t code, uint32_t instruction,
		      uint32_t slot, struct ring_writer *writer);

static inline uint64_t python_word(uint64_t address)
{
	return *(const uint64_t *)address;
}

static inline uint32_t python_int(uint64_t address)
{
	return *(const uint32_t *)address;
}

static inline uint8_t python_byte(uint64_t address)
{
	return *(const uint8_t *)address;
}
