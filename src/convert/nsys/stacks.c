/* Backtraces, kept as a tree, since the writer's ids do not last. */
#include "convert/nsys/database.h"

struct node {
	const char *symbol, *module;
	uint32_t parent, depth;
	uint64_t is_in_kernel;
};

struct loading {
	struct map *nodes;
	int64_t id;
	uint32_t node;
	bool is_in_runtime;
};

static const struct node *node_of(const struct nsys *nsys, uint32_t number)
{
	static const struct node none = { "", "", 0, 0, 0 };
	return number ? pool_get(&nsys->nodes, number) : &none;
}

static const char *lasting_text(const struct nsys *nsys, sqlite3_stmt *row, int column)
{
	return sqlite3_column_type(row, column) == SQLITE_INTEGER ? nsys_text(nsys, row, column)
								  : "";
}

static struct err *take_frame(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	enum { ID, SYMBOL, MODULE, UNRESOLVED, IN_KERNEL };
	struct loading *loading = context;
	if (nsys_number(row, ID) != loading->id)
		*loading = (struct loading){ loading->nodes, .id = nsys_number(row, ID) };
	struct node node = { nsys_number(row, UNRESOLVED) ? "" : lasting_text(nsys, row, SYMBOL),
			     lasting_text(nsys, row, MODULE), loading->node,
			     node_of(nsys, loading->node)->depth + 1,
			     nsys_number(row, IN_KERNEL) != 0 };
	/* The stack of a call ends in its caller. */
	loading->is_in_runtime |=
		loading->nodes == &nsys->call_nodes &&
		(strstr(node.module, "/libcudart") || strstr(node.module, "/libcuda.") ||
		 strstr(node.module, "/libcupti") || strstr(node.module, "/libToolsInjection"));
	if (loading->is_in_runtime)
		return NULL;
	if (node.depth > NAMED_MAX_DEPTH)
		return err_new(ERR_UNSUPPORTED, "a stack is more than %d deep", NAMED_MAX_DEPTH);
	TRY(pool_intern(&nsys->nodes, &node, sizeof(node), &loading->node));
	return map_put(loading->nodes, loading->id, loading->node);
}

struct err *nsys_load_chains(struct nsys *nsys, const char *table, struct map *nodes)
{
	return nsys_scan(nsys, table, "id symbol module unresolved kernelMode stackDepth",
			 "ORDER BY id DESC, stackDepth DESC", take_frame,
			 &(struct loading){ .nodes = nodes });
}

bool nsys_node_has_caller(const struct nsys *nsys, uint32_t node)
{
	return node_of(nsys, node)->parent;
}

struct err *nsys_stack(struct nsys *nsys, uint32_t node, const char *root, int64_t *stack_out)
{
	struct writer *writer = nsys->names.writer;
	TRY(vec_resize(&nsys->node_stacks, pool_count(&nsys->nodes) + 1));
	AUTO(vec_deinit) VEC(uint32_t) path = { 0 };
	for (; node && (root || !writer_is_current(writer, nsys->node_stacks.items[node]));
	     node = node_of(nsys, node)->parent)
		TRY(vec_push(&path, node));
	int64_t stack = root ? writer_stack(writer, 0, writer_marker_frame(writer, root))
			     : nsys->node_stacks.items[node];
	while (path.count) {
		node = path.items[--path.count];
		const struct node *code = node_of(nsys, node);
		if (code->is_in_kernel && !node_of(nsys, code->parent)->is_in_kernel)
			stack = writer_stack(writer, stack,
					     writer_marker_frame(writer, MARKER_KERNEL));
		TRY(named_push(&nsys->names,
			       &(struct code_name){ code->symbol, code->module, NULL,
						    NAME_SIGNATURE, code->is_in_kernel, 0 },
			       &stack));
		if (!root)
			nsys->node_stacks.items[node] = stack;
	}
	*stack_out = stack;
	return NULL;
}
