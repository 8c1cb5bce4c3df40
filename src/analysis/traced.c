#include "analysis/traced.h"

#include <string.h>

#include "format/keys.h"
#include "model/scan.h"

static int compare_totals(const void *left, const void *right)
{
	const struct traced_function *a = left, *b = right;
	return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
					  : strcmp(a->name, b->name);
}

static struct err *list_functions(const struct model *model, struct traced_functions *functions,
				  struct map *positions)
{
	int64_t key = model_find_text(model, FACT_TRACED);
	VEC_FOR(fact, &model->facts) {
		if (!key || fact->key != key || map_get(positions, fact->text))
			continue;
		struct traced_function function = { .name = model_text(model, fact->text),
						    .uses_uprobes =
							    fact->number == TRACED_BY_UPROBES,
						    .least_ns = INT64_MAX };
		function.cost_ns = model_fact_number(
			model, function.uses_uprobes ? FACT_UPROBE_COST_NS : FACT_HOOK_COST_NS);
		TRY(vec_push(functions, function));
		TRY(map_put(positions, fact->text, functions->count));
	}
	return NULL;
}

struct err *traced_sum(struct model *model, struct traced_functions *functions)
{
	AUTO(map_deinit) struct map positions = { 0 };
	TRY(list_functions(model, functions, &positions));
	if (!functions->count)
		return NULL;
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		size_t position = span->kind == SPAN_FUNCTION ? map_get(&positions, span->name) : 0;
		if (!position)
			continue;
		struct traced_function *function = &functions->items[position - 1];
		function->calls++;
		if (span->attributes &&
		    model_attribute(model, span->attributes, ATTRIBUTE_UNFINISHED)) {
			function->unfinished++;
			continue;
		}
		if (!span->attributes ||
		    !model_attribute(model, span->attributes, ATTRIBUTE_RECURSIVE))
			function->total_ns += span->duration_ns;
		function->sum_ns += span->duration_ns;
		function->least_ns = MIN(function->least_ns, span->duration_ns);
		function->most_ns = MAX(function->most_ns, span->duration_ns);
	}
	vec_sort(functions, compare_totals);
	return TAKE(scan.err);
}
