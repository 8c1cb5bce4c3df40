/*
 * What limits a hot loop in the CPU's pipeline, by llvm-mca's model. That model has no cache
 * misses, wrong predictions or dependencies through memory, so its figure is the best case.
 */
#pragma once

#include <stdio.h>

#include "analysis/listing.h"

enum { PIPELINE_MAX_INSTRUCTIONS = 2000, PIPELINE_ITERATIONS = 300 };

enum pipeline_limit { PIPELINE_PORT, PIPELINE_DISPATCH, PIPELINE_CHAIN, PIPELINE_UNCLEAR };

struct pipeline_step {
	const struct listed_instruction *instruction;
	double latency;
	bool is_limit; /* it is in the chain, or uses the port */
};

/* Starts zeroed. Cycles are for one iteration. */
struct pipeline {
	const struct loop *loop;
	VEC(struct pipeline_step) steps;
	size_t left_out; /* instructions that a simulation shows to be rare */
	bool has_branches, has_calls;

	double cycles, dispatch_cycles, port_cycles;
	char port[32]; /* the busiest */
	enum pipeline_limit limit;
};

/* Chooses the loop and writes it as llvm-mca's input. Fails with ERR_NOT_FOUND if there is none. */
MUST_USE struct err *pipeline_write(struct pipeline *pipeline, const struct listing *listing,
				    FILE *out);

/* Reads llvm-mca's default report on that input. */
MUST_USE struct err *pipeline_read(struct pipeline *pipeline, const struct listing *listing,
				   const char *report);

void pipeline_deinit(struct pipeline *pipeline);
