/*
 * Lists of JSON values that fill side by side, and are printed one after the other. Long ones wait
 * in a temporary file. A zeroed struct is empty.
 */
#pragma once

#include <stdio.h>

#include "convert/sorter.h"

struct spool_list {
	VEC(char) tail;
	int64_t count;
};

struct spool {
	VEC(struct spool_list) lists;
	struct sorter sorter;
	bool is_reading;
	const struct spool_piece *next;
	struct err *err; /* the first; nothing is added after it */
};

/* Starts a value, after a comma unless it is the list's first. */
void spool_add(struct spool *spool, size_t list, const char *text);

/* Adds to the last value. */
void spool_extend(struct spool *spool, size_t list, const char *text);

static inline int64_t spool_count(const struct spool *spool, size_t list)
{
	return list < spool->lists.count ? spool->lists.items[list].count : 0;
}

/* Prints `"key":[…]`. Lists must be taken in rising order, and nothing can be added afterwards. */
MUST_USE struct err *spool_put(struct spool *spool, size_t list, const char *key, FILE *out);

/* Leaves it empty, and fit for use. */
void spool_deinit(struct spool *spool);
