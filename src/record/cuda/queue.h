/*
 * Calls that queued work, kept until the work's records come; and the links between spans, which
 * follow from the order of calls on streams and events. Calls must come in the order of their ends.
 */
#pragma once

#include "format/cuda_messages.h"
#include "record/run.h"

/* One span of a call's work. */
struct queued_span {
	int64_t id, gpu_ns;
};

struct queued {
	int64_t call_id, stack, start_ns, end_ns;
	int64_t done_by_ns; /* when a wait for it returned; 0 if none has */
	uint64_t stream, sequence;
	uint32_t correlation, graph;
	uint32_t holders;
	uint8_t action;
	bool is_blocking;
	bool is_on_default_stream;
	bool is_certain; /* it must give a record; an empty graph or copy gives none */
	bool is_open;	 /* more records may come */
	struct queued_span first, last; /* by start and by end; ids are 0 until a record comes */
	int64_t heard_ns;		/* when the last record came */
};

struct queued_list {
	struct queued **items;
	size_t count, capacity;
};

/* A zeroed struct, with `run` set, is empty. */
struct queue {
	struct run *run;
	struct map open; /* by correlation id */
	size_t open_after_sweep;
	uint64_t sequence;
	struct queued_list graphs;  /* the latest launches of graphs */
	struct map streams, events; /* to `struct mark *` */
	struct map captures;	    /* those that have begun and not ended */
	VEC(struct pending_link) links;
	/* Calls that were given up without a record, and links that there was no room for. */
	int64_t missing_certain, missing_uncertain, lost_links;
};

/* Takes a call that has returned, other than a wait. `id` and `stack` are those of its span. */
void queue_call(struct queue *queue, int tid, const struct cuda_call *call, int64_t id,
		int64_t stack);

/* Adds what a wait that begins now waits for to `awaited`. */
void queue_begin_wait(struct queue *queue, int tid, const struct cuda_call *call,
		      struct queued_list *awaited);

/* Links that work to the wait's span, unless `id` is 0, and frees the list. */
void queue_end_wait(struct queue *queue, struct queued_list *awaited, int64_t id, int64_t end_ns);

/* NULL if the call is unknown. Valid until the next queue_settle(). */
struct queued *queue_find(const struct queue *queue, uint32_t correlation);

/* The launch of `graph` that most likely ran work that the GPU itself started; or NULL. */
struct queued *queue_find_graph(const struct queue *queue, uint32_t graph, int64_t gpu_ns,
				int64_t host_ns);

/* Notes that the call's work became the span `id`. */
void queue_arrived(struct queue *queue, struct queued *queued, const struct cuda_work *work,
		   int64_t id, int64_t now_ns);

/* Keeps the stacks valid in a new segment. */
void queue_renew(struct queue *queue);

/* Writes the links whose ends are known, and keeps memory bounded. */
void queue_settle(struct queue *queue, int64_t now_ns);

/* Gives up on all open calls, writes the last links, and frees all but the counts. */
void queue_close(struct queue *queue);
