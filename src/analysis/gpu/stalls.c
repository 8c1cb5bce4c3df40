#include "analysis/gpu/stalls.h"

#include <string.h>

static const struct {
	const char *name, *words;
} stalls[] = {
#define ROW(constant, name, words) { name, words },
	GPU_STALLS(ROW)
#undef ROW
};

const char *stall_name(enum stall stall)
{
	return stalls[stall].name;
}

const char *stall_words(enum stall stall)
{
	return stalls[stall].words;
}

enum stall stall_named(const char *name)
{
	for (enum stall stall = 0; stall < STALL_COUNT; stall++)
		if (strcmp(stalls[stall].name, name) == 0)
			return stall;
	return STALL_OTHER;
}

void stalls_rank(const int64_t samples[STALL_COUNT], enum stall order_out[STALL_COUNT])
{
	for (enum stall stall = 0; stall < STALL_COUNT; stall++) {
		size_t at = stall;
		for (; at && samples[order_out[at - 1]] < samples[stall]; at--)
			order_out[at] = order_out[at - 1];
		order_out[at] = stall;
	}
}
