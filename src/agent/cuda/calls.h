/* Calls into CUDA, as CUPTI's callbacks report them: one message for each outermost call. */
#pragma once

#include "agent/cuda/session.h"

/* Enables the callbacks that call_rules.c lists, and no others. */
void calls_subscribe(void);

/* The hot path: two readings of the clock, one stack and one message for each call. */
void calls_on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id,
		       const CUpti_CallbackData *data);
