/* Predicts the wall time of a run in which some things take more or less time, or do not wait. */
#pragma once

#include "analysis/graph/path.h"

/* Scales multiply times. Only what lies in the model's selected time changes. */
struct change {
	const struct graph *graph;
	float *by_stack; /* a thread's time in that stack: code, calls and waits with no waker */
	float *by_point;
	bool *is_cut;	    /* by edge */
	bool *is_unchained; /* by point: it need not follow the one before it */
	float *by_mix;
	int64_t *times_ns; /* by point, after change_predict() */
};

/* One that changes nothing. Needs change_deinit() after a failure too. */
MUST_USE struct err *change_init(struct change *change, const struct graph *graph);
void change_reset(struct change *change);
void change_deinit(struct change *change);

/* The wall time of the whole run, without Warpline's overhead in the selected part. */
int64_t change_predict(struct change *change);

/* A point's scale, after change_predict() or the quicker change_scale_mixes(). */
void change_scale_mixes(struct change *change);
double change_scale_at(const struct change *change, uint32_t point);

/* Follows change_predict(). A piece has its new length, and ends at its recorded time. */
MUST_USE struct err *change_trace(const struct change *change, struct pieces *pieces);

/* A kernel or copy, and with a copy the time that its blocking call spends on it. */
void change_scale_work(struct change *change, const struct step *work, float scale);

/* The stretch that ends at `point` takes no time and waits for nothing. */
void change_drop(struct change *change, uint32_t point);

/* The same for a call or wait. No other thread then waits for its arrival at a barrier either. */
void change_drop_sync(struct change *change, const struct step *sync);

/* Sets the scale of each stack that holds a place for which `matches` is true; gives how many. */
size_t change_scale_code(struct change *change, float scale,
			 bool (*matches)(const void *context, const struct place *place),
			 const void *context);

/* Between two meetings of all ranks, each works for the mean of their times. */
MUST_USE struct err *change_balance_ranks(struct change *change);

/* Messages and collectives take no time, but still wait for their partners. */
void change_idealise_network(struct change *change);
