/* The tree of calls, with a node for each inlined function too. It holds the stacks asked for. */
#pragma once

#include "model/model.h"

enum calltree_detail {
	CALLTREE_NAMES,	    /* a site's `function` is only its name, → STRINGS */
	CALLTREE_FUNCTIONS, /* a site has a routine, and no file or line */
	CALLTREE_LINES,
};

struct calltree_node {
	uint32_t parent, site;
};

/* Set `model` and `detail`, and zero the rest. Nodes are numbered from 1, after their parents. */
struct calltree {
	const struct model *model;
	enum calltree_detail detail;
	struct pool sites, nodes;
	VEC(uint32_t) node_of_stack;
	VEC(uint32_t) path;
};

MUST_USE struct err *calltree_find(struct calltree *tree, uint32_t stack, uint32_t *node_out);

/* Leaves in `path` the nodes from this one to its root. */
MUST_USE struct err *calltree_trace(struct calltree *tree, uint32_t node);

void calltree_deinit(struct calltree *tree);

static inline const struct calltree_node *calltree_node(const struct calltree *tree, uint32_t node)
{
	return pool_get(&tree->nodes, node);
}

static inline const struct place *calltree_site(const struct calltree *tree, uint32_t site)
{
	return pool_get(&tree->sites, site);
}

static inline const struct place *calltree_place(const struct calltree *tree, uint32_t node)
{
	return calltree_site(tree, calltree_node(tree, node)->site);
}
