/* Reads the memory in use, clocks, power and throttling of GPUs from NVML, on a thread of its own.
 */
#pragma once

#include "record/run.h"

struct sensors;

enum { SENSORS_PERIOD_MS = 50, SENSORS_MAX_GPUS = 64 };

MUST_USE struct err *sensors_start(struct run *run, struct sensors **sensors_out);

/* Reads this GPU from now on. Repeats are ignored. */
void sensors_watch(struct sensors *sensors, uint32_t number, const char *uuid);

/* Writes the last rows. Accepts NULL. */
void sensors_finish(struct sensors *sensors);
