#include "analysis/graph/path.h"

#include "analysis/gpu/launches.h"

struct err *path_trace(const struct graph *graph, uint32_t number, int64_t since_ns,
		       struct pieces *pieces)
{
	for (uint32_t from; number && graph->points.items[number].time_ns > since_ns;
	     number = from) {
		const struct point *point = &graph->points.items[number];
		from = point->binding ? graph->edges.items[point->binding - 1].from
		       : point->stretch == STRETCH_NONE ? 0
							: number - 1;
		int64_t start_ns = MAX(graph->points.items[from].time_ns, since_ns);
		/* Work is on its way only once its call has returned, which can take long. */
		const struct step *call = &graph->steps.items[graph_step(graph, number)->launcher];
		bool is_launched = point->stretch == STRETCH_QUEUED && !call->is_nested &&
				   from + 1 == call->point;
		int64_t middle_ns =
			is_launched ? MAX(MIN(call->end_ns, point->time_ns), start_ns) : start_ns;
		if (middle_ns < point->time_ns)
			TRY(vec_push(pieces, (struct piece){ middle_ns, point->time_ns, number }));
		if (start_ns < middle_ns)
			TRY(vec_push(pieces, (struct piece){ start_ns, middle_ns, call->point }));
	}
	return NULL;
}

struct work_start {
	int64_t time_ns;
	uint32_t point;
};

static int compare_starts(const void *left, const void *right)
{
	const struct work_start *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->point, b->point);
}

struct err *path_trace_gpu_gaps(const struct graph *graph, struct pieces *pieces)
{
	const struct model *model = graph->model;
	AUTO(vec_deinit) VEC(struct work_start) starts = { 0 };
	VEC_FOR(lane, &graph->lanes)
		for (uint32_t i = lane->first_point; lane->track && i <= lane->last_point; i++)
			if (graph->points.items[i].stretch == STRETCH_QUEUED)
				TRY(vec_push(&starts, (struct work_start){
							      graph->points.items[i].time_ns, i }));
	vec_sort(&starts, compare_starts);
	AUTO(map_deinit) struct map busy_until_ns = { 0 }; /* by host and device */
	VEC_FOR(start, &starts) {
		const struct point *point = &graph->points.items[start->point];
		int64_t track = graph->lanes.items[point->lane].track;
		const struct process_info *process = model_track_process(model, track);
		uint64_t device = map_key_pair(process->host, model_track(model, track)->device);
		int64_t since_ns = (int64_t)map_get(&busy_until_ns, device);
		if (model_selects(model, process))
			TRY(path_trace(graph, start->point, since_ns, pieces));
		TRY(map_put(&busy_until_ns, device, MAX(since_ns, point[1].time_ns)));
	}
	return NULL;
}

static struct charge describe(const struct graph *graph, uint32_t number, bool has_replays)
{
	const struct point *point = &graph->points.items[number];
	const struct step *step = graph_step(graph, number);
	return (struct charge){
		.stretch = point->stretch,
		.kind = step->kind,
		.stack = point->stack,
		.name = step->name,
		.function = step->function,
		.process = graph->lanes.items[point->lane].process,
		.was_woken = point->stretch == STRETCH_WAIT && graph_has_edges(graph, number),
		.is_replay = has_replays && !point->undisturbed && point->stretch != STRETCH_CODE,
	};
}

struct charger {
	struct pool keys;
	struct charges *charges;
};

static void charger_deinit(struct charger *charger)
{
	pool_deinit(&charger->keys);
}

static struct err *add(struct charger *charger, const struct charge *charge)
{
	uint32_t number = 0;
	TRY(pool_intern(&charger->keys, charge, offsetof(struct charge, time_ns), &number));
	if (number > charger->charges->count)
		return vec_push(charger->charges, *charge);
	struct charge *sum = &charger->charges->items[number - 1];
	sum->time_ns += charge->time_ns;
	if (charge->longest.end_ns - charge->longest.start_ns >
	    sum->longest.end_ns - sum->longest.start_ns)
		sum->longest = charge->longest;
	return NULL;
}

/* `mixed` has a mix in the place of its stack. Rounding loses no time. */
static struct err *add_mix(const struct graph *graph, struct charger *charger, struct charge mixed)
{
	const struct sample_mix *mix = &graph->mixes.items[mixed.stack];
	int64_t whole_ns = mixed.time_ns, given_ns = 0;
	double part = 0;
	for (uint32_t i = 0; i < mix->share_count; i++) {
		const struct mix_share *share = &graph->shares.items[mix->first_share + i];
		part += share->part;
		mixed.stack = share->stack;
		mixed.stretch = share->stack ? STRETCH_CODE : STRETCH_UNSEEN;
		mixed.time_ns =
			(i + 1 < mix->share_count ? (int64_t)((double)whole_ns * MIN(part, 1))
						  : whole_ns) -
			given_ns;
		given_ns += mixed.time_ns;
		TRY(add(charger, &mixed));
	}
	return NULL;
}

struct err *path_charge(const struct graph *graph, const struct pieces *pieces,
			const struct intervals *within, struct charges *charges)
{
	AUTO(vec_deinit) struct charges mixed = { 0 };
	AUTO(charger_deinit) struct charger plain = { .charges = charges };
	AUTO(charger_deinit) struct charger mixer = { .charges = &mixed };
	bool has_replays = gpu_has_replays(graph->model);
	VEC_FOR(piece, pieces) {
		struct charge charge = describe(graph, piece->point, has_replays);
		charge.time_ns = intervals_overlap_ns(within, piece->start_ns, piece->end_ns);
		charge.longest = (struct interval){ piece->start_ns, piece->end_ns };
		uint32_t mix =
			charge.stretch == STRETCH_CODE ? graph->points.items[piece->point].mix : 0;
		charge.stack = mix ? mix : charge.stack;
		if (charge.time_ns > 0)
			TRY(add(mix ? &mixer : &plain, &charge));
	}
	VEC_FOR(charge, &mixed)
		TRY(add_mix(graph, &plain, *charge));
	return NULL;
}

bool charge_lacks_cause(const struct graph *graph, const struct charge *charge)
{
	if (charge->stretch == STRETCH_CODE)
		return graph->traits[charge->stack].is_spinning;
	if (charge->stretch != STRETCH_WAIT || charge->was_woken)
		return charge->stretch == STRETCH_UNSEEN;
	return graph_cause_needs_waker(graph, charge->name);
}

bool piece_lacks_cause(const struct graph *graph, const struct piece *piece)
{
	struct charge charge = describe(graph, piece->point, false);
	return charge.stretch != STRETCH_CODE && charge_lacks_cause(graph, &charge);
}
