#include "model/timeline.h"

#include <stdlib.h>
#include <string.h>

#include "model/scan.h"

enum { FANOUT = 4 };

/* Times of a damaged file are clamped to this, so that no difference of two overflows. */
#define TIME_LIMIT_NS (INT64_C(1) << 61)

static int64_t clamp_time(int64_t time_ns)
{
	return MAX(MIN(time_ns, TIME_LIMIT_NS), -TIME_LIMIT_NS);
}

static void set_bounds(struct piece *piece, int64_t time_ns, int64_t before_ns, int64_t after_ns)
{
	piece->start_ns = clamp_time(clamp_time(time_ns) - clamp_time(MAX(before_ns, 0)));
	piece->end_ns = clamp_time(clamp_time(time_ns) + clamp_time(MAX(after_ns, 0)));
}

static int compare_lanes(const void *left, const void *right)
{
	const struct lane *a = left, *b = right;
	if (a->track != b->track)
		return COMPARE(a->track, b->track);
	return a->table != b->table ? COMPARE(a->table, b->table) : COMPARE(a->depth, b->depth);
}

/* Totals are for tables, and have no lane. */
static size_t drawn_runs(const struct model_chunk *chunk)
{
	enum table table = chunk->chunk->header.table;
	return table == TABLE_TOTALS || table == TABLE_OPERATIONS ? 0 : chunk->zoom_count;
}

const struct lane *timeline_lane_of(const struct timeline *timeline, enum table table,
				    int64_t track, int64_t depth)
{
	const struct lane key = { .table = table, .track = track, .depth = depth };
	if (!timeline->lanes.count)
		return NULL;
	return bsearch(&key, timeline->lanes.items, timeline->lanes.count, sizeof(key),
		       compare_lanes);
}

/* Makes the lanes, with room for their runs. */
static struct err *find_lanes(struct timeline *timeline)
{
	const struct model *model = timeline->model;
	AUTO(pool_deinit) struct pool keys = { 0 };
	VEC_FOR(chunk, &model->chunks) {
		for (size_t i = 0; i < drawn_runs(chunk); i++) {
			const struct zoom_row *zoom = &model->zoom.items[chunk->first_zoom + i];
			const int64_t key[] = { chunk->chunk->header.table, zoom->track,
						zoom->depth };
			uint32_t id = 0;
			TRY(pool_intern(&keys, key, sizeof(key), &id));
			if (id > timeline->lanes.count)
				TRY(vec_push(&timeline->lanes, (struct lane){ .table = key[0],
									      .track = key[1],
									      .depth = key[2] }));
			timeline->lanes.items[id - 1].counts[0]++;
		}
	}
	vec_sort(&timeline->lanes, compare_lanes);
	VEC_FOR(lane, &timeline->lanes) {
		lane->levels[0] =
			arena_alloc(&timeline->arena, lane->counts[0], sizeof(struct piece));
		if (!lane->levels[0])
			return err_no_memory();
		lane->counts[0] = 0;
	}
	return NULL;
}

static void add_runs(struct timeline *timeline, const struct model_chunk *chunk)
{
	const struct model *model = timeline->model;
	enum table table = chunk->chunk->header.table;
	uint32_t first_row = 0;
	for (size_t i = 0; i < drawn_runs(chunk); i++) {
		const struct zoom_row *zoom = &model->zoom.items[chunk->first_zoom + i];
		struct lane *lane =
			(struct lane *)timeline_lane_of(timeline, table, zoom->track, zoom->depth);
		struct piece *run = &lane->levels[0][lane->counts[0]++];
		*run = (struct piece){ .events = zoom->rows,
				       .total = zoom->total,
				       .peak = zoom->peak,
				       .kind = zoom->kind,
				       .name = zoom->name,
				       .stack = zoom->stack,
				       .chunk = chunk - model->chunks.items,
				       .first_row = first_row };
		/* A change of clock may stretch a summary, but leaves an event its duration. */
		bool is_one_span = table == TABLE_SPANS && zoom->rows == 1;
		set_bounds(run, zoom->time_ns, table == TABLE_SAMPLES ? zoom->peak : 0,
			   is_one_span ? zoom->peak : zoom->duration_ns);
		first_row += zoom->rows;
	}
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	return COMPARE(a->start_ns, b->start_ns);
}

static void absorb(enum table table, struct piece *sum, const struct piece *next)
{
	sum->end_ns = MAX(sum->end_ns, next->end_ns);
	sum->events += next->events;
	sum->total =
		table == TABLE_COUNTERS ? MIN(sum->total, next->total) : sum->total + next->total;
	if (next->peak > sum->peak) {
		sum->peak = next->peak;
		sum->kind = next->kind;
		sum->name = next->name;
		sum->stack = next->stack;
	}
}

static struct err *grow_tree(struct timeline *timeline, struct lane *lane)
{
	struct piece *below = lane->levels[0];
	size_t count = lane->counts[0];
	qsort(below, count, sizeof(*below), compare_pieces);
	if (lane->table == TABLE_COUNTERS) {
		int64_t end_ns =
			clamp_time(model_track_process(timeline->model, lane->track)->end_ns
					   ?: timeline->model->wall_ns);
		for (size_t i = 0; i < count; i++)
			below[i].end_ns = MAX(below[i].end_ns,
					      i + 1 < count ? below[i + 1].start_ns : end_ns);
	}
	for (lane->level_count = 1; count > 1; lane->level_count++) {
		size_t parents = (count + FANOUT - 1) / FANOUT;
		struct piece *level = arena_alloc(&timeline->arena, parents, sizeof(*level));
		if (!level)
			return err_no_memory();
		for (size_t i = 0; i < count; i++) {
			if (i % FANOUT)
				absorb(lane->table, &level[i / FANOUT], &below[i]);
			else
				level[i / FANOUT] = below[i];
		}
		lane->levels[lane->level_count] = below = level;
		lane->counts[lane->level_count] = count = parents;
	}
	return NULL;
}

struct err *timeline_init(struct timeline *timeline, struct model *model)
{
	timeline->model = model;
	TRY(find_lanes(timeline));
	VEC_FOR(chunk, &model->chunks)
		add_runs(timeline, chunk);
	VEC_FOR(lane, &timeline->lanes)
		TRY(grow_tree(timeline, lane));
	return NULL;
}

void timeline_deinit(struct timeline *timeline)
{
	vec_deinit(&timeline->lanes);
	arena_deinit(&timeline->arena);
}

static bool touches(const struct piece *piece, const struct interval *window)
{
	return piece->start_ns <= window->end_ns && piece->end_ns >= window->start_ns;
}

/* Goes down a lane's tree to the pieces that a walk passes whole, and the runs that it decodes. */
struct descent {
	const struct lane *lane;
	const struct walk *walk;
	unsigned level;
	size_t position;
	bool is_done;
};

static struct descent descent_start(const struct lane *lane, const struct walk *walk)
{
	return (struct descent){ .lane = lane, .walk = walk, .level = lane->level_count - 1 };
}

static void step_over(struct descent *at)
{
	while (at->level + 1 < at->lane->level_count &&
	       ((at->position + 1) % FANOUT == 0 ||
		at->position + 1 == at->lane->counts[at->level])) {
		at->level++;
		at->position /= FANOUT;
	}
	at->position++;
	at->is_done = at->level + 1 == at->lane->level_count;
}

static const struct piece *descent_next(struct descent *at, bool *needs_rows_out)
{
	const struct walk *walk = at->walk;
	while (!at->is_done) {
		const struct piece *piece = &at->lane->levels[at->level][at->position];
		if (!touches(piece, &walk->window)) {
			step_over(at);
			continue;
		}
		bool is_fine =
			walk->grain_ns &&
			(piece->events == 1 || piece->end_ns - piece->start_ns <= walk->grain_ns);
		if (is_fine || at->level == 0) {
			step_over(at);
			*needs_rows_out = !is_fine && !walk->keeps_to_summaries;
			return piece;
		}
		at->level--;
		at->position *= FANOUT;
	}
	return NULL;
}

/* `next` is the row after this one in its run, or NULL. */
static struct piece piece_of_row(enum table table, const struct piece *run, const void *row,
				 const struct event_head *next)
{
	struct piece piece = { .events = 1 };
	if (table == TABLE_SPANS) {
		const struct span_row *span = row;
		set_bounds(&piece, span->time_ns, 0, span->duration_ns);
		piece.total = piece.peak = span->duration_ns;
		piece.kind = span->kind;
		piece.name = span->name;
		piece.stack = span->stack;
	} else if (table == TABLE_SAMPLES) {
		const struct sample_row *sample = row;
		set_bounds(&piece, sample->time_ns, sample->weight_ns, 0);
		piece.total = piece.peak = sample->weight_ns;
		piece.stack = sample->stack;
	} else {
		const struct counter_row *counter = row;
		piece.start_ns = clamp_time(counter->time_ns);
		piece.end_ns = MAX(next ? clamp_time(next->time_ns) : run->end_ns, piece.start_ns);
		piece.total = piece.peak = counter->value;
	}
	return piece;
}

static struct err *walk_rows(struct model *model, enum table table, const struct piece *run,
			     const struct walk *walk)
{
	struct model_chunk *chunk = &model->chunks.items[run->chunk];
	TRY(model_chunk_hold(model, chunk));
	size_t columns = schema_of(table)->column_count;
	const int64_t *row = chunk->cells.items + run->first_row * columns;
	for (int64_t left = run->events; left-- > 0; row += columns) {
		struct piece piece = piece_of_row(
			table, run, row, left ? (const struct event_head *)(row + columns) : NULL);
		if (touches(&piece, &walk->window))
			walk->visit(walk->context, &piece, row);
	}
	model_chunk_drop(chunk);
	return NULL;
}

struct err *timeline_walk(struct timeline *timeline, const struct lane *lane,
			  const struct walk *walk)
{
	struct descent at = descent_start(lane, walk);
	bool needs_rows = false;
	for (const struct piece *piece; (piece = descent_next(&at, &needs_rows));) {
		if (needs_rows)
			TRY(walk_rows(timeline->model, lane->table, piece, walk));
		else
			walk->visit(walk->context, piece, NULL);
	}
	return NULL;
}

static bool pay_for_chunk(const struct model *model, uint32_t chunk, struct budget *budget)
{
	for (unsigned i = budget->chunk_count; i-- > 0;)
		if (budget->chunks[i] == chunk)
			return true;
	bool is_cached = model->chunks.items[chunk].cells.items != NULL;
	if (budget->chunk_count == BUDGET_MAX_CHUNKS || (!is_cached && !budget->decodes))
		return false;
	budget->decodes -= !is_cached;
	budget->chunks[budget->chunk_count++] = chunk;
	return true;
}

bool timeline_afford(const struct timeline *timeline, const struct lane *lane,
		     const struct walk *walk, struct budget *budget)
{
	struct budget left = *budget;
	struct descent at = descent_start(lane, walk);
	bool needs_rows = false;
	for (const struct piece *piece; (piece = descent_next(&at, &needs_rows));) {
		if (!needs_rows)
			continue;
		left.rows -= piece->events;
		if (left.rows < 0 || !pay_for_chunk(timeline->model, piece->chunk, &left))
			return false;
	}
	*budget = left;
	return true;
}

struct nearest {
	const struct lane *lane;
	int64_t time_ns, distance_ns;
	struct event event;
};

static void keep_nearest(void *context, const struct piece *piece, const void *row)
{
	struct nearest *nearest = context;
	int64_t distance_ns =
		MAX(MAX(piece->start_ns - nearest->time_ns, nearest->time_ns - piece->end_ns), 0);
	if (distance_ns > nearest->distance_ns || (distance_ns == nearest->distance_ns &&
						   piece->start_ns < nearest->event.piece.start_ns))
		return;
	nearest->distance_ns = distance_ns;
	nearest->event.lane = nearest->lane;
	nearest->event.piece = *piece;
	memcpy(&nearest->event.span, row, schema_row_bytes(nearest->lane->table));
}

struct err *timeline_nearest(struct timeline *timeline, const struct lane *lane, int64_t time_ns,
			     int64_t reach_ns, struct event *event_out)
{
	time_ns = clamp_time(time_ns);
	reach_ns = clamp_time(reach_ns);
	struct nearest nearest = { .lane = lane, .time_ns = time_ns, .distance_ns = INT64_MAX };
	struct walk walk = { .visit = keep_nearest, .context = &nearest };
	/* A pixel may hold a million events, so look close by first. */
	for (int64_t near_ns = 0; !nearest.event.lane;
	     near_ns = MIN(near_ns, reach_ns / 4) * 4 + 4) {
		near_ns = MIN(near_ns, reach_ns);
		walk.window = (struct interval){ time_ns - near_ns, time_ns + near_ns };
		TRY(timeline_walk(timeline, lane, &walk));
		if (near_ns == reach_ns)
			break;
	}
	*event_out = nearest.event;
	return NULL;
}
