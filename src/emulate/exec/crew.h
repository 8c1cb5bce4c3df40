/* The threads that help the caller with a launch. They start when they are first needed. */
#pragma once

#include "base/macros.h"

struct crew;

/* NULL if memory ran out. */
struct crew *crew_new(void);

/* Accepts NULL. */
void crew_free(struct crew *crew);

/* Has up to `count` threads call `work`, with the numbers from 1, unless crew_wait() comes first.
 */
void crew_start(struct crew *crew, unsigned count, void (*work)(void *context, unsigned index),
		void *context);

void crew_wait(struct crew *crew);
