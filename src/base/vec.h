/*
 * A growable array: `VEC(struct thing) things = { 0 };`, or `AUTO(vec_deinit) VEC(...)`.
 * Growing moves the items, and vec_resize() zeroes new ones.
 * On failure the vector is unchanged.
 */
#pragma once

#include "base/err.h"

#define VEC(type)                                                                                  \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, capacity;                                                            \
	}

/* Each of these takes a pointer to a vector; those that can grow it give a `struct err *`. */
#define vec_reserve(vec, total) vec_reserve_items((vec), (total), sizeof(*(vec)->items))
#define vec_resize(vec, total) vec_resize_items((vec), (total), sizeof(*(vec)->items))
#define vec_append(vec, array, n) vec_append_items((vec), (array), (n), sizeof(*(vec)->items))
#define vec_sort(vec, compare) vec_sort_items((vec), sizeof(*(vec)->items), (compare))

#define vec_push(vec, ...)                                                                         \
	({                                                                                         \
		struct err *push_err_ = NULL;                                                      \
		if (!(vec)->items || (vec)->count == (vec)->capacity)                              \
			push_err_ = vec_reserve((vec), (vec)->count + 1);                          \
		if (!push_err_) {                                                                  \
			(vec)->items[(vec)->count] = (__VA_ARGS__);                                \
			(vec)->count++;                                                            \
		}                                                                                  \
		push_err_;                                                                         \
	})

/* Declares `item` as a pointer to each item in turn. The body must not grow the vector. */
#define VEC_FOR(item, vec)                                                                         \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

void vec_deinit(void *vec);

MUST_USE struct err *vec_reserve_items(void *vec, size_t total, size_t item_bytes);
MUST_USE struct err *vec_resize_items(void *vec, size_t total, size_t item_bytes);
MUST_USE struct err *vec_append_items(void *vec, const void *items, size_t n, size_t item_bytes);
void vec_sort_items(void *vec, size_t item_bytes, int (*compare)(const void *, const void *));

/* Bytes, for those who pass a vector between functions. */
struct bytes {
	uint8_t *items;
	size_t count, capacity;
};
