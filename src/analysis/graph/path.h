/* The chain of stretches that decided when a point came, and what its time went to. */
#pragma once

#include "analysis/graph/graph.h"

/* A part of the stretch that ends at `point`. */
struct piece {
	int64_t start_ns, end_ns;
	uint32_t point;
};

struct pieces {
	struct piece *items; /* a vector */
	size_t count, capacity;
};

/* Appends the pieces from `point` back to `since_ns`, latest first. They leave no time out. */
MUST_USE struct err *path_trace(const struct graph *graph, uint32_t point, int64_t since_ns,
				struct pieces *pieces);

/* Appends those that fill each time in which a GPU had no work, up to the start of its last. */
MUST_USE struct err *path_trace_gpu_gaps(const struct graph *graph, struct pieces *pieces);

/* The time of all pieces that are alike. */
struct charge {
	uint32_t stretch; /* enum stretch */
	uint32_t kind;	  /* enum span_kind; 0 for code */
	uint32_t stack, name, function, process;
	uint32_t was_woken; /* a wait's time from its wake-up on, rather than all of it */
	uint32_t is_replay;
	int64_t time_ns;
	struct interval longest;
};

struct charges {
	struct charge *items; /* a vector */
	size_t count, capacity;
};

MUST_USE struct err *path_charge(const struct graph *graph, const struct pieces *pieces,
				 const struct intervals *within, struct charges *charges);

/* Whether another thread may have caused this time, although no edge says which. */
bool charge_lacks_cause(const struct graph *graph, const struct charge *charge);
bool piece_lacks_cause(const struct graph *graph, const struct piece *piece);
