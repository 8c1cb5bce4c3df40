/* Finds the functions that --trace names, and chooses how to catch their calls. */
#pragma once

#include "format/ring_trace.h"
#include "record/attach.h"

struct trace_function {
	const char *name;
	bool is_instrumented; /* so the agent reports it; else uprobes do */
};

struct trace_file {
	int fd;
	uint64_t inode;
};

/* Overloads and the compiler's copies are further bodies of one function. */
struct trace_body {
	uint32_t function, file;
	uint64_t vaddr;
	bool is_empty; /* its first instruction returns */
};

enum probe_kind {
	PROBE_ENTER,
	PROBE_LEAVE,  /* on a return instruction */
	PROBE_RETURN, /* the kernel's, which swaps the return address */
	PROBE_KINDS
};

struct trace_probe {
	enum probe_kind kind;
	uint32_t file;
	uint64_t file_offset;
};

/* Starts zeroed, and is then empty. */
struct trace_plan {
	VEC(struct trace_function) functions;
	VEC(struct trace_file) files;
	VEC(struct trace_body) bodies;
	VEC(struct trace_probe) probes;
	struct arena arena;
};

/*
 * Adds FUNCTION@FILE, or looks for FUNCTION in a program (a path) and then in its libraries or, if
 * that is NULL, in what the target's processes have mapped. A miss gets the nearest names.
 */
MUST_USE struct err *trace_plan_add(struct trace_plan *plan, const char *text, const char *program,
				    const struct attach_target *target);

/* The part that the agents need. */
void trace_plan_share(const struct trace_plan *plan, struct ring_trace *trace_out);

void trace_plan_deinit(struct trace_plan *plan);
