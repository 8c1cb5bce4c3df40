/* Turns the host's stacks, as addresses in files, into functions and lines. */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "base/pool.h"

struct host_frame {
	const char *function, *file, *module; /* "" if not known */
	uint32_t line;
};

struct host_stack {
	struct cursor frames;		/* as in JOURNAL_STACK, until they are resolved */
	const struct host_frame *items; /* from the innermost, with inlined calls */
	size_t count;
	int64_t row; /* the writer's */
};

/* A zeroed struct is empty. It owns what it resolves. */
struct host_files {
	struct pool paths;
	VEC(struct symbols *) symbols; /* by the number of the path, less 1; NULL if unreadable */
	struct arena arena;
};

MUST_USE struct err *host_stack_resolve(struct host_files *files, struct host_stack *stack);

/* The innermost frame outside the toolkit's and the system's code; NULL for an empty stack. */
const struct host_frame *host_stack_own_frame(const struct host_stack *stack);

void host_files_deinit(struct host_files *files);
