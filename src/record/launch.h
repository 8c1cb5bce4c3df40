/*
 * Starts the command as if the recorder were not there, and passes on the signals that were meant
 * for it. From launch_prepare() on, the calling process no longer dies of such signals.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/err.h"

struct launch {
	int parent_pid; /* the recorder's own, when it started */
	int pid;
	int signal_fd; /* readable when launch_forward_signals() has work */
	int ended_fd;  /* readable once the command has ended */

	int witness_pid, witness_fd;
	pthread_t waiter;
	bool has_waiter;
	int64_t ended_ns; /* on CLOCK_MONOTONIC; the waiter's until it is joined */
	/* What the command would have inherited. */
	sigset_t mask;
	struct sigaction child_action;
	struct rlimit files;
};

/*
 * Finds a program as a shell does. On failure err_errno() is ENOENT if there is none, and anything
 * else if it cannot be run.
 */
MUST_USE struct err *launch_find_program(const char *name, char **path_out);

/* Call it before starting any thread, and launch_deinit() even if it fails. */
MUST_USE struct err *launch_prepare(struct launch *launch);

/* Errors are as for launch_find_program(). */
MUST_USE struct err *launch_start(struct launch *launch, const char *path, char *const *arguments,
				  char *const *environment);

void launch_forward_signals(struct launch *launch);

/* Waits for the command's end, and returns its status as wait4 gives it. */
int launch_reap(struct launch *launch, struct rusage *usage_out);

/* The same, and passes on signals meanwhile. */
int launch_await(struct launch *launch, struct rusage *usage_out);

/* Without a command: takes the pending signals, and says whether one of them asks to stop. */
bool launch_is_interrupted(struct launch *launch);

void launch_deinit(struct launch *launch);
