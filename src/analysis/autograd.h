/* PyTorch runs the backward pass on threads of its own, while the line that asked for it waits. */
#pragma once

#include "analysis/stacks.h"

/*
 * If the recording has just one such line, makes it the `own` place and the `python_stack` of those
 * threads' stacks that have none of the user's code. For stack_traits_new().
 */
MUST_USE struct err *autograd_mark(const struct model *model, struct stack_traits *traits);
