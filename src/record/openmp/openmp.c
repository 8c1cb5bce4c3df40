#include "record/openmp/openmp.h"

#include "base/clock.h"
#include "base/mem.h"
#include "format/region_keys.h"
#include "record/guest/guest.h"
#include "record/openmp/sums.h"
#include "record/openmp/waits.h"

#define FLUSH_NS (80 * NS_PER_MS)

enum { MAX_DEPTH = 1 << 11 };

/* The regions that one thread has open, by level. A time of 0 marks a free one. */
struct opener {
	struct open_region {
		struct openmp_begin begin;
		int64_t stack;
	} regions[OPENMP_MAX_LEVELS];
};

struct openmp {
	struct run *run;
	struct guest *guest;
	struct map openers; /* by thread */
	struct region_sums sums;
	struct team_waits waits;
	int64_t first_id; /* of the spans that the agent numbers */
	int64_t flushed_ns, segment_probe;
	int64_t damaged, unlisted;
	bool has_noted_folding;
};

static void *open_openmp(struct run *run, struct guest *guest)
{
	splicer_start(run);
	struct openmp *openmp = run->splicer ? mem_alloc(1, sizeof(*openmp)) : NULL;
	if (openmp)
		*openmp =
			(struct openmp){ run, guest, .sums = { .run = run, .guest = guest },
					 .waits = { .run = run, .process = guest_process(guest) } };
	return openmp;
}

/* NULL if memory ran out. */
static struct opener *opener_of(struct openmp *openmp, int tid)
{
	struct opener *opener = map_get_pointer(&openmp->openers, tid);
	if (opener)
		return opener;
	opener = mem_alloc(1, sizeof(*opener));
	struct err *err = opener ? map_put_pointer(&openmp->openers, tid, opener) : err_no_memory();
	if (run_check(openmp->run, err))
		return opener;
	mem_free(opener);
	return NULL;
}

static bool is_stretch(int64_t start_ns, int64_t end_ns)
{
	return start_ns > 0 && start_ns <= end_ns && guest_is_plausible(end_ns);
}

static int64_t agents_id(struct openmp *openmp, uint32_t number)
{
	if (number && !openmp->first_id)
		openmp->first_id = run_span_ids(openmp->run, INT64_C(1) << 32);
	return number ? openmp->first_id + number : 0;
}

static int64_t track_of(struct openmp *openmp, int tid, enum construct construct)
{
	struct track_row track = { TRACK_CALLS, .tid = tid,
				   .name = writer_text(openmp->run->writer,
						       construct_runtime(construct)) };
	return run_track(openmp->run, guest_process(openmp->guest), track);
}

static void note_folding(struct openmp *openmp)
{
	if (openmp->has_noted_folding || openmp->run->is_summary)
		return;
	openmp->has_noted_folding = true;
	writer_note(openmp->run->writer, NOTE_METHOD,
		    run_process_id(openmp->run, guest_process(openmp->guest)),
		    "Some regions, tasks and waits under 1 ms are not on the timeline",
		    "there were too many; `report --by region` counts them all", NULL);
}

static bool take_begin(struct openmp *openmp, int tid, struct cursor payload)
{
	struct openmp_begin begin;
	if (!cursor_read(&payload, sizeof(begin), &begin) || begin.level >= OPENMP_MAX_LEVELS ||
	    begin.construct >= CONSTRUCT_TASK || begin.depth > MAX_DEPTH ||
	    !is_stretch(begin.time_ns, begin.time_ns))
		return false;
	struct opener *opener = opener_of(openmp, tid);
	int64_t stack = guest_stack(openmp->guest, begin.stack);
	if (opener)
		opener->regions[begin.level] = (struct open_region){ begin, stack };
	if (begin.construct == CONSTRUCT_PARALLEL)
		splicer_set_region(openmp->run->splicer, tid, begin.level, begin.time_ns, stack);
	return true;
}

/* Gives the span that was written, with its stack as the agent took it. */
static struct span_row write_region(struct openmp *openmp, const struct open_region *region,
				    const struct openmp_end *end, struct splice splice,
				    int64_t attributes)
{
	struct span_row span = {
		.time_ns = end->start_ns,
		.track = track_of(openmp, splice.tid, region->begin.construct),
		.duration_ns = end->end_ns - end->start_ns,
		.depth = region->begin.depth,
		.kind = SPAN_REGION,
		.name = writer_text(openmp->run->writer, construct_name(region->begin.construct)),
		.stack = region->stack,
		.id = end->listed ? run_span_ids(openmp->run, 1) : 0,
		.bytes = end->bytes,
		.attributes = end->threads
				      ? writer_attribute_number(openmp->run->writer, attributes,
								ATTRIBUTE_THREADS, end->threads)
				      : attributes,
	};
	splicer_add_span(openmp->run->splicer, splice, &span);
	return span;
}

static struct splice splice_of(struct openmp *openmp, int tid, const struct open_region *region,
			       int64_t time_ns)
{
	return (struct splice){ tid, time_ns, guest_frame(openmp->guest, region->begin.body),
				region->begin.construct == CONSTRUCT_PARALLEL };
}

struct listed {
	struct openmp_folded folded;
	struct openmp_share share;
};

static void write_shares(struct openmp *openmp, int tid, const struct open_region *open,
			 const struct openmp_end *end, const struct listed *team)
{
	struct splice splice = splice_of(openmp, tid, open, end->end_ns);
	struct span_row region = write_region(openmp, open, end, splice, 0);
	const struct listed *last = team;
	for (const struct listed *each = team; each < team + end->listed; each++)
		last = each->share.end_ns > last->share.end_ns ? each : last;
	for (const struct listed *each = team; each < team + end->listed; each++) {
		const struct openmp_share *share = &each->share;
		struct span_row span = {
			.time_ns = share->start_ns,
			.track = track_of(openmp, each->folded.tid, CONSTRUCT_PARALLEL),
			.duration_ns = share->end_ns - share->start_ns,
			.depth = share->depth,
			.kind = SPAN_SHARE,
			.name = region.name,
			.stack = region.stack,
			.id = share->id ? agents_id(openmp, share->id)
					: run_span_ids(openmp->run, 1),
			.cause_ns = end->start_ns,
		};
		splicer_add_span(openmp->run->splicer, splice, &span);
		writer_add(openmp->run->writer, TABLE_LINKS,
			   &(struct link_row){ region.id, span.id, LINK_FORK, false });
		struct openmp_wait wait = { share->end_ns, end->end_ns, last->share.end_ns,
					    .waker_tid = last->folded.tid,
					    .construct = CONSTRUCT_PARALLEL };
		if (share->end_ns < end->end_ns)
			team_waits_add(&openmp->waits, each->folded.tid, &wait, region.stack,
				       splice);
	}
}

static void count_region(struct openmp *openmp, int tid, const struct opener *opener,
			 const struct openmp_end *end, bool has_team)
{
	const struct open_region *region = &opener->regions[end->level];
	int64_t duration_ns = end->end_ns - end->start_ns;
	const int64_t values[SUM_KINDS] = {
		[SUM_COUNT] = 1,
		[SUM_NS] = duration_ns,
		[SUM_THREAD_NS] = duration_ns * end->threads,
		[SUM_OUTER_NS] = has_team && !region->begin.is_in_team ? duration_ns : 0,
		[SUM_BYTES] = end->bytes,
		[SUM_IMBALANCE_NS] = end->imbalance_ns,
		[SUM_CLOSING_NS] = end->closing_ns,
		[SUM_LOCK_NS] = end->lock_ns,
		[SUM_OVERHEAD_NS] = end->overhead_ns,
	};
	struct site site = { region->stack, region->begin.body, tid, end->threads,
			     region->begin.construct };
	region_sums_add(&openmp->sums, &site, end->end_ns, values, end->is_traced);
}

static bool read_team(struct cursor payload, const struct openmp_end *end, struct listed *team_out)
{
	for (struct listed *each = team_out; each < team_out + end->listed; each++) {
		const struct openmp_share *share = &each->share;
		cursor_read(&payload, sizeof(each->folded), &each->folded);
		each->share = (struct openmp_share){ end->start_ns, end->end_ns, 0, 0 };
		if (end->is_traced)
			cursor_read(&payload, sizeof(each->share), &each->share);
		if (each->folded.tid <= 0 || share->start_ns < end->start_ns ||
		    share->start_ns > share->end_ns || share->end_ns > end->end_ns ||
		    share->depth > MAX_DEPTH)
			return false;
	}
	return !payload.failed;
}

static bool take_end(struct openmp *openmp, int tid, struct cursor payload)
{
	struct openmp_end end;
	struct listed team[OPENMP_MAX_LISTED];
	if (!cursor_read(&payload, sizeof(end), &end) || end.level >= OPENMP_MAX_LEVELS ||
	    end.listed > OPENMP_MAX_LISTED || !is_stretch(end.start_ns, end.end_ns) ||
	    !read_team(payload, &end, team))
		return false;
	struct opener *opener = opener_of(openmp, tid);
	struct open_region *region = opener ? &opener->regions[end.level] : NULL;
	/* Its beginning was dropped and counted, or was the parent's before a fork. */
	if (!region || region->begin.time_ns != end.start_ns)
		return true;

	if (openmp->run->is_summary)
		end.is_traced = end.listed = 0;
	for (const struct listed *each = team; each < team + end.listed; each++) {
		team_waits_fold(&openmp->waits, end.end_ns, &each->folded);
		if (each->folded.tid != tid)
			team_waits_work(&openmp->waits, each->folded.tid, each->share.start_ns,
					end.end_ns, end.is_traced);
	}
	if (end.threads > 1 && tid == openmp->waits.process->pid)
		openmp->waits.last_region_ns = end.end_ns;
	if (end.is_traced) {
		write_shares(openmp, tid, region, &end, team);
		openmp->unlisted += end.threads > end.listed ? end.threads - end.listed : 0;
	} else {
		note_folding(openmp);
	}
	count_region(openmp, tid, opener, &end, end.threads > 1);
	if (region->begin.construct == CONSTRUCT_PARALLEL)
		splicer_set_region(openmp->run->splicer, tid, end.level, end.end_ns, 0);
	region->begin.time_ns = 0;
	return true;
}

static bool take_join(struct openmp *openmp, int tid, struct cursor payload)
{
	struct openmp_join join;
	if (!cursor_read(&payload, sizeof(join), &join) || join.level >= OPENMP_MAX_LEVELS)
		return false;
	splicer_set_master(openmp->run->splicer, tid, join.time_ns, join.tid, join.level);
	return true;
}

static bool take_wait(struct openmp *openmp, int tid, struct cursor payload)
{
	struct openmp_wait wait;
	if (!cursor_read(&payload, sizeof(wait), &wait) || wait.construct >= CONSTRUCT_COUNT ||
	    !is_stretch(wait.start_ns, wait.end_ns) || !guest_is_plausible(wait.wake_ns))
		return false;
	if (!openmp->run->is_summary)
		team_waits_add(&openmp->waits, tid, &wait, guest_stack(openmp->guest, wait.stack),
			       (struct splice){ .tid = tid, .time_ns = wait.end_ns });
	return true;
}

static bool take_task(struct openmp *openmp, int tid, struct cursor payload)
{
	struct writer *writer = openmp->run->writer;
	struct openmp_task task;
	if (!cursor_read(&payload, sizeof(task), &task) || task.depth > MAX_DEPTH ||
	    !is_stretch(task.start_ns, task.end_ns) || !guest_is_plausible(task.created_ns))
		return false;
	if (openmp->run->is_summary)
		return true;
	int64_t frame = guest_frame(openmp->guest, task.code);
	struct span_row span = {
		.time_ns = task.start_ns,
		.track = track_of(openmp, tid, CONSTRUCT_TASK),
		.duration_ns = task.end_ns - task.start_ns,
		.depth = task.depth,
		.kind = SPAN_TASK,
		.name = writer_text(writer, construct_name(CONSTRUCT_TASK)),
		.stack = frame ? writer_stack(writer, 0, frame) : 0,
		.id = agents_id(openmp, task.id),
		.cause_ns = task.created_ns,
	};
	writer_add(writer, TABLE_SPANS, &span);
	if (task.id && task.maker_id)
		writer_add(writer, TABLE_LINKS,
			   &(struct link_row){ agents_id(openmp, task.maker_id), span.id, LINK_FORK,
					       false });
	return true;
}

static bool take_tally(struct openmp *openmp, int tid, struct cursor payload)
{
	struct openmp_tally tally;
	if (!cursor_read(&payload, sizeof(tally), &tally) || tally.construct < CONSTRUCT_TASK ||
	    tally.construct >= CONSTRUCT_COUNT || !is_stretch(tally.time_ns, tally.time_ns))
		return false;
	int64_t values[SUM_KINDS] = { [SUM_COUNT] = tally.count,
				      [SUM_NS] = tally.thread_ns / MAX(tally.threads, 1),
				      [SUM_THREAD_NS] = tally.threads ? tally.thread_ns : 0 };
	values[construct_is_lock(tally.construct) ? SUM_LOCK_NS : SUM_IMBALANCE_NS] = tally.lost_ns;
	if (tally.construct != CONSTRUCT_TASK)
		values[SUM_OVERHEAD_NS] = tally.thread_ns - tally.lost_ns;
	region_sums_add(&openmp->sums,
			&(struct site){ 0, tally.code, tid, tally.threads, tally.construct },
			tally.time_ns, values, false);
	if (tally.has_folded)
		note_folding(openmp);
	return true;
}

static bool take_folded(struct openmp *openmp, int tid, struct cursor payload)
{
	struct openmp_folded_at at;
	if (!cursor_read(&payload, sizeof(at), &at) || !is_stretch(at.time_ns, at.time_ns))
		return false;
	at.folded.tid = tid;
	if (!openmp->run->is_summary)
		team_waits_fold(&openmp->waits, at.time_ns, &at.folded);
	return true;
}

static void take_message(void *state, int tid, uint32_t type, struct cursor payload)
{
	static bool (*const takers[])(struct openmp *, int, struct cursor) = {
		take_begin, take_end, take_join, take_wait, take_task, take_tally, take_folded,
	};
	struct openmp *openmp = state;
	uint32_t index = type - OPENMP_BEGIN;
	openmp->damaged += index >= COUNT_OF(takers) || !takers[index](openmp, tid, payload);
}

static void write_loss(struct openmp *openmp, const char *what, const char *reason, int64_t *count)
{
	if (*count)
		writer_loss(openmp->run->writer, run_process_id(openmp->run, openmp->waits.process),
			    what, reason, *count);
	*count = 0;
}

static void flush(struct openmp *openmp)
{
	region_sums_flush(&openmp->sums);
	team_waits_flush(&openmp->waits);
	write_loss(openmp, "messages about OpenMP", "damaged", &openmp->damaged);
	write_loss(openmp, "shares of OpenMP regions", "only a team's first 512 threads have spans",
		   &openmp->unlisted);
}

static void settle(void *state, int64_t now_ns)
{
	struct openmp *openmp = state;
	struct writer *writer = openmp->run->writer;
	if (now_ns - openmp->flushed_ns < FLUSH_NS)
		return;
	openmp->flushed_ns = now_ns;
	flush(openmp);
	if (writer_is_current(writer, openmp->segment_probe))
		return;
	openmp->segment_probe = run_clock(openmp->run);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&openmp->openers, &position));) {
		struct open_region *regions = ((struct opener *)entry->value)->regions;
		for (int level = 0; level < OPENMP_MAX_LEVELS; level++)
			regions[level].stack =
				writer_renew(writer, TABLE_STACKS, regions[level].stack);
	}
}

static void end_unfinished(struct openmp *openmp, int tid, const struct opener *opener,
			   int64_t end_ns)
{
	for (int level = 0; level < OPENMP_MAX_LEVELS; level++) {
		const struct open_region *region = &opener->regions[level];
		struct openmp_end end = { region->begin.time_ns, end_ns, .level = level };
		if (!is_stretch(end.start_ns, end_ns))
			continue;
		write_region(
			openmp, region, &end, splice_of(openmp, tid, region, end_ns),
			writer_attribute_number(openmp->run->writer, 0, ATTRIBUTE_UNFINISHED, 1));
		count_region(openmp, tid, opener, &end,
			     region->begin.construct == CONSTRUCT_PARALLEL);
		openmp->waits.last_region_ns = 0;
	}
}

static void close_openmp(void *state)
{
	struct openmp *openmp = state;
	int64_t end_ns = guest_end_ns(openmp->guest);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&openmp->openers, &position));) {
		end_unfinished(openmp, (int)entry->key, (struct opener *)entry->value, end_ns);
		mem_free((struct opener *)entry->value);
	}
	flush(openmp);
	team_waits_close(&openmp->waits, end_ns);
	region_sums_deinit(&openmp->sums);
	map_deinit(&openmp->openers);
	mem_free(openmp);
}

const struct runtime openmp_runtime = { MESSAGE_BASE_OPENMP, open_openmp, take_message, settle,
					close_openmp };
