#include "analysis/findings.h"

struct err *findings_add(struct summary *summary, struct finding finding)
{
	if (!finding.title || !finding.advice)
		return err_no_memory();
	if (finding.gain_ns <= 0 ||
	    finding.gain_ns < summary->split.wall_ns / 100 * FINDING_MIN_PERCENT)
		return NULL;
	return vec_push(&summary->findings, finding);
}

static int compare_gains(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	return a->gain_ns != b->gain_ns ? COMPARE(b->gain_ns, a->gain_ns)
					: strcmp(a->kind, b->kind);
}

struct err *findings_make(struct summary *summary)
{
	static struct err *(*const finders[])(struct summary *) = {
		find_debug_build,
		find_idle_gpu,
		find_kernel_faults,
	};
	for (size_t i = 0; i < COUNT_OF(finders); i++)
		TRY(finders[i](summary));
	vec_sort(&summary->findings, compare_gains);
	return NULL;
}
