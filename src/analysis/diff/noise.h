/* Tells a change from noise, by the spread of repeated measurements. docs/diff.md has the method.
 */
#pragma once

#include "base/err.h"

/* Measurements of one quantity, one for each run. */
struct series {
	size_t count;
	double mean, variance; /* the variance is 0 with fewer than two */
};

struct series series_of_sums(size_t count, double sum, double sum_of_squares);
struct series series_of(const double *values, size_t count);

/*
 * The same, after runs that are far slower than the median were pulled in to a bound: a disturbance
 * only ever adds time. `*capped_out` is how many were.
 */
MUST_USE struct err *series_of_capped(const double *values, size_t count, struct series *series_out,
				      size_t *capped_out);

/* Half the width of the mean's 95% interval; needs two values. */
double series_margin(struct series series);

enum verdict {
	VERDICT_UNKNOWN, /* nothing measures the noise between runs */
	VERDICT_NOISE,
	VERDICT_REAL,
	VERDICT_EXACT, /* counted rather than timed */
};

struct noise {
	bool is_exact;
	bool may_drift; /* the two were not measured in turns, so the machine may have changed */
	bool is_one_of_many; /* a row of a table: 99% confidence, rather than 95% */
	double sample_size;  /* of a sampled quantity, what one sample stands for; else 0 */
};

struct contrast {
	double before, after;
	double margin; /* half the width of the difference's interval; 0 if it has none */
	enum verdict verdict;
};

struct contrast noise_contrast(struct series before, struct series after, struct noise noise);

static inline double contrast_change(const struct contrast *contrast)
{
	return contrast->after - contrast->before;
}

enum gate {
	GATE_PASSED,
	GATE_UNSURE, /* passed, though the noise leaves room for a rise above the limit */
	GATE_FAILED,
};

/* Fails if the rise is above `limit`, a share of `before`, and is not known to be noise. */
enum gate noise_gate(const struct contrast *contrast, double limit);
