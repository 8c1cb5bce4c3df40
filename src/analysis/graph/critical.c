#include "analysis/graph/critical.h"

#include <stdarg.h>
#include <stdio.h>

#include "analysis/gpu/launches.h"
#include "base/mem.h"
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "format/wait_keys.h"

enum { DOUBT_PERCENT = 10 };

/*
 * Off the critical path, a wait that timed out or has no known waker is a helper thread's idle
 * time. If it kept its length, every run would be predicted to take as long as that thread lived.
 */
static struct err *loosen_idle_waits(struct critical *critical)
{
	struct graph *graph = &critical->graph;
	AUTO(mem_release) bool *is_critical = mem_alloc(graph->points.count, sizeof(bool));
	if (!is_critical)
		return err_no_memory();
	VEC_FOR(piece, &critical->pieces)
		is_critical[piece->point] = true;
	for (uint32_t i = 1; i < graph->points.count; i++)
		if (!is_critical[i] && graph->points.items[i].stretch == STRETCH_WAIT &&
		    piece_lacks_cause(graph, &(struct piece){ .point = i }))
			graph->points.items[i].own_ns = 0;
	return NULL;
}

struct err *critical_new(struct model *model, const struct stack_traits *traits,
			 struct critical **critical_out)
{
	struct critical *critical = *critical_out = mem_alloc(1, sizeof(*critical));
	if (!critical)
		return err_no_memory();
	struct graph *graph = &critical->graph;
	TRY(graph_make(model, traits, graph));
	TRY(path_trace(graph, graph_end(graph), 0, &critical->pieces));
	TRY(path_charge(graph, &critical->pieces, &model->window, &critical->path));
	AUTO(vec_deinit) struct pieces gaps = { 0 };
	TRY(path_trace_gpu_gaps(graph, &gaps));
	TRY(path_charge(graph, &gaps, &model->window, &critical->gpu_gaps));
	TRY(loosen_idle_waits(critical));
	TRY(change_init(&critical->change, graph));
	critical->baseline_ns = change_predict(&critical->change);
	return NULL;
}

void critical_free(struct critical *critical)
{
	if (!critical)
		return;
	graph_deinit(&critical->graph);
	vec_deinit(&critical->pieces);
	vec_deinit(&critical->path);
	vec_deinit(&critical->gpu_gaps);
	change_deinit(&critical->change);
	mem_free(critical);
}

int64_t critical_take_gain(struct critical *critical)
{
	int64_t gain_ns = critical->baseline_ns - change_predict(&critical->change);
	change_reset(&critical->change);
	return gain_ns;
}

static bool is_running(enum stretch stretch)
{
	return stretch == STRETCH_CODE || stretch == STRETCH_CALL;
}

/* Samples can claim more time than their thread ran, and the graph more than was sampled. */
bool critical_has_sidelines(const struct critical *critical, const struct weights *weights)
{
	const struct graph *graph = &critical->graph;
	double ran_ns = 0, path_ns = 0;
	VEC_FOR(point, &graph->points)
		if (is_running(point->stretch) || point->stretch == STRETCH_MPI)
			ran_ns += (double)intervals_overlap_ns(&graph->model->window,
							       point[-1].time_ns, point->time_ns);
	double aside_ns = MIN(ran_ns, (double)(weights->all_cpu_ns - weights->not_sampled_ns));
	VEC_FOR(charge, &critical->path) {
		aside_ns -= is_running(charge->stretch) ? (double)charge->time_ns : 0;
		path_ns += charge->stretch == STRETCH_RUNNABLE ? 0 : (double)charge->time_ns;
	}
	return graph->model->threads.count > 1 && aside_ns > path_ns / 5;
}

bool critical_is_known(const struct model *model)
{
	return model_fact(model, FACT_WAITS) &&
	       strcmp(model_fact_text(model, FACT_MPI_MODE), "summary") != 0;
}

PRINTF_LIKE(3)
static void add_doubt(struct doubts *doubts, const char *kind, const char *format, ...)
{
	struct doubt *doubt = &doubts->items[doubts->count++];
	doubt->kind = kind;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(doubt->text, sizeof(doubt->text), format, arguments);
	va_end(arguments);
}

struct doubts critical_doubts(const struct critical *critical)
{
	const struct graph *graph = &critical->graph;
	const struct model *model = graph->model;
	double all_ns = 1, no_core_ns = 0, no_cause_ns = 0;
	VEC_FOR(charge, &critical->path) {
		all_ns += (double)charge->time_ns;
		no_core_ns += charge->stretch == STRETCH_RUNNABLE || charge->was_woken
				      ? (double)charge->time_ns
				      : 0;
		no_cause_ns += charge_lacks_cause(graph, charge) ? (double)charge->time_ns : 0;
	}
	struct doubts doubts = { 0 };
	if (!critical_is_known(model) && model->threads.count > 1)
		add_doubt(&doubts, "no_links",
			  "the recording does not say which thread or rank waited for which");
	if (100 * no_core_ns / all_ns >= DOUBT_PERCENT)
		add_doubt(&doubts, "oversubscribed",
			  "for %.0f%% of the critical path a thread waited for a core, which any "
			  "change moves",
			  100 * no_core_ns / all_ns);
	if (100 * no_cause_ns / all_ns >= DOUBT_PERCENT && model_fact(model, FACT_SAMPLER))
		add_doubt(&doubts, "missing_links",
			  "%.0f%% of the critical path is waiting with no known waker, and is "
			  "taken to stay as it is",
			  100 * no_cause_ns / all_ns);
	if (100 * (double)graph->hidden_work_ns / all_ns >= DOUBT_PERCENT)
		add_doubt(&doubts, "overlapping_work",
			  "kernels of one stream ran side by side, as in a graph, and only the "
			  "longest is followed");
	if (gpu_has_replays(model))
		add_doubt(&doubts, "replays",
			  "replays for --gpu=counters changed what ran beside what");
	if (!model->is_complete || model->lost_events)
		add_doubt(&doubts, "incomplete", "the recording %s",
			  model->is_complete  ? "lost events"
			  : model->is_growing ? "is still being made"
					      : "is incomplete");
	return doubts;
}
