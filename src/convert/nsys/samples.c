/*
 * CPU samples. They have no period, and what triggers them need not be a clock. But the scheduler's
 * events say when each thread ran, so a sample stands for the CPU time since the one before.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "convert/nsys/database.h"
#include "format/keys.h"

#define EVENT_NAME "samples"
#define MARKER_NOT_TAKEN MARKER_CUT_PREFIX ": not taken]"

/* A longer gap, in medians, is time in which no sample could be taken, as in the kernel. */
enum { LONGEST_GAP = 8, MEDIAN_OF = 1 << 16 };

enum { TIME, THREAD, KIND, ID };
enum kind { KIND_SCHEDULED_IN, KIND_SAMPLE, KIND_SCHEDULED_OUT };

struct thread {
	uint32_t track;
	bool is_running;
	int64_t since_ns, unclaimed_ns;
};

struct sampling {
	struct map nodes, positions;
	VEC(struct thread) threads;
	VEC(int64_t) gaps_ns;
	int64_t limit_ns; /* 0 while the gaps are gathered */
	bool is_timed, has_backtraces;
	int64_t without_callers, sum_ns;
};

static void sampling_deinit(struct sampling *sampling)
{
	map_deinit(&sampling->nodes);
	map_deinit(&sampling->positions);
	vec_deinit(&sampling->threads);
	vec_deinit(&sampling->gaps_ns);
}

#define SANE "start BETWEEN -1e18 AND 1e18"
/* Those without cycles are backtraces of threads that blocked. */
#define SAMPLES "SELECT start, globalTid, 1, id FROM COMPOSITE_EVENTS WHERE cpuCycles > 0 AND " SANE

static struct err *find_track(struct nsys *nsys, int64_t global_id, uint32_t *track_out)
{
	struct track_key key = { .kind = TRACK_THREAD };
	TRY(nsys_task(nsys, global_id, &key));
	return trace_track(&nsys->trace, key, track_out);
}

static struct err *cover(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	(void)context;
	uint32_t track = 0;
	TRY(find_track(nsys, nsys_number(row, 0), &track));
	trace_cover(&nsys->trace, track, nsys_number(row, 1), nsys_number(row, 2));
	return NULL;
}

struct err *nsys_cover_samples(struct nsys *nsys)
{
	if (!nsys_has(nsys, "COMPOSITE_EVENTS"))
		return NULL;
	return nsys_query(nsys,
			  "SELECT globalTid, min(start), max(start) FROM (" SAMPLES ") GROUP BY 1",
			  cover, NULL);
}

/* Gives NULL for a thread without samples. */
static struct err *find_thread(struct nsys *nsys, struct sampling *sampling, int64_t global_id,
			       struct thread **thread_out)
{
	if (!map_get(&sampling->positions, global_id)) {
		struct thread thread = { 0 };
		TRY(find_track(nsys, global_id, &thread.track));
		TRY(vec_push(&sampling->threads, thread));
		TRY(map_put(&sampling->positions, global_id, sampling->threads.count));
	}
	struct thread *thread =
		&sampling->threads.items[map_get(&sampling->positions, global_id) - 1];
	*thread_out = nsys->trace.tracks.items[thread->track].is_used ? thread : NULL;
	return NULL;
}

static int64_t track_row(const struct trace *trace, const struct thread *thread)
{
	const struct track_key *key = &trace->tracks.items[thread->track].key;
	struct track_row row = { TRACK_THREAD,
				 trace_process_row(trace, key->process, trace->shift_ns),
				 .tid = trace->tasks.items[key->thread].number };
	return writer_intern(trace->import->writer, TABLE_TRACKS, &row);
}

static void write_unsampled(const struct trace *trace, const struct thread *thread, int64_t time_ns,
			    int64_t weight_ns)
{
	struct writer *writer = trace->import->writer;
	if (weight_ns > 0)
		writer_add(writer, TABLE_SAMPLES,
			   &(struct sample_row){
				   time_ns + trace->shift_ns, track_row(trace, thread),
				   writer_stack(writer, 0,
						writer_marker_frame(writer, MARKER_NOT_SAMPLED)),
				   weight_ns });
}

static struct err *write_sample(struct nsys *nsys, struct sampling *sampling, struct thread *thread,
				int64_t time_ns, uint32_t node)
{
	const struct trace *trace = &nsys->trace;
	struct writer *writer = trace->import->writer;
	bool is_cut = sampling->has_backtraces && !nsys_node_has_caller(nsys, node);
	sampling->without_callers += is_cut;
	int64_t stack = 0, track = track_row(trace, thread);
	TRY(nsys_stack(nsys, node, is_cut ? MARKER_NOT_TAKEN : NULL, &stack));
	if (!node)
		TRY(named_push(&nsys->names, &(struct code_name){ 0 }, &stack));
	if (sampling->is_timed) {
		int64_t weight_ns = MIN(thread->unclaimed_ns, sampling->limit_ns);
		TRY(import_add_up(&sampling->sum_ns, thread->unclaimed_ns));
		write_unsampled(trace, thread, time_ns - weight_ns,
				thread->unclaimed_ns - weight_ns);
		writer_add(
			writer, TABLE_SAMPLES,
			&(struct sample_row){ time_ns + trace->shift_ns, track, stack, weight_ns });
	} else {
		writer_add(writer, TABLE_TOTALS,
			   &(struct total_row){ time_ns + trace->shift_ns, track, stack,
						writer_text(writer, EVENT_NAME), 0, 1 });
	}
	trace->import->events++;
	import_pace(trace->import, writer, sizeof(struct sample_row));
	return NULL;
}

static struct err *take_event(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	struct sampling *sampling = context;
	struct thread *thread = NULL;
	TRY(find_thread(nsys, sampling, nsys_number(row, THREAD), &thread));
	if (!thread)
		return NULL;
	int64_t time_ns =
		MIN(MAX(nsys_number(row, TIME), nsys->trace.start_ns), nsys->trace.end_ns);
	int64_t kind = nsys_number(row, KIND);
	if (thread->is_running && kind != KIND_SCHEDULED_IN)
		thread->unclaimed_ns += time_ns - thread->since_ns;
	thread->since_ns = time_ns;
	thread->is_running = kind != KIND_SCHEDULED_OUT;
	if (kind != KIND_SAMPLE)
		return NULL;
	uint32_t node = map_get(&sampling->nodes, nsys_number(row, ID));
	if (sampling->limit_ns)
		TRY(write_sample(nsys, sampling, thread, time_ns, node));
	else if (sampling->gaps_ns.count < MEDIAN_OF)
		TRY(vec_push(&sampling->gaps_ns, thread->unclaimed_ns));
	sampling->has_backtraces |= nsys_node_has_caller(nsys, node);
	thread->unclaimed_ns = 0;
	return NULL;
}

static int compare_gaps(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static struct err *take_any(struct nsys *nsys, sqlite3_stmt *row, void *has_rows)
{
	(void)nsys, (void)row;
	*(bool *)has_rows = true;
	return NULL;
}

struct err *nsys_write_samples(struct nsys *nsys)
{
	struct import *import = nsys->trace.import;
	AUTO(sampling_deinit) struct sampling sampling = { 0 };
	bool has_events = false;
	TRY(nsys_scan(nsys, "COMPOSITE_EVENTS", "id", "LIMIT 1", take_any, &has_events));
	TRY(nsys_scan(nsys, "SCHED_EVENTS", "start", "LIMIT 1", take_any, &sampling.is_timed));
	TRY(nsys_load_chains(nsys, "SAMPLING_CALLCHAINS", &sampling.nodes));
	const char *sql = SAMPLES;
	if (sampling.is_timed)
		sql = SAMPLES " UNION ALL SELECT start, globalTid, 2 * (NOT isSchedIn), 0 "
			      "FROM SCHED_EVENTS WHERE " SANE " ORDER BY 1, 3";
	if (has_events)
		TRY(nsys_query(nsys, sql, take_event, &sampling));
	if (!sampling.gaps_ns.count || !sampling.is_timed)
		writer_note(import->writer, NOTE_NOT_MEASURED, 0, "CPU time",
			    sampling.gaps_ns.count
				    ? "the export has samples, but no context switches"
				    : "the export has no samples",
			    "run nsys with --sample=process-tree --cpuctxsw=process-tree");
	if (!sampling.gaps_ns.count)
		return NULL;

	vec_sort(&sampling.gaps_ns, compare_gaps);
	int64_t median_ns = sampling.gaps_ns.items[sampling.gaps_ns.count / 2];
	sampling.limit_ns = LONGEST_GAP * MIN(MAX(median_ns, 1), NS_PER_S);
	VEC_FOR(thread, &sampling.threads)
		*thread = (struct thread){ .track = thread->track };
	if (!sampling.is_timed)
		TRY(import_event(import->writer, EVENT_NAME, EVENT_SAMPLED));
	TRY(nsys_query(nsys, sql, take_event, &sampling));
	VEC_FOR(thread, &sampling.threads)
		if (sampling.is_timed)
			write_unsampled(&nsys->trace, thread, thread->since_ns,
					thread->unclaimed_ns);
	if (sampling.without_callers)
		import_note(import, NOTE_NOT_MEASURED, "the callers in some samples",
			    "nsys took no backtrace with %" PRId64
			    "; see its --samples-per-backtrace",
			    sampling.without_callers);
	return NULL;
}
