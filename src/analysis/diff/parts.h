/* What the files of this folder share. */
#pragma once

#include <math.h>

#include "analysis/diff/diff.h"

/* A text that lives as long as the comparison; equal texts are one pointer. NULL without memory. */
PRINTF_LIKE(2) const char *diff_text(struct diff *diff, const char *format, ...);

/* Finds or makes a row. `key`, from diff_text(), and `name` may be NULL if memory ran out. */
MUST_USE struct err *diff_row(struct diff *diff, enum diff_table table, const char *key,
			      const char *name, struct diff_row **row_out);

/* NULL if there is none. */
struct diff_row *diff_find(const struct diff *diff, enum diff_table table, const char *key);

static inline void diff_add(struct diff_row *row, enum side side, double amount, double extra)
{
	row->cells[side].is_seen = true;
	row->cells[side].current += amount;
	row->cells[side].extra += extra;
}

MUST_USE struct err *diff_add_total(struct diff *diff, enum side side, const char *name,
				    enum diff_unit unit, bool is_exact, double amount);

static inline bool diff_is_in_both(const struct diff_row *row)
{
	return row->cells[BEFORE].is_seen && row->cells[AFTER].is_seen;
}

static inline double diff_moved(const struct diff_row *row)
{
	return row ? fabs(contrast_change(&row->contrast)) : 0;
}

/* Adds a name to a list, which keeps only its first few. NULL without memory. */
const char *diff_join(struct diff *diff, const char *list, size_t position, const char *name);

/* The sum of diff_moved() over a table. */
double diff_all_moved(const struct diff *diff, enum diff_table table);

PRINTF_LIKE(2) MUST_USE struct err *diff_note(struct diff *diff, const char *format, ...);
PRINTF_LIKE(5)
MUST_USE struct err *diff_cause(struct diff *diff, const char *kind, double score, double share,
				const char *format, ...);

/* How likely each kind is to be the cause, if the time moved where it is. */
#define WEIGHT_DEBUG 1.0
#define WEIGHT_FLAGS 0.9
#define WEIGHT_SOURCE 0.85
#define WEIGHT_LIBRARY 0.8
#define WEIGHT_PROGRAM 0.7

/* How likely a cause of this weight is, if `share` of the change is in the code that it touches. */
static inline double diff_score(double weight, double share)
{
	return weight * (0.1 + 0.9 * sqrt(fmin(share, 1)));
}

/* names.c: what stays the same across rebuilds. */

/* The source text of one run. A zeroed struct is empty. */
struct source_texts {
	struct map by_line; /* by file and line */
};

MUST_USE struct err *names_prepare(struct diff *diff);
MUST_USE struct err *names_load_source(struct model *model, struct source_texts *texts);
void names_source_deinit(struct source_texts *texts);

/* Without its indentation; NULL if the recording lacks it. */
const char *names_source(const struct source_texts *texts, uint32_t file, int64_t line);

/* "libfoo" of /lib/libfoo-2.1.so.3, and of a program its base name. */
const char *names_module(struct diff *diff, const struct model *model, int64_t module);
bool names_is_library(const char *path);

MUST_USE struct err *names_function_row(struct diff *diff, const struct model *model,
					uint32_t routine, struct diff_row **row_out);

/* NULL if no row is of this function. */
const struct diff_row *names_find_function(struct diff *diff, const struct model *model,
					   uint32_t routine);

/* Also sets the side's place, unless it has one. */
MUST_USE struct err *names_line_row(struct diff *diff, enum diff_table table, enum side side,
				    const struct model *model, const struct source_texts *texts,
				    struct place place, struct diff_row **row_out);

/* Makes one row of a line that only A has and one that only B has, at one place of a function. */
MUST_USE struct err *names_join_edited(struct diff *diff);

/* kernels.c */
MUST_USE struct err *kernels_compare(struct diff *diff);

/* The causes in the code, which come first and set `code`; then those around it. */
MUST_USE struct err *builds_compare(struct diff *diff);
MUST_USE struct err *setting_compare(struct diff *diff);

/* For builds.c. `a` and `b` are the lines of two compilers. */
MUST_USE struct err *compilers_compare(struct diff *diff, const char *subject, const char *a,
				       const char *b, double share);
MUST_USE struct err *compilers_compare_kernels(struct diff *diff);
MUST_USE struct err *sources_compare(struct diff *diff, double all_moved);
