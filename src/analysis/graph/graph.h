/*
 * What had to wait for what, over a whole recording.
 *
 * Each thread and each stream is a lane of points in time. A point ends the stretch that began at
 * the point before it. An edge says that a point could not come before one on another lane. So
 *
 *	time = max(the point before + `own_ns`, each edge's source + its `delay_ns`)
 *
 * holds at every point of the recorded run, and gives a prediction when some of those terms change.
 */
#pragma once

#include "analysis/stacks.h"

/* Samples and spans. The graph takes about 200 bytes for each. */
enum { GRAPH_PAGE_EVENTS = 4000000, GRAPH_MAX_EVENTS = 50000000 };

/* A span, or an instant that an edge needs. */
struct step {
	int64_t start_ns, end_ns, bytes;
	uint32_t lane, stack, name, function, attributes;
	uint32_t point;	   /* at its end; if it lies inside another step, one of that step's */
	uint32_t launcher; /* of work on a device: the step that queued it */
	uint8_t kind;	   /* enum span_kind; SPAN_WAKE for any instant */
	bool is_nested;
	bool is_timed_out;
	bool is_blocking; /* of a copy: its call returned only when it was done, or nearly */
	bool ends_phase;  /* an MPI call in which all ranks met */
};

/* A blocking copy this small is a way to wait for a result, rather than to move data. */
static inline bool step_is_read_to_wait(const struct step *copy)
{
	return copy->is_blocking && copy->bytes <= 4096;
}

enum stretch {
	STRETCH_NONE,	  /* a lane's first point, or a meeting: only edges lead to it */
	STRETCH_CODE,	  /* a thread runs */
	STRETCH_UNSEEN,	  /* it neither has samples nor is known to wait */
	STRETCH_RUNNABLE, /* it lacks a core */
	STRETCH_WAIT,
	STRETCH_CALL, /* into a GPU's runtime */
	STRETCH_MPI,
	STRETCH_QUEUED, /* a stream before its next work */
	STRETCH_WORK,	/* a kernel or copy */
};

struct point {
	int64_t time_ns, own_ns;
	uint32_t lane, step;
	uint32_t stack, mix; /* code has one of these; a call has both */
	uint32_t first_edge; /* those that lead here end at the next point's first */
	uint32_t binding;    /* 1 + the edge that held it back; 0 if its own lane did */
	float undisturbed;   /* the part of its time that is not Warpline's own overhead */
	uint8_t stretch;     /* enum stretch */
};

enum edge_kind {
	EDGE_START, /* from a thread's maker, or the run's start */
	EDGE_END,   /* to a process's end, or the run's */
	EDGE_WAKE,
	EDGE_MEETING, /* to or from a barrier or collective */
	EDGE_MESSAGE,
	EDGE_LAUNCH,
	EDGE_SYNC,   /* from device work to a call that waited for it */
	EDGE_STREAM, /* an order of device work that the program asked for */
	EDGE_DEVICE, /* work that started only when another stream's had ended */
};

struct edge {
	int64_t delay_ns;
	uint32_t from, to;
	uint8_t kind; /* enum edge_kind */
};

/* The samples of many stretches that are too short for samples of their own. */
struct sample_mix {
	uint32_t first_share, share_count;
};

struct mix_share {
	uint32_t stack; /* 0 for time that no sample explains */
	float part;	/* those of a mix add up to 1 */
};

struct graph_lane {
	uint32_t process, track; /* a stream has a track */
	int64_t tid;
	int64_t start_ns, end_ns;
	uint32_t first_point, last_point;
};

/* Item 0 of `steps`, `lanes` and `mixes` is empty. The first point is the run's start. */
struct graph {
	struct model *model;
	const struct stack_traits *traits;
	VEC(struct step) steps;
	VEC(struct graph_lane) lanes;
	VEC(struct point) points; /* by lane, then the meetings, then the run's end */
	VEC(struct edge) edges;	  /* by `to` */
	VEC(struct sample_mix) mixes;
	VEC(struct mix_share) shares;
	VEC(uint32_t) order;	 /* of the points: every edge leads forward in it */
	struct map thread_lanes; /* by process and tid */
	int64_t hidden_work_ns;	 /* on a device, beside other work of the same stream */
};

int64_t graph_count_events(const struct model *model);

/* `graph` starts zeroed, and needs graph_deinit() after a failure too. It borrows the rest. */
MUST_USE struct err *graph_make(struct model *model, const struct stack_traits *traits,
				struct graph *graph);
void graph_deinit(struct graph *graph);

static inline uint32_t graph_end(const struct graph *graph)
{
	return graph->points.count - 1;
}

static inline uint32_t graph_edges_end(const struct graph *graph, uint32_t point)
{
	return point < graph_end(graph) ? graph->points.items[point + 1].first_edge
					: graph->edges.count;
}

static inline bool graph_has_edges(const struct graph *graph, uint32_t point)
{
	return graph->points.items[point].first_edge < graph_edges_end(graph, point);
}

/* Whether the model's narrowing leaves this lane's process in. */
static inline bool graph_selects(const struct graph *graph, uint32_t lane)
{
	const struct model *model = graph->model;
	return model_selects(model, &model->processes.items[graph->lanes.items[lane].process]);
}

static inline const struct step *graph_step(const struct graph *graph, uint32_t point)
{
	return &graph->steps.items[graph->points.items[point].step];
}

bool graph_is_pageable(const struct graph *graph, const struct step *copy, const char *side);

/* Whether only another thread ends a wait with this cause: a name in STRINGS. */
bool graph_cause_needs_waker(const struct graph *graph, uint32_t name);

/* The last point of a lane that is no later than `time_ns`, else its first. */
uint32_t graph_point_at(const struct graph *graph, uint32_t lane, int64_t time_ns);

/* The lane of a track's thread; 0 if it has none. */
uint32_t graph_thread_lane(const struct graph *graph, int64_t track);
