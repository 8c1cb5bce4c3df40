/* Brings the times of every clock domain onto one axis, which starts with the run. */
#include "base/search.h"
#include "format/keys.h"
#include "model/load.h"

/* A device's clock is tied to its host's, and that to another host's. More is a cycle. */
enum { MAX_CLOCK_HOPS = 8 };

static int compare_syncs(const void *left, const void *right)
{
	const struct clock_sync_row *a = left, *b = right;
	return a->clock != b->clock ? COMPARE(a->clock, b->clock) : COMPARE(a->time_ns, b->time_ns);
}

/* The syncs of one clock around a time. Both are NULL if it has none. */
struct leg {
	const struct clock_sync_row *before, *after;
};

static struct leg find_leg(const struct model *model, int64_t clock, int64_t time_ns)
{
	const struct clock_sync_row key = { .clock = clock, .time_ns = time_ns };
	const struct clock_sync_row *syncs = model->syncs.items;
	size_t low = SEARCH(model->syncs.count, i, compare_syncs(&syncs[i], &key) <= 0);
	return (struct leg){ low && syncs[low - 1].clock == clock ? &syncs[low - 1] : NULL,
			     low < model->syncs.count && syncs[low].clock == clock ? &syncs[low]
										   : NULL };
}

static bool leg_holds(struct leg leg, int64_t time_ns)
{
	return (!leg.before || leg.before->time_ns <= time_ns) &&
	       (!leg.after || time_ns < leg.after->time_ns);
}

/* Moves a time to the clock's reference. False if the clock has none. */
static bool follow(struct leg leg, int64_t *clock, int64_t *time_ns)
{
	const struct clock_sync_row *before = leg.before, *after = leg.after;
	const struct clock_sync_row *nearest = before ? before : after;
	if (!nearest)
		return false;

	int64_t offset_ns = nearest->reference_ns - nearest->time_ns;
	if (before && after && before->reference == after->reference) {
		__int128 change_ns = after->reference_ns - after->time_ns - offset_ns;
		offset_ns += (int64_t)(change_ns * (*time_ns - before->time_ns) /
				       (after->time_ns - before->time_ns));
	}
	*time_ns += offset_ns;
	*clock = nearest->reference;
	return true;
}

static bool hop(const struct model *model, int64_t *clock, int64_t *time_ns)
{
	return follow(find_leg(model, *clock, *time_ns), clock, time_ns);
}

static int64_t root_of(const struct model *model, int64_t clock, int64_t *time_ns)
{
	for (int hops = 0; hops < MAX_CLOCK_HOPS && hop(model, &clock, time_ns); hops++)
		continue;
	return clock;
}

static int64_t convert(const struct model *model, int64_t clock, int64_t time_ns)
{
	root_of(model, clock, &time_ns);
	if (model->shifts.by_host.count) {
		const struct clock_row *row = model_row(model, TABLE_CLOCKS, clock);
		time_ns = shifts_apply(&model->shifts, row->host, time_ns);
	}
	return time_ns - model->origin_ns;
}

int64_t model_process_time(const struct model *model, int64_t process, int64_t time_ns)
{
	const struct process_row *row = model_row(model, TABLE_PROCESSES, process);
	return convert(model, row->clock, time_ns);
}

/* A clock, with the way that its last time took: the next one mostly takes it too. */
struct domain {
	int64_t clock, host;
	struct leg leg;
	bool is_direct; /* the leg, if any, leads to a clock that has no syncs */
};

static struct domain domain_of(const struct model *model, int64_t clock, int64_t time_ns)
{
	const struct clock_row *row = model_row(model, TABLE_CLOCKS, clock);
	struct domain domain = { clock, row->host, .leg = find_leg(model, clock, time_ns) };
	domain.is_direct = !follow(domain.leg, &clock, &time_ns) || !hop(model, &clock, &time_ns);
	return domain;
}

static inline int64_t domain_time(const struct model *model, struct domain *domain, int64_t time_ns)
{
	if (!leg_holds(domain->leg, time_ns))
		*domain = domain_of(model, domain->clock, time_ns);
	int64_t clock = domain->clock;
	if (!domain->is_direct)
		return convert(model, clock, time_ns);
	follow(domain->leg, &clock, &time_ns);
	if (model->shifts.by_host.count)
		time_ns = shifts_apply(&model->shifts, domain->host, time_ns);
	return time_ns - model->origin_ns;
}

void load_times(const struct model *model, enum table table, struct cells *cells)
{
	size_t columns = schema_of(table)->column_count;
	struct domain own = { 0 }, host = { 0 };
	int64_t last_track = -1;
	for (size_t at = 0; at < cells->count; at += columns) {
		struct event_head *head = (struct event_head *)(cells->items + at);
		if (head->track != last_track) {
			const struct track_row *track =
				model_track(model, last_track = head->track);
			const struct process_row *process =
				model_row(model, TABLE_PROCESSES, track->process);
			host = domain_of(model, process->clock, head->time_ns);
			own = track->clock ? domain_of(model, track->clock, head->time_ns) : host;
		}
		int64_t raw_ns = head->time_ns;
		head->time_ns = domain_time(model, &own, raw_ns);
		if (table == TABLE_SPANS) {
			struct span_row *span = (struct span_row *)head;
			if (span->cause_ns)
				span->cause_ns = domain_time(model, &host, span->cause_ns);
		} else if (table == TABLE_OPERATIONS) {
			struct operation_row *operation = (struct operation_row *)head;
			if (operation->begin_ns || operation->begin_span) {
				operation->begin_ns = domain_time(model, &own, operation->begin_ns);
			} else {
				operation->begin_ns = operation->time_ns;
				operation->begin_stack = operation->stack;
				operation->begin_span = operation->span;
			}
		} else if (table == TABLE_ZOOM) {
			/* A span keeps its duration, so the last one may end past the converted
			 * end. */
			struct zoom_row *zoom = (struct zoom_row *)head;
			int64_t end_ns = domain_time(model, &own, raw_ns + zoom->duration_ns);
			zoom->duration_ns = MAX(zoom->duration_ns, end_ns - zoom->time_ns);
		}
	}
}

static struct err *load_zoom(struct model *model, struct model_chunk *chunk, struct cells *cells)
{
	TRY(reader_load_zoom(chunk->reader, chunk->chunk, cells));
	TRY(load_ids(model, chunk, TABLE_ZOOM, cells));
	load_times(model, TABLE_ZOOM, cells);
	chunk->first_zoom = model->zoom.count;
	chunk->zoom_count = cells->count / schema_of(TABLE_ZOOM)->column_count;
	TRY(vec_append(&model->zoom, cells->items, chunk->zoom_count));

	bool is_samples = chunk->chunk->header.table == TABLE_SAMPLES;
	int64_t rows = 0;
	chunk->bounds = (struct interval){ INT64_MAX, INT64_MIN };
	for (size_t i = chunk->first_zoom; i < model->zoom.count; i++) {
		const struct zoom_row *zoom = &model->zoom.items[i];
		int64_t start_ns = zoom->time_ns - (is_samples ? zoom->peak : 0);
		chunk->bounds.start_ns = MIN(chunk->bounds.start_ns, start_ns);
		chunk->bounds.end_ns = MAX(chunk->bounds.end_ns, zoom->time_ns + zoom->duration_ns);
		chunk->track_kinds |= 1u << (model_track(model, zoom->track)->kind & 31);
		rows += zoom->rows > 0 && zoom->rows <= CHUNK_MAX_ROWS ? zoom->rows : INT32_MAX;
	}
	if (rows != chunk->chunk->header.rows)
		return reader_damaged(chunk->chunk,
				      err_new(ERR_MALFORMED, "a summary does not fit its chunk"));
	return NULL;
}

/* Hosts that never compared their clocks, as in a job that died early, go by the time of day. */
static struct err *tie_by_date(struct model *model)
{
	const struct part_info *first = NULL;
	bool has_tied = false;
	VEC_FOR(part, &model->parts) {
		if (!part->clock || !part->date_ns || !part->has_start)
			continue;
		first = first ? first : part;
		struct clock_sync_row sync = { .time_ns = part->date_clock_ns,
					       .reference_ns = first->date_clock_ns };
		sync.clock = root_of(model, part->clock, &sync.time_ns);
		sync.reference = root_of(model, first->clock, &sync.reference_ns);
		if (sync.clock == sync.reference)
			continue;
		sync.reference_ns += part->date_ns - first->date_ns;
		TRY(vec_push(&model->syncs, sync));
		vec_sort(&model->syncs, compare_syncs);
		has_tied = true;
	}
	if (!has_tied)
		return NULL;
	return load_note(model, NOTE_METHOD, "Times on different hosts may be off by milliseconds",
			 "some hosts never compared clocks, so their time of day aligns them", "");
}

/* The run starts with its first part. */
static void place_parts(struct model *model)
{
	int64_t origin_ns = INT64_MAX;
	VEC_FOR(part, &model->parts) {
		part->start_ns = convert(model, part->clock, part->start_ns);
		part->end_ns = convert(model, part->clock, part->end_ns);
		/* Without a clock, a part's times mean nothing beside the others'. */
		if (!part->clock && model->parts.count > 1)
			part->has_start = part->has_end = false;
		if (part->has_start)
			origin_ns = MIN(origin_ns, part->start_ns);
	}
	model->origin_ns = origin_ns == INT64_MAX ? 0 : origin_ns;
	VEC_FOR(part, &model->parts) {
		part->start_ns = part->has_start ? part->start_ns - model->origin_ns : 0;
		part->end_ns = part->has_end ? part->end_ns - model->origin_ns : 0;
		if (part->has_start && !part->has_end && part->idle_ns)
			part->end_ns = MAX(convert(model, part->clock, part->idle_ns), 0);
	}
}

static struct err *load_pauses(struct model *model)
{
	int64_t pause = model_find_text(model, FACT_PAUSE_NS),
		resume = model_find_text(model, FACT_RESUME_NS), since_ns = INT64_MAX;
	VEC_FOR(fact, &model->facts) {
		if (!pause || !fact->key || (fact->key != pause && fact->key != resume))
			continue;
		int64_t time_ns = model_process_time(model, fact->process, fact->number);
		time_ns = MIN(MAX(time_ns, 0), model->wall_ns);
		if (fact->key == resume && since_ns < time_ns)
			TRY(intervals_add(&model->paused, since_ns, time_ns));
		since_ns = fact->key == pause ? time_ns : INT64_MAX;
	}
	if (since_ns < model->wall_ns)
		TRY(intervals_add(&model->paused, since_ns, model->wall_ns));
	model->has_pauses = model->paused.count;
	return NULL;
}

/* Only the time that every part of a job holds counts. */
static struct err *load_bounds(struct model *model)
{
	int64_t keep_ns = model_fact_number(model, FACT_KEEP_LAST_NS), end_ns = model->wall_ns;
	int64_t start_ns = keep_ns > 0 ? MAX(model->wall_ns - keep_ns, 0) : 0;
	VEC_FOR(part, &model->parts) {
		if (part->clock && part->kept_from_ns)
			start_ns = MAX(start_ns, convert(model, part->clock, part->kept_from_ns));
		if (part->clock && part->full_ns)
			end_ns = MIN(end_ns, MAX(convert(model, part->clock, part->full_ns), 0));
	}
	model->kept_from_ns = MAX(MIN(start_ns, model->wall_ns), 0);
	if (model->kept_from_ns)
		TRY(intervals_add(&model->paused, 0, model->kept_from_ns));
	if (end_ns < model->wall_ns)
		TRY(intervals_add(&model->paused, end_ns, model->wall_ns));
	intervals_settle(&model->paused);
	return NULL;
}

struct err *load_axis(struct model *model)
{
	TRY(load_log(model, TABLE_CLOCK_SYNCS, &model->syncs));
	vec_sort(&model->syncs, compare_syncs);
	TRY(tie_by_date(model));
	place_parts(model);

	AUTO(vec_deinit) struct cells cells = { 0 };
	VEC_FOR(chunk, &model->chunks) {
		if (!schema_of(chunk->chunk->header.table)->is_timed)
			continue;
		TRY(load_zoom(model, chunk, &cells));
		struct part_info *part = &model->parts.items[chunk->chunk->part];
		if (!part->has_end)
			part->end_ns = MAX(part->end_ns, chunk->bounds.end_ns);
	}
	VEC_FOR(part, &model->parts)
		model->wall_ns = MAX(model->wall_ns, part->end_ns);
	TRY(load_pauses(model));
	TRY(load_bounds(model));
	return model_narrow(model, &(struct narrowing){ 0 });
}
