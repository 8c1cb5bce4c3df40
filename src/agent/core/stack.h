/* For the parts of the agent's own library that take stacks wherever the program may be. */
#pragma once

#include "base/macros.h"

/* As the API's stack(), but safe in a signal handler. `thread_is_sending` must be the caller's. */
uint32_t stack_without_lock(void);
