/* Small kernels that could run side by side, but for the legacy default stream. */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/findings.h"
#include "analysis/graph/sites.h"
#include "format/gpu_metrics.h"
#include "format/keys.h"

struct streams {
	const struct graph *graph;
	struct map defaults;	    /* by process and stream */
	struct map multiprocessors; /* by device */
};

static void streams_deinit(struct streams *streams)
{
	map_deinit(&streams->defaults);
	map_deinit(&streams->multiprocessors);
}

static const struct track_row *track_of(const struct graph *graph, const struct step *work)
{
	return model_track(graph->model, graph->lanes.items[work->lane].track);
}

static bool is_on_default(const struct streams *streams, const struct step *work)
{
	const struct track_row *track = track_of(streams->graph, work);
	return map_get(&streams->defaults, map_key_pair(track->process, track->stream));
}

/* A copy, or a kernel that leaves half of the GPU free. */
static bool leaves_room(const struct streams *streams, const struct step *work)
{
	static const char *const sides[] = { ATTRIBUTE_GRID_X, ATTRIBUTE_GRID_Y, ATTRIBUTE_GRID_Z };
	double blocks = 1;
	for (size_t i = 0; i < COUNT_OF(sides); i++) {
		const struct attribute_row *row =
			model_attribute(streams->graph->model, work->attributes, sides[i]);
		blocks *= row ? (double)row->number : 1e9;
	}
	return work->kind == SPAN_COPY ||
	       2 * blocks <= (double)map_get(&streams->multiprocessors,
					     track_of(streams->graph, work)->device);
}

static bool could_overlap(const struct streams *streams, const struct step *a, const struct step *b)
{
	return (is_on_default(streams, a) || is_on_default(streams, b)) &&
	       (a->kind == SPAN_KERNEL || b->kind == SPAN_KERNEL) &&
	       (a->kind == SPAN_COPY || b->kind == SPAN_COPY ||
		(leaves_room(streams, a) && leaves_room(streams, b)));
}

static struct err *read_facts(struct streams *streams)
{
	const struct model *model = streams->graph->model;
	int64_t key = model_find_text(model, FACT_DEFAULT_STREAM);
	VEC_FOR(fact, &model->facts)
		if (key && fact->key == key)
			TRY(map_put(&streams->defaults, map_key_pair(fact->process, fact->number),
				    1));
	VEC_FOR(lane, &streams->graph->lanes) {
		int64_t device = model_track(model, lane->track)->device;
		if (!device || map_get(&streams->multiprocessors, device))
			continue;
		char name[64];
		snprintf(name, sizeof(name), FACT_GPU "%" PRId64 "." GPU_FACT_MULTIPROCESSORS,
			 device - 1);
		TRY(map_put(&streams->multiprocessors, device,
			    MAX(model_fact_number(model, name), 1)));
	}
	return NULL;
}

/* Lets the work after `number` go ahead; gives the work on the default stream that was in the way.
 */
static const struct step *set_free(const struct streams *streams, struct change *change,
				   uint32_t number)
{
	const struct graph *graph = streams->graph;
	const struct step *work = graph_step(graph, number),
			  *before = graph_step(graph, number - 1), *culprit = NULL;
	uint32_t thread = graph->steps.items[work->launcher].lane,
		 thread_before = graph->steps.items[before->launcher].lane;
	if (thread && thread_before && thread != thread_before &&
	    could_overlap(streams, work, before)) {
		change->is_unchained[number] = true;
		culprit = work;
	}
	for (uint32_t i = graph->points.items[number].first_edge;
	     i < graph_edges_end(graph, number); i++) {
		const struct step *rival = graph_step(graph, graph->edges.items[i].from);
		if (graph->edges.items[i].kind == EDGE_DEVICE &&
		    could_overlap(streams, work, rival)) {
			change->is_cut[i] = true;
			culprit = is_on_default(streams, work) ? work : rival;
		}
	}
	return culprit;
}

struct err *find_default_stream(struct summary *summary)
{
	const struct graph *graph = &summary->critical->graph;
	AUTO(streams_deinit) struct streams streams = { .graph = graph };
	TRY(read_facts(&streams));
	const struct step *longest = NULL;
	for (uint32_t number = 1; streams.defaults.count && number < graph->points.count;
	     number++) {
		const struct step *culprit =
			graph->points.items[number].stretch == STRETCH_QUEUED
				? set_free(&streams, &summary->critical->change, number)
				: NULL;
		if (culprit && (!longest || culprit->end_ns - culprit->start_ns >
						    longest->end_ns - longest->start_ns))
			longest = culprit;
	}
	if (!longest)
		return NULL;
	return findings_add_changed(
		summary,
		(struct finding){
			.kind = "default_stream",
			.title = "Work on the default stream waits for other work that could run "
				 "beside it",
			.advice = "The default stream waits for every other, and all threads share "
				  "it. Name a "
				  "stream here, or build with nvcc --default-stream per-thread.",
			.gain_is_bound = true,
			.place = blame_place(graph, longest->stack),
			.time = { longest->start_ns, longest->end_ns },
		});
}
