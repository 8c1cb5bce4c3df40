/* Far more of the program's own threads ready to run than it has cores. */
#include "analysis/findings.h"
#include "base/clock.h"

/* Switching threads at every time slice, and refilling caches, costs about this much. */
enum { SWITCHING_PERCENT = 1 };

static bool spans_hosts(const struct model *model)
{
	for (size_t id = 2; id < model->processes.count; id++)
		if (model->processes.items[id].host != model->processes.items[1].host)
			return true;
	return false;
}

struct err *find_oversubscription(struct summary *summary)
{
	const struct model *model = summary->model;
	const struct waiting *waiting = &summary->waiting;
	int64_t cores = model_fact_number(model, FACT_CPU_COUNT),
		cpu_ns = summary->weights.all_cpu_ns;
	int64_t ready_ns = cpu_ns;
	VEC_FOR(thread, &waiting->threads)
		ready_ns += thread->runnable_ns;
	/* Other programs can delay threads too, but cannot make more of them ready at once. */
	double ready = (double)ready_ns / (double)MAX(summary->split.wall_ns, 1);
	if (!waiting->has_runnable || cores <= 0 || cpu_ns < 100 * NS_PER_MS ||
	    ready < 1.5 * (double)cores || ready < (double)cores + 1 || spans_hosts(model))
		return NULL;

	int64_t spun_ns = 0;
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++)
		spun_ns += summary->traits[id].is_spinning || summary->traits[id].mpi_entry
				   ? summary->weights.cpu_ns[id]
				   : 0;
	struct finding finding = {
		.kind = "oversubscription",
		.title = arena_printf(
			&summary->arena,
			"Oversubscription: %.0f threads are ready to run on average, for %d %s",
			ready, (int)cores, cores == 1 ? "core" : "cores"),
		.advice = "They take turns, which costs switches and cache, and delays every "
			  "thread that "
			  "waits for another. Use one busy thread for each core.",
		.gain_ns = (spun_ns + cpu_ns / 100 * SWITCHING_PERCENT) / cores,
		.place = waiting->creator,
	};
	if (!finding.place.function && summary->functions.count) {
		const struct tally_row *hottest = summary->functions.items;
		finding.place = (struct place){ hottest->routine, hottest->file, hottest->line };
	}
	/* However small the gain, it distorts every other time in the report, so it is always
	 * shown. */
	return finding.title ? vec_push(&summary->findings, finding) : err_no_memory();
}
