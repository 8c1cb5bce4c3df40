/* The selected threads' time off the CPU, by stack. With their samples it makes their lives. */
#pragma once

#include "model/waits.h"

enum { REASON_UNKNOWN, REASON_RUNNABLE, REASON_CAUSES /* + an enum cause */ };

struct absence {
	int64_t stack; /* 0 if it has none */
	uint32_t reason;
	int64_t time_ns;
};

struct absences {
	struct absence *items; /* a vector, with repeats */
	size_t count, capacity;
};

MUST_USE struct err *absences_list(struct model *model, struct absences *absences);

struct absence_label {
	char text[16];
};

/* A known reason as the name of a frame: "[lock]". */
struct absence_label absence_label(uint32_t reason);
