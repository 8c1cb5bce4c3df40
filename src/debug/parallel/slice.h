/*
 * Part of an array of numbers, as in `grid[1:n][0:8:2].mass`. Each range is FIRST:END[:STEP], and
 * each of those an expression. In square brackets END is left out, and in Fortran's round ones it
 * is included. An array without a range is taken whole.
 */
#pragma once

#include "debug/target.h"

enum { SLICE_SHOWN = 64, SLICE_MOST_ELEMENTS = 1 << 26, SLICE_MOST_PIECES = 4096 };

/* Zeroed, it is empty. All but the first three are of the finite values. */
struct slice_statistics {
	uint64_t count, nans, infinities;
	uint64_t finite, zeroes;
	long double least, most, mean, squares; /* the last is the sum of squared deviations */
};

struct slice {
	struct slice_statistics statistics;
	bool is_whole_numbers;
	int digits;					  /* that tell its numbers apart */
	char least_at[64], most_at[64], first_nan_at[64]; /* "[3][7]" */
	long double first[SLICE_SHOWN];
};

/* Reads it in the selected frame. */
MUST_USE struct err *slice_read(struct target *target, const char *text, struct slice *slice_out);

void slice_statistics_merge(struct slice_statistics *into, const struct slice_statistics *other);
