/* A comparison as a page, as Markdown and as JSON. */
#pragma once

#include "analysis/diff/diff.h"
#include "present/json.h"

struct diff_gate {
	const struct diff_row *total; /* NULL if there is no gate, or it cannot judge */
	double limit;
	enum gate result;
};

struct diff_options {
	size_t limit; /* rows of each table; 0 for all */
	bool as_markdown;
	struct diff_gate gate;
};

MUST_USE struct err *diff_print(FILE *out, const struct diff *diff,
				const struct diff_options *options);

/* NULL if memory ran out. */
json_t *diff_json(const struct diff *diff, const struct diff_options *options);

/* For the files of this folder. */

/* One thing about a kernel that differs, such as "global stores": "1 × 128-bit", "4 × 32-bit". */
struct kernel_fact {
	const char *subject, *values[SIDES];
};

struct kernel_facts {
	struct kernel_fact *items; /* a vector */
	size_t count, capacity;
};

MUST_USE struct err *diff_kernel_facts(struct arena *arena, const struct kernel_pair *pair,
				       struct kernel_facts *facts);

/* These give texts in `arena`, or "" if memory ran out. */
const char *diff_row_title(const struct diff *diff, const struct diff_row *row);
const char *diff_verdict(struct arena *arena, const struct diff *diff);
const char *diff_gate_text(struct arena *arena, const struct diff *diff,
			   const struct diff_gate *gate);
const char *diff_code_text(const struct diff *diff);
struct brief diff_amount(enum diff_unit unit, double amount);

/* "+12.5% ± 2.0%", or "× 3.10" for a large rise; "new" or "gone". */
struct brief diff_ratio(const struct contrast *contrast);
