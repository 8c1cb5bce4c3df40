/* The tree of calls behind the flame graph and the tables. */
#include <stdlib.h>
#include <string.h>

#include "analysis/cpu/counts.h"
#include "analysis/gpu/launches.h"
#include "analysis/waits/absences.h"
#include "base/io.h"
#include "model/scan.h"
#include "present/event_columns.h"
#include "present/view/view.h"

enum { DEFAULT_NODES = 100000, MAX_NODES = 1000000 };

enum role { ROLE_CODE, ROLE_KERNEL, ROLE_DEVICE, ROLE_OFF_CPU, ROLE_NO_STACK, ROLE_OMITTED };

/* What a node is called. */
struct label {
	uint32_t role;
	uint32_t id; /* a routine for code, a text for work on a device, a reason off the CPU */
};

struct node {
	uint32_t parent;
	struct label label;
};

/* Nodes are numbered from 1, each after its parent. */
struct tree {
	struct pool nodes;
	VEC(int64_t) self_ns;
	VEC(uint32_t) node_of_stack; /* 0 until needed */
	VEC(uint32_t) path;
};

static void tree_deinit(struct tree *tree)
{
	pool_deinit(&tree->nodes);
	vec_deinit(&tree->self_ns);
	vec_deinit(&tree->node_of_stack);
	vec_deinit(&tree->path);
}

static const struct node *tree_node(const struct tree *tree, uint32_t id)
{
	return pool_get(&tree->nodes, id);
}

static struct err *descend(struct tree *tree, enum role role, uint32_t id, uint32_t *node)
{
	const struct node child = { *node, { role, id } };
	TRY(pool_intern(&tree->nodes, &child, sizeof(child), node));
	return vec_resize(&tree->self_ns, pool_count(&tree->nodes) + 1);
}

static struct err *find_stack(struct tree *tree, const struct model *model, uint32_t stack,
			      uint32_t *node)
{
	*node = 0;
	if (!stack)
		return descend(tree, ROLE_NO_STACK, 0, node);
	for (; stack && !tree->node_of_stack.items[stack];
	     stack = model_stack(model, stack)->parent)
		TRY(vec_push(&tree->path, stack));
	*node = tree->node_of_stack.items[stack];
	while (tree->path.count) {
		stack = tree->path.items[--tree->path.count];
		struct places places = model_places(model, model_stack(model, stack)->frame);
		for (size_t i = 0; i < places.count; i++)
			TRY(descend(tree, ROLE_CODE, model_routine(model, places.items[i].function),
				    node));
		tree->node_of_stack.items[stack] = *node;
	}
	return NULL;
}

static struct err *weigh_samples(struct tree *tree, struct model *model)
{
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		uint32_t node = 0;
		TRY(find_stack(tree, model, sample->stack, &node));
		tree->self_ns.items[node] += sample->weight_ns;
	}
	return TAKE(scan.err);
}

static struct err *weigh_event(struct tree *tree, struct model *model, const char *name)
{
	AUTO(event_sums_deinit) struct event_sums events = { 0 };
	const struct event_sum *event = NULL;
	TRY(event_sums_make(model, &events));
	TRY(counts_find_event(model, &events, name, &event));
	for (uint32_t stack = 0; stack <= model_count(model, TABLE_STACKS); stack++) {
		uint32_t node = 0;
		if (!event->by_stack[stack])
			continue;
		TRY(find_stack(tree, model, stack, &node));
		tree->self_ns.items[node] += event->by_stack[stack];
	}
	return NULL;
}

struct weighing {
	struct tree *tree;
	const struct model *model;
};

static struct err *weigh_absence(void *context, const struct absence *absence)
{
	const struct weighing *weighing = context;
	struct tree *tree = weighing->tree;
	uint32_t node = 0;
	if (absence->stack)
		TRY(find_stack(tree, weighing->model, absence->stack, &node));
	TRY(descend(tree, ROLE_OFF_CPU, REASON_UNKNOWN, &node));
	if (absence->reason)
		TRY(descend(tree, ROLE_OFF_CPU, absence->reason, &node));
	tree->self_ns.items[node] += absence->time_ns;
	return NULL;
}

static struct err *weigh_waiting(struct tree *tree, struct model *model)
{
	return absences_visit(model, weigh_absence, &(struct weighing){ tree, model });
}

static struct err *weigh_device_work(struct tree *tree, struct model *model)
{
	bool has_replays = gpu_has_replays(model);
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (!span_is_on_device(span->kind))
			continue;
		uint32_t node = 0;
		TRY(find_stack(tree, model, span->stack, &node));
		TRY(descend(tree, span->kind == SPAN_KERNEL ? ROLE_KERNEL : ROLE_DEVICE, span->name,
			    &node));
		tree->self_ns.items[node] += gpu_work_ns(model, has_replays, span);
	}
	return TAKE(scan.err);
}

static int compare_descending(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

/*
 * Keeps the `most` heaviest nodes. The self time of any other goes under one "[…]" below its
 * nearest caller that stays, so each function's self time is still whole.
 */
static struct err *prune(const struct tree *tree, size_t most, struct tree *pruned,
			 int64_t *omitted_ns)
{
	size_t count = tree->self_ns.count;
	AUTO(vec_deinit) VEC(int64_t) totals = { 0 };
	AUTO(vec_deinit) VEC(int64_t) sorted = { 0 };
	AUTO(vec_deinit) VEC(uint32_t) homes = { 0 };
	TRY(vec_append(&totals, tree->self_ns.items, count));
	for (size_t id = count; id-- > 1;)
		totals.items[tree_node(tree, id)->parent] += totals.items[id];
	TRY(vec_append(&sorted, totals.items, count));
	vec_sort(&sorted, compare_descending);
	TRY(vec_resize(&homes, count));

	int64_t bar_ns = most < count ? MAX(sorted.items[most], 0) : 0;
	for (size_t id = 1; id < count; id++) {
		const struct node *node = tree_node(tree, id);
		int64_t self_ns = tree->self_ns.items[id];
		uint32_t home = homes.items[id] = homes.items[node->parent];
		bool stays = totals.items[id] > bar_ns;
		if (!stays && self_ns <= 0)
			continue;
		if (!stays) {
			TRY(descend(pruned, ROLE_OMITTED, 0, &home));
			*omitted_ns += self_ns;
		}
		TRY(descend(pruned, node->label.role, node->label.id, &home));
		pruned->self_ns.items[home] += self_ns;
		if (stays)
			homes.items[id] = home;
	}
	return NULL;
}

static json_t *label_json(const struct view *view, const struct label *label)
{
	static const char *const markers[] = {
		[ROLE_OFF_CPU] = "[off CPU]", [ROLE_NO_STACK] = "[no stack]", [ROLE_OMITTED] = "[…]"
	};
	if (label->role == ROLE_OFF_CPU && label->id)
		return json_pack("{ss ss}", "name", absence_label(label->id).text, "role",
				 "marker");
	if (label->role >= ROLE_OFF_CPU)
		return json_pack("{ss ss}", "name", markers[label->role], "role", "marker");
	if (label->role != ROLE_CODE)
		return json_pack("{so ss}", "name", view_text(view, label->id), "role",
				 label->role == ROLE_KERNEL ? "kernel" : "device");
	const struct function_row *function = model_function(view->model, label->id);
	const char *module = model_module_path(view->model, function->module);
	return json_pack("{sI so ss so so so}", "id", (json_int_t)label->id, "name",
			 view_text(view, function->name), "role",
			 function->flags & FUNCTION_MARKER ? "marker" : "code", "module",
			 text_json(io_base_name(module)), "file", view_text(view, function->file),
			 "line", json_unless_zero(function->line));
}

static struct err *tree_json(const struct view *view, const struct tree *tree, int64_t omitted_ns,
			     json_t **answer_out)
{
	AUTO(pool_deinit) struct pool labels = { 0 };
	json_auto_t *functions = json_array(), *parents = json_array(), *labelled = json_array(),
		    *weights = json_array();
	for (uint32_t id = 1; id <= pool_count(&tree->nodes); id++) {
		const struct node *node = tree_node(tree, id);
		uint32_t label = 0, known = pool_count(&labels);
		TRY(pool_intern(&labels, &node->label, sizeof(node->label), &label));
		if (label > known)
			json_push(&functions, label_json(view, &node->label));
		json_push(&parents, json_integer((json_int_t)node->parent - 1));
		json_push(&labelled, json_integer(label - 1));
		json_push(&weights, json_integer(tree->self_ns.items[id]));
	}
	*answer_out =
		json_pack("{sO sO sO sO sI}", "functions", functions, "parent", parents, "function",
			  labelled, "self_ns", weights, "omitted_ns", (json_int_t)omitted_ns);
	return NULL;
}

struct err *view_flame(struct view *view, const struct http_request *request, json_t **answer_out)
{
	if (request->parameter(request, "against") && !(view = view->against))
		return err_new(ERR_NOT_FOUND,
			       "there is nothing to compare with; see `view --against`");
	const char *metric = request->parameter(request, "metric");
	bool is_gpu = metric && strcmp(metric, "gpu") == 0;
	bool is_wall = metric && strcmp(metric, "wall") == 0;
	bool is_event = metric && !is_gpu && !is_wall && strcmp(metric, "cpu") != 0;
	if (is_event && !model_is_counted(view->model))
		return err_new(ERR_USAGE, "`metric` takes cpu, wall or gpu");
	int64_t most = DEFAULT_NODES, omitted_ns = 0;
	TRY(view_number(request, "nodes", 1, MAX_NODES, &most));
	TRY(view_narrow(view, request));

	AUTO(tree_deinit) struct tree tree = { 0 };
	AUTO(tree_deinit) struct tree pruned = { 0 };
	TRY(vec_resize(&tree.node_of_stack, model_count(view->model, TABLE_STACKS) + 1));
	TRY(is_event ? weigh_event(&tree, view->model, metric)
	    : is_gpu ? weigh_device_work(&tree, view->model)
		     : weigh_samples(&tree, view->model));
	if (is_wall && !model_lacks_cpu_time(view->model))
		TRY(weigh_waiting(&tree, view->model));
	TRY(prune(&tree, most, &pruned, &omitted_ns));
	TRY(tree_json(view, &pruned, omitted_ns, answer_out));
	if (is_event && !event_json_relabel(*answer_out))
		json_decref(TAKE(*answer_out));
	return NULL;
}
