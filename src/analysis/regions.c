#include "analysis/regions.h"

#include "base/mem.h"
#include "format/region_keys.h"
#include "model/scan.h"

/* The parallel regions that one thread opened from one stack. */
struct opening {
	int64_t track;
	struct region_times times;
};

struct maker {
	struct model *model;
	const struct stack_traits *traits;
	struct region_rows rows;
	struct pool keys;
	struct map fields;	       /* by metric: 1 + its position in `struct region_times` */
	struct map by_stack, by_frame; /* the number of a row that may queue work on a device */
	VEC(struct opening) openings;
	struct map openings_by_key; /* by track and stack */
	VEC(struct team_use) uses;  /* by process */
	struct map rank_times;	    /* for spreads_sum() */
};

static void maker_deinit(struct maker *maker)
{
	vec_deinit(&maker->rows);
	pool_deinit(&maker->keys);
	map_deinit(&maker->fields);
	map_deinit(&maker->by_stack);
	map_deinit(&maker->by_frame);
	vec_deinit(&maker->openings);
	map_deinit(&maker->openings_by_key);
	vec_deinit(&maker->uses);
	map_deinit(&maker->rank_times);
}

/* In the order of the fields of `struct region_times`. */
static const char *const metrics[] = {
	TOTAL_REGION_COUNT,    TOTAL_REGION_NS,		  TOTAL_REGION_THREAD_NS,
	TOTAL_REGION_OUTER_NS, TOTAL_REGION_IMBALANCE_NS, TOTAL_REGION_CLOSING_NS,
	TOTAL_REGION_LOCK_NS,  TOTAL_REGION_OVERHEAD_NS,  TOTAL_REGION_BYTES,
};

_Static_assert(sizeof(struct region_times) == COUNT_OF(metrics) * sizeof(int64_t), "one for each");

static int64_t *field_of(struct region_times *times, size_t position)
{
	return (int64_t *)times + position;
}

/* Whether the last frame is the start of a function that holds a construct's code. */
static bool ends_in_body(const struct model *model, int64_t stack)
{
	int64_t frame = model_stack(model, stack)->frame;
	const struct function_row *function =
		model_function(model, model_places(model, frame).items->function);
	return function->address && function->address == model_frame(model, frame)->address;
}

/* A region in a library belongs to the user's line that called it. */
static struct place place_of(const struct maker *maker, int64_t stack)
{
	const struct model *model = maker->model;
	if (!stack)
		return (struct place){ 0 };
	struct places last = model_places(model, model_stack(model, stack)->frame);
	const struct place *own = maker->traits[stack].own;
	bool is_in_last = own && own >= last.items && own < last.items + last.count;
	if (own && !is_in_last)
		return *own;
	return ends_in_body(model, stack) ? *last.items : own ? *own : last.items[last.count - 1];
}

static struct err *find_row(struct maker *maker, int64_t track, int64_t name, int64_t stack,
			    struct region_row **row_out)
{
	const struct model *model = maker->model;
	struct place place = place_of(maker, stack);
	int64_t runtime = model_track(model, track)->name;
	int64_t key[] = { runtime, name, place.file, place.line,
			  place.line ? 0 : model_stack(model, stack)->frame };
	uint32_t number = 0;
	TRY(pool_intern(&maker->keys, key, sizeof(key), &number));
	if (number > maker->rows.count)
		TRY(vec_push(&maker->rows,
			     (struct region_row){ model_text(model, runtime),
						  model_text(model, name), .place = place }));
	*row_out = &maker->rows.items[number - 1];
	return NULL;
}

/* Work on a device has the stack of the call that queued it, which lies under the construct's. */
static struct err *expect_work(struct maker *maker, const struct region_row *row, int64_t stack)
{
	const struct model *model = maker->model;
	if (stack && ends_in_body(model, stack))
		stack = model_stack(model, stack)->parent;
	if (!stack)
		return NULL;
	size_t number = row - maker->rows.items + 1;
	TRY(map_put(&maker->by_stack, stack, number));
	return map_put(&maker->by_frame, model_stack(model, stack)->frame, number);
}

static void note_longest(struct region_row *row, int64_t start_ns, int64_t end_ns)
{
	if (end_ns - start_ns > row->longest.end_ns - row->longest.start_ns)
		row->longest = (struct interval){ MAX(start_ns, 0), end_ns };
}

static struct err *add_to_rank(struct maker *maker, const struct region_row *row, int64_t track,
			       int64_t time_ns)
{
	int32_t rank = model_track_process(maker->model, track)->rank;
	return rank == NO_RANK
		       ? NULL
		       : spread_add(&maker->rank_times, row - maker->rows.items, rank, time_ns);
}

static struct err *add_spreads(struct maker *maker)
{
	size_t ranks = 0;
	VEC_FOR(process, &maker->model->processes)
		ranks += process->rank != NO_RANK && model_selects(maker->model, process);
	AUTO(vec_deinit) struct spreads spreads = { 0 };
	TRY(spreads_sum(&maker->rank_times, maker->rows.count, ranks, &spreads));
	for (size_t i = 0; i < spreads.count; i++)
		maker->rows.items[i].spread = spreads.items[i];
	return NULL;
}

/* The same line may open an outermost region by one path, and a nested one by another. */
static struct err *add_to_opener(struct maker *maker, const struct total_row *total, size_t field)
{
	uint64_t key = map_key_pair(total->track, total->stack);
	if (!map_get(&maker->openings_by_key, key)) {
		TRY(vec_push(&maker->openings, (struct opening){ .track = total->track }));
		TRY(map_put(&maker->openings_by_key, key, maker->openings.count));
	}
	struct opening *opening = &maker->openings.items[map_get(&maker->openings_by_key, key) - 1];
	*field_of(&opening->times, field) += total->value;
	return NULL;
}

static struct err *sum_by_process(struct maker *maker)
{
	AUTO(map_deinit) struct map by_thread = { 0 };
	AUTO(map_deinit) struct map most = { 0 };
	TRY(vec_resize(&maker->uses, maker->model->processes.count));
	VEC_FOR(opening, &maker->openings) {
		struct region_times *times = &opening->times;
		const struct track_row *track = model_track(maker->model, opening->track);
		struct team_use *use = &maker->uses.items[track->process];
		if (times->outer_ns <= 0)
			continue;
		/* The rest was spent in teams of one thread, which never wait. */
		times->thread_ns -= times->time_ns - times->outer_ns;
		times->time_ns = times->outer_ns;
		for (size_t i = 0; i < COUNT_OF(metrics); i++)
			*field_of(&use->times, i) += *field_of(times, i);
		TRY(map_add(&by_thread, opening->track, times->outer_ns));
		if (map_get(&by_thread, opening->track) > map_get(&most, track->process)) {
			TRY(map_put(&most, track->process, map_get(&by_thread, opening->track)));
			use->tid = track->tid;
		}
	}
	return NULL;
}

static struct err *add_totals(struct maker *maker)
{
	struct model *model = maker->model;
	for (size_t i = 0; i < COUNT_OF(metrics); i++)
		if (model_find_text(model, metrics[i]))
			TRY(map_put(&maker->fields, model_find_text(model, metrics[i]), i + 1));
	if (!maker->fields.count)
		return NULL;
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_TOTALS);
	for (const struct total_row *total; (total = scan_next(&scan));) {
		size_t field = map_get(&maker->fields, total->metric);
		struct region_row *row = NULL;
		if (!field--)
			continue;
		TRY(find_row(maker, total->track, total->subject, total->stack, &row));
		*field_of(&row->times, field) += total->value;
		if (field_of(&row->times, field) == &row->times.time_ns) {
			note_longest(row, total->time_ns - total->value, total->time_ns);
			TRY(add_to_rank(maker, row, total->track, total->value));
		}
		if (strcmp(row->name, DIRECTIVE_PARALLEL) == 0)
			TRY(add_to_opener(maker, total, field));
		else if (directive_offloads(row->name))
			TRY(expect_work(maker, row, total->stack));
	}
	return TAKE(scan.err);
}

static struct err *add_collectives(struct maker *maker)
{
	struct model *model = maker->model;
	int64_t nccl = model_find_text(model, RUNTIME_NCCL);
	if (!nccl)
		return NULL;
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		struct region_row *row = NULL;
		if (span->kind != SPAN_CALL || model_track(model, span->track)->name != nccl)
			continue;
		TRY(find_row(maker, span->track, span->name, span->stack, &row));
		row->times.count++;
		row->times.time_ns += span->duration_ns;
		row->times.bytes += span->bytes;
		const struct attribute_row *ranks =
			model_attribute(model, span->attributes, ATTRIBUTE_NCCL_RANKS);
		row->ranks = MAX(row->ranks, ranks ? ranks->number : 0);
		note_longest(row, span->time_ns, span->time_ns + span->duration_ns);
		TRY(add_to_rank(maker, row, span->track, span->duration_ns));
		TRY(expect_work(maker, row, span->stack));
	}
	return TAKE(scan.err);
}

/* Inside a parallel region the stacks differ further out, and only the call's own frame tells. */
static struct err *add_device_work(struct maker *maker)
{
	struct model *model = maker->model;
	if (!maker->by_stack.count)
		return NULL;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) uint32_t *numbers = mem_alloc(count, sizeof(*numbers));
	if (!numbers)
		return err_no_memory();
	for (size_t id = 1; id < count; id++) {
		const struct stack_row *stack = model_stack(model, (int64_t)id);
		uint32_t number = map_get(&maker->by_stack, id);
		number = number ? number : map_get(&maker->by_frame, stack->frame);
		numbers[id] = number ? number : numbers[stack->parent];
	}
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (!span_is_on_device(span->kind) || !numbers[span->stack])
			continue;
		struct region_row *row = &maker->rows.items[numbers[span->stack] - 1];
		row->device_ns += span->duration_ns;
		row->copied_bytes += span->kind == SPAN_COPY ? span->bytes : 0;
	}
	return TAKE(scan.err);
}

static struct err *list_teams(struct maker *maker, struct regions *regions)
{
	const struct model *model = maker->model;
	AUTO(vec_deinit) struct intervals lives = { 0 };
	VEC_FOR(use, &maker->uses) {
		if (use->times.outer_ns <= 0)
			continue;
		use->process = use - maker->uses.items;
		const struct process_info *process = &model->processes.items[use->process];
		use->alive_ns =
			intervals_overlap_ns(&model->window, process->start_ns, process->end_ns);
		/* Several threads may have teams at once, and a region may begin before the
		 * selection. */
		use->times.outer_ns = MIN(use->times.outer_ns, use->alive_ns);
		TRY(vec_push(&regions->teams, *use));
		TRY(intervals_add(&lives, process->start_ns, process->end_ns));
		regions->all.alive_ns += use->alive_ns;
		for (size_t i = 0; i < COUNT_OF(metrics); i++)
			*field_of(&regions->all.times, i) += *field_of(&use->times, i);
	}
	intervals_settle(&lives);
	int64_t wall_ns = intervals_common_ns(&lives, &model->window);
	if (wall_ns > 0 && regions->all.alive_ns > wall_ns)
		regions->overlap = (double)regions->all.alive_ns / (double)wall_ns;
	regions->has_teams = regions->teams.count > 0;
	return NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct region_row *a = left, *b = right;
	int64_t a_ns = MAX(a->times.time_ns, a->device_ns),
		b_ns = MAX(b->times.time_ns, b->device_ns);
	return a_ns != b_ns ? COMPARE(b_ns, a_ns) : COMPARE(a->place.line, b->place.line);
}

/* Whether any stack shows that a region was opened. */
static bool shows_regions(const struct model *model)
{
	for (uint32_t id = 1; id <= model_count(model, TABLE_FUNCTIONS); id++) {
		const char *name = model_function_name(model, id);
		if (strcmp(name, MARKER_OPENMP_REGION) == 0 || strcmp(name, "GOMP_parallel") == 0 ||
		    strcmp(name, "__kmpc_fork_call") == 0)
			return true;
	}
	return false;
}

struct err *regions_make(struct model *model, const struct stack_traits *traits,
			 struct regions *regions)
{
	*regions = (struct regions){ .overlap = 1 };
	AUTO(maker_deinit) struct maker maker = { .model = model, .traits = traits };
	TRY(add_totals(&maker));
	TRY(sum_by_process(&maker));
	TRY(add_collectives(&maker));
	TRY(add_device_work(&maker));
	TRY(add_spreads(&maker));
	regions->were_missed = !maker.fields.count && shows_regions(model);
	vec_sort(&maker.rows, compare_rows);
	VEC_FOR(row, &maker.rows) {
		struct region_rows *rows = strcmp(row->runtime, RUNTIME_NCCL) == 0
						   ? &regions->collectives
						   : &regions->rows;
		TRY(vec_push(rows, *row));
	}
	return list_teams(&maker, regions);
}

void regions_deinit(struct regions *regions)
{
	vec_deinit(&regions->rows);
	vec_deinit(&regions->collectives);
	vec_deinit(&regions->teams);
}
