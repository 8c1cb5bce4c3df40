/*
 * The state of one recording, which every source of events shares: the measured processes, their
 * threads and address spaces. For the draining thread alone. Times are on the host clock.
 *
 * Running out of memory ends the recording through sink_fail(); functions then return NULL or 0.
 */
#pragma once

#include "base/map.h"
#include "record/symbolizer.h"

struct mapping {
	uint64_t start, end;
	uint64_t bias; /* run-time address less the image's address */
	struct image *image;
};

/* Which code lies where. A zeroed struct is empty. */
struct address_space {
	struct mapping *items; /* a vector, sorted, without overlaps */
	size_t count, capacity;
};

/* One program image in one process. Shared: see process_hold(). */
struct process {
	int pid, parent_pid;
	int64_t start_ns;
	int exec_count;
	char name[16];
	struct address_space space; /* as perf_event reports it */
	bool has_ended;

	bool is_starting; /* the command itself, before its first `exec` was reported */
	unsigned holders, thread_count;
	struct process *previous; /* the image before its `exec`, while someone may ask for it */
	int64_t row;
};

struct ended_process {
	struct process *process;
	int64_t time_ns;
};

struct run {
	struct sink *sink;
	struct writer *writer;
	struct symbolizer *symbolizer;
	struct survey *survey;	 /* of the GPUs; may be NULL */
	struct python *python;	 /* NULL until an agent describes a Python frame */
	struct map perf_maps;	 /* by process */
	struct pauses *pauses;	 /* may be NULL */
	struct waits *waits;	 /* may be NULL */
	struct splicer *splicer; /* NULL until a process has an OpenMP runtime */
	/* What --trace named; may be NULL. */
	const struct trace_plan *trace;
	struct image_set images;
	struct map processes; /* pid to the newest `struct process *` */
	char host[65];
	int64_t namespace_offset_ns;
	int64_t start_ns;
	int64_t last_span_id;
	int64_t sampled_ns; /* the weight of all samples so far */
	VEC(struct ended_process) ended;
	bool has_dropped; /* the start is gone, so sums over the whole run have no place */
	bool is_summary;  /* MPI calls become totals */
	int mpi_ranks;	  /* the processes whose MPI_Init has returned */
	bool is_past;	  /* it is imported, so its clock is not the present one */
};

/* Takes over nothing; `sink` must outlive the run. */
MUST_USE struct err *run_init(struct run *run, struct sink *sink,
			      const struct symbolizer_options *options);

/* Waits for the symbols, and writes everything. */
void run_deinit(struct run *run);

/* Forgets processes that ended a while ago, and gives back memory. */
void run_tidy(struct run *run, int64_t now_ns);

int64_t run_now_ns(const struct run *run);

/* The id of the host's clock. */
int64_t run_clock(struct run *run);

/* Reserves `count` span ids, and returns the first. */
int64_t run_span_ids(struct run *run, int64_t count);

/* Ends the recording if `err` is an error, which it consumes. Returns whether all is well. */
static inline bool run_check(struct run *run, struct err *err)
{
	sink_fail(run->sink, err);
	return !err;
}

/* The image that `pid` ran at `time_ns`; NULL if the process is unknown. */
struct process *run_find_process(struct run *run, int pid, int64_t time_ns);

/* A new process, with a copy of its parent's name and address space if the parent is known. */
struct process *run_fork(struct run *run, int pid, int parent_pid, int64_t time_ns);

/* Ends the image that `pid` runs, and starts one with an empty address space. */
struct process *run_exec(struct run *run, int pid, const char *name, int64_t time_ns);

/* Notes that the whole process ended. It can still be found for a few seconds. */
void run_exit(struct run *run, struct process *process, int64_t time_ns);

/* Keeps a process in memory, whatever happens to it, until the matching process_drop(). */
struct process *process_hold(struct process *process);
void process_drop(struct process *process);

/* The process's id in the writer's current segment. */
int64_t run_process_id(struct run *run, struct process *process);

/* The id of a track of `process`. The row's `process` is filled in. */
int64_t run_track(struct run *run, struct process *process, struct track_row row);

/* Notes when a thread began or ended: `key` is FACT_BIRTH_NS or FACT_EXIT_NS. */
void run_time_thread(struct run *run, struct process *process, int tid, const char *key,
		     int64_t time_ns);

void run_name_thread(struct run *run, struct process *process, int tid, const char *name);

/* Puts code at [start, end) of `space`, over whatever was there, and notes that it was loaded. */
void run_map(struct run *run, struct process *process, struct address_space *space, uint64_t start,
	     uint64_t end, uint64_t file_offset, const struct image_identity *identity);

/* What the new mapping does not cover of its first and last neighbours survives. */
MUST_USE struct err *address_space_overlay(struct address_space *space,
					   const struct mapping *mapping);

/* NULL if no code is mapped there. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);

/* What unwind_walk() gave. */
struct raw_stack {
	const uint64_t *pcs; /* innermost first; also words from python_describe() */
	size_t count;
	enum unwind_end end;
	bool is_sampled;	 /* pcs[0] was interrupted, and gets the sample's own time */
	const char *leaf;	 /* a MARKER_ to put on top, or NULL */
	struct process *process; /* whose perf map names generated code; may be NULL */
};

/* Interns a stack, and asks for its symbols. */
int64_t run_stack(struct run *run, const struct address_space *space,
		  const struct raw_stack *stack);

void run_sample(struct run *run, struct process *process, int tid, int64_t time_ns, int64_t stack,
		int64_t weight_ns);

/* A sample that has a MARKER_ in place of a stack. */
void run_marker_sample(struct run *run, struct process *process, int tid, int64_t time_ns,
		       const char *marker, int64_t weight_ns);
