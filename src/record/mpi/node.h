/*
 * The recorder's side of one node of a job. It starts nothing: the watchers of the ranks join it,
 * and it ends when the last has left.
 */
#pragma once

#include "record/guests.h"
#include "record/mpi/job.h"
#include "record/mpi/wire.h"
#include "record/perf/events.h"

struct node;

/* Takes over `listening_fd`. */
MUST_USE struct err *node_new(const struct job *job, int listening_fd, struct node **node_out);

/* Tells whoever still waits, and frees the node. */
void node_leave(struct node *node, const struct wire_farewell *farewell);

/* The job's, through which the node finds the other hosts' clocks. It must outlive the node. */
void node_set_folder(struct node *node, const char *folder);

/* Readable when node_serve() has work. -1 for NULL. */
int node_fd(const struct node *node);

/* How many ranks will hand each other CPUs, up to a million times a second. 0 for NULL. */
int node_yielding_ranks(const struct node *node);

/* The part of the job's ranks that have started here, from 0 to 1. 1 for NULL. */
double node_share(const struct node *node);

/* Starts the run, and returns its first rank, or NULL. `events` is NULL if the agents sample. */
struct process *node_start(struct node *node, struct run *run, struct guests *guests,
			   struct perf_events *events);

/* Lets ranks in and out. Returns false once all have left, and then lets nobody in again. */
bool node_serve(struct node *node);

/* When the last rank ended; `now_ns` if some still run. */
int64_t node_end_ns(const struct node *node, int64_t now_ns);

/* Writes how the ranks ended. */
void node_finish(struct node *node);
