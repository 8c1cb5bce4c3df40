/* Folded stacks, as flame graph tools read them: "root;caller;leaf WEIGHT". */
#include <inttypes.h>

#include "export/calltree.h"
#include "export/weights.h"
#include "present/json.h"

static void put_line(struct export *export, const struct calltree *tree, int64_t weight)
{
	for (size_t i = tree->path.count; i--;) {
		const char *name =
			export_text(export, calltree_place(tree, tree->path.items[i])->function);
		/* The format has no way to quote its separator, which Rust's array types use. */
		while (*(name += fwrite(name, 1, strcspn(name, ";"), export->out)) == ';') {
			fputc(':', export->out);
			name++;
		}
		fputc(i ? ';' : ' ', export->out);
	}
	fprintf(export->out, "%" PRId64 "\n", weight);
}

static json_t *line_json(const struct export *export, const struct calltree *tree, int64_t weight)
{
	json_t *names = json_array();
	for (size_t i = tree->path.count; i--;)
		json_push(&names, text_json(model_text(
					  export->model,
					  calltree_place(tree, tree->path.items[i])->function)));
	const char *key = export->measures.items->metric < METRIC_ANY ? "weight_ns" : "count";
	return json_pack("{so sI}", "stack", names, key, (json_int_t)weight);
}

static struct err *write_folded(struct export *export)
{
	AUTO(vec_deinit) struct stack_sums sums = { 0 };
	AUTO(vec_deinit) VEC(int64_t) weights = { 0 }; /* by node */
	AUTO(calltree_deinit)
	struct calltree tree = { .model = export->model, .detail = CALLTREE_NAMES };
	TRY(weights_by_stack(export, export->measures.items, &sums));
	for (uint32_t stack = 1; stack < sums.count; stack++) {
		uint32_t node = 0;
		TRY(calltree_find(&tree, stack, &node));
		TRY(vec_resize(&weights, pool_count(&tree.nodes) + 1));
		weights.items[node] += sums.items[stack];
	}
	json_auto_t *document = export->as_json ? json_array() : NULL;
	for (uint32_t node = 1; node < weights.count; node++) {
		if (weights.items[node] <= 0)
			continue;
		TRY(calltree_trace(&tree, node));
		if (export->as_json)
			json_push(&document, line_json(export, &tree, weights.items[node]));
		else
			put_line(export, &tree, weights.items[node]);
	}
	return export->as_json ? json_put(export->out, TAKE(document)) : NULL;
}

const struct export_format export_folded = { "folded", .has_json = true, .write = write_folded };
