#include "analysis/graph/whatif.h"

#include <math.h>
#include <stdio.h>

#include "format/keys.h"

/* With fewer samples, a function's time is uncertain by a tenth or more. */
enum { FEW_SAMPLES = 100 };

/* What the wish's subject takes is what would go if it took no time. */
static struct err *measure(struct critical *critical, struct wish *wish)
{
	const struct graph *graph = &critical->graph;
	struct change *change = &critical->change;
	TRY(wish_apply(wish, 0, change));
	change_scale_mixes(change);
	double time_ns = 0, path_ns = 0;
	for (uint32_t i = 1; i < graph->points.count; i++) {
		const struct point *point = &graph->points.items[i];
		time_ns += (double)point->own_ns *
			   fmax(point->undisturbed - change_scale_at(change, i), 0);
	}
	VEC_FOR(piece, &critical->pieces)
		path_ns += (double)(piece->end_ns - piece->start_ns) *
			   fmax(graph->points.items[piece->point].undisturbed -
					change_scale_at(change, piece->point),
				0);
	wish->time_ns = (int64_t)fmin(fmax(time_ns, path_ns), 1e18);
	wish->path_ns = (int64_t)fmin(path_ns, 1e18);
	change_reset(change);
	return NULL;
}

static struct err *find_next(struct critical *critical, struct blame_row *row_out)
{
	AUTO(vec_deinit) struct pieces pieces = { 0 };
	AUTO(vec_deinit) struct charges charges = { 0 };
	AUTO(vec_deinit) struct blame_rows rows = { 0 };
	TRY(change_trace(&critical->change, &pieces));
	TRY(path_charge(&critical->graph, &pieces, &critical->graph.model->window, &charges));
	TRY(blame_make(&critical->graph, &charges, BLAME_FUNCTION, &rows));
	*row_out = rows.count ? rows.items[0] : (struct blame_row){ 0 };
	return NULL;
}

static void doubt_samples(const struct model *model, const struct wish *wish, struct doubts *doubts)
{
	int64_t hz = model_fact_number(model, FACT_SAMPLER);
	bool is_sampled = strcmp(wish->sort, "function") == 0 || strcmp(wish->sort, "line") == 0;
	if (!is_sampled || hz <= 0 || (double)wish->time_ns * (double)hz >= FEW_SAMPLES * 1e9 ||
	    wish->path_ns < intervals_total_ns(&model->window) / 20 || doubts->count == MAX_DOUBTS)
		return;
	struct doubt *doubt = &doubts->items[doubts->count++];
	doubt->kind = "few_samples";
	snprintf(doubt->text, sizeof(doubt->text),
		 "the %s has under %d samples; record a longer run, or raise -F", wish->sort,
		 FEW_SAMPLES);
}

struct err *whatif_predict(struct critical *critical, struct wish *wishes, size_t count,
			   struct prediction *prediction_out)
{
	const struct model *model = critical->graph.model;
	struct prediction prediction = { .wall_ns = intervals_total_ns(&model->window),
					 .doubts = critical_doubts(critical) };
	double hoped_ns = 0;
	for (struct wish *wish = wishes; wish < wishes + count; wish++) {
		TRY(measure(critical, wish));
		doubt_samples(model, wish, &prediction.doubts);
		if (wish->kind == WISH_SPEEDUP)
			hoped_ns += (double)wish->path_ns * (1 - 1 / wish->factor);
	}
	for (struct wish *wish = wishes; wish < wishes + count; wish++)
		TRY(wish_apply(wish, (float)(1 / wish->factor), &critical->change));
	int64_t gain_ns = critical->baseline_ns - change_predict(&critical->change);
	prediction.overhead_ns =
		MIN(MAX(model->wall_ns - critical->baseline_ns, 0), prediction.wall_ns);
	prediction.predicted_ns = MAX(prediction.wall_ns - prediction.overhead_ns - gain_ns, 0);
	prediction.changes_path = hoped_ns - (double)gain_ns > (double)prediction.wall_ns / 50;
	TRY(find_next(critical, &prediction.next));
	change_reset(&critical->change);
	*prediction_out = prediction;
	return NULL;
}
