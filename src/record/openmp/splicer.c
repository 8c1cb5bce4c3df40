#include "record/openmp/splicer.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/search.h"
#include "format/openmp_messages.h"
#include "format/region_keys.h"
#include "record/openmp/roles.h"

/* Rows name no time that is longer ago than this, counted from two rounds back. */
#define HISTORY_NS (200 * NS_PER_MS)
#define TIDY_NS (50 * NS_PER_MS)

enum { MASTERS = OPENMP_MAX_LEVELS, MAX_NESTING = 16, MAX_REMEMBERED = 1 << 18 };

/* A sample keeps the runtime's frames at its end, unless they wait. A call's stack does not. */
enum mode { MODE_SAMPLE, MODE_CALL, MODES };

/* Values over time: a thread's regions at one level, or at MASTERS the keys of those it joins. */
struct history {
	struct change {
		int64_t time_ns;
		uint64_t value;
	} * items; /* a vector */
	size_t count, capacity;
};

struct held {
	enum table table;
	struct splice splice;
	union {
		struct sample_row sample;
		struct span_row span;
		struct total_row total;
	};
};

struct frame {
	int64_t id;
	enum role role;
};

struct splicer {
	struct run *run;
	struct roles roles;
	struct map histories; /* by thread and level */
	VEC(struct held) held;
	size_t ripe_count; /* those that came before the last round ended */
	int64_t settled_ns[2], tidied_ns;

	int64_t segment_probe;
	struct map origins;	   /* by stack: 1 + whether it is a worker's */
	struct map results[MODES]; /* by stack and region */
	VEC(struct frame) frames;  /* innermost first */
};

void splicer_start(struct run *run)
{
	if (run->splicer)
		return;
	run->splicer = mem_alloc(1, sizeof(*run->splicer));
	if (run->splicer)
		run->splicer->run = run->splicer->roles.run = run;
	else
		run_check(run, err_no_memory());
}

static void forget_stacks(struct splicer *splicer)
{
	map_deinit(&splicer->origins);
	for (int mode = 0; mode < MODES; mode++)
		map_deinit(&splicer->results[mode]);
}

static void follow_segments(struct splicer *splicer)
{
	struct writer *writer = splicer->run->writer;
	if (writer_is_current(writer, splicer->segment_probe))
		return;
	splicer->segment_probe = run_clock(splicer->run);
	forget_stacks(splicer);
	roles_renew(&splicer->roles);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&splicer->histories, &position));)
		if ((uint32_t)entry->key != MASTERS)
			VEC_FOR(change, (struct history *)entry->value)
				change->value =
					writer_renew(writer, TABLE_STACKS, (int64_t)change->value);
}

static void add_change(struct splicer *splicer, uint64_t key, int64_t time_ns, uint64_t value)
{
	struct history *history = map_get_pointer(&splicer->histories, key);
	if (!history) {
		history = mem_alloc(1, sizeof(*history));
		struct err *err = history ? map_put_pointer(&splicer->histories, key, history)
					  : err_no_memory();
		if (!run_check(splicer->run, err) || !history) {
			mem_free(history);
			return;
		}
	}
	run_check(splicer->run, vec_push(history, (struct change){ time_ns, value }));
}

void splicer_set_region(struct splicer *splicer, int tid, unsigned level, int64_t time_ns,
			int64_t stack)
{
	add_change(splicer, map_key_pair(tid, level), time_ns, stack);
}

void splicer_set_master(struct splicer *splicer, int tid, int64_t time_ns, int master_tid,
			unsigned level)
{
	add_change(splicer, map_key_pair(tid, MASTERS), time_ns, map_key_pair(master_tid, level));
}

static size_t changes_until(const struct history *history, int64_t time_ns)
{
	return SEARCH(history ? history->count : 0, i, history->items[i].time_ns <= time_ns);
}

static uint64_t value_at(const struct splicer *splicer, uint64_t key, int64_t time_ns)
{
	const struct history *history = map_get_pointer(&splicer->histories, key);
	size_t count = changes_until(history, time_ns);
	return count ? history->items[count - 1].value : 0;
}

static void load_frames(struct splicer *splicer, int64_t stack)
{
	splicer->frames.count = 0;
	for (struct stack_row row = { .parent = stack }; row.parent;) {
		writer_read(splicer->run->writer, TABLE_STACKS, row.parent, &row);
		struct frame frame = { row.frame, roles_of(&splicer->roles, row.frame) };
		if (!run_check(splicer->run, vec_push(&splicer->frames, frame)))
			return;
	}
}

/* How many of the loaded frames are left once those that started a worker are taken off; else 0. */
static size_t worker_frames(const struct splicer *splicer)
{
	size_t count = splicer->frames.count;
	while (count && (splicer->frames.items[count - 1].role == ROLE_SYSTEM ||
			 splicer->frames.items[count - 1].role == ROLE_AGENT))
		count--;
	bool is_worker = count && count < splicer->frames.count &&
			 splicer->frames.items[count - 1].role == ROLE_INSIDE;
	return is_worker ? count : 0;
}

static bool is_workers(struct splicer *splicer, int64_t stack)
{
	uint64_t origin = map_get(&splicer->origins, stack);
	if (!origin) {
		load_frames(splicer, stack);
		origin = 1 + (worker_frames(splicer) > 0);
		run_check(splicer->run, map_put(&splicer->origins, stack, origin));
	}
	return origin == 2;
}

/* Frames of the runtime and the agent, from `top` inwards. */
struct stretch {
	size_t rest; /* the frames inside it */
	bool is_runtime, forks, waits, is_last;
};

static struct stretch find_stretch(const struct frame *frames, size_t top, bool starts_worker)
{
	struct stretch stretch = { top, .forks = starts_worker, .waits = starts_worker };
	for (; stretch.rest && frames[stretch.rest - 1].role >= ROLE_AGENT; stretch.rest--) {
		enum role role = frames[stretch.rest - 1].role;
		stretch.is_runtime |= role > ROLE_AGENT;
		stretch.forks |= role == ROLE_FORK;
		if (role >= ROLE_INVOKER)
			stretch.waits = role == ROLE_FORK || role == ROLE_WAIT;
	}
	stretch.is_last = true;
	for (size_t i = stretch.rest; i-- > 0 && stretch.is_last;)
		stretch.is_last = frames[i].role != ROLE_PROGRAM;
	/* A body may end in a tail call to libc. The agent's own calls lie deeper. */
	const struct frame *inner = &frames[stretch.rest];
	stretch.waits &= inner->role != ROLE_AGENT; /* the cost of measuring shows as itself */
	bool is_invoker = top - stretch.rest >= 2 &&
			  (inner->role == ROLE_INVOKER ||
			   (inner->role == ROLE_AGENT && inner[1].role > ROLE_AGENT));
	if (stretch.rest && is_invoker)
		stretch.is_last = false;
	return stretch;
}

static int64_t add_marker(struct splicer *splicer, int64_t stack, const char *marker)
{
	struct writer *writer = splicer->run->writer;
	return writer_stack(writer, stack, writer_marker_frame(writer, marker));
}

/* `region` is the spliced stack of the code that opened a worker's region, or 0. */
static int64_t rewrite(struct splicer *splicer, int64_t stack, int64_t region, enum mode mode)
{
	load_frames(splicer, stack);
	const struct frame *frames = splicer->frames.items;
	size_t worker_top = worker_frames(splicer), top = splicer->frames.count;
	int64_t result = 0;
	if (worker_top && region) {
		result = region;
		top = worker_top;
	}
	while (top) {
		struct stretch stretch = { .rest = top - 1 };
		if (frames[top - 1].role >= ROLE_AGENT)
			stretch = find_stretch(frames, top, top == worker_top);
		bool is_dropped = stretch.is_runtime && (!stretch.is_last || stretch.waits);
		if (stretch.is_runtime && stretch.is_last && mode == MODE_CALL)
			return result;
		if (is_dropped && stretch.is_last && top == worker_top && !region)
			return add_marker(splicer, 0, MARKER_OPENMP_WAIT);
		if (stretch.forks)
			result = add_marker(splicer, result, MARKER_OPENMP_REGION);
		if (is_dropped && stretch.is_last)
			return add_marker(splicer, result, MARKER_OPENMP_WAIT);
		for (; top > stretch.rest; top--)
			if (!is_dropped)
				result = writer_stack(splicer->run->writer, result,
						      frames[top - 1].id);
	}
	return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each level of nested regions. */
static int64_t splice_stack(struct splicer *splicer, int64_t stack, int tid, int64_t time_ns,
			    enum mode mode, int nesting)
{
	stack = writer_renew(splicer->run->writer, TABLE_STACKS, stack);
	if (!stack)
		return 0;
	int64_t region = 0;
	if (nesting < MAX_NESTING && is_workers(splicer, stack)) {
		uint64_t key = value_at(splicer, map_key_pair(tid, MASTERS), time_ns);
		region = splice_stack(splicer, (int64_t)value_at(splicer, key, time_ns),
				      (int)(key >> 32), time_ns, MODE_CALL, nesting + 1);
	}
	uint64_t key = map_key_pair(stack, region);
	int64_t result = (int64_t)map_get(&splicer->results[mode], key);
	if (!result) {
		result = rewrite(splicer, stack, region, mode);
		run_check(splicer->run, map_put(&splicer->results[mode], key, result));
	}
	return result;
}

static int64_t *stack_of(struct held *held)
{
	return held->table == TABLE_SAMPLES ? &held->sample.stack
	       : held->table == TABLE_SPANS ? &held->span.stack
					    : &held->total.stack;
}

static void write_row(struct splicer *splicer, struct held *held)
{
	const struct splice *splice = &held->splice;
	int64_t *stack = stack_of(held);
	*stack = splice_stack(splicer, *stack, splice->tid, splice->time_ns,
			      held->table == TABLE_SAMPLES ? MODE_SAMPLE : MODE_CALL, 0);
	if (splice->body && splice->is_parallel)
		*stack = add_marker(splicer, *stack, MARKER_OPENMP_REGION);
	if (splice->body)
		*stack = writer_stack(splicer->run->writer, *stack, splice->body);
	writer_add(splicer->run->writer, held->table, &held->sample);
}

static void add_row(struct splicer *splicer, struct held *held)
{
	follow_segments(splicer);
	int64_t *stack = stack_of(held);
	*stack = writer_renew(splicer->run->writer, TABLE_STACKS, *stack);
	if (*stack && is_workers(splicer, *stack))
		run_check(splicer->run, vec_push(&splicer->held, *held));
	else
		write_row(splicer, held);
}

void splicer_add_sample(struct splicer *splicer, int tid, const struct sample_row *sample)
{
	add_row(splicer, &(struct held){ TABLE_SAMPLES,
					 { tid, sample->time_ns, 0, false },
					 .sample = *sample });
}

void splicer_add_span(struct splicer *splicer, struct splice splice, const struct span_row *span)
{
	add_row(splicer, &(struct held){ TABLE_SPANS, splice, .span = *span });
}

void splicer_add_total(struct splicer *splicer, struct splice splice, const struct total_row *total)
{
	add_row(splicer, &(struct held){ TABLE_TOTALS, splice, .total = *total });
}

static void write_ripe(struct splicer *splicer)
{
	follow_segments(splicer);
	for (size_t i = 0; i < splicer->ripe_count; i++)
		write_row(splicer, &splicer->held.items[i]);
	splicer->held.count -= splicer->ripe_count;
	if (splicer->ripe_count)
		memmove(splicer->held.items, splicer->held.items + splicer->ripe_count,
			splicer->held.count * sizeof(struct held));
	splicer->ripe_count = splicer->held.count;
}

static void forget_before(struct splicer *splicer, int64_t time_ns)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&splicer->histories, &position));) {
		struct history *history = (struct history *)entry->value;
		size_t dropped = changes_until(history, time_ns);
		if (dropped < 2)
			continue;
		history->count -= --dropped;
		memmove(history->items, history->items + dropped,
			history->count * sizeof(*history->items));
	}
	if (splicer->origins.count + splicer->results[MODE_SAMPLE].count > MAX_REMEMBERED)
		forget_stacks(splicer);
}

void splicer_settle(struct splicer *splicer, int64_t now_ns)
{
	if (!splicer)
		return;
	write_ripe(splicer);
	if (now_ns - splicer->tidied_ns >= TIDY_NS) {
		forget_before(splicer, splicer->settled_ns[1] - HISTORY_NS);
		splicer->tidied_ns = now_ns;
	}
	splicer->settled_ns[1] = splicer->settled_ns[0];
	splicer->settled_ns[0] = now_ns;
}

void splicer_free(struct splicer *splicer)
{
	if (!splicer)
		return;
	splicer->ripe_count = splicer->held.count;
	write_ripe(splicer);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&splicer->histories, &position));) {
		vec_deinit((struct history *)entry->value);
		mem_free((struct history *)entry->value);
	}
	map_deinit(&splicer->histories);
	forget_stacks(splicer);
	roles_deinit(&splicer->roles);
	vec_deinit(&splicer->held);
	vec_deinit(&splicer->frames);
	mem_free(splicer);
}
