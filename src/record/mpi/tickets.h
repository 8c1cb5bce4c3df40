/* A number for each rank of each job, by which a late rank knows its own job's recording. */
#pragma once

#include "record/mpi/job.h"

#define FACT_JOB_TICKET "job.ticket"

int64_t ticket_of(const struct job *job, int rank);

/* Whether the file is a recording that has other ranks of this job, and not this one. */
bool tickets_await(const char *path, const struct job *job);
