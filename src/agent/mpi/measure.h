/*
 * What every wrapper does: calls the library's function, and records that. errno is kept as the
 * library leaves it. `arguments` has room for REGISTER_ARGUMENTS, or for MAX_ARGUMENTS if the
 * function has more, and may be changed.
 */
#pragma once

#include <string.h>

#include "agent/mpi/polls.h"

enum { FEW_REQUESTS = 16 };

/* A thread that uses MPI. */
struct caller {
	/*
	 * The frame of the call that it is in, so that the library's calls to itself pass by. Being
	 * an address, it does not outlast an error handler that throws or jumps.
	 */
	const word *frame;
	struct polls polls;
	word *scratch; /* for the handles and statuses of `capacity` requests; at least a few */
	size_t capacity;
	struct call call;
};

extern _Thread_local struct caller *current_caller;

/* An MPI_Send of at most so many elements is taken not to block. */
extern int measure_eager_count;

/* Call it once, before any wrapper can run. */
void measure_prepare(void);

int measure_call(const struct function *function, word *arguments);

/* For measure_poll(). */
int measure_timed_poll(const struct function *function, word *arguments,
		       const void *return_address);
void measure_end_untimed_poll(const struct function *function, word *arguments,
			      const struct poll_site *site, int result);

/* The argument with this letter, or NULL. Costs nothing, since `letters` is a constant. */
#define POLL_ARGUMENT(letter)                                                                      \
	(__builtin_strchr(letters, letter)                                                         \
		 ? arguments + (__builtin_strchr(letters, letter) - letters)                       \
		 : NULL)

/* Programs poll every few dozen nanoseconds, so each wrapper gets its own copy of this. */
static inline __attribute__((always_inline)) int measure_poll(const struct function *function,
							      const char *letters, word *arguments,
							      const void *return_address)
{
	word *counted = POLL_ARGUMENT('k'), *requests = POLL_ARGUMENT('R');
	word *statuses = POLL_ARGUMENT('S'), *flag = POLL_ARGUMENT('x');
	unsigned count = counted ? (unsigned)*counted : 1;
	struct caller *caller = current_caller;
	struct poll_site *site = NULL;
	if (caller && caller->polls.untimed_left && !caller->frame && count <= FEW_REQUESTS &&
	    (!requests || *requests))
		site = polls_find(&caller->polls, return_address, arguments, function);
	if (!site)
		return measure_timed_poll(function, arguments, return_address);

	if (requests && count == 1)
		caller->scratch[0] = library_handle_at((const void *)*requests, 0);
	else if (requests)
		memcpy(caller->scratch, (const void *)*requests, count * library.handle_bytes);
	if (statuses && *statuses == library.ignored_status)
		*statuses = (word)(caller->scratch + caller->capacity);
	caller->frame = arguments;
	int (*original)(word, word, word, word, word, word) = function->original;
	int result = original(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
			      arguments[5]);
	const word *found = flag ? flag : POLL_ARGUMENT('o');
	if (!result && found && !*(const int *)*found)
		polls_add_untimed(&caller->polls, site);
	else
		measure_end_untimed_poll(function, arguments, site, result);
	caller->frame = NULL;
	return result;
}
