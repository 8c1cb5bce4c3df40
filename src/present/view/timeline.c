/* The rows of the timeline, at one value a pixel. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "format/region_keys.h"
#include "model/scan.h"
#include "present/view/raster.h"

enum {
	MAX_ROWS = 256, /* of each list */
	DEFAULT_LANES = 48,
	BUSY_STEPS = 40,
	MAX_STACK_ROWS = 128,
	MIN_LABEL_PIXELS = 12,
	MAX_BRIDGE_PIXELS = 100,
	MAX_ARROWS = 200,
	ACTIVITY_PIXELS = 3, /* to each value */
	/* What a quick answer may spend. */
	QUICK_ROWS = 250000,
	QUICK_DECODES = 10,
};

struct ids {
	size_t count;
	size_t items[MAX_ROWS];
};

static struct err *parse_ids(const struct http_request *request, const char *name, size_t limit,
			     struct ids *ids)
{
	const char *text = request->parameter(request, name);
	for (char *end = NULL; text && *text; text = *end ? end + 1 : end) {
		size_t id = strtoull(text, &end, 10);
		if (end == text || (*end && *end != ',') || id >= limit || ids->count == MAX_ROWS)
			return err_new(ERR_USAGE, "`%s` takes up to %d ids below %zu, with commas",
				       name, MAX_ROWS, limit);
		ids->items[ids->count++] = id;
	}
	return NULL;
}

/* One letter a pixel; blanks at the end are left out. */
static json_t *letters_json(const char *letters, int count)
{
	while (count && letters[count - 1] == ' ')
		count--;
	return json_stringn_nocheck(letters, count);
}

static json_t *busy_json(const struct raster *raster)
{
	char letters[RASTER_MAX_WIDTH];
	for (int x = 0; x < raster->width; x++) {
		const struct pixel *pixel = &raster->pixels[x];
		int steps = (int)(MIN(pixel->busy, 1) * BUSY_STEPS + 0.5);
		letters[x] = (char)(pixel->best ? '0' + steps : ' ');
	}
	return letters_json(letters, raster->width);
}

static json_t *tints_json(const struct raster *raster)
{
	char letters[RASTER_MAX_WIDTH];
	for (int x = 0; x < raster->width; x++)
		letters[x] = (char)(raster->pixels[x].tint ? raster->pixels[x].tint : ' ');
	return letters_json(letters, raster->width);
}

/* `names` has a text for each pixel, or 0. `starts` is NULL, or where a run of one name breaks. */
static json_t *functions_json(struct raster *raster, const uint32_t *names, const bool *starts)
{
	char letters[RASTER_MAX_WIDTH];
	memset(letters, ' ', raster->width);
	json_t *slices = json_array();
	for (int x = 0, end = 0; x < raster->width; x = end) {
		for (end = x + 1; end < raster->width && names[end] == names[x]; end++)
			if (starts && starts[end])
				break;
		if (!names[x])
			continue;
		char tint = raster_tint(raster, names[x]);
		struct interval time = { raster_time(raster, x), raster_time(raster, end) };
		if (end - x >= MIN_LABEL_PIXELS)
			json_push(&slices, raster_slice(raster, time, names[x], tint));
		else
			memset(letters + x, tint, end - x);
	}
	return json_pack("{so so}", "tints", letters_json(letters, raster->width), "slices",
			 slices);
}

/* The innermost function of the user's own source; failing that, of any code. */
static uint32_t innermost_name(const struct view *view, uint32_t stack)
{
	const struct model *model = view->model;
	if (view->traits[stack].own)
		return model_function(model, view->traits[stack].own->function)->name;
	uint32_t name = 0;
	for (; stack; stack = model_stack(model, stack)->parent) {
		struct places places = model_places(model, model_stack(model, stack)->frame);
		const struct function_row *function =
			model_function(model, places.items[places.count - 1].function);
		name = function->name;
		if (!(function->flags & FUNCTION_MARKER))
			break;
	}
	return name;
}

/* The innermost name of a stack that the search finds, or 0. */
static uint32_t found_name(struct raster *raster, uint32_t stack)
{
	const struct model *model = raster->view->model;
	for (; raster->search && stack; stack = model_stack(model, stack)->parent) {
		struct places places = model_places(model, model_stack(model, stack)->frame);
		for (size_t i = places.count; i-- > 0;) {
			uint32_t name = model_function(model, places.items[i].function)->name;
			if (raster_tint(raster, name) == '*')
				return name;
		}
	}
	return 0;
}

static json_t *samples_json(struct raster *raster)
{
	uint32_t names[RASTER_MAX_WIDTH] = { 0 };
	for (int x = 0; x < raster->width; x++) {
		uint32_t stack = raster->pixels[x].stack, found = found_name(raster, stack);
		names[x] = found ? found : innermost_name(raster->view, stack);
	}
	return json_pack("{so so}", "busy", busy_json(raster), "function",
			 functions_json(raster, names, NULL));
}

static json_t *counter_json(const struct raster *raster)
{
	json_t *steps = json_array();
	const struct pixel *last = &(struct pixel){ 0 };
	for (int x = 0; x < raster->width; last = &raster->pixels[x++]) {
		const struct pixel *pixel = &raster->pixels[x];
		if (pixel->best == last->best && pixel->least == last->least &&
		    pixel->most == last->most)
			continue;
		json_push(&steps, pixel->best ? json_pack("[iII]", x, (json_int_t)pixel->least,
							  (json_int_t)pixel->most)
					      : json_pack("[i]", x));
	}
	return json_pack("{so}", "steps", steps);
}

static struct err *draw_lane(struct raster *raster, size_t id, json_t **row_out)
{
	const struct lane *lane = &raster->view->timeline.lanes.items[id];
	json_auto_t *slices = json_array();
	TRY(raster_fill(raster, lane, &slices));
	if (lane->table == TABLE_SPANS)
		*row_out = json_pack("{so so so}", "busy", busy_json(raster), "tints",
				     tints_json(raster), "slices", TAKE(slices));
	else
		*row_out =
			lane->table == TABLE_SAMPLES ? samples_json(raster) : counter_json(raster);
	return NULL;
}

/* Writes the names of a stack's outermost frames `stride` apart, and gives their number. */
static int spread_stack(const struct model *model, uint32_t stack, size_t stride, uint32_t *names)
{
	size_t depth = 0;
	for (uint32_t at = stack; at; at = model_stack(model, at)->parent)
		depth += model_places(model, model_stack(model, at)->frame).count;
	int count = MIN(depth, MAX_STACK_ROWS);
	for (uint32_t at = stack; at; at = model_stack(model, at)->parent) {
		struct places places = model_places(model, model_stack(model, at)->frame);
		for (size_t i = places.count; i-- > 0;)
			if (--depth < MAX_STACK_ROWS)
				names[depth * stride] =
					model_function(model, places.items[i].function)->name;
	}
	return count;
}

/* A thread that is off its CPU for a moment stays in the frames that it has before and after. */
static void bridge_gaps(uint32_t *names, size_t width, int depth)
{
	for (size_t before = 0, after = 1; after < width; after++) {
		if (!names[after])
			continue;
		for (uint32_t *row = names;
		     after - before <= MAX_BRIDGE_PIXELS && row < names + depth * width &&
		     row[before] && row[before] == row[after];
		     row += width)
			for (size_t x = before + 1; x < after; x++)
				row[x] = row[before];
		before = after;
	}
}

static struct err *draw_stacks(struct raster *raster, size_t id, json_t **rows_out)
{
	const struct lane *lane = &raster->view->timeline.lanes.items[id];
	if (lane->table != TABLE_SAMPLES)
		return err_new(ERR_USAGE, "`stacks` takes lanes of samples");
	TRY(raster_fill(raster, lane, NULL));
	size_t width = raster->width;
	AUTO(mem_release) uint32_t *names = mem_alloc(width * MAX_STACK_ROWS, sizeof(*names));
	if (!names)
		return err_no_memory();
	int depth = 0;
	for (size_t x = 0; x < width; x++) {
		int count = spread_stack(raster->view->model, raster->pixels[x].stack, width,
					 names + x);
		depth = MAX(depth, count);
	}
	bridge_gaps(names, width, depth);
	bool starts[RASTER_MAX_WIDTH] = { 0 };
	json_t *rows = json_array();
	for (const uint32_t *row = names; row < names + depth * width; row += width) {
		json_push(&rows, functions_json(raster, row, starts));
		for (size_t x = 1; x < width; x++)
			starts[x] |= row[x] != row[x - 1];
	}
	*rows_out = rows;
	return NULL;
}

enum series { SERIES_RUNNING, SERIES_CALLS, SERIES_GPU, SERIES_COUNT };

/* SERIES_COUNT for none. Without samples, a thread's ranges are all that shows it at work. */
static enum series series_of(const struct view *view, const struct lane *lane)
{
	const struct track_row *track = model_track(view->model, lane->track);
	if (lane->table != TABLE_SPANS || lane->depth)
		return lane->table == TABLE_SAMPLES ? SERIES_RUNNING : SERIES_COUNT;
	if (track->kind == TRACK_RANGES)
		return track->tid && !view->has_samples ? SERIES_RUNNING : SERIES_COUNT;
	if (track->kind == TRACK_CALLS) /* a thread in a region runs the program's own code */
		return runtime_has_regions(model_text(view->model, track->name)) ? SERIES_COUNT
										 : SERIES_CALLS;
	return track->kind == TRACK_STREAM ? SERIES_GPU : SERIES_COUNT;
}

struct member {
	int64_t process, tid;
	const struct lane *lane;
};

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	return a->process != b->process ? COMPARE(a->process, b->process) : COMPARE(a->tid, b->tid);
}

struct shares {
	double of[SERIES_COUNT];
};

/* A thread that spins inside a call counts once, as in the call. */
static void settle_thread(struct shares *sums, struct shares *thread, int count)
{
	for (int x = 0; x < count; x++) {
		double in_calls = MIN(thread[x].of[SERIES_CALLS], 1);
		double running = MIN(thread[x].of[SERIES_RUNNING], 1);
		sums[x].of[SERIES_CALLS] += in_calls;
		sums[x].of[SERIES_RUNNING] += MAX(running - in_calls, 0);
		sums[x].of[SERIES_GPU] += thread[x].of[SERIES_GPU];
		thread[x] = (struct shares){ 0 };
	}
}

static json_t *series_json(const struct shares *sums, int count, enum series series)
{
	while (count && !sums[count - 1].of[series])
		count--;
	json_t *values = json_array();
	for (int x = 0; x < count; x++)
		json_push(&values, json_integer(llround(MIN(sums[x].of[series], 1e9) * 100)));
	return values;
}

/* Sums the lanes of a process, or with 0 of all; or of all that share its name. */
static struct err *draw_sum(struct raster *raster, size_t process, bool by_name, json_t **row_out)
{
	const struct model *model = raster->view->model;
	int64_t name = model->processes.items[process].name;
	AUTO(vec_deinit) VEC(struct member) members = { 0 };
	VEC_FOR(lane, &raster->view->timeline.lanes) {
		const struct track_row *track = model_track(model, lane->track);
		bool is_member = by_name ? model->processes.items[track->process].name == name
					 : !process || track->process == (int64_t)process;
		if (is_member && series_of(raster->view, lane) != SERIES_COUNT &&
		    lane_whole(lane)->start_ns < raster->window.end_ns &&
		    lane_whole(lane)->end_ns > raster->window.start_ns)
			TRY(vec_push(&members,
				     (struct member){ track->process, track->tid, lane }));
	}
	vec_sort(&members, compare_members);

	int count = raster->width;
	AUTO(mem_release) struct shares *sums = mem_alloc(2 * (size_t)count, sizeof(*sums));
	if (!sums)
		return err_no_memory();
	struct shares *thread = sums + count;
	for (size_t i = 0; i < members.count; i++) {
		const struct member *member = &members.items[i];
		TRY(raster_fill(raster, member->lane, NULL));
		enum series series = series_of(raster->view, member->lane);
		for (int x = 0; x < count; x++)
			thread[x].of[series] += MIN(raster->pixels[x].busy, 1);
		if (i + 1 == members.count || compare_members(member, member + 1))
			settle_thread(sums, thread, count);
	}
	*row_out = json_pack("{si so so so}", "count", count, "running",
			     series_json(sums, count, SERIES_RUNNING), "calls",
			     series_json(sums, count, SERIES_CALLS), "gpu",
			     series_json(sums, count, SERIES_GPU));
	return NULL;
}

static struct err *draw_activity(struct raster *raster, size_t process, json_t **row_out)
{
	return draw_sum(raster, process, false, row_out);
}

static struct err *draw_family(struct raster *raster, size_t process, json_t **row_out)
{
	return draw_sum(raster, process, true, row_out);
}

static int compare_ends(const void *left, const void *right)
{
	const struct arrow_end *a = left, *b = right;
	return a->process != b->process ? COMPARE(a->process, b->process)
					: COMPARE(a->cause_ns, b->cause_ns);
}

/* None where there would be too many to follow. */
static void add_arrows(struct arrow_ends *causes, const struct arrow_ends *effects, json_t **arrows)
{
	if (!causes->count || effects->count > MAX_ARROWS)
		return;
	vec_sort(causes, compare_ends);
	VEC_FOR(effect, effects) {
		const struct arrow_end *cause = bsearch(effect, causes->items, causes->count,
							sizeof(*effect), compare_ends);
		if (cause)
			json_push(arrows,
				  json_pack("[IIII]", (json_int_t)cause->lane,
					    (json_int_t)cause->time_ns, (json_int_t)effect->lane,
					    (json_int_t)effect->time_ns));
	}
}

/* Gives each wait in view the id of its wake-up. */
static struct err *find_wakers(struct raster *raster)
{
	struct view *view = raster->view;
	if (!raster->wakes.count || raster->waits.count > MAX_ARROWS)
		return NULL;
	AUTO(scan_deinit) struct scan scan = scan_all(view->model, TABLE_LINKS);
	for (const struct link_row *link; !view->has_wakers && (link = scan_next(&scan));)
		if (link->kind == LINK_WAKE || link->kind == LINK_START)
			TRY(map_put(&view->wakers, link->to, link->from));
	TRY(TAKE(scan.err));
	view->has_wakers = true;
	VEC_FOR(wait, &raster->waits)
		wait->cause_ns = (int64_t)map_get(&view->wakers, wait->cause_ns);
	return NULL;
}

static json_t *arrows_json(struct raster *raster)
{
	json_t *arrows = json_array();
	add_arrows(&raster->launches, &raster->work, &arrows);
	add_arrows(&raster->wakes, &raster->waits, &arrows);
	return arrows;
}

/* Gives an object with a row for each id. */
static struct err *draw_all(struct raster *raster, const struct ids *ids,
			    struct err *(*draw)(struct raster *, size_t, json_t **), json_t **rows)
{
	*rows = json_object();
	for (size_t i = 0; i < ids->count; i++) {
		json_t *row = NULL;
		TRY(draw(raster, ids->items[i], &row));
		char key[24];
		snprintf(key, sizeof(key), "%zu", ids->items[i]);
		if (json_object_set_new(*rows, key, row) < 0)
			return err_no_memory();
	}
	return TAKE(raster->err);
}

struct err *view_timeline(struct view *view, const struct http_request *request,
			  json_t **answer_out)
{
	const char *search = request->parameter(request, "search");
	AUTO(raster_deinit)
	struct raster raster = { .view = view,
				 .search = search && *search ? search : NULL,
				 .is_exact = request->parameter(request, "exact") != NULL,
				 .budget = { .rows = QUICK_ROWS, .decodes = QUICK_DECODES } };
	int64_t width = 1000;
	size_t lane_count = view->timeline.lanes.count;
	struct ids lane_ids = { 0 }, stack_ids = { 0 }, process_ids = { 0 }, family_ids = { 0 };
	TRY(view_window(view, request, &raster.window));
	TRY(view_number(request, "width", 1, RASTER_MAX_WIDTH, &width));
	TRY(parse_ids(request, "lanes", lane_count, &lane_ids));
	TRY(parse_ids(request, "stacks", lane_count, &stack_ids));
	TRY(parse_ids(request, "activity", view->model->processes.count, &process_ids));
	TRY(parse_ids(request, "families", view->model->processes.count, &family_ids));
	if (!request->parameter(request, "lanes"))
		for (; lane_ids.count < MIN(lane_count, DEFAULT_LANES); lane_ids.count++)
			lane_ids.items[lane_ids.count] = lane_ids.count;
	raster.width = (int)width;
	TRY(raster_init(&raster));

	json_auto_t *lanes = NULL, *stacks = NULL, *activity = NULL, *families = NULL;
	TRY(draw_all(&raster, &lane_ids, draw_lane, &lanes));
	TRY(draw_all(&raster, &stack_ids, draw_stacks, &stacks));
	raster.width = (raster.width + ACTIVITY_PIXELS - 1) / ACTIVITY_PIXELS;
	TRY(draw_all(&raster, &process_ids, draw_activity, &activity));
	TRY(draw_all(&raster, &family_ids, draw_family, &families));
	TRY(find_wakers(&raster));
	*answer_out = json_pack(
		"{sI sI sI sb sO sO sO sO sO so}", "from", (json_int_t)raster.window.start_ns, "to",
		(json_int_t)raster.window.end_ns, "width", (json_int_t)width, "exact",
		!raster.is_estimate, "names", raster.names, "lanes", lanes, "stacks", stacks,
		"activity", activity, "families", families, "arrows", arrows_json(&raster));
	return NULL;
}
