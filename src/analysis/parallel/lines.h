/* How the time under each line of one function divides between work and MPI. */
#pragma once

#include "analysis/parallel/job.h"

/* Of the mean rank, and with what the line calls. */
struct line_split {
	uint32_t file, line;
	int64_t work_ns;	   /* CPU time outside MPI */
	int64_t mpi_ns, waited_ns; /* the second is part of the first */
};

struct line_splits {
	struct line_split *items; /* a vector */
	size_t count, capacity;
};

MUST_USE struct err *lines_split(const struct mpi_job *job, uint32_t routine,
				 struct line_splits *lines);
