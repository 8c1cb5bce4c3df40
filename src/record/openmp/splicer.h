/*
 * Makes the stacks of OpenMP programs read as their source does. The runtime's frames between two
 * of the program's are left out, a worker's stack continues into the code that opened its region,
 * and spinning becomes MARKER_OPENMP_WAIT. Which region that was is known only once the agent's
 * messages have come, so a worker's rows are held for two rounds of draining.
 */
#pragma once

#include "record/run.h"

/* Gives the run its splicer, if it has none. */
void splicer_start(struct run *run);

/* Writes what is held. Accepts NULL. */
void splicer_free(struct splicer *splicer);

/* Ends a round of draining. Accepts NULL. */
void splicer_settle(struct splicer *splicer, int64_t now_ns);

/* From `time_ns`, the region that `tid` has open at `level` is that of `stack`; 0 for none. */
void splicer_set_region(struct splicer *splicer, int tid, unsigned level, int64_t time_ns,
			int64_t stack);

/* From `time_ns`, `tid` works for the regions that `master_tid` opens at `level`. */
void splicer_set_master(struct splicer *splicer, int tid, int64_t time_ns, int master_tid,
			unsigned level);

void splicer_add_sample(struct splicer *splicer, int tid, const struct sample_row *sample);

/* Where a row's stack was taken, and what to put in place of the runtime's frames at its end. */
struct splice {
	int tid;
	int64_t time_ns;
	int64_t body; /* → FRAMES, or 0 */
	bool is_parallel;
};

void splicer_add_span(struct splicer *splicer, struct splice splice, const struct span_row *span);
void splicer_add_total(struct splicer *splicer, struct splice splice,
		       const struct total_row *total);
