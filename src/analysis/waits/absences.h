/* The selected threads' time off the CPU, by stack. With their samples it makes their lives. */
#pragma once

#include "model/waits.h"

enum { REASON_UNKNOWN, REASON_RUNNABLE, REASON_CAUSES /* + an enum cause */ };

struct absence {
	size_t thread;	  /* a position in the model's threads */
	int64_t start_ns; /* of its wait; the thread's end for what belongs to none */
	int64_t stack;	  /* 0 if it has none */
	uint32_t reason;
	int64_t time_ns;
};

/* Passes them one by one, in no order, and keeps none. */
MUST_USE struct err *absences_visit(struct model *model,
				    struct err *(*visit)(void *context, const struct absence *),
				    void *context);

struct absence_label {
	char text[16];
};

/* A known reason as the name of a frame: "[lock]". */
struct absence_label absence_label(uint32_t reason);
