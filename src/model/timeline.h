/*
 * The zoom index. A lane is the events of one track at one depth. Each has a tree over the zoom
 * summaries of its chunks, so a walk costs by the number of grains in its window, and decodes only
 * the runs that are longer than a grain. Building it reads nothing from the file.
 */
#pragma once

#include "model/model.h"

/* One event, or the summary of several that follow each other. */
struct piece {
	/* A sample covers the CPU time before it, and a counter's value the time up to the next. */
	int64_t start_ns, end_ns;
	int64_t events;
	int64_t total, peak;	    /* as in struct zoom_row */
	uint32_t kind, name, stack; /* of the event with that peak */
	uint32_t chunk, first_row;  /* where a run's rows are */
};

enum { LANE_MAX_LEVELS = 18 };

struct lane {
	enum table table;
	int64_t track, depth;
	/* Level 0 is the runs, by start; the last level is one piece that sums up the lane. */
	unsigned level_count;
	struct piece *levels[LANE_MAX_LEVELS];
	size_t counts[LANE_MAX_LEVELS];
};

struct timeline {
	struct model *model;
	VEC(struct lane) lanes; /* by track, then depth */
	struct arena arena;
};

/* `timeline` starts zeroed, and needs timeline_deinit() even after a failure. */
MUST_USE struct err *timeline_init(struct timeline *timeline, struct model *model);
void timeline_deinit(struct timeline *timeline);

static inline const struct piece *lane_whole(const struct lane *lane)
{
	return lane->levels[lane->level_count - 1];
}

/* Passes the pieces that touch `window`, roughly in order of time. */
struct walk {
	struct interval window;
	/* Pieces up to this long are passed whole. With 0, every event comes with its row. */
	int64_t grain_ns;
	bool keeps_to_summaries; /* never decode: pass longer runs whole too */
	/* `row` is the event's, or NULL for a piece that was not decoded. */
	void (*visit)(void *context, const struct piece *piece, const void *row);
	void *context;
};

MUST_USE struct err *timeline_walk(struct timeline *timeline, const struct lane *lane,
				   const struct walk *walk);

enum { BUDGET_MAX_CHUNKS = 32 };

/* What the walks of one answer may still spend. */
struct budget {
	int64_t rows;
	unsigned decodes; /* of chunks that the cache lacks */
	unsigned chunk_count;
	uint32_t chunks[BUDGET_MAX_CHUNKS]; /* those paid for */
};

/* Takes the cost of the walk out of the budget; or gives false, and takes nothing. */
bool timeline_afford(const struct timeline *timeline, const struct lane *lane,
		     const struct walk *walk, struct budget *budget);

/* An event, with a copy of its row. */
struct event {
	const struct lane *lane; /* NULL for none */
	struct piece piece;
	union {
		struct sample_row sample;
		struct span_row span;
		struct counter_row counter;
	};
};

/* The event nearest to a time, if one is within `reach_ns`. Of several, the last to start. */
MUST_USE struct err *timeline_nearest(struct timeline *timeline, const struct lane *lane,
				      int64_t time_ns, int64_t reach_ns, struct event *event_out);

/* NULL if no event has this track and depth. */
const struct lane *timeline_lane_of(const struct timeline *timeline, enum table table,
				    int64_t track, int64_t depth);
