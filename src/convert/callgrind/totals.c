#include "convert/callgrind/totals.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "format/keys.h"

/* A stack with less than this part of all costs joins the heaviest one through the same call. */
#define LEAST_SHARE 1e-3

/* One of the stacks that lead to a function. */
struct path {
	int64_t stack;
	double weight;	    /* its first share, to sort by */
	size_t first_share; /* its part of each event of the function follows in `shares` */
};

struct node {
	size_t first_cost, end_cost;
	size_t next_cost;  /* while it is being visited */
	size_t first_call; /* 1 + the position of a call to it; `next_call` has the others */
	size_t first_path, end_path; /* heaviest first */
	size_t rank;		     /* above those of its callees, but for cycles; 0 until known */
	bool is_seen;
};

struct graph {
	const struct callgrind *file;
	const struct callgrind_part *part;
	const struct callgrind_target *target;
	int64_t metrics[CALLGRIND_MAX_EVENTS];
	struct node *nodes;
	size_t *next_call;   /* by cost */
	VEC(uint32_t) order; /* callees first */
	VEC(struct path) paths;
	VEC(double) shares;
	VEC(double) owed; /* by path and event, of the function at hand */
};

static void graph_deinit(struct graph *graph)
{
	mem_free(graph->nodes);
	mem_free(graph->next_call);
	vec_deinit(&graph->order);
	vec_deinit(&graph->paths);
	vec_deinit(&graph->shares);
	vec_deinit(&graph->owed);
}

static const struct {
	const char *event, *metric;
} known_events[] = {
	{ "Ir", "instructions" },
	{ "Dr", "L1-dcache-loads" },
	{ "Dw", "L1-dcache-stores" },
	{ "D1mr", "L1-dcache-load-misses" },
	{ "D1mw", "L1-dcache-store-misses" },
	{ "I1mr", "L1-icache-load-misses" },
	{ "DLmr", "LLC-load-misses" },
	{ "DLmw", "LLC-store-misses" },
	{ "ILmr", "LLC-fetch-misses" },
	{ "Bc", "branches" },
	{ "Bi", "branches" },
	{ "Bcm", "branch-misses" },
	{ "Bim", "branch-misses" },
};

static const char *metric_of(const struct callgrind *file, unsigned event)
{
	const char *name = callgrind_text(file, file->part.events[event]);
	for (size_t i = 0; i < COUNT_OF(known_events); i++)
		if (strcmp(name, known_events[i].event) == 0)
			return known_events[i].metric;
	return name;
}

struct err *callgrind_write_facts(const struct callgrind *file, struct writer *writer)
{
	const struct callgrind_part *part = &file->part;
	for (unsigned i = 0; i < part->event_count; i++) {
		AUTO(mem_release) char *key = mem_printf(FACT_EVENT "%s", metric_of(file, i));
		if (!key)
			return err_no_memory();
		writer_fact(writer, 0, key, NULL, 0);
	}
	for (size_t i = 0; i < COUNT_OF(part->caches); i++) {
		char key[32];
		snprintf(key, sizeof(key), FACT_CACHE "%s", callgrind_cache_names[i]);
		if (part->caches[i])
			writer_fact(writer, 0, key, callgrind_text(file, part->caches[i]), 0);
	}
	return NULL;
}

/* Valgrind appends the depth of a recursion and the callers: "leaf'2'main". Rust has "<'a>". */
static size_t name_length(const struct callgrind *file, const char *name)
{
	const char *mark = file->is_valgrinds ? strchr(name, '\'') : NULL;
	while (mark && mark > name && strchr("<& ", mark[-1]))
		mark = strchr(mark + 1, '\'');
	return mark ? (size_t)(mark - name) : strlen(name);
}

int64_t callgrind_named_frame(struct writer *writer, const struct callgrind *file,
			      const struct callgrind_cost *cost)
{
	const struct callgrind_function *named = callgrind_function(file, cost->function);
	const char *name = named->name ? callgrind_text(file, named->name) : "[unknown]";
	struct module_row module = { .kind = MODULE_UNREAD };
	module.path = writer_text(writer, callgrind_text(file, named->object));
	struct function_row function = { 0 };
	function.module = module.path ? writer_intern(writer, TABLE_MODULES, &module) : 0;
	function.name = writer_text_bytes(writer, name, name_length(file, name));
	function.file = writer_text(writer, callgrind_text(file, named->file));
	struct frame_row frame = { .module = function.module, .line = cost->line };
	frame.function = writer_intern(writer, TABLE_FUNCTIONS, &function);
	if (cost->file == named->file)
		return writer_intern(writer, TABLE_FRAMES, &frame);

	/* Inlined code. A frame has no file of its own, so a namesake in that file sets it apart.
	 */
	struct location_row location = { .function = frame.function, .line = cost->line };
	location.file = function.file = writer_text(writer, callgrind_text(file, cost->file));
	frame.function = writer_intern(writer, TABLE_FUNCTIONS, &function);
	location.frame = writer_intern(writer, TABLE_FRAMES, &frame);
	writer_add(writer, TABLE_LOCATIONS, &location);
	return location.frame;
}

static const int64_t *values_of(const struct graph *graph, const struct callgrind_cost *cost)
{
	return graph->part->values.items + cost->first_value;
}

/* By function, heaviest first, so that the search takes the main way into a cycle. */
static int compare_costs(const void *left, const void *right, void *values)
{
	const struct callgrind_cost *a = left, *b = right;
	if (a->function != b->function)
		return COMPARE(a->function, b->function);
	int64_t first = a->callee ? ((int64_t *)values)[a->first_value] : 0;
	int64_t second = b->callee ? ((int64_t *)values)[b->first_value] : 0;
	return first != second ? COMPARE(second, first) : COMPARE(a->first_value, b->first_value);
}

static void link_nodes(struct graph *graph)
{
	for (size_t i = graph->part->costs.count; i-- > 0;) {
		const struct callgrind_cost *cost = &graph->part->costs.items[i];
		struct node *node = &graph->nodes[cost->function];
		node->first_cost = node->next_cost = i;
		node->end_cost = MAX(node->end_cost, i + 1);
		if (cost->callee && cost->callee != cost->function) {
			graph->next_call[i] = graph->nodes[cost->callee].first_call;
			graph->nodes[cost->callee].first_call = i + 1;
		}
	}
}

static struct err *rank_from(struct graph *graph, uint32_t root)
{
	AUTO(vec_deinit) VEC(uint32_t) open = { 0 };
	graph->nodes[root].is_seen = true;
	TRY(vec_push(&open, root));
	while (open.count) {
		struct node *node = &graph->nodes[open.items[open.count - 1]];
		if (node->next_cost == node->end_cost) {
			open.count--;
			TRY(vec_push(&graph->order, open.items[open.count]));
			node->rank = graph->order.count;
			continue;
		}
		uint32_t callee = graph->part->costs.items[node->next_cost++].callee;
		if (callee && !graph->nodes[callee].is_seen) {
			graph->nodes[callee].is_seen = true;
			TRY(vec_push(&open, callee));
		}
	}
	return NULL;
}

static struct err *rank_nodes(struct graph *graph)
{
	for (int takes_any = 0; takes_any < 2; takes_any++)
		for (uint32_t id = 1; id <= pool_count(&graph->part->functions); id++)
			if (!graph->nodes[id].is_seen &&
			    (takes_any || !graph->nodes[id].first_call))
				TRY(rank_from(graph, id));
	return NULL;
}

static struct err *add_path(struct graph *graph, int64_t stack, const double *shares)
{
	TRY(vec_push(&graph->paths, (struct path){ stack, shares[0], graph->shares.count }));
	return vec_append(&graph->shares, shares, graph->part->event_count);
}

/* Extends the caller's paths by a call that has these shares of its callee. */
static struct err *add_paths_through(struct graph *graph, const struct callgrind_cost *call,
				     double *shares)
{
	const struct callgrind_target *target = graph->target;
	const struct node *caller = &graph->nodes[call->function];
	unsigned events = graph->part->event_count;
	int64_t frame = target->frame(target->context, graph->file, call);
	double rest[CALLGRIND_MAX_EVENTS], least = LEAST_SHARE * (double)graph->part->sums[0];
	memcpy(rest, shares, events * sizeof(*rest));
	for (size_t i = caller->first_path + 1; i < caller->end_path; i++) {
		struct path path = graph->paths.items[i];
		/* A call in a recursion may state more than the whole. */
		int64_t cost = MIN(*values_of(graph, call), graph->part->sums[0]);
		if (path.weight * (double)cost <= least || path.weight * shares[0] <= LEAST_SHARE ||
		    least <= 0)
			break;
		double parts[CALLGRIND_MAX_EVENTS];
		for (unsigned event = 0; event < events; event++) {
			parts[event] =
				shares[event] * graph->shares.items[path.first_share + event];
			rest[event] -= parts[event];
		}
		TRY(add_path(graph, writer_stack(target->writer, path.stack, frame), parts));
	}
	int64_t heaviest = graph->paths.items[caller->first_path].stack;
	return add_path(graph, writer_stack(target->writer, heaviest, frame), rest);
}

static int compare_paths(const void *left, const void *right)
{
	const struct path *a = left, *b = right;
	return a->weight != b->weight ? COMPARE(b->weight, a->weight)
				      : COMPARE(a->first_share, b->first_share);
}

/* The next call to `node` that closes no cycle; start with `*position` at its `first_call`. */
static const struct callgrind_cost *next_call(const struct graph *graph, const struct node *node,
					      size_t *position)
{
	while (*position) {
		const struct callgrind_cost *call = &graph->part->costs.items[*position - 1];
		*position = graph->next_call[*position - 1];
		if (graph->nodes[call->function].rank > node->rank)
			return call;
	}
	return NULL;
}

static struct err *find_paths(struct graph *graph, struct node *node)
{
	unsigned events = graph->part->event_count;
	double sums[CALLGRIND_MAX_EVENTS] = { 0 }, shares[CALLGRIND_MAX_EVENTS] = { 0 };
	size_t calls = 0;
	const struct callgrind_cost *call = NULL;
	for (size_t at = node->first_call; (call = next_call(graph, node, &at)); calls++)
		for (unsigned i = 0; i < events; i++)
			sums[i] += (double)MAX(values_of(graph, call)[i], 0);

	node->first_path = graph->paths.count;
	for (size_t at = node->first_call; (call = next_call(graph, node, &at));) {
		for (unsigned i = 0; i < events; i++)
			shares[i] = sums[i] > 0
					    ? (double)MAX(values_of(graph, call)[i], 0) / sums[i]
				    : i ? shares[0]
					: 1 / (double)calls;
		TRY(add_paths_through(graph, call, shares));
	}
	if (graph->paths.count == node->first_path) {
		for (unsigned i = 0; i < events; i++)
			shares[i] = 1;
		TRY(add_path(graph, 0, shares));
	}
	node->end_path = graph->paths.count;
	qsort(graph->paths.items + node->first_path, node->end_path - node->first_path,
	      sizeof(struct path), compare_paths);
	return NULL;
}

/* What rounding owes a path is carried to the function's next cost. The heaviest gets the rest. */
static void write_cost(struct graph *graph, const struct callgrind_cost *cost)
{
	const struct callgrind_target *target = graph->target;
	const struct node *node = &graph->nodes[cost->function];
	const int64_t *values = values_of(graph, cost);
	unsigned events = graph->part->event_count;
	int64_t frame = target->frame(target->context, graph->file, cost);
	int64_t left[CALLGRIND_MAX_EVENTS];
	memcpy(left, values, events * sizeof(*left));
	for (size_t i = node->end_path; i-- > node->first_path;) {
		const struct path *path = &graph->paths.items[i];
		double *owed = graph->owed.items + (i - node->first_path) * events;
		struct total_row row = { .track = target->track };
		for (unsigned event = 0; event < events; event++) {
			owed[event] += (double)MAX(values[event], 0) *
				       graph->shares.items[path->first_share + event];
			bool takes_rest = i == node->first_path ||
					  (left[event] >= 0 && owed[event] >= (double)left[event]);
			row.value = takes_rest	      ? left[event]
				    : left[event] > 0 ? (int64_t)MAX(owed[event] + 0.5, 0)
						      : 0;
			if (!row.value)
				continue;
			owed[event] -= (double)row.value;
			left[event] -= row.value;
			row.stack = row.stack ? row.stack
					      : writer_stack(target->writer, path->stack, frame);
			row.metric = graph->metrics[event];
			writer_add(target->writer, TABLE_TOTALS, &row);
		}
	}
}

struct err *callgrind_write_totals(struct callgrind *file, const struct callgrind_target *target)
{
	struct callgrind_part *part = &file->part;
	if (!part->costs.count)
		return NULL;
	AUTO(graph_deinit)
	struct graph graph = {
		.file = file,
		.part = part,
		.target = target,
		.nodes = mem_alloc(pool_count(&part->functions) + 1, sizeof(struct node)),
		.next_call = mem_alloc(part->costs.count, sizeof(size_t)),
	};
	if (!graph.nodes || !graph.next_call)
		return err_no_memory();
	for (unsigned i = 0; i < part->event_count; i++)
		graph.metrics[i] = writer_text(target->writer, metric_of(file, i));
	qsort_r(part->costs.items, part->costs.count, sizeof(*part->costs.items), compare_costs,
		part->values.items);
	link_nodes(&graph);
	TRY(rank_nodes(&graph));
	for (size_t i = graph.order.count; i-- > 0;) {
		struct node *node = &graph.nodes[graph.order.items[i]];
		TRY(find_paths(&graph, node));
		graph.owed.count = 0;
		TRY(vec_resize(&graph.owed,
			       (node->end_path - node->first_path) * part->event_count));
		for (size_t at = node->first_cost; at < node->end_cost; at++)
			if (!part->costs.items[at].callee)
				write_cost(&graph, &part->costs.items[at]);
	}
	return NULL;
}
