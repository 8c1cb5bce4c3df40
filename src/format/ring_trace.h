/* What the recorder and the agent tell each other about functions built with instrumentation. */
#pragma once

#include "base/macros.h"
#include "format/message.h"

enum { TRACE_MAX_BODIES = 512, TRACE_FILTER_BITS = 4096 };

struct ring_trace {
	uint32_t count;
	/* A bit for the low 12 bits of each address, which loading does not change. */
	uint64_t filter[TRACE_FILTER_BITS / 64];
	struct {
		uint64_t inode, vaddr;
		uint32_t function;
	} bodies[TRACE_MAX_BODIES];
};

enum {
	TRACE_MESSAGE_ENTER = MESSAGE_BASE_MARKS, /* struct trace_message */
	TRACE_MESSAGE_LEAVE,			  /* the same */
	TRACE_MESSAGE_COST,			  /* int64_t: nanoseconds for such a pair */
};

/* The function of the calls with which the agent times itself. */
#define TRACE_NO_FUNCTION UINT32_MAX

struct trace_message {
	int64_t time_ns;
	uint64_t stack_pointer;
	uint32_t function;
	uint32_t site; /* tells the inlined copies of a function apart */
};
