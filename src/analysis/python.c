#include "analysis/python.h"

#include "base/mem.h"
#include "format/keys.h"

enum { MIN_PERCENT = 10 };

struct err *python_tally_lines(const struct summary *summary, struct tally *tally)
{
	const struct model *model = summary->model;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) int64_t *cpu_ns = mem_alloc(count, sizeof(*cpu_ns));
	AUTO(mem_release) int64_t *gpu_ns = mem_alloc(count, sizeof(*gpu_ns));
	if (!cpu_ns || !gpu_ns)
		return err_no_memory();
	for (size_t id = 1; id < count; id++) {
		cpu_ns[summary->traits[id].python_stack] += summary->weights.cpu_ns[id];
		gpu_ns[summary->traits[id].python_stack] += summary->weights.gpu_ns[id];
	}
	const struct weights weights = { .cpu_ns = cpu_ns, .gpu_ns = gpu_ns };
	TRY(tally_make(model, &weights, TALLY_LINE, true, tally));
	size_t kept = 0;
	VEC_FOR(row, tally)
		if (python_is_function(model, row->routine))
			tally->items[kept++] = *row;
	tally->count = kept;
	return NULL;
}

bool python_matters(const struct summary *summary)
{
	int64_t cpu_ns = 0;
	for (uint32_t id = 1; id <= model_count(summary->model, TABLE_STACKS); id++)
		cpu_ns += summary->traits[id].python_stack ? summary->weights.cpu_ns[id] : 0;
	return cpu_ns > summary->weights.all_cpu_ns / 100 * MIN_PERCENT;
}

struct err *python_add_remark(struct summary *summary)
{
	const struct model *model = summary->model;
	if (model_fact(model, FACT_PYTHON_OFF))
		return NULL;
	VEC_FOR(remark, &summary->remarks)
		if (strcmp(remark->subject, "Python frames") == 0)
			return NULL;
	int64_t bare_ns = 0;
	VEC_FOR(row, &summary->functions) {
		const char *name = model_function_name(model, row->routine);
		if (python_is_function(model, row->routine))
			return NULL;
		if (strcmp(name, "_PyEval_EvalFrameDefault") == 0 ||
		    strcmp(name, "PyEval_EvalFrameEx") == 0)
			bare_ns = MAX(bare_ns, row->total_ns);
	}
	if (bare_ns <= summary->weights.all_cpu_ns / 100 * MIN_PERCENT)
		return NULL;
	return vec_push(&summary->remarks,
			(struct remark){ NOTE_NOT_MEASURED, "Python frames",
					 "the agent was not in the process, or found no "
					 "interpreter that it supports",
					 "start CPython 3.11 to 3.13 under warpline" });
}
