/* The stages of graph_make(), in their order. */
#pragma once

#include "analysis/graph/graph.h"

struct mark {
	int64_t start_ns, end_ns;
	uint32_t step;
};

struct lane_sample {
	int64_t time_ns, weight_ns;
	uint32_t stack;
};

struct lane_input {
	VEC(struct mark) marks;
	VEC(struct lane_sample) samples;
	uint32_t birth; /* the instant, on its maker's lane, at which it was made */
};

struct step_link {
	uint32_t from, to;
	enum link_kind kind;
};

struct build {
	struct graph *graph;
	VEC(struct lane_input) inputs; /* by lane */
	VEC(struct step_link) links;
	struct map main_lanes; /* by host and pid: the latest */
};

MUST_USE struct err *build_gather(struct build *build);
MUST_USE struct err *build_points(struct build *build);
MUST_USE struct err *build_thread_edges(struct build *build);
MUST_USE struct err *build_device_edges(struct build *build);
MUST_USE struct err *build_mpi_edges(struct build *build);
MUST_USE struct err *build_overhead(struct build *build);

/* Does nothing if the edge would lead back in time, which only a clock's error can cause. */
MUST_USE struct err *build_edge(struct graph *graph, uint32_t from, uint32_t to,
				enum edge_kind kind);

/* Adds a point that follows the start of each of these stretches, and comes before their ends. */
MUST_USE struct err *build_meeting(struct graph *graph, const uint32_t *points, size_t count);

static inline uint32_t step_first_point(const struct step *step)
{
	return step->kind == SPAN_WAKE ? step->point : step->point - 1;
}

static inline int64_t point_ns(const struct graph *graph, uint32_t point)
{
	return graph->points.items[point].time_ns;
}

/* The lane of a process's first thread. */
static inline uint32_t build_main_lane(const struct graph *graph, uint32_t process)
{
	return map_get(&graph->thread_lanes,
		       map_key_pair(process, graph->model->processes.items[process].pid));
}
