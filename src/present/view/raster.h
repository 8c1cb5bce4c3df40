/* Spreads the pieces of a lane over the pixels of one row. */
#pragma once

#include "present/view/view.h"

enum { RASTER_MAX_WIDTH = 8192 };

struct pixel {
	double busy;	     /* the part of its time that events cover; above 1 if they overlap */
	double best;	     /* above 0 if anything is here: the claim of what gives it its look */
	int64_t least, most; /* of a counter */
	uint32_t stack;
	char tint;
};

/* A launch, or the device work that it queued. */
struct arrow_end {
	int64_t process, cause_ns;
	int64_t lane, time_ns;
};

struct arrow_ends {
	struct arrow_end *items; /* a vector */
	size_t count, capacity;
};

/* What the rows of one answer share. */
struct raster {
	struct view *view;
	struct interval window;
	int width;
	const char *search; /* NULL, or what names to highlight contain */
	bool is_exact;	    /* decode whatever it takes */
	struct budget budget;

	struct pixel *pixels; /* of the last row */
	bool is_estimate;     /* some row so far was drawn from summaries wider than a pixel */
	json_t *names;
	struct map name_positions;
	char *tints; /* by text; 0 until needed */
	struct arrow_ends launches, work;
	struct arrow_ends wakes, waits; /* these have a span's id as their cause */
	struct err *err;
};

/* Set the fields above `pixels` first. Needs raster_deinit() even after a failure. */
MUST_USE struct err *raster_init(struct raster *raster);
void raster_deinit(struct raster *raster);

/*
 * Replaces `pixels`. If `slices` is not NULL, spans wide enough for a label are added to it
 * instead.
 */
MUST_USE struct err *raster_fill(struct raster *raster, const struct lane *lane, json_t **slices);

/* The letter for a name's colour, or '*' if the search finds the name. */
char raster_tint(struct raster *raster, uint32_t name);

/* [start_ns, duration_ns, the name's position in `names`, tint] */
json_t *raster_slice(struct raster *raster, struct interval time, uint32_t name, char tint);

/* When a pixel starts. */
static inline int64_t raster_time(const struct raster *raster, int x)
{
	return raster->window.start_ns +
	       (int64_t)((__int128)(raster->window.end_ns - raster->window.start_ns) * x /
			 raster->width);
}
