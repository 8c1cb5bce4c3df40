/* Copies between host and GPU that are pageable, small, or never beside a kernel. */
#include <inttypes.h>

#include "analysis/findings.h"
#include "analysis/graph/sites.h"
#include "format/keys.h"

enum { SMALL_BYTES = 64 << 10, LARGE_BYTES = 1 << 20, MANY_COPIES = 100, LEAST_ROUNDS = 4 };

/* Of a pageable copy's time, if the recording has no pinned copy to go by. An estimate. */
#define PINNED_SCALE 0.4

static bool crosses_bus(const struct graph *graph, const struct step *step)
{
	const struct attribute_row *row =
		step->kind == SPAN_COPY
			? model_attribute(graph->model, step->attributes, ATTRIBUTE_DIRECTION)
			: NULL;
	const char *direction = model_text(graph->model, row ? row->text : 0);
	return strcmp(direction, "HtoD") == 0 || strcmp(direction, "DtoH") == 0;
}

static bool has_pageable_side(const struct graph *graph, const struct step *step)
{
	return graph_is_pageable(graph, step, ATTRIBUTE_SOURCE) ||
	       graph_is_pageable(graph, step, ATTRIBUTE_DESTINATION);
}

static bool is_small(const struct graph *graph, const struct step *step)
{
	return crosses_bus(graph, step) && step->bytes < SMALL_BYTES && step->launcher;
}

static bool is_sizeable(const struct graph *graph, const struct step *step)
{
	return crosses_bus(graph, step) && step->bytes >= SMALL_BYTES;
}

static bool is_pageable(const struct graph *graph, const struct step *step)
{
	return is_sizeable(graph, step) && has_pageable_side(graph, step);
}

/* In bytes a nanosecond, from the whole run; 0 if it has no large pinned copy. */
static double best_pinned_rate(const struct graph *graph)
{
	double best = 0;
	VEC_FOR(step, &graph->steps)
		if (crosses_bus(graph, step) && step->bytes >= LARGE_BYTES &&
		    step->end_ns > step->start_ns && !has_pageable_side(graph, step))
			best = MAX(best,
				   (double)step->bytes / (double)(step->end_ns - step->start_ns));
	return best;
}

/* Their sum, with the place of the one that took most time. */
static struct err *sum_copies(const struct graph *graph, step_filter *is_wanted,
			      struct site *all_out)
{
	AUTO(vec_deinit) struct sites sites = { 0 };
	TRY(sites_find(graph, is_wanted, &sites));
	*all_out = sites.count ? sites.items[0] : (struct site){ 0 };
	for (size_t i = 1; i < sites.count; i++) {
		all_out->count += sites.items[i].count;
		all_out->time_ns += sites.items[i].time_ns;
		all_out->bytes += sites.items[i].bytes;
	}
	return NULL;
}

static void scale_copies(struct critical *critical, step_filter *is_wanted, double scale)
{
	VEC_FOR(step, &critical->graph.steps)
		if (is_wanted(&critical->graph, step))
			change_scale_work(&critical->change, step, (float)scale);
}

static struct err *find_pageable(struct summary *summary)
{
	struct site pageable;
	TRY(sum_copies(&summary->critical->graph, is_pageable, &pageable));

	if (pageable.time_ns <= 0)
		return NULL;
	double rate = (double)pageable.bytes / (double)pageable.time_ns;
	double pinned_rate = best_pinned_rate(&summary->critical->graph);
	double scale = pinned_rate > 0 ? rate / pinned_rate : PINNED_SCALE;
	scale_copies(summary->critical, is_pageable, MIN(MAX(scale, 0), 1));
	return findings_add_changed(
		summary,
		(struct finding){
			.kind = "pageable_copies",
			.title = arena_printf(
				&summary->arena, "%" PRId64 " %s pageable memory, at %.1f GB/s",
				pageable.count, pageable.count == 1 ? "copy uses" : "copies use",
				rate),
			.advice = "Allocate the host's buffer once with cudaHostAlloc, or pin it "
				  "with "
				  "cudaHostRegister. In PyTorch, use pin_memory=True.",
			.place = pageable.place,
			.time = pageable.longest,
		});
}

static struct err *find_small(struct summary *summary)
{
	const struct graph *graph = &summary->critical->graph;
	AUTO(vec_deinit) struct sites sites = { 0 };
	TRY(sites_find(graph, is_small, &sites));
	const struct site *site = sites.items;
	if (!sites.count || site->count < MANY_COPIES)
		return NULL;
	float *scales = summary->critical->change.by_point;
	VEC_FOR(step, &graph->steps)
		if (is_small(graph, step) && site_holds(graph, site, step))
			scales[step->point] = scales[step->point - 1] =
				scales[graph->steps.items[step->launcher].point] = 0;
	return findings_add_changed(
		summary,
		(struct finding){
			.kind = "small_copies",
			.title = arena_printf(&summary->arena,
					      "%" PRId64 " copies move only %" PRId64 " bytes each",
					      site->count, site->bytes / site->count),
			.advice = "Each has a fixed cost of microseconds. Gather the data in one "
				  "buffer and "
				  "copy it at once, or use cudaMemcpy2D for rows.",
			.gain_is_bound = true,
			.place = site->place,
			.time = site->longest,
		});
}

static struct err *find_overlap(struct summary *summary)
{
	struct site copies;
	TRY(sum_copies(&summary->critical->graph, is_sizeable, &copies));
	double kernels_ns = 0, copies_ns = 0;
	VEC_FOR(charge, &summary->critical->path) {
		bool is_work = charge->stretch == STRETCH_WORK;
		kernels_ns += is_work && charge->kind == SPAN_KERNEL ? (double)charge->time_ns : 0;
		copies_ns += is_work && charge->kind == SPAN_COPY ? (double)charge->time_ns : 0;
	}
	if (copies.count < LEAST_ROUNDS || copies_ns <= 0)
		return NULL;
	/* The first copy in and the last one out have nothing to hide behind. */
	double hidden = MIN(kernels_ns / copies_ns, 1 - 2.0 / (double)copies.count);
	scale_copies(summary->critical, is_sizeable, 1 - hidden);
	return findings_add_changed(
		summary, (struct finding){
				 .kind = "serial_copies",
				 .title = "Copies and kernels take turns, although the GPU can do "
					  "both at once",
				 .advice = "If the pieces are independent, give each one of two or "
					   "more streams, and "
					   "copy with cudaMemcpyAsync from pinned memory.",
				 .gain_is_bound = true,
				 .place = copies.place,
				 .time = copies.longest,
			 });
}

struct err *find_slow_copies(struct summary *summary)
{
	TRY(find_pageable(summary));
	TRY(find_small(summary));
	return find_overlap(summary);
}
