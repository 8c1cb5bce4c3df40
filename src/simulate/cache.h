/* The geometry of the simulated caches. */
#pragma once

#include "base/err.h"

enum cache_level { CACHE_I1, CACHE_D1, CACHE_LL, CACHE_COUNT };

struct cache {
	int64_t size_bytes, ways, line_bytes;
};

/* The same on every machine, so that counts can be compared. */
extern const struct cache cache_defaults[CACHE_COUNT];

/*
 * Parses SIZE[,WAYS[,LINE]], where SIZE may end in K, M or G. What the text leaves out stays as it
 * is in `cache`. Fails with ERR_USAGE if Valgrind could not simulate the result.
 */
MUST_USE struct err *cache_parse(const char *text, struct cache *cache);
