/* The report's page: the answer first, then what is missing, then where to look next. */
#pragma once

#include <stdio.h>

#include "analysis/summary.h"

struct page_options {
	bool is_new;  /* the recording was just saved */
	size_t limit; /* rows of each table; 0 for all */
	/* Whether the next commands need the file's name, as it is not this folder's newest. */
	bool names_file;
};

enum { PAGE_ROWS = 10 };

MUST_USE struct err *page_print(FILE *out, const struct summary *summary,
				const struct page_options *options);

/* How the page and its JSON name an activity. */
const char *page_activity_title(const struct summary *summary, enum activity activity);

/* One line of the notes at the page's end. */
void page_print_remark(FILE *out, const struct remark *remark);
