/*
 * Two recordings compared: why they differ, and what changed.
 *
 *	TRY(diff_init(&diff, &before, &after));
 *	for each side, for each of its runs
 *		TRY(diff_add_run(&diff, side, &summary_of_that_run));
 *	TRY(diff_finish(&diff));
 *
 * Amounts are means over the runs. Causes and GPU counts come from the two summaries of
 * diff_init(), which must outlive the result.
 */
#pragma once

#include "analysis/diff/noise.h"
#include "analysis/gpu/counts.h"
#include "analysis/gpu/occupancy.h"
#include "analysis/summary.h"

enum side { BEFORE, AFTER, SIDES };

enum diff_table {
	DIFF_TOTALS,
	DIFF_SPLIT, /* a row's `activity` names it */
	DIFF_KERNELS,
	DIFF_KERNEL_LINES, /* instructions that warps ran, in one launch */
	DIFF_COPIES,
	DIFF_MPI_CALLS,
	DIFF_RANGES,
	DIFF_FUNCTIONS,
	DIFF_LINES,
	DIFF_CLASSES, /* of CPU instructions, in counted recordings */
	DIFF_WAITS,
	DIFF_MODULES, /* only evidence for causes */
	DIFF_TABLES
};

enum diff_unit { DIFF_NS, DIFF_COUNT, DIFF_BYTES, DIFF_SHARE /* 0 to 1 */ };

/* The names of totals. Each counted event is one too. */
#define TOTAL_WALL "wall"
#define TOTAL_OWN_WALL "own_wall" /* less the time for which other programs held its cores */
#define TOTAL_CPU "cpu"
#define TOTAL_GPU "gpu"
#define TOTAL_GPU_INSTRUCTIONS "gpu_instructions"
#define TOTAL_MEMORY "memory"

/* One side of a row. */
struct diff_cell {
	bool is_seen;
	double current, sum, squares; /* `current` is of the run that is being added */
	double extra; /* a function's amount with its callees; or launches, copies or calls */
	const char *file, *source; /* NULL if unknown */
	int64_t line, offset;	   /* the second counts from the start of its function */
	VEC(double) runs;	   /* only of totals */
	size_t capped;
};

struct diff_row {
	enum diff_table table;
	enum diff_unit unit;
	const char *name;
	const char *function_key; /* equal for the rows of one function; else NULL */
	enum activity activity;
	bool is_exact, is_sampled;
	bool is_edited; /* a line whose text changed */
	struct diff_cell cells[SIDES];
	struct contrast contrast;
};

struct diff_rows {
	struct diff_row **items; /* a vector */
	size_t count, capacity;
};

struct kernel_side {
	bool has_counts; /* if not, `counts` tells how many such instructions the code has */
	bool has_code;
	double launches, threads; /* that were counted */
	double instructions;	  /* that warps ran in those */
	struct gpu_counts counts;
	struct gpu_shape shape;
	const struct function_row *function;
};

/* A kernel that ran on both sides. */
struct kernel_pair {
	const struct diff_row *row;
	struct kernel_side sides[SIDES];
};

struct diff_cause {
	const char *kind; /* a word that scripts match */
	const char *text;
	double share; /* of the change, in the code that it touches; negative if that is unknown */
	double score; /* orders them */
};

enum sameness { CODE_UNKNOWN, CODE_IDENTICAL, CODE_DIFFERENT };

struct diff_side {
	const struct summary *summary;
	size_t runs;
	struct interval dates; /* of its first run and its last */
	double sample_ns;      /* what a sample stands for */
	struct pool sources;   /* the base names of the files whose text it holds */
};

struct diff {
	struct diff_side sides[SIDES];
	enum diff_unit code_unit;	      /* of functions and lines */
	const char *event;		      /* what they count, if that is DIFF_COUNT */
	bool is_interleaved;		      /* the runs were made in turns */
	struct diff_rows tables[DIFF_TABLES]; /* greatest change first, but for the totals */
	VEC(struct kernel_pair) kernels;      /* in the same order */
	VEC(struct diff_cause) causes;	      /* likeliest first */
	enum sameness code;
	VEC(const char *) notes;

	/* The rest is its own. */
	bool folds_system; /* a side does not name the operating system's functions */
	struct arena arena;
	struct pool keys, texts, ambiguous, shared_builds;
	struct diff_rows rows; /* by key */
};

/* `diff` starts zeroed, and needs diff_deinit() after a failure too. May choose `after`'s event. */
MUST_USE struct err *diff_init(struct diff *diff, const struct summary *before,
			       struct summary *after);
MUST_USE struct err *diff_add_run(struct diff *diff, enum side side, struct summary *summary);
MUST_USE struct err *diff_finish(struct diff *diff);
void diff_deinit(struct diff *diff);

/* NULL unless both sides have this total. */
const struct diff_row *diff_total(const struct diff *diff, const char *name);

/* The total that best says which side is slower; NULL if they share none. */
const struct diff_row *diff_headline(const struct diff *diff);

/* False of counted and emulated recordings. */
static inline bool diff_is_timed(const struct summary *summary)
{
	return !summary->counts.lead && summary->model->wall_ns > 0;
}

static inline struct model *diff_model(const struct diff *diff, enum side side)
{
	return diff->sides[side].summary->model;
}

static inline char diff_letter(enum side side)
{
	return side == BEFORE ? 'A' : 'B';
}
