/* Callgrind's format: each function's own cost by line, and the cost of each of its calls. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/mem.h"
#include "export/calltree.h"
#include "export/weights.h"

/* The cost of a line, or of its calls to `callee`. Function 0 is the root above all stacks. */
struct entry {
	struct place place;
	uint32_t callee;
};

enum space { SPACE_OBJECT, SPACE_FILE, SPACE_FUNCTION };

struct callgrind {
	struct export *export;
	struct calltree tree;
	struct pool entries;
	VEC(int64_t) costs; /* by entry, then measure */
	VEC(int64_t) totals;
	VEC(uint32_t) own_entries, call_entries; /* by node; 0 until needed */
	VEC(bool) reenters;			 /* by node */
	struct map named;			 /* by space and text */
	uint32_t unknown, root;			 /* → STRINGS */
};

static void callgrind_deinit(struct callgrind *callgrind)
{
	calltree_deinit(&callgrind->tree);
	pool_deinit(&callgrind->entries);
	vec_deinit(&callgrind->costs);
	vec_deinit(&callgrind->totals);
	vec_deinit(&callgrind->own_entries);
	vec_deinit(&callgrind->call_entries);
	vec_deinit(&callgrind->reenters);
	map_deinit(&callgrind->named);
}

static struct err *add_cost(struct callgrind *callgrind, struct entry entry, uint32_t *known,
			    size_t measure, int64_t cost)
{
	size_t measures = callgrind->export->measures.count;
	if (!*known) {
		TRY(pool_intern(&callgrind->entries, &entry, sizeof(entry), known));
		TRY(vec_resize(&callgrind->costs,
			       (pool_count(&callgrind->entries) + 1) * measures));
	}
	callgrind->costs.items[*known * measures + measure] += cost;
	return NULL;
}

static bool is_reentry(const struct calltree *tree, uint32_t node)
{
	uint32_t function = calltree_place(tree, node)->function;
	while ((node = calltree_node(tree, node)->parent))
		if (calltree_place(tree, node)->function == function)
			return true;
	return false;
}

/* Readers add up the calls into a function, so a call that enters it again has no cost. */
static struct err *add_measure(struct callgrind *callgrind, size_t measure)
{
	struct calltree *tree = &callgrind->tree;
	AUTO(vec_deinit) struct stack_sums sums = { 0 };
	AUTO(vec_deinit) VEC(int64_t) below = { 0 }; /* by node */
	TRY(weights_by_stack(callgrind->export, &callgrind->export->measures.items[measure],
			     &sums));
	for (uint32_t stack = 1; stack < sums.count; stack++) {
		uint32_t node = 0;
		if (sums.items[stack] <= 0)
			continue;
		TRY(calltree_find(tree, stack, &node));
		TRY(vec_resize(&below, pool_count(&tree->nodes) + 1));
		TRY(vec_resize(&callgrind->own_entries, below.count));
		below.items[node] += sums.items[stack];
		TRY(add_cost(callgrind, (struct entry){ *calltree_place(tree, node), 0 },
			     &callgrind->own_entries.items[node], measure, sums.items[stack]));
	}
	TRY(vec_resize(&callgrind->call_entries, pool_count(&tree->nodes) + 1));
	TRY(vec_resize(&callgrind->reenters, callgrind->call_entries.count));
	for (size_t node = below.count; node-- > 1;) {
		uint32_t parent = calltree_node(tree, node)->parent;
		struct entry call = { .callee = calltree_place(tree, node)->function };
		if (parent)
			call.place = *calltree_place(tree, parent);
		if (!callgrind->call_entries.items[node])
			callgrind->reenters.items[node] = is_reentry(tree, node);
		below.items[parent] += below.items[node];
		TRY(add_cost(callgrind, call, &callgrind->call_entries.items[node], measure,
			     callgrind->reenters.items[node] ? 0 : below.items[node]));
	}
	return vec_push(&callgrind->totals, below.count ? below.items[0] : 0);
}

/* A name is spelt out once; after that its number stands for it. */
static struct err *put_name(struct callgrind *callgrind, const char *key, enum space space,
			    uint32_t text)
{
	text = *export_text(callgrind->export, text) ? text : callgrind->unknown;
	bool is_new = !map_get(&callgrind->named, map_key_pair(space, text));
	fprintf(callgrind->export->out, "%s=(%u)%s%s\n", key, text, is_new ? " " : "",
		is_new ? export_text(callgrind->export, text) : "");
	return map_put(&callgrind->named, map_key_pair(space, text), 1);
}

static struct err *put_function(struct callgrind *callgrind, uint32_t id, bool is_callee)
{
	const struct model *model = callgrind->export->model;
	const struct function_row *function = model_function(model, id);
	TRY(put_name(callgrind, is_callee ? "cob" : "ob", SPACE_OBJECT,
		     model_module(model, function->module)->path));
	TRY(put_name(callgrind, is_callee ? "cfi" : "fl", SPACE_FILE, function->file));
	return put_name(callgrind, is_callee ? "cfn" : "fn", SPACE_FUNCTION,
			id ? function->name : callgrind->root);
}

static void put_costs(const struct export *export, const int64_t *costs)
{
	for (size_t i = 0; costs && i < export->measures.count; i++)
		fprintf(export->out, " %" PRId64, costs[i]);
	fputc('\n', export->out);
}

static int compare_entries(const void *left, const void *right, void *entries)
{
	const struct entry *a = pool_get(entries, *(const uint32_t *)left);
	const struct entry *b = pool_get(entries, *(const uint32_t *)right);
	if (a->place.function != b->place.function)
		return COMPARE(a->place.function, b->place.function);
	if (a->place.file != b->place.file)
		return COMPARE(a->place.file, b->place.file);
	return a->place.line != b->place.line ? COMPARE(a->place.line, b->place.line)
					      : COMPARE(a->callee, b->callee);
}

static struct err *put_entries(struct callgrind *callgrind)
{
	const struct export *export = callgrind->export;
	size_t count = pool_count(&callgrind->entries);
	AUTO(mem_release) uint32_t *order = mem_alloc(count, sizeof(*order));
	if (!order)
		return err_no_memory();
	for (size_t i = 0; i < count; i++)
		order[i] = i + 1;
	qsort_r(order, count, sizeof(*order), compare_entries, &callgrind->entries);
	struct place last = { .function = UINT32_MAX };
	for (size_t i = 0; i < count; i++) {
		const struct entry *entry = pool_get(&callgrind->entries, order[i]);
		if (entry->place.function != last.function) {
			fputc('\n', export->out);
			TRY(put_function(callgrind, entry->place.function, false));
			last.file = model_function(export->model, entry->place.function)->file;
			last.function = entry->place.function;
		}
		if (entry->place.file && entry->place.file != last.file)
			TRY(put_name(callgrind, "fi", SPACE_FILE, last.file = entry->place.file));
		if (entry->callee) {
			TRY(put_function(callgrind, entry->callee, true));
			fprintf(export->out, "calls=1 %u\n",
				(uint32_t)model_function(export->model, entry->callee)->line);
		}
		fprintf(export->out, "%u", entry->place.line);
		put_costs(export, &callgrind->costs.items[order[i] * export->measures.count]);
	}
	return NULL;
}

/* The name of an event is one word of letters and digits. */
static void put_event(struct export *export, const struct measure *measure)
{
	const char *name = export_text(export, measure->name);
	fputs(isalpha((unsigned char)*name) ? "" : "e", export->out);
	for (; *name; name++)
		fputc(isalnum((unsigned char)*name) ? *name : '_', export->out);
	fputs(measure->is_time ? "_ns" : "", export->out);
}

static struct err *write_callgrind(struct export *export)
{
	AUTO(callgrind_deinit)
	struct callgrind callgrind = { .export = export,
				       .tree = { .model = export->model, .detail = CALLTREE_LINES },
				       .unknown = export_name(export, "???"),
				       .root = export_name(export, "[all]") };
	for (size_t i = 0; i < export->measures.count; i++)
		TRY(add_measure(&callgrind, i));
	FILE *out = export->out;
	fprintf(out,
		"# callgrind format\nversion: 1\ncreator: warpline " WARPLINE_VERSION "\ncmd: %s\n"
		"desc: Calls: not counted; each caller stands as one call\npositions: line\n",
		export_text(export, export->title));
	VEC_FOR(measure, &export->measures) {
		fputs("event: ", out);
		put_event(export, measure);
		fprintf(out, " : %s%s\n", export_text(export, measure->name),
			measure->is_time ? " time in nanoseconds" : "");
	}
	fputs("events:", out);
	VEC_FOR(measure, &export->measures) {
		fputc(' ', out);
		put_event(export, measure);
	}
	fputs("\nsummary:", out);
	put_costs(export, callgrind.totals.items);
	TRY(put_entries(&callgrind));
	fputs("\ntotals:", out);
	put_costs(export, callgrind.totals.items);
	return NULL;
}

const struct export_format export_callgrind = { "callgrind", .write = write_callgrind };
