/* The tree of calls, with a node for each inlined function too. It holds the stacks asked for. */
#pragma once

#include "model/model.h"

enum tree_detail {
	TREE_NAMES,	/* a site's `function` is only its name, → STRINGS */
	TREE_FUNCTIONS, /* a site has a routine, and no file or line */
	TREE_LINES,
};

struct tree_node {
	uint32_t parent, site;
};

/* Set `model` and `detail`, and zero the rest. Nodes are numbered from 1, after their parents. */
struct tree {
	const struct model *model;
	enum tree_detail detail;
	struct pool sites, nodes;
	VEC(uint32_t) node_of_stack;
	VEC(uint32_t) path;
};

MUST_USE struct err *tree_find(struct tree *tree, uint32_t stack, uint32_t *node_out);

/* Leaves in `path` the nodes from this one to its root. */
MUST_USE struct err *tree_trace(struct tree *tree, uint32_t node);

void tree_deinit(struct tree *tree);

static inline const struct tree_node *tree_node(const struct tree *tree, uint32_t node)
{
	return pool_get(&tree->nodes, node);
}

static inline const struct place *tree_site(const struct tree *tree, uint32_t site)
{
	return pool_get(&tree->sites, site);
}

static inline const struct place *tree_place(const struct tree *tree, uint32_t node)
{
	return tree_site(tree, tree_node(tree, node)->site);
}
