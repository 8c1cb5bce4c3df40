/*
 * A job under mpirun, mpiexec or srun in which each rank has an engine of its own. The launcher
 * starts a keeper in the place of each program, so it needs no support for debuggers.
 */
#pragma once

#include "base/vec.h"
#include "debug/engine.h"

struct job_rank {
	int keeper_fd, engine_fd;
	const char *host;
	struct debug_options options; /* those of its engine */
};

/* Zeroed, it is a job that has ended. */
struct debug_job {
	int launcher_pid;
	struct relay *relay;
	VEC(struct job_rank) ranks;
	const char *remark; /* what will not work in some rank, or NULL */
	struct arena arena;
};

/* Whether the command is a launcher's. Fails if it is, but its programs cannot be told. */
MUST_USE struct err *debug_job_recognise(const struct debug_options *options, bool *is_job_out);

/*
 * Runs the launcher, and returns when every rank has an engine that has yet to start its program.
 * Call it on a thread that outlives the job, and debug_job_end() even if it fails.
 */
MUST_USE struct err *debug_job_start(struct debug_job *job, const struct debug_options *options);

/* Once for each rank; several threads may open different ranks. */
MUST_USE struct err *debug_job_open_target(struct debug_job *job, size_t rank,
					   struct target **target_out);

/*
 * Ends the keepers and the launcher; close the targets first. `is_cut_short` says that some
 * program began and did not exit by itself.
 */
void debug_job_end(struct debug_job *job, bool is_cut_short);
