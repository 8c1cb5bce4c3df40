/* One function that holds up a run of several threads or processes, for any other reason. */
#include "analysis/findings.h"
#include "analysis/graph/culprit.h"

enum { ON_PATH_PERCENT = 60, EXPLAINED_PERCENT = 25 };

/* The user's function with most CPU time, if it is hardly on the critical path; else 0. */
static uint32_t hot_in_vain(const struct summary *summary)
{
	const struct tally_row *hottest = summary->functions.items;
	if (!summary->functions.count || !hottest->file)
		return 0;
	int64_t path_ns = 0;
	VEC_FOR(charge, &summary->critical->path)
		if (charge->stretch == STRETCH_CODE && charge->stack &&
		    model_routine(summary->model,
				  stack_leaf(summary->model, charge->stack)->function) ==
			    hottest->routine)
			path_ns += charge->time_ns;
	return path_ns < hottest->self_ns / 10 ? hottest->routine : 0;
}

struct err *find_bottleneck(struct summary *summary)
{
	if (!summary_has_path(summary) || summary->split.gpu_use.end_ns ||
	    !critical_has_sidelines(summary->critical, &summary->weights))
		return NULL;
	struct culprit_function culprit;
	TRY(culprit_find(summary->critical, &summary->weights, &summary->model->window, &culprit));
	/* What all threads run is simply the work. */
	if (!culprit.line.kind || culprit.path_ns < culprit.cpu_ns / 100 * ON_PATH_PERCENT)
		return NULL;
	VEC_FOR(other, &summary->findings) {
		/* A serial phase in another function is only the end of the same long path. */
		bool is_same = model_routine(summary->model, other->place.function) ==
			       culprit.line.place.function;
		if (is_same || (strcmp(other->kind, "serial_phase") != 0 &&
				other->gain_ns > culprit.gain_ns / 100 * EXPLAINED_PERCENT))
			return NULL;
	}

	const char *name = model_function_name(summary->model, culprit.line.place.function);
	bool is_waiting = strcmp(culprit.line.kind, "wait") == 0;
	uint32_t hot = hot_in_vain(summary);
	return findings_add(
		summary,
		(struct finding){
			.kind = "bottleneck",
			.title = hot ? arena_printf(&summary->arena,
						    "%s() holds up the run; %s() uses more CPU, "
						    "but is off the critical path",
						    name, model_function_name(summary->model, hot))
				     : arena_printf(&summary->arena,
						    "%s() holds up the run, while other threads "
						    "have time to spare",
						    name),
			.advice = is_waiting ? "It mostly waits. Ask for more at once, or start "
					       "the requests earlier."
					     : "Make it faster, or share it with the other "
					       "threads. `warpline whatif` "
					       "shows what each factor would gain.",
			.gain_ns = culprit.gain_ns,
			.gain_is_bound = true,
			.place = culprit.line.place,
			.time = culprit.line.longest,
		});
}
