/* Turns the dumps of a finished simulation into processes, threads, totals and symbols. */
#pragma once

#include "simulate/valgrind.h"

/*
 * Sets the folder's `is_in_use`, and `*problem_out` if Valgrind stopped some process. Fails with
 * ERR_NOT_FOUND if there are no counts at all.
 */
MUST_USE struct err *dumps_write(struct valgrind *valgrind, struct run *run,
				 const char **problem_out);
