/* Everything that the report's page says about a model's selection, before it is laid out. */
#pragma once

#include "analysis/cpu/counts.h"
#include "analysis/cpu/mix.h"
#include "analysis/kernels.h"
#include "analysis/regions.h"
#include "analysis/resources.h"
#include "analysis/tally.h"
#include "analysis/waits/waiting.h"

struct finding {
	const char *kind; /* a word that scripts match */
	const char *title, *advice;
	int64_t gain_ns;
	bool gain_is_bound;	   /* the most that a fix could save, rather than an estimate */
	struct place place;	   /* all 0 if it has none */
	struct interval time;	   /* where it can be seen; empty if nowhere in particular */
	const struct delay *delay; /* of an MPI job, what it is about; else NULL */
};

/* A note from the recording, or one that follows from it. Equal ones are joined. */
struct remark {
	enum note_kind kind;
	const char *subject, *reason, *remedy;
};

struct loss {
	const char *what, *reason;
	int64_t count;
};

struct summary {
	struct model *model;
	struct arena arena;
	struct stack_traits *traits;
	struct weights weights;
	struct critical *critical; /* NULL if the recording is too large, or has no times */
	struct split split;
	struct mpi_job *job; /* NULL unless it is of an MPI job; see parallel/job.h */
	struct waiting waiting;
	struct resources resources;
	struct mixer mixer;
	struct tally functions;
	struct event_sums events;
	const struct event_sum *order; /* NULL, or the sampled event that orders code */
	struct counts counts;
	struct work_rows kernels, copies;
	struct regions regions;
	VEC(struct finding) findings; /* greatest gain first */
	VEC(struct remark) remarks;
	VEC(struct loss) losses;
	int64_t process_count, thread_count; /* `exec` does not add to these */
	VEC(const char *) arguments;
	VEC(const char *) gpus; /* the names of those that were used */
	bool uses_opencl, uses_cuda;
	bool lacks_gpu; /* all its devices are CPUs or other accelerators */
};

/* Call summary_deinit() even if it fails. */
MUST_USE struct err *summary_make(struct model *model, bool folds_inlined, struct summary *summary);
void summary_deinit(struct summary *summary);

/* Orders code by an event, rather than by time or the first event. NULL changes nothing. */
MUST_USE struct err *summary_choose_event(struct summary *summary, const char *name);

/* What code is weighed by: CPU time, or in a counted recording the lead event. */
static inline const struct weights *summary_weights(const struct summary *summary)
{
	return summary->counts.lead ? &summary->counts.weights : &summary->weights;
}

static inline const struct tally *summary_functions(const struct summary *summary)
{
	return summary->counts.lead ? &summary->counts.functions : &summary->functions;
}

/* Whether it is of an MPI job, and a selected rank got past MPI_Init. */
bool summary_has_ranks(const struct summary *summary);

/* Whether `critical` is there, and its path explains the selected time. */
bool summary_has_path(const struct summary *summary);

/* Makes `critical` even if the recording is large, or has no links between threads. */
MUST_USE struct err *summary_need_graph(struct summary *summary);

/* Fills in `remarks` and `losses`. */
MUST_USE struct err *summary_add_remarks(struct summary *summary);
