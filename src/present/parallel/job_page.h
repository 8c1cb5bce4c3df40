/* The parts that an MPI job adds to the report's page. Each prints nothing for other recordings. */
#pragma once

#include <stdio.h>

#include "analysis/summary.h"

/* "8 ranks on 2 nodes", or "rank 3 of 8 ranks on 2 nodes". Only for a job. */
void job_print_size(FILE *out, const struct summary *summary);

/* The ranks that did not end well, the verdict and the efficiencies. */
void job_print_verdict(FILE *out, const struct summary *summary);

/* Each subject with its advice, then the slowest MPI calls. */
MUST_USE struct err *job_print_sections(FILE *out, const struct summary *summary, size_t limit);
