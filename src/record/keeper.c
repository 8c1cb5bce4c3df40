#include "record/keeper.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/mem.h"
#include "format/keys.h"
#include "format/trim.h"

#define WATCH_NS (50 * NS_PER_MS)
/* The recorder may notice so late that the run has ended. */
#define END_LAG_NS (400 * NS_PER_MS)
/* For so long after its end, a process may still get rows. */
#define AFTERLIFE_NS (6 * NS_PER_S)

enum {
	ATTEMPTS = 4,
	MAX_RESERVE_BYTES = 16 << 20,
	JOB_OVERHEAD_BYTES = 1000, /* a node's part of the launcher's file, and of merging */
};

/* No event in the chunks up to here came after `time_ns`. */
struct mark {
	int64_t time_ns;
	uint64_t chunks, chunk_bytes;
};

struct keeper {
	/* The draining thread's. */
	struct run *run;
	struct keeper_options options;
	unsigned seen_trims;
	struct mark second; /* of about a second ago */
	uint64_t second_bytes;
	int64_t full_ns;

	struct sink *sink;
	int64_t namespace_offset_ns;
	char *path;
	atomic_ullong limit_bytes;
	atomic_llong reached_ns; /* it stands still while the recording is being finished */
	atomic_uint trims;
	sem_t stop;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* held for a whole trim */
	struct mark cut;
	VEC(struct mark) marks; /* after the cut */
};

static int64_t now_of(const struct keeper *keeper)
{
	return clock_read_ns(CLOCK_MONOTONIC) - keeper->namespace_offset_ns;
}

static struct sink_extent add_mark(struct keeper *keeper)
{
	struct sink_extent extent = sink_extent(keeper->sink);
	const struct mark *last =
		keeper->marks.count ? &keeper->marks.items[keeper->marks.count - 1] : &keeper->cut;
	if (extent.chunks > last->chunks)
		sink_fail(keeper->sink,
			  vec_push(&keeper->marks, (struct mark){ now_of(keeper), extent.chunks,
								  extent.chunk_bytes }));
	return extent;
}

/* Drops what came before `time_ns`, and before the first `chunk_bytes` of all were written. */
static void trim(struct keeper *keeper, int64_t time_ns, uint64_t chunk_bytes)
{
	size_t count = 0;
	while (count < keeper->marks.count && (keeper->marks.items[count].time_ns <= time_ns ||
					       keeper->cut.chunk_bytes < chunk_bytes))
		keeper->cut = keeper->marks.items[count++];
	if (!count || sink_failed(keeper->sink))
		return;
	keeper->marks.count -= count;
	memmove(keeper->marks.items, keeper->marks.items + count,
		keeper->marks.count * sizeof(struct mark));
	struct trim_cut cut = { keeper->cut.chunks, keeper->cut.time_ns,
				MIN(keeper->cut.time_ns, now_of(keeper) - AFTERLIFE_NS) };
	sink_fail(keeper->sink,
		  err_wrap(trim_file(keeper->sink, keeper->path, cut), "cannot drop its old part"));
	keeper->trims++;
}

/* What the limit leaves beside all that is older than the cut and had to stay. */
static uint64_t room_bytes(const struct keeper *keeper, struct sink_extent extent)
{
	uint64_t fixed_bytes = extent.size_bytes - (extent.chunk_bytes - keeper->cut.chunk_bytes);
	uint64_t limit_bytes = keeper->limit_bytes;
	return limit_bytes - MIN(fixed_bytes, limit_bytes);
}

/* Each trim copies all that is kept, so it waits until a third of the events can go. */
static void watch(struct keeper *keeper)
{
	struct sink_extent extent = add_mark(keeper);
	int64_t keep_ns = keeper->options.keep_ns,
		oldest_ns = keeper->reached_ns - END_LAG_NS - keep_ns;
	uint64_t room = room_bytes(keeper, extent);
	if (keeper->limit_bytes && extent.chunk_bytes - keeper->cut.chunk_bytes > room / 4 * 3)
		trim(keeper, oldest_ns, extent.chunk_bytes - room / 2);
	else if (keeper->marks.count &&
		 keeper->marks.items->time_ns < oldest_ns - MAX(keep_ns / 2, NS_PER_S / 2))
		trim(keeper, oldest_ns, 0);
}

/* A writer has outrun the thread. Each attempt keeps half as much, and the last one nothing. */
static bool make_room(void *context, uint64_t needed_bytes, unsigned attempt)
{
	struct keeper *keeper = context;
	if (attempt >= 2 * ATTEMPTS)
		return false;
	pthread_mutex_lock(&keeper->lock);
	struct sink_extent extent = add_mark(keeper);
	uint64_t kept_bytes = attempt < ATTEMPTS ? room_bytes(keeper, extent) / 2 >> attempt : 0;
	if (extent.size_bytes + needed_bytes > keeper->limit_bytes)
		trim(keeper, 0, extent.chunk_bytes - MIN(kept_bytes, extent.chunk_bytes));
	pthread_mutex_unlock(&keeper->lock);
	return true;
}

static void *work(void *context)
{
	struct keeper *keeper = context;
	for (;;) {
		int64_t until_ns = clock_read_ns(CLOCK_REALTIME) + WATCH_NS;
		if (sem_timedwait(&keeper->stop, &(struct timespec){ until_ns / NS_PER_S,
								     until_ns % NS_PER_S }) == 0)
			return NULL;
		pthread_mutex_lock(&keeper->lock);
		if (!sink_failed(keeper->sink))
			watch(keeper);
		pthread_mutex_unlock(&keeper->lock);
	}
}

static void set_limit(struct keeper *keeper, uint64_t size_bytes)
{
	if (size_bytes == keeper->limit_bytes)
		return;
	keeper->limit_bytes = size_bytes;
	struct sink_limit limit = { size_bytes, .context = keeper };
	if (keeper->options.keep_ns) {
		limit.make_room = make_room;
		writer_limit_segment(keeper->run->writer,
				     MIN(MAX(size_bytes, 1 << 20), WRITER_SEGMENT_BYTES));
	} else {
		limit.events_bytes = size_bytes - MIN(size_bytes, MAX_RESERVE_BYTES) / 8;
	}
	sink_set_limit(keeper->sink, limit);
}

static struct err *start_thread(struct keeper *keeper, const char *path)
{
	TRY(sink_allow_reading(keeper->sink));
	if (!(keeper->path = realpath(path, NULL)))
		return err_os(errno, "cannot find %s", path);
	writer_fact(keeper->run->writer, 0, FACT_KEEP_LAST_NS, NULL, keeper->options.keep_ns);
	writer_keep_periods_short(keeper->run->writer);
	int number = pthread_create(&keeper->thread, NULL, work, keeper);
	keeper->has_thread = !number;
	return number ? err_os(number, "cannot start a thread") : NULL;
}

struct err *keeper_start(struct run *run, const struct keeper_options *options, const char *path,
			 struct keeper **keeper_out)
{
	if (!options->keep_ns && !options->max_bytes)
		return NULL;
	struct keeper *keeper = mem_alloc(1, sizeof(*keeper));
	if (!keeper)
		return err_no_memory();
	keeper->run = run;
	keeper->options = *options;
	keeper->sink = run->sink;
	keeper->namespace_offset_ns = run->namespace_offset_ns;
	pthread_mutex_init(&keeper->lock, NULL);
	sem_init(&keeper->stop, 0, 0);
	set_limit(keeper, options->max_bytes);
	if (options->max_bytes)
		writer_fact(run->writer, 0, FACT_MAX_BYTES, NULL, options->max_bytes);
	struct err *err = options->keep_ns ? start_thread(keeper, path) : NULL;
	if (err)
		keeper_finish(keeper, 0);
	else
		*keeper_out = keeper;
	return err;
}

/* Ending takes room: for what is still on its way, and for the last symbols. */
static bool is_full(struct keeper *keeper, int64_t now_ns)
{
	struct sink_extent extent = sink_extent(keeper->sink);
	if (now_ns - keeper->second.time_ns >= NS_PER_S) {
		keeper->second_bytes = extent.chunk_bytes - keeper->second.chunk_bytes;
		keeper->second = (struct mark){ now_ns, extent.chunks, extent.chunk_bytes };
	}
	uint64_t limit_bytes = keeper->limit_bytes;
	uint64_t reserve_bytes = MAX(MIN(limit_bytes, MAX_RESERVE_BYTES) / 4,
				     MIN(2 * keeper->second_bytes, limit_bytes / 2));
	return extent.refused_rows || extent.size_bytes > limit_bytes - reserve_bytes;
}

bool keeper_tend(struct keeper *keeper, double share, int64_t now_ns)
{
	if (!keeper)
		return true;
	keeper->reached_ns = now_ns;
	double share_bytes = share * (double)keeper->options.max_bytes;
	if (keeper->options.max_bytes && share > 0)
		set_limit(keeper,
			  (uint64_t)MAX(share_bytes, KEEPER_LEAST_BYTES) - JOB_OVERHEAD_BYTES);
	/* The dictionaries of an open segment cannot be dropped. */
	if (keeper->seen_trims != keeper->trims) {
		keeper->seen_trims = keeper->trims;
		keeper->run->has_dropped = true;
		writer_end_segment_soon(keeper->run->writer);
	}
	if (!keeper->options.keep_ns && !keeper->full_ns && is_full(keeper, now_ns))
		keeper->full_ns = now_ns;
	return !keeper->full_ns;
}

struct err *keeper_explain(struct keeper *keeper)
{
	if (!keeper)
		return NULL;
	struct writer *writer = keeper->run->writer;
	writer_flush(writer);
	writer_loss(writer, 0, "events", "the file had reached --max-size",
		    sink_extent(keeper->sink).refused_rows);
	if (!keeper->full_ns)
		return NULL;
	writer_fact(writer, 0, FACT_FULL_NS, NULL, keeper->full_ns);
	writer_note(writer, NOTE_NOT_MEASURED, 0, "the rest of the run",
		    "the file had reached --max-size", "with --keep-last, the end is kept instead");
	return err_new(ERR_UNSUPPORTED, "the recording ended early, at --max-size");
}

void keeper_finish(struct keeper *keeper, int64_t end_ns)
{
	if (!keeper)
		return;
	if (keeper->has_thread) {
		sem_post(&keeper->stop);
		pthread_join(keeper->thread, NULL);
		if (end_ns)
			trim(keeper, end_ns - keeper->options.keep_ns, 0);
	}
	sink_set_limit(keeper->sink, (struct sink_limit){ 0 });
	pthread_mutex_destroy(&keeper->lock);
	sem_destroy(&keeper->stop);
	vec_deinit(&keeper->marks);
	mem_free(keeper->path);
	mem_free(keeper);
}
