/*
 * Which functions of CUDA's two APIs are traced, and where their parameters lie. Rules go by name,
 * so that they hold for callback ids that the headers of this build do not know.
 */
#pragma once

#include "base/macros.h"

struct call_rule {
	const char *name; /* a last '*' matches any ending */
	uint8_t kind;	  /* enum span_kind */
	uint8_t action;	  /* enum cuda_action */
	uint8_t memory;	  /* enum cuda_memory */
	uint8_t flags;	  /* enum rule_flag */
	/* 1 + the offset in the parameters, or 0 for none. */
	uint8_t stream, object, bytes, rows;
};

enum rule_flag {
	RULE_BLOCKING = 1 << 0,		/* works on the default stream, and may wait for it */
	RULE_STREAM_IN_CONFIG = 1 << 1, /* the first parameter is a CUlaunchConfig */
};

/* `name` is as CUPTI gives it, less "_ptsz" and "_ptds". NULL if the function is not traced. */
const struct call_rule *call_rule_find(const char *name);
