/* The causes of a wait, as numbers. A recording holds their words. */
#pragma once

#include "base/macros.h"
#include "format/wait_keys.h"

enum cause {
	WAIT_LOCK,
	WAIT_CONDITION,
	WAIT_SEMAPHORE,
	WAIT_BARRIER,
	WAIT_JOIN,
	WAIT_PIPE,
	WAIT_CHILD,
	WAIT_FILE,
	WAIT_NETWORK,
	WAIT_SLEEP,
	WAIT_GPU,
	WAIT_IDLE,
	WAIT_MPI,
	WAIT_POLL,
	WAIT_OTHER,
	WAIT_CAUSES
};

static inline const char *cause_word(enum cause cause)
{
	static const char *const words[WAIT_CAUSES] = {
		CAUSE_LOCK, CAUSE_CONDITION, CAUSE_SEMAPHORE, CAUSE_BARRIER, CAUSE_JOIN,
		CAUSE_PIPE, CAUSE_CHILD,     CAUSE_FILE,      CAUSE_NETWORK, CAUSE_SLEEP,
		CAUSE_GPU,  CAUSE_IDLE,	     CAUSE_MPI,	      CAUSE_POLL,    CAUSE_OTHER,
	};
	return words[cause];
}

/* A wait for the end of a thread or process is never folded, and has its link even if that is past.
 */
static inline bool cause_is_ending(enum cause cause)
{
	return cause == WAIT_JOIN || cause == WAIT_CHILD;
}
