/*
 * An MPI job over the model's selected time: what each rank did, who waited for whom and why, and
 * the verdict. Narrowing to one rank leaves the efficiencies and the causes those of the whole job.
 */
#pragma once

#include "analysis/parallel/spread.h"
#include "analysis/split.h"

struct summary;

enum rank_state {
	RANK_FINISHED,
	RANK_CRASHED, /* `code` is the signal */
	RANK_ABORTED, /* `code` is MPI_Abort's */
	RANK_EXITED,  /* without MPI_Finalize; `code` is its status */
	RANK_NO_INIT,
	RANK_MISSING,
	RANK_KILLED, /* from outside; `code` is the signal, or 0 if its file just ends */
	RANK_STATES
};

enum call_class {
	CALLS_POINT,
	CALLS_COLLECTIVE,
	CALLS_ONE_SIDED,
	CALLS_FILE,
	CALLS_SETUP,
	CALL_CLASSES
};

enum lateness { LATE_SENDER, LATE_RECEIVER, LATE_AT_COLLECTIVE, LATENESSES };

/* Where several threads of a rank call MPI at once, its times in MPI are the mean of theirs. */
struct rank {
	enum rank_state state;
	int64_t code;
	const struct process_info *process; /* NULL if it is missing */
	bool has_init, has_finalize;
	bool is_counted;	      /* it got past MPI_Init, and is selected */
	int64_t init_ns, finalize_ns; /* without MPI_Finalize, its end */
	int64_t finalize_track, finalize_stack;
	int64_t last_call, last_stack; /* the name and stack of a call that it ended in; or 0 */
	size_t problem;		       /* 1 + a position among the job's problems; or 0 */
	const char *cpus;	       /* those that it may run on, as "0-3,8"; "" if unknown */
	int64_t cpu_count;
	double callers; /* threads that call MPI at once; at least 1 */

	int64_t parts_ns[ACTIVITY_COUNT]; /* add up to the selected time */
	int64_t run_ns;			  /* from MPI_Init to MPI_Finalize */
	int64_t useful_ns;		  /* the part of that outside MPI */
	int64_t mpi_ns[CALL_CLASSES], calls[CALL_CLASSES], bytes[CALL_CLASSES];
	int64_t polling_ns;
	int64_t waited_ns[LATENESSES]; /* with the wait for the last rank at MPI_Finalize */
	int64_t caused_ns;	       /* others' waiting that goes back to it */
	int64_t sent_messages, sent_bytes;
	int64_t read_bytes, written_bytes, io_ns;
	int64_t work_ns; /* CPU time in `useful_ns`, of all threads */
	int64_t busy_threads;
	int64_t coreless_ns[2]; /* two measures of its threads' time without a core */
	int64_t peak_bytes;	/* 0 if unknown */
};

/* The calls of one MPI function from one line. */
struct call_site {
	const char *name;
	struct place place;
	int64_t calls, bytes, waited_ns;
	struct spread time;
};

struct peer {
	int32_t sender, receiver;
	int64_t messages, bytes;
};

/* Class 0 is empty messages, and class n those from 2^(n-1) bytes to below 2^n. */
enum { SIZE_CLASSES = 64 };

struct size_class {
	int64_t messages, bytes;
};

/* Code in which some ranks spend longer than those that then wait for them. */
struct delay {
	enum lateness kind; /* of the longest waiting that it causes directly */
	int64_t waited_ns;  /* summed over all ranks that wait, also for each other */
	const char *ranks;  /* the late ones, as "2, 5-7" */
	size_t rank_count;
	int32_t rank;	   /* the one that causes most */
	bool is_explained; /* if not, no sample shows why, and `place` is the late call */
	bool is_serial;	   /* the others do not run that code at all */
	bool is_in_mpi;	 /* `routine` is an MPI call, in which the late rank waited for no other */
	bool lacks_core; /* mostly the late rank was ready, but had no core */
	struct place place;  /* the line that takes most of the extra time */
	uint32_t routine;    /* the function that holds most of it; may call that of `place` */
	struct place caller; /* where the way to it leaves the way to the late call; or all 0 */
	uint32_t waiter_stack;
	struct interval longest;
};

/* One call's wait for one other rank, whose call began at `end_ns`. */
struct stoppage {
	int64_t start_ns, end_ns;
	double cost_ns; /* its selected time; then, with that of the waits which it causes */
	uint32_t track, late_track;
	uint32_t stack, late_stack;
	uint8_t kind;	/* enum lateness */
	bool joins_all; /* at a collective for which every rank needs every other */
};

struct stoppages {
	struct stoppage *items; /* a vector */
	size_t count, capacity;
};

/* Waiting, summed for each call that waits and rank that it waits for. */
struct holdup {
	enum lateness kind;
	uint32_t stack, late_stack;
	int32_t late_rank;
	int64_t count, waited_ns;
};

enum unit {
	UNIT_SHARE,
	UNIT_NS,
	UNIT_BYTES,
	UNIT_BYTES_PER_S,
	UNIT_COUNT,
	UNIT_JOULES,
	UNIT_WATTS
};

struct metric {
	const char *key, *title;
	enum unit unit;
	double value; /* with a range, the mean */
	bool has_range;
	double least, most;
	int32_t most_rank; /* NO_RANK where the range is over nodes */
};

enum section_kind {
	SECTION_CPU,
	SECTION_MPI,
	SECTION_IO,
	SECTION_THREADS,
	SECTION_MEMORY,
	SECTION_GPU,
	SECTION_ENERGY,
	SECTIONS
};

struct section {
	const char *key, *title;
	const char *advice; /* without metrics: why there are none */
	VEC(struct metric) metrics;
};

enum bound { BOUND_COMPUTE, BOUND_MPI, BOUND_IO, BOUND_GPU, BOUNDS };

/* Ranks that did not end well in one way. */
struct problem {
	enum rank_state state;
	int64_t code;
	int64_t call; /* → STRINGS: the one that they ended in, if any */
	struct place place;
	const char *text;
};

struct mpi_job {
	struct model *model;
	const struct stack_traits *traits;
	struct arena arena;
	VEC(struct rank) ranks; /* by number */
	size_t counted, nodes;
	const char *library;
	bool is_traced; /* rather than summed up, which leaves waits and unmatched ends unknown */
	bool has_static_mpi;
	VEC(struct problem) problems;

	/* From the first return of MPI_Init to the last call of MPI_Finalize. */
	struct interval run;
	int64_t run_ns;				       /* the selected part of that */
	double load_balance, communication_efficiency; /* 0 if there is no such time */

	VEC(int64_t) mpi_ns;	     /* by stack: the counted ranks' time in MPI calls */
	VEC(int64_t) work_ns;	     /* by stack: the counted ranks' CPU time outside MPI */
	VEC(struct call_site) sites; /* by time */
	struct map site_of_stack;    /* 1 + a position in `sites` */
	VEC(struct peer) peers;	     /* by sender, then receiver */
	struct size_class sizes[SIZE_CLASSES];
	int64_t unmatched_sends, unmatched_receives, partial_collectives;
	int64_t unequal_messages; /* whose two ends disagree on the size */
	int64_t mpi_read_bytes, mpi_written_bytes;
	struct stoppages stoppages; /* by end; of millions, only the longer ones */
	int64_t unfollowed_ns;	    /* the waiting in the others */
	VEC(struct holdup) holdups; /* by time */
	VEC(struct delay) delays;   /* by time */

	bool is_crowded; /* ranks share their cores, with each other or with other programs */
	enum bound bound;
	double bound_shares[BOUNDS]; /* of the time that is not start-up */
	const char *verdict;
	struct section sections[SECTIONS];
};

/* Sets `summary->job` if the recording is of an MPI job. Needs the traits and the weights. */
MUST_USE struct err *job_make(struct summary *summary);

/* Accepts NULL. */
void job_free(struct mpi_job *job);

/* Replaces the parts of a split with the means of the ranks'. */
void job_split(const struct mpi_job *job, struct split *split);

/* Adds what a reader must know about the job's figures. */
MUST_USE struct err *job_add_remarks(struct summary *summary);

static inline int32_t job_number(const struct mpi_job *job, const struct rank *rank)
{
	return (int32_t)(rank - job->ranks.items);
}

/* NULL unless the track's process is a rank. */
static inline struct rank *job_rank_of(const struct mpi_job *job, int64_t track)
{
	int32_t number = model_track_process(job->model, track)->rank;
	return number == NO_RANK ? NULL : &job->ranks.items[number];
}

/* Outside MPI_Init and MPI_Finalize. */
static inline int64_t rank_mpi_ns(const struct rank *rank)
{
	return rank->run_ns - rank->useful_ns;
}

static inline int64_t rank_waited_ns(const struct rank *rank)
{
	return rank->waited_ns[LATE_SENDER] + rank->waited_ns[LATE_RECEIVER] +
	       rank->waited_ns[LATE_AT_COLLECTIVE];
}

/* The innermost place in the user's own source, or else in any code; all 0 for no stack. */
struct place job_place(const struct mpi_job *job, int64_t stack);

/* "file.c:12", or else "function()"; NULL if memory ran out. */
const char *job_place_text(struct arena *arena, const struct model *model, struct place place);

/* The MPI function that is called from a stack, or "MPI". */
const char *job_call_name(const struct mpi_job *job, int64_t stack);

/* The words that scripts match. */
const char *rank_state_key(enum rank_state state);
const char *lateness_key(enum lateness kind);
const char *bound_key(enum bound bound);
