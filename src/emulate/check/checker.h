/*
 * Finds data races and reads of memory that nothing has set. The executor finds the other faults
 * itself, when its memory and programs are strict.
 */
#pragma once

#include "emulate/exec/launch.h"

struct checker;
struct jobs;

/* Becomes the machine's observer. `report` is as the observer's `faults`. */
MUST_USE struct err *checker_new(struct machine *machine,
				 bool (*report)(struct launch *launch, const struct fault *fault),
				 struct checker **checker_out);

/* After machine_deinit(). Accepts NULL. */
void checker_free(struct checker *checker);

/* From now on each launch is the current one of these jobs. */
void checker_follow(struct checker *checker, struct jobs *jobs);

/* In place of launch_run(). */
void checker_run(struct checker *checker, struct launch *launch);

/* The host has copied bytes, or without `source` set them. */
void checker_copied(struct allocation *target, uint64_t to, struct allocation *source,
		    uint64_t from, uint64_t bytes);
