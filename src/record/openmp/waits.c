#include "record/openmp/waits.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/region_keys.h"
#include "record/openmp/sums.h"

/* NULL if memory ran out. Valid until the next call. */
static struct waiter *waiter_of(struct team_waits *waits, int tid)
{
	size_t position = map_get(&waits->positions, tid);
	if (!position) {
		if (!run_check(waits->run,
			       vec_push(&waits->waiters, (struct waiter){ .tid = tid })))
			return NULL;
		position = waits->waiters.count;
		run_check(waits->run, map_put(&waits->positions, tid, position));
	}
	return &waits->waiters.items[position - 1];
}

static int64_t track_of(struct team_waits *waits, int tid)
{
	struct track_row track = { TRACK_WAITS, .tid = tid,
				   .name = writer_text(waits->run->writer, RUNTIME_OPENMP) };
	return run_track(waits->run, waits->process, track);
}

static struct span_row wait_span(struct team_waits *waits, int tid, const char *cause,
				 int64_t start_ns, int64_t end_ns)
{
	struct writer *writer = waits->run->writer;
	return (struct span_row){ start_ns,
				  track_of(waits, tid),
				  end_ns - start_ns,
				  .kind = SPAN_WAIT,
				  .name = writer_text(writer, cause),
				  .attributes = writer_attribute_number(writer, 0,
									ATTRIBUTE_SPINNING, 1) };
}

/* The waits at one barrier share their SPAN_WAKE. */
static void link_waker(struct team_waits *waits, const struct openmp_wait *wait,
		       struct span_row *span)
{
	struct writer *writer = waits->run->writer;
	struct waiter *waker = waiter_of(waits, wait->waker_tid);
	if (!waker)
		return;
	if (!waker->wake_id || waker->wake_ns != wait->wake_ns) {
		waker->wake_ns = wait->wake_ns;
		waker->wake_id = run_span_ids(waits->run, 1);
		writer_add(writer, TABLE_SPANS,
			   &(struct span_row){ wait->wake_ns, track_of(waits, wait->waker_tid),
					       .depth = 1, .kind = SPAN_WAKE, .name = span->name,
					       .id = waker->wake_id });
	}
	span->id = run_span_ids(waits->run, 1);
	span->attributes = writer_attribute_number(writer, span->attributes, ATTRIBUTE_WAKER_PID,
						   waits->process->pid);
	span->attributes = writer_attribute_number(writer, span->attributes, ATTRIBUTE_WAKER_TID,
						   wait->waker_tid);
	writer_add(writer, TABLE_LINKS,
		   &(struct link_row){ waker->wake_id, span->id, LINK_WAKE,
				       construct_is_lock(wait->construct) });
}

void team_waits_add(struct team_waits *waits, int tid, const struct openmp_wait *wait,
		    int64_t stack, struct splice splice)
{
	struct writer *writer = waits->run->writer;
	bool is_lock = construct_is_lock(wait->construct);
	struct span_row span = wait_span(waits, tid, is_lock ? CAUSE_LOCK : CAUSE_BARRIER,
					 wait->start_ns, wait->end_ns);
	span.stack = stack;
	span.attributes = writer_attribute_text(writer, span.attributes, ATTRIBUTE_CALL,
						construct_name(wait->construct));
	if (is_lock) {
		char object[24];
		snprintf(object, sizeof(object), "0x%" PRIx64, wait->object);
		span.attributes =
			writer_attribute_text(writer, span.attributes, ATTRIBUTE_OBJECT, object);
	}
	if (wait->waker_tid > 0 && wait->waker_tid != tid)
		link_waker(waits, wait, &span);
	splicer_add_span(waits->run->splicer, splice, &span);
}

static void fold(struct waiter *waiter, int cause, int64_t time_ns, int64_t wait_ns, int64_t count)
{
	waiter->folded_at_ns = MAX(waiter->folded_at_ns, time_ns);
	waiter->folded_ns[cause] += wait_ns;
	waiter->folded_count[cause] += count;
}

void team_waits_fold(struct team_waits *waits, int64_t time_ns, const struct openmp_folded *folded)
{
	struct waiter *waiter =
		folded->count[0] || folded->count[1] ? waiter_of(waits, folded->tid) : NULL;
	for (int cause = FOLDED_BARRIER; waiter && cause <= FOLDED_LOCK; cause++)
		fold(waiter, cause, time_ns, folded->ns[cause], folded->count[cause]);
}

static void write_idle(struct team_waits *waits, const struct waiter *waiter, int64_t end_ns)
{
	struct span_row span =
		wait_span(waits, waiter->tid, CAUSE_IDLE, waiter->idle_since_ns, end_ns);
	writer_add(waits->run->writer, TABLE_SPANS, &span);
}

void team_waits_work(struct team_waits *waits, int tid, int64_t start_ns, int64_t end_ns,
		     bool is_traced)
{
	struct waiter *waiter = waiter_of(waits, tid);
	if (!waiter)
		return;
	int64_t idle_ns = waiter->idle_since_ns ? start_ns - waiter->idle_since_ns : 0;
	if (idle_ns >= OPENMP_LONG_NS || (idle_ns > 0 && is_traced))
		write_idle(waits, waiter, start_ns);
	else if (idle_ns > 0)
		fold(waiter, FOLDED_IDLE, start_ns, idle_ns, 1);
	waiter->idle_since_ns = MAX(waiter->idle_since_ns, end_ns);
}

void team_waits_flush(struct team_waits *waits)
{
	static const char *const metrics[FOLDED_CAUSES][2] = {
		{ TOTAL_FOLDED_NS CAUSE_BARRIER, TOTAL_FOLDED_COUNT CAUSE_BARRIER },
		{ TOTAL_FOLDED_NS CAUSE_LOCK, TOTAL_FOLDED_COUNT CAUSE_LOCK },
		{ TOTAL_FOLDED_NS CAUSE_IDLE, TOTAL_FOLDED_COUNT CAUSE_IDLE },
	};
	struct writer *writer = waits->run->writer;
	VEC_FOR(waiter, &waits->waiters) {
		for (int cause = 0; cause < FOLDED_CAUSES; cause++) {
			int64_t values[] = { waiter->folded_ns[cause],
					     waiter->folded_count[cause] };
			for (size_t i = 0; values[1] && i < COUNT_OF(values); i++)
				writer_add(writer, TABLE_TOTALS,
					   &(struct total_row){
						   waiter->folded_at_ns,
						   track_of(waits, waiter->tid),
						   .metric = writer_text(writer, metrics[cause][i]),
						   .value = values[i] });
			waiter->folded_ns[cause] = waiter->folded_count[cause] = 0;
		}
	}
}

/* Only the first thread's last team is sure to have lived on. */
void team_waits_close(struct team_waits *waits, int64_t end_ns)
{
	team_waits_flush(waits);
	VEC_FOR(waiter, &waits->waiters)
		if (waiter->idle_since_ns && waiter->idle_since_ns == waits->last_region_ns &&
		    waiter->idle_since_ns < end_ns)
			write_idle(waits, waiter, end_ns);
	vec_deinit(&waits->waiters);
	map_deinit(&waits->positions);
}
