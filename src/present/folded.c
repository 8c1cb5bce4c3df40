#include "present/folded.h"

#include <inttypes.h>

#include "analysis/cpu/counts.h"
#include "analysis/gpu/launches.h"
#include "analysis/waits/absences.h"
#include "model/scan.h"
#include "present/json.h"

/* Stacks that differ only in their addresses are one line. Equal names give equal nodes. */
struct name_node {
	uint32_t parent, name;
};

struct folder {
	struct model *model;
	const char *weight_key;
	struct pool names, nodes;
	VEC(uint32_t) node_of_stack;
	VEC(int64_t) weights_ns; /* by node */
};

static void folder_deinit(struct folder *folder)
{
	pool_deinit(&folder->names);
	pool_deinit(&folder->nodes);
	vec_deinit(&folder->node_of_stack);
	vec_deinit(&folder->weights_ns);
}

static struct err *descend(struct folder *folder, const char *name, uint32_t *node)
{
	struct name_node child = { .parent = *node };
	TRY(pool_intern(&folder->names, name, strlen(name), &child.name));
	TRY(pool_intern(&folder->nodes, &child, sizeof(child), node));
	return vec_resize(&folder->weights_ns, pool_count(&folder->nodes) + 1);
}

static struct err *name_stacks(struct folder *folder)
{
	const struct model *model = folder->model;
	TRY(vec_resize(&folder->node_of_stack, model_count(model, TABLE_STACKS) + 1));
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		const struct stack_row *stack = model_stack(model, id);
		uint32_t node = folder->node_of_stack.items[stack->parent];
		struct places places = model_places(model, stack->frame);
		for (size_t i = 0; i < places.count; i++)
			TRY(descend(folder, model_function_name(model, places.items[i].function),
				    &node));
		folder->node_of_stack.items[id] = node;
	}
	return descend(folder, "[no stack]", &folder->node_of_stack.items[0]);
}

static struct err *weigh_samples(struct folder *folder)
{
	AUTO(scan_deinit) struct scan scan = scan_selected(folder->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));)
		folder->weights_ns.items[folder->node_of_stack.items[sample->stack]] +=
			sample->weight_ns;
	return TAKE(scan.err);
}

static struct err *weigh_waiting(struct folder *folder)
{
	AUTO(vec_deinit) struct absences absences = { 0 };
	TRY(absences_list(folder->model, &absences));
	VEC_FOR(absence, &absences) {
		uint32_t node = absence->stack ? folder->node_of_stack.items[absence->stack] : 0;
		TRY(descend(folder, "[off CPU]", &node));
		if (absence->reason)
			TRY(descend(folder, absence_label(absence->reason).text, &node));
		folder->weights_ns.items[node] += absence->time_ns;
	}
	return NULL;
}

static struct err *weigh_device_work(struct folder *folder)
{
	bool has_replays = gpu_has_replays(folder->model);
	AUTO(scan_deinit) struct scan scan = scan_selected(folder->model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (!span_is_on_device(span->kind))
			continue;
		uint32_t node = folder->node_of_stack.items[span->stack];
		TRY(descend(folder, model_text(folder->model, span->name), &node));
		folder->weights_ns.items[node] += gpu_work_ns(folder->model, has_replays, span);
	}
	return TAKE(scan.err);
}

static void put_name(FILE *out, char *name)
{
	/* The format has no way to quote its separator, which Rust's array types use. */
	for (char *at = name; (at = strchr(at, ';'));)
		*at = ':';
	text_put(out, name);
}

static struct err *print_nodes(FILE *out, const struct folder *folder, json_t **document)
{
	AUTO(vec_deinit) VEC(uint32_t) path = { 0 };
	AUTO(vec_deinit) VEC(char) copy = { 0 };
	for (uint32_t id = 1; id <= pool_count(&folder->nodes); id++) {
		int64_t weight_ns = folder->weights_ns.items[id];
		for (uint32_t at = id; at && weight_ns > 0;) {
			const struct name_node *node = pool_get(&folder->nodes, at);
			TRY(vec_push(&path, node->name));
			at = node->parent;
		}
		if (!path.count)
			continue;
		json_t *names = document ? json_array() : NULL;
		while (path.count) {
			const char *name = pool_get(&folder->names, path.items[--path.count]);
			if (document) {
				json_push(&names, text_json(name));
				continue;
			}
			copy.count = 0;
			TRY(vec_append(&copy, name, strlen(name) + 1));
			put_name(out, copy.items);
			fputc(path.count ? ';' : ' ', out);
		}
		if (document)
			json_push(document, json_pack("{so sI}", "stack", names, folder->weight_key,
						      (json_int_t)weight_ns));
		else
			fprintf(out, "%" PRId64 "\n", weight_ns);
	}
	return NULL;
}

static struct err *print_folder(FILE *out, const struct folder *folder, bool as_json)
{
	if (!as_json)
		return print_nodes(out, folder, NULL);
	json_auto_t *document = json_array();
	TRY(print_nodes(out, folder, &document));
	return json_put(out, TAKE(document));
}

struct err *folded_print(FILE *out, struct model *model, enum metric metric, bool as_json)
{
	AUTO(folder_deinit) struct folder folder = { .model = model, .weight_key = "weight_ns" };
	TRY(name_stacks(&folder));
	TRY(metric == METRIC_GPU ? weigh_device_work(&folder) : weigh_samples(&folder));
	if (metric == METRIC_WALL)
		TRY(weigh_waiting(&folder));
	return print_folder(out, &folder, as_json);
}

struct err *folded_print_event(FILE *out, struct model *model, const char *name, bool as_json)
{
	AUTO(folder_deinit) struct folder folder = { .model = model, .weight_key = "count" };
	AUTO(event_sums_deinit) struct event_sums events = { 0 };
	const struct event_sum *event = NULL;
	TRY(event_sums_make(model, &events));
	name = name ? name : events.count ? events.items->name : "instructions";
	TRY(counts_find_event(model, &events, name, &event));
	TRY(name_stacks(&folder));
	for (size_t stack = 0; stack < folder.node_of_stack.count; stack++)
		folder.weights_ns.items[folder.node_of_stack.items[stack]] +=
			event->by_stack[stack];
	return print_folder(out, &folder, as_json);
}
