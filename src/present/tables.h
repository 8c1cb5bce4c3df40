/* The report's tables, for the terminal and as JSON. */
#pragma once

#include "analysis/summary.h"
#include "present/json.h"

enum grouping {
	BY_FUNCTION,
	BY_LINE,
	BY_CALLER,
	BY_THREAD,
	BY_PROCESS,
	BY_KERNEL,
	BY_COPY,
	BY_PYTHON,
	BY_REGION,
	BY_NCCL,
	BY_RANK,
	BY_MPI_CALL,
	BY_MPI_WAIT,
	BY_MPI_PEER,
	BY_MPI_SIZE,
	BY_WAIT,
	BY_FILE,
	BY_HEAP,
	BY_PATH,
	BY_PATH_LINE,
	BY_PATH_KERNEL,
	BY_GAP,
};

static inline bool grouping_is_region(enum grouping by)
{
	return by == BY_REGION || by == BY_NCCL;
}

static inline bool grouping_is_mpi(enum grouping by)
{
	return by >= BY_RANK && by <= BY_MPI_SIZE;
}

static inline bool grouping_needs_graph(enum grouping by)
{
	return by >= BY_PATH && by <= BY_GAP;
}

struct table_options {
	enum grouping by;
	size_t limit; /* rows; 0 for all */
	bool folds_inlined;
	bool sorts_by_total;
	/* On the page: heads the first column; rows are indented, and those without own time left
	 * out. */
	const char *heading;
};

MUST_USE struct err *table_print(FILE *out, const struct summary *summary,
				 const struct table_options *options);

/* An array with an object for each row. */
MUST_USE struct err *table_json(const struct summary *summary, const struct table_options *options,
				json_t **rows_out);

/* "file.c:12", or else the module's name; in `arena`, or "" if memory ran out. */
const char *table_place(struct arena *arena, const struct model *model, const struct place *place);
