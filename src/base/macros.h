/* Language helpers that every module uses. Needs no library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))

/* Calls release(&variable) when the scope ends. Initialise the variable where it is declared. */
#define AUTO(release) __attribute__((cleanup(release), unused))

/* Hands on the pointer that an AUTO variable holds, so that the scope no longer releases it. */
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__auto_type taken_ = (pointer);                                                    \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* These evaluate their arguments twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

/* Spreads a key over all 64 bits, for hash tables. */
static inline uint64_t hash_u64(uint64_t key)
{
	key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15ull;
	key = (key ^ (key >> 29)) * 0xbf58476d1ce4e5b9ull;
	return key ^ (key >> 32);
}
