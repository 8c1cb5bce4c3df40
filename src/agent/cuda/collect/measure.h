/*
 * Runs a launch several times, for its hardware counters and its instructions' counts, and puts the
 * GPU's memory back after each. For one thread at a time, whose current context is idle.
 */
#pragma once

#include "agent/cuda/collect/launch.h"

/* Sends what it measured, or a note. Returns false if no later launch can be measured either. */
bool measure_launch(const struct launch *launch);

/* Lets go of the GPU's counters. NULL stands for any context. */
void measure_end(CUcontext context);
