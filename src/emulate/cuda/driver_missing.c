/*
 * Every function of the toolkit's headers, for where no other file defines it. A program that links
 * to one that is not supported then starts, and is told the function's name when it calls it.
 */
#include "emulate/cuda/emulator.h"

/* No function that is supported has more arguments, or one that is not an integer. */
#define PARAMETERS                                                                                 \
	uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
		uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k
#define FALLBACK(name, ...)                                                                        \
	__attribute__((weak, visibility("default"))) int name(__VA_ARGS__);                        \
	int name(__VA_ARGS__)

#define FUNCTION(name)                                                                             \
	FALLBACK(name, void)                                                                       \
	{                                                                                          \
		takeover_refuse(#name);                                                            \
	}

/* The same function, in a program whose threads each have a default stream. */
#define TWIN(name, suffix)                                                                         \
	FALLBACK(name##suffix, PARAMETERS)                                                         \
	{                                                                                          \
		int (*volatile plain)(PARAMETERS) = (int (*)(PARAMETERS))(void (*)(void))name;     \
		return plain(a, b, c, d, e, f, g, h, i, j, k);                                     \
	}

#include "driver_functions.inc"
