/* The least, mean and greatest value of each row of a table, over the ranks of a job. */
#pragma once

#include "analysis/kernels.h"
#include "analysis/tally.h"
#include "analysis/waits/usage.h"
#include "analysis/waits/waiting.h"

struct mpi_job;

struct spread {
	int64_t least, most, sum; /* a rank without the row counts as 0 */
	int64_t mean;
	int32_t most_rank;
	uint32_t ranks; /* that have the row */
};

struct spreads {
	struct spread *items; /* a vector, by row */
	size_t count, capacity;
};

/* Adds to a zeroed map, for spreads_sum(). */
MUST_USE static inline struct err *spread_add(struct map *cells, size_t row, int32_t rank,
					      int64_t value)
{
	return map_add(cells, map_key_pair(row, rank), value);
}

MUST_USE struct err *spreads_sum(const struct map *cells, size_t rows, size_t ranks,
				 struct spreads *spreads);

/* For each row of a tally that was made with this key: its own time, or that with its callees. */
MUST_USE struct err *spreads_of_tally(const struct mpi_job *job, const struct tally *tally,
				      enum tally_key key, bool folds_inlined, bool is_total,
				      struct spreads *spreads);

/* For each row of kernels or copies: its time. */
MUST_USE struct err *spreads_of_work(const struct mpi_job *job, const struct work_rows *rows,
				     struct spreads *spreads);

/* For each row of waits or of files: its time. For each of the heap: its bytes. */
MUST_USE struct err *spreads_of_waits(const struct mpi_job *job, const struct waiting *waiting,
				      struct spreads *spreads);
MUST_USE struct err *spreads_of_files(const struct mpi_job *job, const struct file_rows *files,
				      struct spreads *spreads);
MUST_USE struct err *spreads_of_heap(const struct mpi_job *job, const struct heap_rows *heap,
				     struct spreads *spreads);
