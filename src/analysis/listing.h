/*
 * One function's source lines and instructions, each with its cost. In a counted recording, each
 * field in "_ns" holds a count of the lead event.
 */
#pragma once

#include "analysis/cpu/mix.h"
#include "analysis/summary.h"

struct listed_instruction {
	struct instruction_row row;
	int64_t self_ns;   /* sampled on it */
	int64_t callee_ns; /* in what it called, and in the kernel on its behalf */
	int64_t gpu_ns;	   /* of the work queued under it */
	bool follows_gap;  /* instructions before it were not stored */
	int64_t *events;   /* its own count of each; NULL if it has none */
};

struct listed_line {
	uint32_t file, line;
	int64_t self_ns, callee_ns, gpu_ns;
	int64_t *events;
};

/* Positions among the instructions: a branch at `last` leads back to `first`. */
struct loop {
	size_t first, last;
	int64_t self_ns;
	unsigned depth; /* 0 unless another loop holds it */
};

struct listing {
	struct model *model;
	uint32_t routine;
	uint32_t body; /* the code shown: where most of the routine's time is; may inline it */
	size_t other_bodies;		   /* further places with its time */
	int64_t self_ns, total_ns, gpu_ns; /* of the routine, everywhere */
	int64_t body_ns;		   /* sampled in the body's own instructions */
	int64_t all_cpu_ns, samples;	   /* of the whole selection */
	bool is_partial;		   /* the recording lacks some of the body's instructions */

	VEC(struct listed_line) lines;		     /* of the routine itself, hottest first */
	VEC(struct listed_instruction) instructions; /* by address */
	VEC(struct loop) loops;			     /* outer before inner */
	size_t hottest;				     /* among the instructions */

	const struct event_sums *events;
	const struct event_sum *lead; /* NULL unless the recording is counted */
	int64_t *self_events;
	struct mix mix; /* of the routine's own instructions */

	struct map texts; /* by file and line */
	struct arena arena;
	bool uses_disk; /* some source text is not from the recording, and may have changed */
};

/*
 * The function or kernel with this name or symbol, or whose name ends in it after "::" or is it
 * before "<"; of several, the hottest. Fails with ERR_NOT_FOUND and the nearest names.
 */
MUST_USE struct err *listing_find(const struct summary *summary, const char *name,
				  uint32_t *routine_out);

/* Call listing_deinit() even if it fails. */
MUST_USE struct err *listing_make(const struct summary *summary, uint32_t routine,
				  struct listing *listing);
void listing_deinit(struct listing *listing);

/* NULL if the text is not to be had. */
const char *listing_source(const struct listing *listing, uint32_t file, uint32_t line);

/*
 * The instruction that probably caused the samples on the one at `position`, if that is another: an
 * interrupt waits for the instruction in progress. NULL unless the evidence is plain.
 */
const struct listed_instruction *listing_culprit(const struct listing *listing, size_t position);

/* The loop with most time among those that hold no other busy one; NULL if none has any. */
const struct loop *listing_hot_loop(const struct listing *listing);

/* NULL if no stored instruction holds the address. */
struct listed_instruction *listing_instruction_at(const struct listing *listing, int64_t address);

/* For listing.c. They fill in the events and the mix, and `texts`. */
MUST_USE struct err *listing_load_events(struct listing *listing, const struct summary *summary);
MUST_USE struct err *listing_load_source(struct listing *listing);
