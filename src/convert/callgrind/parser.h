/*
 * Reads a Callgrind or Cachegrind file, one part at a time. A part is a graph: functions with the
 * costs of their lines or instructions, and calls with the costs of all that they led to.
 */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "convert/lines.h"

enum { CALLGRIND_MAX_EVENTS = 32 };

/* Texts are numbers for callgrind_text(); 0 is unknown. */
struct callgrind_function {
	uint32_t object, file, name;
};

struct callgrind_cost {
	uint32_t function;
	uint32_t callee; /* 0 for the function's own cost */
	uint32_t file, line;
	uint64_t address;
	size_t first_value; /* one for each event follows in `values` */
};

struct callgrind_part {
	int64_t pid, thread, number; /* 0 if the file does not say */
	uint32_t command, trigger;
	uint32_t caches[3]; /* as callgrind_cache_names lists them */
	uint32_t events[CALLGRIND_MAX_EVENTS];
	unsigned event_count;
	int64_t sums[CALLGRIND_MAX_EVENTS]; /* of the functions' own costs */
	bool has_totals; /* it ends in a "totals:" line, which agrees with them */

	struct pool functions; /* of struct callgrind_function */
	VEC(struct callgrind_cost) costs;
	VEC(int64_t) values;
};

extern const char *const callgrind_cache_names[3];

/* Start with `input`, which is open and stays the caller's, and zeroes. */
struct callgrind {
	struct input *input;
	struct callgrind_part part;
	uint32_t creator;
	bool is_valgrinds;

	/* The parser's own. */
	struct pool texts;
	struct map aliases;
	struct lines lines;
	char *line; /* if not NULL, it begins the next part */
};

bool callgrind_recognises(struct cursor start);

/* Replaces `part`, unless the file is at its end. Errors name the line. */
MUST_USE struct err *callgrind_next(struct callgrind *file, bool *has_part_out);

/* Cachegrind names no creator, and its "summary:" line stands for the totals. */
bool callgrind_is_cachegrinds(const struct callgrind *file);

void callgrind_deinit(struct callgrind *file);

static inline const char *callgrind_text(const struct callgrind *file, uint32_t text)
{
	return text ? pool_get(&file->texts, text) : "";
}

static inline const struct callgrind_function *callgrind_function(const struct callgrind *file,
								  uint32_t function)
{
	return pool_get(&file->part.functions, function);
}
