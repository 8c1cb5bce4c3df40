#include "analysis/waits/waiting.h"

const struct place *waiting_place(const struct model *model, const struct stack_traits *traits,
				  int64_t stack)
{
	if (!stack || traits[stack].own)
		return traits[stack].own;
	int64_t at = traits[stack].python_stack ? traits[stack].python_stack : stack;
	return stack_leaf(model, traits[at].outside_plumbing ? traits[at].outside_plumbing : stack);
}

uint64_t waiting_place_key(const struct model *model, const struct place *place)
{
	return place ? (hash_u64(model_routine(model, place->function)) +
			map_key_pair(place->file, place->line)) |
			       UINT64_C(1) << 63
		     : 0;
}

static struct err *load_waits(struct model *model, struct waiting *waiting)
{
	AUTO(wait_scan_deinit) struct wait_scan scan = { .model = model };
	for (const struct wait *wait; (wait = wait_scan_next(&scan));) {
		ptrdiff_t thread = waiting_thread(model, wait->track);
		if (thread < 0)
			continue;
		waiting->threads.items[thread].cause_ns[wait->cause] += wait->time_ns;
		TRY(vec_push(&waiting->waits, *wait));
	}
	return TAKE(scan.rows.err);
}

/* Without `traits`, this and load_totals() only add up the time without a core. */
static struct err *load_spans(struct model *model, const struct stack_traits *traits,
			      struct waiting *waiting)
{
	int64_t start = model_find_text(model, WAKE_START);
	uint64_t most = 0;
	AUTO(map_deinit) struct map starts = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_process(model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_WAITS;
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (span->kind == SPAN_RUNNABLE && waiting_thread(model, span->track) >= 0) {
			int64_t end_ns = span->time_ns + span->duration_ns;
			if (traits)
				TRY(intervals_add(&waiting->runnable, span->time_ns, end_ns));
			waiting->threads.items[waiting_thread(model, span->track)].runnable_ns +=
				intervals_overlap_ns(&model->window, span->time_ns, end_ns);
		} else if (traits && span->kind == SPAN_WAKE && span->name == start &&
			   span->stack) {
			const struct place *place = waiting_place(model, traits, span->stack);
			uint64_t key = waiting_place_key(model, place);
			TRY(map_add(&starts, key, 1));
			if (map_get(&starts, key) > most) {
				most = map_get(&starts, key);
				waiting->creator = *place;
			}
		}
	}
	intervals_settle(&waiting->runnable);
	return TAKE(scan.err);
}

struct tenures {
	struct map by_place, most; /* time, by object and place; and by object */
};

static void tenures_deinit(struct tenures *tenures)
{
	map_deinit(&tenures->by_place);
	map_deinit(&tenures->most);
}

static struct err *add_tenure(const struct model *model, const struct place *place,
			      const struct total_row *row, struct tenures *tenures,
			      struct waiting *waiting)
{
	uint64_t key = waiting_place_key(model, place) + hash_u64(row->subject);
	TRY(map_add(&tenures->by_place, key, row->value));
	if (map_get(&tenures->by_place, key) <= map_get(&tenures->most, row->subject))
		return NULL;
	TRY(map_put(&tenures->most, row->subject, map_get(&tenures->by_place, key)));
	return map_put_pointer(&waiting->holders, row->subject, place);
}

/* A holder may be in another process, and lets go only at the end of the wait. */
static struct err *load_totals(struct model *model, const struct stack_traits *traits,
			       struct waiting *waiting)
{
	int64_t held = model_find_text(model, TOTAL_HELD_NS);
	int64_t measures[] = { model_find_text(model, TOTAL_PREEMPTED_NS),
			       model_find_text(model, TOTAL_QUEUED_NS) };
	AUTO(tenures_deinit) struct tenures tenures = { 0 };
	AUTO(vec_deinit) VEC(int64_t) sums_ns = { 0 };
	TRY(vec_resize(&sums_ns, 2 * model->threads.count));
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_TOTALS);
	for (const struct total_row *row; (row = scan_next(&scan));) {
		if (!row->metric || row->value <= 0)
			continue;
		if (traits && row->metric == held && row->stack && row->subject)
			TRY(add_tenure(model, waiting_place(model, traits, row->stack), row,
				       &tenures, waiting));
		if (row->metric != measures[0] && row->metric != measures[1])
			continue;
		ptrdiff_t thread = waiting_thread(model, row->track);
		int64_t length_ns = MAX(row->value, TOTAL_PERIOD_NS);
		double part = (double)intervals_overlap_ns(&model->window, row->time_ns - length_ns,
							   row->time_ns) /
			      (double)MAX(MIN(length_ns, row->time_ns), 1);
		if (thread >= 0 && model_selects(model, model_track_process(model, row->track)))
			sums_ns.items[2 * thread + (row->metric == measures[1])] +=
				model->is_narrowed_in_time
					? (int64_t)((double)row->value * MIN(part, 1))
					: row->value;
	}
	VEC_FOR(thread, &waiting->threads) {
		const int64_t *pair = &sums_ns.items[2 * (thread - waiting->threads.items)];
		int64_t more_ns = MAX(MAX(pair[0], pair[1]) - thread->runnable_ns, 0);
		thread->runnable_ns += more_ns;
		waiting->unplaced_runnable_ns += more_ns;
	}
	return TAKE(scan.err);
}

struct err *waiting_sum_runnable(struct model *model, struct waiting *waiting)
{
	TRY(vec_resize(&waiting->threads, model->threads.count));
	if (!model_fact(model, FACT_WAITS))
		return NULL;
	TRY(load_spans(model, NULL, waiting));
	return load_totals(model, NULL, waiting);
}

struct err *waiting_load(struct model *model, const struct stack_traits *traits,
			 struct waiting *waiting)
{
	*waiting = (struct waiting){ .is_measured = model_fact(model, FACT_WAITS) != NULL,
				     .has_runnable = model_fact(model, FACT_RUNNABLE) != NULL };
	TRY(vec_resize(&waiting->threads, model->threads.count));
	if (!waiting->is_measured)
		return NULL;
	TRY(load_waits(model, waiting));
	TRY(load_spans(model, traits, waiting));
	return load_totals(model, traits, waiting);
}

struct row_maker {
	struct intervals stalled[WAIT_CAUSES];
	struct map positions, objects, most; /* of rows; time by row and object; its most by row */
};

static void row_maker_deinit(struct row_maker *maker)
{
	for (size_t i = 0; i < WAIT_CAUSES; i++)
		vec_deinit(&maker->stalled[i]);
	map_deinit(&maker->positions);
	map_deinit(&maker->objects);
	map_deinit(&maker->most);
}

static struct err *add_to_row(const struct model *model, const struct place *place,
			      const struct wait *wait, struct row_maker *maker,
			      struct waiting *waiting)
{
	uint64_t key = waiting_row_key(model, place, wait->cause);
	if (!map_get(&maker->positions, key)) {
		TRY(vec_push(&waiting->rows,
			     (struct wait_row){ wait->cause,
						.place = place ? *place : (struct place){ 0 } }));
		TRY(map_put(&maker->positions, key, waiting->rows.count));
	}
	size_t position = map_get(&maker->positions, key);
	struct wait_row *row = &waiting->rows.items[position - 1];
	row->time_ns += wait->time_ns;
	row->count += wait->count;
	if (wait->is_folded) {
		row->folded_ns += wait->time_ns;
	} else {
		row->stalled_ns += intervals_overlap_ns(&maker->stalled[wait->cause],
							wait->start_ns, wait->end_ns);
		if (wait->time_ns > row->longest.end_ns - row->longest.start_ns)
			row->longest =
				(struct interval){ wait->start_ns, wait->start_ns + wait->time_ns };
	}
	if (!wait->object || !wait->time_ns)
		return NULL;
	row->has_more_objects |= row->object && row->object != wait->object;
	uint64_t pair = map_key_pair(position, wait->object);
	TRY(map_add(&maker->objects, pair, wait->time_ns));
	if (map_get(&maker->objects, pair) <= map_get(&maker->most, position))
		return NULL;
	row->object = wait->object;
	return map_put(&maker->most, position, map_get(&maker->objects, pair));
}

static int compare_rows(const void *left, const void *right)
{
	const struct wait_row *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(b->time_ns, a->time_ns)
					: COMPARE(a->longest.start_ns, b->longest.start_ns);
}

struct err *waiting_explain(const struct model *model, const struct stack_traits *traits,
			    const struct split *split, struct waiting *waiting)
{
	if (!waiting->is_measured)
		return NULL;
	AUTO(row_maker_deinit) struct row_maker maker = { 0 };
	TRY(waiting_find_stalls(model, split, waiting, maker.stalled));
	VEC_FOR(wait, &waiting->waits)
		TRY(add_to_row(model, waiting_place(model, traits, wait->stack), wait, &maker,
			       waiting));
	VEC_FOR(row, &waiting->rows) {
		const struct place *holder = map_get_pointer(&waiting->holders, row->object);
		if (holder && row->cause == WAIT_LOCK)
			row->holder = *holder;
	}
	vec_sort(&waiting->rows, compare_rows);
	return NULL;
}

void waiting_deinit(struct waiting *waiting)
{
	vec_deinit(&waiting->waits);
	vec_deinit(&waiting->threads);
	vec_deinit(&waiting->runnable);
	vec_deinit(&waiting->rows);
	map_deinit(&waiting->holders);
}
