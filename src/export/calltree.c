#include "export/calltree.h"

static struct err *descend(struct calltree *tree, struct place place, uint32_t *node)
{
	place.function = tree->detail == CALLTREE_NAMES
				 ? model_function(tree->model, place.function)->name
				 : model_routine(tree->model, place.function);
	if (tree->detail != CALLTREE_LINES)
		place.file = place.line = 0;
	struct calltree_node child = { .parent = *node };
	TRY(pool_intern(&tree->sites, &place, sizeof(place), &child.site));
	return pool_intern(&tree->nodes, &child, sizeof(child), node);
}

struct err *calltree_find(struct calltree *tree, uint32_t stack, uint32_t *node_out)
{
	const struct model *model = tree->model;
	if (stack >= tree->node_of_stack.count)
		TRY(vec_resize(&tree->node_of_stack, stack + 1));
	uint32_t *known = tree->node_of_stack.items;
	for (tree->path.count = 0; stack && !known[stack];
	     stack = model_stack(model, stack)->parent)
		TRY(vec_push(&tree->path, stack));
	uint32_t node = known[stack];
	while (tree->path.count) {
		stack = tree->path.items[--tree->path.count];
		struct places places = model_places(model, model_stack(model, stack)->frame);
		for (size_t i = 0; i < places.count; i++)
			TRY(descend(tree, places.items[i], &node));
		known[stack] = node;
	}
	*node_out = node;
	return NULL;
}

struct err *calltree_trace(struct calltree *tree, uint32_t node)
{
	for (tree->path.count = 0; node; node = calltree_node(tree, node)->parent)
		TRY(vec_push(&tree->path, node));
	return NULL;
}

void calltree_deinit(struct calltree *tree)
{
	pool_deinit(&tree->sites);
	pool_deinit(&tree->nodes);
	vec_deinit(&tree->node_of_stack);
	vec_deinit(&tree->path);
}
