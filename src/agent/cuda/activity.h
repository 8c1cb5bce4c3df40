/* CUPTI's activity records, which say what the GPU did: their buffers, and their messages. */
#pragma once

#include "agent/cuda/session.h"

CUptiResult activity_start(void);

/* Stops tracing kernels, copies and fills, and starts again. The GPU must be idle. */
void activity_pause(void);
void activity_resume(void);

/* Needs a started driver. Only the first call counts. */
void activity_trace_migrations(void);

/* Notes that migrations are missing, if they are, now that the program uses managed memory. */
void activity_expect_migrations(void);

/* Grows while records are being sent. */
uint64_t activity_progress(void);

/* Sends the count of records that CUPTI dropped since it was last asked. */
void activity_count_dropped(void);

/* Sends a reading of both clocks. */
void activity_send_clock(void);
