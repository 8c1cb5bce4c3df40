#include "present/view/raster.h"

#include <float.h>
#include <string.h>

#include "base/mem.h"
#include "format/keys.h"

enum {
	NAME_TINTS = 8,
	MIN_SLICE_PIXELS = 6,
	/* A lane with so few events in view is decoded whole, for its arrows. */
	SPARSE_EVENTS = 1024,
};

struct err *raster_init(struct raster *raster)
{
	raster->pixels = mem_alloc(raster->width, sizeof(*raster->pixels));
	raster->tints = mem_alloc(model_count(raster->view->model, TABLE_STRINGS) + 1, 1);
	raster->names = json_array();
	return raster->pixels && raster->tints && raster->names ? NULL : err_no_memory();
}

void raster_deinit(struct raster *raster)
{
	mem_free(raster->pixels);
	mem_free(raster->tints);
	json_decref(raster->names);
	map_deinit(&raster->name_positions);
	vec_deinit(&raster->launches);
	vec_deinit(&raster->work);
	vec_deinit(&raster->wakes);
	vec_deinit(&raster->waits);
	err_free(raster->err);
}

char raster_tint(struct raster *raster, uint32_t name)
{
	if (raster->tints[name])
		return raster->tints[name];
	const char *text = model_text(raster->view->model, name);
	if (raster->search && strcasestr(text, raster->search))
		return raster->tints[name] = '*';
	/* Of the text, so that a name has one colour in every recording. */
	uint64_t hash = 0;
	for (const char *at = text; *at; at++)
		hash = hash * 31 + (unsigned char)*at;
	return raster->tints[name] = (char)('a' + hash_u64(hash) % NAME_TINTS);
}

static char span_tint(struct raster *raster, const struct piece *piece)
{
	static const char by_kind[] = {
		[SPAN_LAUNCH] = 'L',	[SPAN_TRANSFER] = 'C', [SPAN_ALLOCATION] = 'A',
		[SPAN_SYNC] = 'S',	[SPAN_COPY] = 'C',     [SPAN_MEMSET] = 'A',
		[SPAN_MIGRATION] = 'C', [SPAN_WAIT] = 'S',     [SPAN_RUNNABLE] = 'A',
		[SPAN_WAKE] = 'L'
	};
	char tint = raster_tint(raster, piece->name);
	if (tint != '*' && piece->kind == SPAN_WAIT &&
	    strcmp(model_text(raster->view->model, piece->name), CAUSE_LOCK) == 0)
		return 'C';
	if (tint != '*' && piece->kind < COUNT_OF(by_kind) && by_kind[piece->kind])
		return by_kind[piece->kind];
	return tint;
}

json_t *raster_slice(struct raster *raster, struct interval time, uint32_t name, char tint)
{
	uint64_t position = map_get(&raster->name_positions, name);
	if (!position) {
		json_push(&raster->names, view_text(raster->view, name));
		position = json_array_size(raster->names);
		err_keep_first(&raster->err, map_put(&raster->name_positions, name, position));
	}
	return json_pack("[IIIs%]", (json_int_t)time.start_ns,
			 (json_int_t)(time.end_ns - time.start_ns), (json_int_t)position - 1, &tint,
			 (size_t)1);
}

struct filling {
	struct raster *raster;
	const struct lane *lane;
	json_t **slices;
	double pixels_per_ns;
	bool wants_arrows;
};

static void note_arrow(const struct filling *filling, const struct span_row *span)
{
	struct raster *raster = filling->raster;
	if (span->id && span->kind >= SPAN_WAIT && span->kind <= SPAN_WAKE) {
		struct arrow_end end = { 0, span->id, view_lane_id(raster->view, filling->lane),
					 span->time_ns + span->duration_ns };
		struct arrow_ends *ends = span->kind == SPAN_WAKE ? &raster->wakes : &raster->waits;
		err_keep_first(&raster->err, vec_push(ends, end));
	}
	bool is_work = span_is_on_device(span->kind) && span->cause_ns;
	if (!is_work && !span_is_runtime_call(span->kind))
		return;
	struct arrow_end end = { model_track(raster->view->model, span->track)->process,
				 is_work ? span->cause_ns : span->time_ns,
				 view_lane_id(raster->view, filling->lane), span->time_ns };
	struct arrow_ends *ends = is_work ? &raster->work : &raster->launches;
	err_keep_first(&raster->err, vec_push(ends, end));
}

static void visit(void *context, const struct piece *piece, const void *row)
{
	const struct filling *filling = context;
	struct raster *raster = filling->raster;
	enum table table = filling->lane->table;
	double left = (double)(piece->start_ns - raster->window.start_ns) * filling->pixels_per_ns;
	double right = (double)(piece->end_ns - raster->window.start_ns) * filling->pixels_per_ns;
	if (left >= raster->width || (right <= 0 && left < 0))
		return;
	char tint = 0;
	if (table == TABLE_SPANS) {
		tint = span_tint(raster, piece);
		if (row && filling->wants_arrows)
			note_arrow(filling, row);
		if (filling->slices && piece->events == 1 && right - left >= MIN_SLICE_PIXELS &&
		    json_array_size(*filling->slices) < (size_t)raster->width) {
			struct interval time = { piece->start_ns, piece->end_ns };
			json_push(filling->slices, raster_slice(raster, time, piece->name, tint));
			return;
		}
	}

	/* A summary's time is spread evenly. */
	double density = piece->end_ns > piece->start_ns
				 ? (double)piece->total / (double)(piece->end_ns - piece->start_ns)
				 : 0;
	int x = left > 0 ? (int)left : 0;
	do {
		struct pixel *pixel = &raster->pixels[x];
		if (table == TABLE_COUNTERS) {
			pixel->least = pixel->best ? MIN(pixel->least, piece->total) : piece->total;
			pixel->most = pixel->best ? MAX(pixel->most, piece->peak) : piece->peak;
			pixel->best = 1;
			continue;
		}
		double busy = (MIN(right, x + 1) - MAX(left, x)) * MAX(density, 0);
		double claim = tint == '*' ? DBL_MAX : busy + DBL_MIN;
		pixel->busy += busy;
		if (claim > pixel->best) {
			pixel->best = claim;
			pixel->tint = tint;
			pixel->stack = piece->stack;
		}
	} while (++x < raster->width && x < right);
}

/* Chooses the finest walk that the budget allows. */
static void plan(struct raster *raster, struct filling *filling, struct walk *walk)
{
	const struct timeline *timeline = &raster->view->timeline;
	const struct lane *lane = filling->lane;
	if (filling->slices && lane->table == TABLE_SPANS) {
		struct budget sparse = raster->budget;
		sparse.rows = MIN(sparse.rows, SPARSE_EVENTS);
		filling->wants_arrows = timeline_afford(timeline, lane, walk, &sparse) &&
					timeline_afford(timeline, lane, walk, &raster->budget);
		if (filling->wants_arrows)
			return;
		/* A summary has only one of its names, so it cannot be searched. */
		if (raster->search &&
		    (raster->is_exact || timeline_afford(timeline, lane, walk, &raster->budget)))
			return;
		raster->is_estimate |= raster->search != NULL;
	}
	walk->grain_ns = MAX((raster->window.end_ns - raster->window.start_ns) / raster->width, 1);
	if (raster->is_exact || timeline_afford(timeline, lane, walk, &raster->budget))
		return;
	walk->keeps_to_summaries = true;
	raster->is_estimate = true;
}

struct err *raster_fill(struct raster *raster, const struct lane *lane, json_t **slices)
{
	memset(raster->pixels, 0, raster->width * sizeof(*raster->pixels));
	struct filling filling = {
		.raster = raster,
		.lane = lane,
		.slices = slices,
		.pixels_per_ns =
			raster->width / (double)(raster->window.end_ns - raster->window.start_ns),
	};
	struct walk walk = { .window = raster->window, .visit = visit, .context = &filling };
	plan(raster, &filling, &walk);
	TRY(timeline_walk(&raster->view->timeline, lane, &walk));
	return TAKE(raster->err);
}
