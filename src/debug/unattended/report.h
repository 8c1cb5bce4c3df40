/* The report of an unattended run. */
#pragma once

#include "debug/parallel/launches.h"
#include "debug/parallel/tree.h"
#include "debug/parallel/waits.h"

enum outcome {
	OUTCOME_EXITED,
	OUTCOME_FAILED,
	OUTCOME_TIMEOUT,
	OUTCOME_INTERRUPTED,
	OUTCOME_EXAMINED, /* a core, or a process that was attached to and is let go */
};

enum incident_kind {
	INCIDENT_SIGNAL,
	INCIDENT_FAULT,
	INCIDENT_KILLED,
	INCIDENT_EXIT,
	INCIDENT_LOST
};

/* What went wrong in the same way in some ranks. */
struct incident {
	struct ranks ranks;
	enum incident_kind kind;
	const char *name, *text; /* `text` may have many lines, or be NULL */
	struct debug_frame place;
	struct gpu_focus focus;
	int status;
};

struct trace_line {
	unsigned rank;
	const char *text;
};

/* Start with `session` alone. */
struct report {
	struct session *session;
	enum outcome outcome;
	int status;
	int64_t wall_ns;
	VEC(struct incident) incidents; /* in the order that they came */
	VEC(struct trace_line) traces;	/* the first of them */
	uint64_t trace_count;

	struct snapshots snapshots;
	struct tree tree;
	struct traffic traffic;
	struct debug_waits waits;
	struct unfinished unfinished;
	struct arena arena;
};

/* Asks the processes that are stopped, and fills in the last part. */
MUST_USE struct err *report_gather(struct report *report);
void report_deinit(struct report *report);

enum report_part {
	REPORT_VERDICT,
	REPORT_STACKS,
	REPORT_WAITS,
	REPORT_MESSAGES,
	REPORT_KERNELS,
	REPORT_GAPS,
	REPORT_PARTS
};

/* NULL for a part without one. */
const char *report_title(enum report_part part);

/* Prints nothing if the part is empty. */
MUST_USE struct err *report_put_part(FILE *out, const struct report *report, enum report_part part);

MUST_USE struct err *report_put(FILE *out, const struct report *report);
MUST_USE struct err *report_put_json(FILE *out, const struct report *report);

/* One page that needs nothing else, and has no script. */
MUST_USE struct err *report_put_html(FILE *out, const struct report *report);
