/* The stacks of many ranks and threads, merged into one tree from the outermost frame down. */
#pragma once

#include "debug/parallel/snapshot.h"
#include "debug/parallel/spread.h"

struct tree_local {
	const char *name;
	struct spread values; /* of each rank's first thread here */
};

/* Frames are one node if they have the same callers, function and line. */
struct tree_node {
	struct debug_frame frame;
	const char
		*source; /* the line's text, if a stack's own code ends here and it can be read */
	struct ranks ranks;
	struct ranks causes; /* those that a signal or fault stopped here */
	size_t thread_count;
	const struct seen_thread *thread; /* the first */
	unsigned repeats;		  /* further calls of a recursion */
	bool is_on_gpu;
	VEC(struct tree_local) locals;
	struct tree_node *first_child, *next;
};

/* It borrows from the snapshots. */
struct tree {
	struct tree_node root;
	bool is_job, has_own_code;
	size_t hidden_count; /* of threads */
	struct arena arena;
};

/*
 * Start with a zeroed struct. Unless `is_whole`, a stack runs from the program's own outermost
 * frame to the first call out of its innermost, so ranks that spin in a library stay together.
 */
MUST_USE struct err *tree_build(struct tree *tree, const struct snapshots *snapshots,
				bool is_whole);
void tree_deinit(struct tree *tree);

void tree_put(FILE *out, const struct tree *tree);

/* The parts of that: a node's own line without its end, and its source and locals. */
void tree_put_label(FILE *out, const struct tree *tree, const struct tree_node *node);
void tree_put_details(FILE *out, const struct tree_node *node, const char *indent);

/* An array of the outermost nodes. */
json_t *tree_json(const struct tree *tree);
