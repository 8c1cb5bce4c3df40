#include "model/waits.h"

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "format/mpi_keys.h"
#include "format/openmp_messages.h"
#include "format/region_keys.h"

/* Calls in which a thread's own waits are someone else's story. Shorter ones hardly block. */
enum cover { COVER_WAIT, COVER_GPU, COVER_MPI, COVERS };
enum { LEAST_COVER_NS = 5000, NAMED_PLACES = 8 };

struct thread_covers {
	struct intervals sets[COVERS];
	int64_t folded_ns; /* of a runtime's own short waits, as far as nothing was dropped for them
			    */
	struct intervals waits; /* only in an MPI job */
};

/* What a stack says about a wait's cause. */
enum hint { HINT_UNKNOWN, HINT_NONE, HINT_LOCK, HINT_GPU, HINT_IDLE, HINT_BARE };

struct wait_covers {
	VEC(struct thread_covers) threads; /* as the model has them */
	VEC(uint8_t) hints;		   /* by stack */
	int64_t words[WAIT_CAUSES], folded_ns[WAIT_CAUSES], folded_counts[WAIT_CAUSES];
};

static struct thread_covers *covers_of(const struct wait_scan *scan, int64_t track_id)
{
	const struct track_row *track = model_track(scan->model, track_id);
	const struct thread_info *thread = model_thread(scan->model, track->process, track->tid);
	return thread ? &scan->covers->threads.items[thread - scan->model->threads.items] : NULL;
}

static enum cover cover_of(const struct model *model, const struct span_row *span)
{
	if (span->kind == SPAN_SYNC ||
	    (span->kind == SPAN_WAIT && model_track(model, span->track)->name))
		return COVER_WAIT;
	return span->kind == SPAN_MPI		  ? COVER_MPI
	       : span_is_runtime_call(span->kind) ? COVER_GPU
						  : COVERS;
}

/* Of the many MPI calls, only those that meet a wait are worth keeping. */
static struct err *find_waits(struct wait_scan *scan)
{
	AUTO(scan_deinit) struct scan spans = scan_process(scan->model, TABLE_SPANS);
	spans.track_kinds = 1 << TRACK_WAITS;
	for (const struct span_row *span; (span = scan_next(&spans));) {
		struct thread_covers *thread =
			span->kind == SPAN_WAIT ? covers_of(scan, span->track) : NULL;
		if (thread)
			TRY(intervals_add(&thread->waits, span->time_ns,
					  span->time_ns + span->duration_ns));
	}
	VEC_FOR(thread, &scan->covers->threads)
		intervals_settle(&thread->waits);
	return TAKE(spans.err);
}

static bool may_cover(const void *context, const struct zoom_row *run)
{
	const struct wait_scan *scan = context;
	const struct track_row *track = model_track(scan->model, run->track);
	const struct thread_covers *thread = covers_of(scan, run->track);
	if (!thread || run->peak < LEAST_COVER_NS || (track->kind == TRACK_WAITS && !track->name))
		return false;
	return strcmp(model_text(scan->model, track->name), MPI_TRACK) != 0 ||
	       track->kind != TRACK_CALLS ||
	       intervals_overlap_ns(&thread->waits, run->time_ns, run->time_ns + run->duration_ns);
}

static struct err *find_covers(struct wait_scan *scan)
{
	struct model *model = scan->model;
	bool has_runtime = false;
	for (uint32_t id = 1; id <= model_count(model, TABLE_TRACKS); id++) {
		const struct track_row *track = model_track(model, id);
		has_runtime |=
			track->kind == TRACK_CALLS || (track->kind == TRACK_WAITS && track->name);
	}
	if (model_fact(model, FACT_MPI_MODE))
		TRY(find_waits(scan));
	AUTO(scan_deinit) struct scan spans = scan_process(model, TABLE_SPANS);
	spans.wants_run = may_cover;
	spans.context = scan;
	for (const struct span_row *span; has_runtime && (span = scan_next(&spans));) {
		enum cover cover =
			span->duration_ns >= LEAST_COVER_NS ? cover_of(model, span) : COVERS;
		struct thread_covers *thread = cover < COVERS ? covers_of(scan, span->track) : NULL;
		if (thread &&
		    (cover != COVER_MPI || intervals_overlap_ns(&thread->waits, span->time_ns,
								span->time_ns + span->duration_ns)))
			TRY(intervals_add(&thread->sets[cover], span->time_ns,
					  span->time_ns + span->duration_ns));
	}
	VEC_FOR(thread, &scan->covers->threads)
		for (int i = 0; i < COVERS; i++)
			intervals_settle(&thread->sets[i]);
	return TAKE(spans.err);
}

static struct err *find_folded(struct wait_scan *scan)
{
	AUTO(scan_deinit) struct scan totals = scan_selected(scan->model, TABLE_TOTALS);
	for (const struct total_row *row; (row = scan_next(&totals));) {
		struct thread_covers *thread = model_track(scan->model, row->track)->name
						       ? covers_of(scan, row->track)
						       : NULL;
		for (enum cause cause = 0; thread && row->metric && cause < WAIT_CAUSES; cause++)
			thread->folded_ns +=
				row->metric == scan->covers->folded_ns[cause] ? row->value : 0;
	}
	return TAKE(totals.err);
}

static struct err *start(struct wait_scan *scan)
{
	struct model *model = scan->model;
	struct wait_covers *covers = scan->covers = mem_alloc(1, sizeof(*covers));
	scan->rows = scan_process(model, TABLE_SPANS);
	/* Without a device, no call is a wait. */
	if (model_fact(model, FACT_MPI_MODE) && !model_has_streams(model))
		scan->rows.track_kinds = 1 << TRACK_WAITS;
	if (!covers)
		return err_no_memory();
	for (enum cause cause = 0; cause < WAIT_CAUSES; cause++) {
		char name[32];
		covers->words[cause] = model_find_text(model, cause_word(cause));
		snprintf(name, sizeof(name), TOTAL_FOLDED_NS "%s", cause_word(cause));
		covers->folded_ns[cause] = model_find_text(model, name);
		snprintf(name, sizeof(name), TOTAL_FOLDED_COUNT "%s", cause_word(cause));
		covers->folded_counts[cause] = model_find_text(model, name);
	}
	TRY(vec_resize(&covers->threads, model->threads.count));
	TRY(vec_resize(&covers->hints, model_count(model, TABLE_STACKS) + 1));
	if (model_find_text(model, RUNTIME_OPENMP))
		TRY(find_folded(scan));
	return model_fact(model, FACT_WAITS) ? find_covers(scan) : NULL;
}

static enum cause find_cause(const int64_t *texts, int64_t text)
{
	enum cause cause = 0;
	while (cause < WAIT_CAUSES && (!text || texts[cause] != text))
		cause++;
	return cause;
}

/* A futex does not say what it is, but the locks of Rust, parking_lot and Abseil do. */
static bool names_lock(const char *name)
{
	static const char *const parts[] = { "lock_contended",	   "read_contended",
					     "write_contended",	   "lock_slow",
					     "LockSlow",	   "lock_shared_slow",
					     "lock_exclusive_slow" };
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		if (strstr(name, parts[i]))
			return true;
	return false;
}

/* A thread with no code but the GPU driver's, or the tracer's, is one of their helpers. */
static enum hint read_stack(const struct model *model, int64_t stack)
{
	bool is_in_driver = false, has_own_code = false;
	for (int depth = 0; stack; stack = model_stack(model, stack)->parent, depth++) {
		struct places places = model_places(model, model_stack(model, stack)->frame);
		for (size_t i = 0; depth < NAMED_PLACES && i < places.count; i++)
			if (names_lock(model_function_name(model, places.items[i].function)))
				return HINT_LOCK;
		const char *module = io_base_name(model_module_path(
			model, model_function(model, places.items->function)->module));
		bool is_driver = str_starts(module, "libcuda.so") ||
				 str_starts(module, "libcupti") ||
				 str_starts(module, "libwarpline-cuda");
		is_in_driver |= is_driver && !has_own_code;
		has_own_code |= !is_driver && !str_starts(module, "libc.so") &&
				!str_starts(module, "libpthread");
		if (has_own_code && (is_in_driver || depth >= NAMED_PLACES))
			break;
	}
	if (is_in_driver)
		return has_own_code ? HINT_GPU : HINT_IDLE;
	return has_own_code ? HINT_NONE : HINT_BARE;
}

static void apply_hint(struct wait_scan *scan)
{
	struct wait *wait = &scan->wait;
	uint8_t *hint = &scan->covers->hints.items[wait->stack];
	if (*hint == HINT_UNKNOWN)
		*hint = read_stack(scan->model, wait->stack);
	if (*hint == HINT_LOCK && wait->cause == WAIT_CONDITION)
		wait->cause = WAIT_LOCK;
	else if (*hint == HINT_GPU || *hint == HINT_IDLE)
		wait->cause = *hint == HINT_GPU ? WAIT_GPU : WAIT_IDLE;
	else if (*hint == HINT_BARE && wait->cause == WAIT_SEMAPHORE && wait->stack)
		wait->cause = WAIT_IDLE; /* the tracer's own thread, whose frames are left out */
}

/* Where a runtime only summed its short waits, those in which it blocked cannot be matched by time.
 */
static bool outlasts_folded(struct wait *wait, struct thread_covers *covers)
{
	bool is_short = wait->is_folded || wait->end_ns - wait->start_ns < OPENMP_LONG_NS;
	if (!is_short || covers->folded_ns <= 0 ||
	    (wait->cause != WAIT_OTHER && wait->cause != WAIT_CONDITION))
		return true;
	int64_t taken_ns = MIN(wait->time_ns, covers->folded_ns);
	covers->folded_ns -= taken_ns;
	wait->time_ns -= taken_ns;
	return wait->time_ns > 0;
}

/* Returns false if a runtime's own wait stands for this one. */
static bool resolve(struct wait_scan *scan)
{
	struct wait *wait = &scan->wait;
	struct thread_covers *covers = covers_of(scan, wait->track);
	if (!covers || model_track(scan->model, wait->track)->name)
		return true;
	apply_hint(scan);
	int64_t inside_ns[COVERS], length_ns = wait->end_ns - wait->start_ns;
	for (int i = 0; i < COVERS; i++)
		inside_ns[i] = intervals_overlap_ns(&covers->sets[i], wait->start_ns, wait->end_ns);
	if (wait->is_folded) { /* only a wait without a cause is likely to be the runtime's */
		if (wait->cause == WAIT_OTHER)
			wait->time_ns = MAX(wait->time_ns - inside_ns[COVER_WAIT], 0);
		return outlasts_folded(wait, covers) && (wait->time_ns > 0 || wait->count);
	}
	if (inside_ns[COVER_GPU] > length_ns / 2)
		wait->cause = WAIT_GPU;
	if (inside_ns[COVER_MPI] > length_ns / 2)
		wait->cause = WAIT_MPI;
	return inside_ns[COVER_WAIT] <= length_ns / 2 && outlasts_folded(wait, covers);
}

static bool take_span(struct wait_scan *scan, const struct span_row *span)
{
	const struct model *model = scan->model;
	if (span->kind != SPAN_WAIT && span->kind != SPAN_SYNC)
		return false;
	int64_t end_ns = span->time_ns + span->duration_ns;
	const struct attribute_row *object =
		model_attribute(model, span->attributes, ATTRIBUTE_OBJECT);
	const struct attribute_row *spinning =
		model_attribute(model, span->attributes, ATTRIBUTE_SPINNING);
	scan->wait = (struct wait){
		span->time_ns,
		end_ns,
		.time_ns = intervals_overlap_ns(&model->window, span->time_ns, end_ns),
		.count = 1,
		.track = span->track,
		.stack = span->stack,
		.id = span->id,
		.attributes = span->attributes,
		.object = object ? object->text : 0,
		.cause = span->kind == SPAN_SYNC
				 ? WAIT_GPU
				 : MIN(find_cause(scan->covers->words, span->name), WAIT_OTHER),
		.is_spinning = span->kind == SPAN_SYNC || (spinning && spinning->number),
	};
	return scan->wait.time_ns > 0 && (span->kind == SPAN_SYNC || resolve(scan));
}

static bool take_total(struct wait_scan *scan, const struct total_row *row)
{
	enum cause timed = find_cause(scan->covers->folded_ns, row->metric);
	enum cause cause = MIN(timed, find_cause(scan->covers->folded_counts, row->metric));
	if (cause == WAIT_CAUSES)
		return false;
	scan->wait =
		(struct wait){ row->time_ns - MAX(TOTAL_PERIOD_NS, cause == timed ? row->value : 0),
			       row->time_ns,
			       .time_ns = cause == timed ? row->value : 0,
			       .count = cause == timed ? 0 : row->value,
			       .track = row->track,
			       .stack = row->stack,
			       .object = row->subject,
			       .cause = cause,
			       .is_folded = true,
			       .is_spinning = model_track(scan->model, row->track)->name != 0 };
	bool counts = resolve(scan);
	scan->wait.start_ns = row->time_ns - scan->wait.time_ns;
	return counts;
}

const struct wait *wait_scan_next(struct wait_scan *scan)
{
	if (!scan->covers && !scan->rows.err) {
		struct err *err = start(scan);
		scan->rows.err = err;
	}
	while (!scan->rows.err) {
		const void *row = scan_next(&scan->rows);
		bool is_span = scan->rows.table == TABLE_SPANS;
		if (row && (is_span ? take_span(scan, row) : take_total(scan, row)))
			return &scan->wait;
		if (!row && (!is_span || scan->rows.err))
			break;
		if (!row)
			scan->rows = scan_selected(scan->model, TABLE_TOTALS);
	}
	return NULL;
}

void wait_scan_deinit(struct wait_scan *scan)
{
	scan_deinit(&scan->rows);
	if (!scan->covers)
		return;
	VEC_FOR(thread, &scan->covers->threads) {
		for (int i = 0; i < COVERS; i++)
			vec_deinit(&thread->sets[i]);
		vec_deinit(&thread->waits);
	}
	vec_deinit(&scan->covers->threads);
	vec_deinit(&scan->covers->hints);
	mem_free(TAKE(scan->covers));
}
