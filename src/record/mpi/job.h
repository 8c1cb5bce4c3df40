/* What a launcher's environment says about the job that this process is a rank of. */
#pragma once

#include "base/macros.h"

struct job {
	const char *launcher; /* as FACT_JOB_LAUNCHER has it; "" if there is none */
	int rank, size;	      /* -1 and 0 if unknown */
	uint64_t key;	      /* the same for all its ranks, on every host */
	int yielding_ranks; /* on this host, if they poll with sched_yield() when they share CPUs */
};

struct job job_identify(void);

/* Adds a text, or NULL, to a key. */
uint64_t job_mix_key(uint64_t key, const char *text);
