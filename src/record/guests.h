/* The recorder's side of the agent: the shared memory, and what measured processes write to it. */
#pragma once

#include "format/gpu_request.h"
#include "format/ring_python.h"
#include "record/pauses.h"
#include "record/waits/waits.h"

struct guests;

enum mpi_mode { MPI_TRACE, MPI_SUMMARY, MPI_OFF };

struct guests_options {
	const char *library_folder; /* holds the agent's libraries */
	struct gpu_request gpu;
	enum mpi_mode mpi;
	enum python_mode python;
	unsigned pulse_hz; /* of the agents' samples, where perf_event times them */
	struct waits_options waits;
};

MUST_USE struct err *guests_new(struct run *run, const struct guests_options *options,
				struct guests **guests_out);
void guests_free(struct guests *guests);

/*
 * The environment that loads the agent into `program` (a path), made from `environment`. Where the
 * agent would harm that program it is left out, and a note says so. Lives as long as `guests`.
 */
MUST_USE struct err *guests_environment(struct guests *guests, const char *program,
					char *const *environment, char ***environment_out);

/*
 * Makes the agents sample, because perf_event does not; call it before the program starts. They
 * then also report forks, execs, exits and thread names, which otherwise come from perf_event.
 */
void guests_take_over_sampling(struct guests *guests, unsigned frequency_hz);

/*
 * Lets the agents sample the processes that run Python, and time their samples by perf_event if
 * that works. Call it before the program starts, and after any guests_take_over_sampling().
 */
void guests_share_sampling(struct guests *guests, unsigned frequency_hz);

/*
 * Turns what the agents wrote into rows. With perf_event, call it after draining that, which has
 * then told `run` of every process that began before `horizon_ns`. Returns how many milliseconds
 * may pass before the next call.
 */
int guests_drain(struct guests *guests, int64_t horizon_ns);

/* Hands on the programs' requests to pause and resume. */
void guests_take_switches(struct guests *guests, struct pauses *pauses);

/* Sets what a long round of draining calls every few milliseconds, or NULL. */
void guests_set_break(struct guests *guests, void (*take_break)(void *context), void *context);

/* Drains the rest, writes what is still held back, and tells the agents to stop. */
void guests_finish(struct guests *guests);
