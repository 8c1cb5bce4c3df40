/* What to fix. Each kind of finding is one file in findings/, listed in findings.c. */
#pragma once

#include "analysis/summary.h"

/* A finding that could save less than this part of the wall time is not worth the reader's. */
enum { FINDING_MIN_PERCENT = 5 };

/* Its texts are literals or in the summary's arena; NULL means no memory. Drops a small finding. */
MUST_USE struct err *findings_add(struct summary *summary, struct finding finding);

/* The same for time in the stacks that `is_chosen` marks: sets the time, and a part of it as gain.
 */
MUST_USE struct err *findings_add_for_stacks(struct summary *summary, struct finding finding,
					     const bool *is_chosen, int gain_percent);

/* The same, but its gain is at most what the critical path would save without those stacks. */
MUST_USE struct err *findings_add_capped(struct summary *summary, struct finding finding,
					 const bool *is_chosen);

/* The same for the change that was made to `summary->critical`, which must exist: sets the gain. */
MUST_USE struct err *findings_add_changed(struct summary *summary, struct finding finding);

/*
 * The wall time that it would save to take `saved_ns` out of the `kernels_ns` of the kernels with
 * this name; for a name of 0, of those built with -G.
 */
int64_t findings_kernel_gain(struct summary *summary, int64_t name, int64_t saved_ns,
			     int64_t kernels_ns);

/* Runs every finder over a summary whose other parts are made. */
MUST_USE struct err *findings_make(struct summary *summary);

/* Comes last: it speaks only of what the others leave unexplained. */
MUST_USE struct err *find_bottleneck(struct summary *summary);

MUST_USE struct err *find_debug_build(struct summary *summary);
MUST_USE struct err *find_hot_division(struct summary *summary);
MUST_USE struct err *find_scalar_loop(struct summary *summary);
MUST_USE struct err *find_idle_gpu(struct summary *summary);
/* These are parts of that, and need a critical path. */
MUST_USE struct err *find_allocation_loop(struct summary *summary);
MUST_USE struct err *find_default_stream(struct summary *summary);
MUST_USE struct err *find_launch_bound(struct summary *summary);
MUST_USE struct err *find_needless_sync(struct summary *summary);
MUST_USE struct err *find_slow_copies(struct summary *summary);

MUST_USE struct err *find_kernel_faults(struct summary *summary);
/* In place of all others. It also counts the instructions of the summary's kernels, and sorts them.
 */
MUST_USE struct err *find_emulated_faults(struct summary *summary);
MUST_USE struct err *find_mpi_delays(struct summary *summary);
MUST_USE struct err *find_openmp(struct summary *summary);
MUST_USE struct err *find_openmp_serial(struct summary *summary);
MUST_USE struct err *find_lock_contention(struct summary *summary);
MUST_USE struct err *find_serial_phase(struct summary *summary);
MUST_USE struct err *find_oversubscription(struct summary *summary);
MUST_USE struct err *find_tiny_io(struct summary *summary);
MUST_USE struct err *find_allocator_churn(struct summary *summary);
