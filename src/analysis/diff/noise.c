#include "analysis/diff/noise.h"

#include <math.h>
#include <stdlib.h>

#include "base/vec.h"

/* Turns a median absolute deviation into the standard deviation of normal data. */
#define MAD_SCALE 1.4826
#define CAP_DEVIATIONS 3.0
#define LEAST_CAP 0.05
/*
 * Runs that follow each other share the machine's state, so more of them do not average it out.
 * The drift between two sets is taken to have this part of the runs' variance, and this floor.
 */
#define DRIFT_SHARE 0.5
#define LEAST_DRIFT 0.01

enum { LEAST_RUNS_TO_CAP = 4 };

struct series series_of_sums(size_t count, double sum, double sum_of_squares)
{
	double n = (double)count, mean = count ? sum / n : 0;
	return (struct series){ count, mean,
				count > 1 ? fmax(sum_of_squares - sum * mean, 0) / (n - 1) : 0 };
}

struct series series_of(const double *values, size_t count)
{
	double sum = 0, squares = 0;
	for (size_t i = 0; i < count; i++) {
		sum += values[i] - values[0];
		squares += (values[i] - values[0]) * (values[i] - values[0]);
	}
	struct series series = series_of_sums(count, sum, squares);
	series.mean += count ? values[0] : 0;
	return series;
}

static int compare_values(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

static double sort_to_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_values);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

struct err *series_of_capped(const double *values, size_t count, struct series *series_out,
			     size_t *capped_out)
{
	*capped_out = 0;
	*series_out = series_of(values, count);
	if (count < LEAST_RUNS_TO_CAP)
		return NULL;
	AUTO(vec_deinit) VEC(double) copy = { 0 };
	TRY(vec_append(&copy, values, count));
	double median = sort_to_median(copy.items, count);
	VEC_FOR(value, &copy)
		*value = fabs(*value - median);
	double cap = median + fmax(CAP_DEVIATIONS * MAD_SCALE * sort_to_median(copy.items, count),
				   LEAST_CAP * median);
	if (cap <= 0)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		*capped_out += values[i] > cap;
		copy.items[i] = fmin(values[i], cap);
	}
	*series_out = series_of(copy.items, count);
	return NULL;
}

/* Student's two-sided quantile: a table, then the first terms of its expansion in 1/freedom. */
static double quantile(double freedom, bool is_strict)
{
	enum { TABLED = 6 };
	static const double table[2][TABLED] = { { 12.706, 4.303, 3.182, 2.776, 2.571, 2.447 },
						 { 63.657, 9.925, 5.841, 4.604, 4.032, 3.707 } };
	freedom = fmax(freedom, 1);
	if (freedom < TABLED) {
		const double *near = &table[is_strict][(size_t)freedom - 1];
		return near[0] * pow(near[1] / near[0], freedom - floor(freedom));
	}
	double z = is_strict ? 2.5758 : 1.96, z3 = z * z * z, z5 = z3 * z * z, z7 = z5 * z * z;
	return z + (z3 + z) / (4 * freedom) +
	       (5 * z5 + 16 * z3 + 3 * z) / (96 * freedom * freedom) +
	       (3 * z7 + 19 * z5 + 17 * z3 - 15 * z) / (384 * freedom * freedom * freedom);
}

double series_margin(struct series series)
{
	double n = (double)series.count;
	return quantile(n - 1, false) * sqrt(series.variance / n);
}

/* Welch's interval. A single run is taken to be as noisy as each of the other side's. */
static double margin_between(struct series a, struct series b, struct noise noise)
{
	/* Samples make values whole multiples, which a few runs may happen to share. */
	double least = noise.sample_size * noise.sample_size;
	double variance_a = fmax(a.count > 1 ? a.variance : b.variance, least);
	double variance_b = fmax(b.count > 1 ? b.variance : a.variance, least);
	double part_a = variance_a / (double)a.count, part_b = variance_b / (double)b.count;
	double variance = part_a + part_b, freedom = (double)(a.count + b.count - 2);
	if (a.count > 1 && b.count > 1 && variance > 0)
		freedom = variance * variance /
			  (part_a * part_a / (double)(a.count - 1) +
			   part_b * part_b / (double)(b.count - 1));
	if (noise.may_drift)
		variance += DRIFT_SHARE * (variance_a + variance_b) / 2 +
			    pow(LEAST_DRIFT * fmin(a.mean, b.mean), 2);
	return quantile(freedom, noise.is_one_of_many) * sqrt(variance);
}

struct contrast noise_contrast(struct series before, struct series after, struct noise noise)
{
	struct contrast contrast = { before.mean, after.mean, 0, VERDICT_EXACT };
	double change = fabs(contrast_change(&contrast));
	if (noise.is_exact)
		return contrast;
	if (before.count < 2 && after.count < 2) {
		/* Sampling alone explains this much, though never that a change is real. */
		double chance = 2 * sqrt(noise.sample_size * (before.mean + after.mean));
		contrast.verdict = change < chance ? VERDICT_NOISE : VERDICT_UNKNOWN;
		return contrast;
	}
	contrast.margin = margin_between(before, after, noise);
	contrast.verdict = change > contrast.margin ? VERDICT_REAL : VERDICT_NOISE;
	return contrast;
}

enum gate noise_gate(const struct contrast *contrast, double limit)
{
	double room = limit * contrast->before - contrast_change(contrast);
	if (room < 0 && contrast->verdict != VERDICT_NOISE)
		return GATE_FAILED;
	return room < contrast->margin ? GATE_UNSURE : GATE_PASSED;
}
