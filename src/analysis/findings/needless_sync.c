/* A line that waits for the GPU again and again, so that the two never work at the same time. */
#include <inttypes.h>

#include "analysis/findings.h"
#include "analysis/graph/sites.h"

enum { LEAST_COUNT = 10, MAX_SITES = 3 };

static bool is_sync(const struct graph *graph, const struct step *step)
{
	(void)graph;
	return step->kind == SPAN_SYNC || step_is_read_to_wait(step);
}

/* A tiny copy stands for the call that made it, which is where the time is. */
static const struct step *call_of(const struct graph *graph, const struct step *step)
{
	return step->kind == SPAN_COPY ? &graph->steps.items[step->launcher] : step;
}

static struct err *try_site(struct summary *summary, const struct site *site)
{
	const struct graph *graph = &summary->critical->graph;
	int64_t last_ns = 0, copies = 0;
	VEC_FOR(step, &graph->steps) {
		if (is_sync(graph, step) && site_holds(graph, site, step)) {
			last_ns = MAX(last_ns, call_of(graph, step)->start_ns);
			copies += step->kind == SPAN_COPY;
		}
	}
	bool reads_back = false;
	VEC_FOR(step, &graph->steps)
		reads_back =
			reads_back || (step->kind == SPAN_COPY && site_holds(graph, site, step));
	/* The last one stays: something must wait for the results. */
	VEC_FOR(step, &graph->steps)
		if (is_sync(graph, step) && site_holds(graph, site, step) &&
		    call_of(graph, step)->start_ns < last_ns)
			change_drop(&summary->critical->change, call_of(graph, step)->point);
	return findings_add_changed(
		summary,
		(struct finding){
			.kind = "needless_sync",
			.title =
				arena_printf(&summary->arena,
					     "The CPU waits for the GPU here %" PRId64
					     " times, and each time the GPU then waits for the CPU",
					     MAX(copies, site->count - copies)),
			.advice = reads_back
					  ? "It reads a value back. Keep the values on the GPU and "
					    "read them "
					    "after the loop, or only every so many rounds."
					  : "Work in one stream already runs in order. Wait once "
					    "after the "
					    "loop, or wait for an event of the round before.",
			.place = site->place,
			.time = site->longest,
		});
}

struct err *find_needless_sync(struct summary *summary)
{
	AUTO(vec_deinit) struct sites sites = { 0 };
	TRY(sites_find(&summary->critical->graph, is_sync, &sites));
	size_t tried = 0;
	VEC_FOR(site, &sites)
		if (site->count >= LEAST_COUNT && tried++ < MAX_SITES)
			TRY(try_site(summary, site));
	return NULL;
}
