/* Goes through a trace's events in order of time, and writes each with its depth, stack and links.
 */
#include <inttypes.h>

#include "base/mem.h"
#include "convert/args.h"
#include "convert/decimal.h"
#include "convert/trace.h"

enum {
	FLUSH_EVERY_BYTES = 32 << 20, /* of events; only a flush lets the writer forget texts */
	PROGRESS_EVERY_EVENTS = 1 << 14,
	LAUNCH_SLOTS = 1 << 19, /* calls that device work can still be tied to */
	BUCKETS = 2 * LAUNCH_SLOTS,
	MEMO_SLOTS = 8192,
	MAX_OPEN_FLOWS = 1 << 19,
	MAX_CACHED_ARGS_BYTES = 4 << 20,
	/* A reader holds every distinct list of arguments in memory. */
	MAX_DISTINCT_ARGS_BYTES = 32 << 20,
};

/* The latest span at one depth of a track. */
struct level {
	int64_t start_ns, end_ns, id;
	uint64_t group;
	int64_t frame_name; /* the writer's id */
};

struct lane {
	VEC(struct level) levels;
	VEC(int64_t) arriving; /* spans whose flows end at the next span here */
	int64_t row;
	uint32_t row_process;
};

struct launch {
	uint64_t link;
	int64_t id, time_ns, stack;
	uint32_t process;
	uint32_t earlier; /* the number of the launch before it in its bucket */
	bool has_work, is_ambiguous;
};

/* The stack that a name adds to another; with a `stack` of -1, the kernel of that name. */
struct memo {
	int64_t stack, name, id;
};

struct sweep {
	struct trace *trace;
	struct writer *writer;
	int64_t shift_ns, last_id;
	struct lane *lanes;	 /* by track */
	struct launch *launches; /* a ring, of which only the pages in use take memory */
	size_t next_launch;
	uint32_t *buckets; /* the latest launch of each, numbered from 1 */
	struct map flows;
	struct memo *memos; /* a new segment has new names, so none goes stale */
	struct pool args;
	VEC(int64_t) lists; /* by number in `args` */
	size_t distinct_args_bytes;
	int64_t without_args, without_launch, before_launch;
};

static void sweep_deinit(struct sweep *sweep)
{
	for (size_t i = 0; sweep->lanes && i < sweep->trace->tracks.count; i++) {
		vec_deinit(&sweep->lanes[i].levels);
		vec_deinit(&sweep->lanes[i].arriving);
	}
	mem_free(sweep->lanes);
	mem_free(sweep->launches);
	mem_free(sweep->memos);
	mem_free(sweep->buckets);
	map_deinit(&sweep->flows);
	pool_deinit(&sweep->args);
	vec_deinit(&sweep->lists);
}

static struct err *skip(struct sweep *sweep, const char *what, const char *reason)
{
	return trace_skip(sweep->trace, what, reason) ? NULL : err_no_memory();
}

static struct err *skip_flow(struct sweep *sweep)
{
	return skip(sweep, "ends of flow arrows", "the trace lacks the other end, or a span there");
}

static int decimals_of(const struct track *track)
{
	return track->too_many_decimals ? MIN(track->wanted_decimals, track->too_many_decimals - 3)
					: track->wanted_decimals;
}

static int64_t track_row(struct sweep *sweep, uint32_t number, uint32_t process)
{
	struct lane *lane = &sweep->lanes[number];
	if (lane->row_process == process && writer_is_current(sweep->writer, lane->row))
		return lane->row;
	const struct trace *trace = sweep->trace;
	const struct track *track = &trace->tracks.items[number];
	static const char *const fractions[] = { NULL, "thousandths", "millionths" };
	const char *unit = fractions[decimals_of(track) / 3];
	struct track_row row = {
		.kind = track->key.kind,
		.process = trace_process_row(trace, process, sweep->shift_ns),
		.tid = trace->tasks.items[track->key.thread].number,
		.device = track->key.device,
		.stream = track->key.stream,
		.name = writer_text(sweep->writer, trace_text_of(trace, track->key.name)),
		.unit = writer_text(sweep->writer,
				    unit ? unit : trace_text_of(trace, track->key.unit)),
	};
	lane->row_process = process;
	return lane->row = writer_intern(sweep->writer, TABLE_TRACKS, &row);
}

static int64_t write_args(struct writer *writer, struct cursor args)
{
	int64_t list = 0, number = 0;
	for (struct arg arg; args_next(&args, &arg);) {
		if (arg.type == ARG_NUMBER && arg_integer(&arg, &number))
			list = writer_attribute_number(writer, list, arg.key, number);
		else if (arg.length)
			list = writer_attribute_text(writer, list, arg.key, arg.value);
	}
	return list;
}

static struct err *find_attributes(struct sweep *sweep, const struct event *event,
				   struct span_row *span)
{
	if (!event->args_bytes)
		return NULL;
	uint32_t number = pool_find(&sweep->args, event_args(event), event->args_bytes);
	if (!number) {
		if (sweep->distinct_args_bytes > MAX_DISTINCT_ARGS_BYTES &&
		    !span_is_on_device(event->kind)) {
			sweep->without_args++;
			return NULL;
		}
		sweep->distinct_args_bytes += event->args_bytes + sizeof(struct attribute_row);
		if (pool_memory_bytes(&sweep->args) > MAX_CACHED_ARGS_BYTES) {
			pool_deinit(&sweep->args);
			sweep->lists.count = 0;
		}
		TRY(pool_intern(&sweep->args, event_args(event), event->args_bytes, &number));
	}
	if (number >= sweep->lists.count)
		TRY(vec_resize(&sweep->lists, (size_t)number + 1));
	int64_t *list = &sweep->lists.items[number];
	if (!writer_is_current(sweep->writer, *list))
		*list = write_args(sweep->writer,
				   cursor_over(event_args(event), event->args_bytes));
	span->attributes = *list;
	return NULL;
}

/* Below the deepest span that holds this one, the first depth that is free. */
static size_t find_depth(struct lane *lane, const struct event *event)
{
	const struct level *levels = lane->levels.items;
	while (lane->levels.count && levels[lane->levels.count - 1].end_ns <= event->time_ns)
		lane->levels.count--;
	int64_t end_ns = event->time_ns + MAX(event->duration_ns, 1);
	size_t depth = lane->levels.count;
	while (depth &&
	       (levels[depth - 1].end_ns < end_ns || levels[depth - 1].group != event->group))
		depth--;
	while (depth < lane->levels.count && levels[depth].end_ns > event->time_ns)
		depth++;
	return depth;
}

/* Steps are numbered, as in "ProfilerStep#12". In a stack they are one, so that their costs add. */
static int64_t frame_name(struct writer *writer, const struct event *event, int64_t name)
{
	const char *text = event_name(event);
	size_t length = event->name_length;
	while (length && text[length - 1] >= '0' && text[length - 1] <= '9')
		length--;
	bool is_step = length > 5 && length < event->name_length &&
		       memcmp(text + length - 5, "Step#", 5) == 0;
	return is_step ? writer_text_bytes(writer, text, length - 1) : name;
}

static struct memo *memo_of(struct sweep *sweep, int64_t stack, int64_t name)
{
	struct memo *memo = &sweep->memos[hash_u64(hash_u64(stack) + name) % MEMO_SLOTS];
	if (memo->stack != stack || memo->name != name)
		*memo = (struct memo){ stack, name, 0 };
	return memo;
}

static int64_t stack_at(struct sweep *sweep, uint32_t track, int64_t time_ns)
{
	struct writer *writer = sweep->writer;
	int64_t stack = 0;
	VEC_FOR(level, &sweep->lanes[track].levels) {
		if (level->end_ns <= time_ns)
			continue;
		struct memo *memo = memo_of(sweep, stack, level->frame_name);
		if (!memo->id) {
			struct function_row function = { .name = level->frame_name };
			struct frame_row frame = { .function = writer_intern(
							   writer, TABLE_FUNCTIONS, &function) };
			memo->id = writer_stack(writer, stack,
						writer_intern(writer, TABLE_FRAMES, &frame));
		}
		stack = memo->id;
	}
	return stack;
}

/* Links mostly count up, and then so do their buckets, which spares the cache. */
static uint32_t *bucket_of(const struct sweep *sweep, uint64_t link)
{
	return &sweep->buckets[(link + hash_u64(link / BUCKETS)) % BUCKETS];
}

static struct launch *find_launch(const struct sweep *sweep, uint64_t link)
{
	/* Along a chain, launches get older, until the ring has lost them. */
	uint32_t age = 0;
	for (uint32_t number = *bucket_of(sweep, link); number;) {
		uint32_t older = (uint32_t)sweep->next_launch - number + 1;
		if (older <= age || older > LAUNCH_SLOTS)
			break;
		struct launch *launch = &sweep->launches[(number - 1) % LAUNCH_SLOTS];
		if (launch->link == link)
			return launch;
		age = older;
		number = launch->earlier;
	}
	return NULL;
}

static void remember_launch(struct sweep *sweep, const struct event *event,
			    const struct span_row *span, uint32_t process)
{
	struct launch *known = find_launch(sweep, event->link);
	if (known) {
		/* A driver's call inside the runtime's shares its id; so may one in another
		 * process. */
		known->is_ambiguous |= known->process != process;
		return;
	}
	uint32_t *bucket = bucket_of(sweep, event->link);
	sweep->launches[sweep->next_launch++ % LAUNCH_SLOTS] = (struct launch){
		event->link, span->id, span->time_ns, span->stack, process, .earlier = *bucket,
	};
	*bucket = sweep->next_launch;
}

/* Gives the process that the work belongs to, or 0. */
static uint32_t tie_to_launch(struct sweep *sweep, const struct event *event, struct span_row *span)
{
	struct launch *launch = find_launch(sweep, event->link);
	if (!launch || launch->is_ambiguous) {
		sweep->without_launch++;
		return 0;
	}
	launch->has_work = true;
	span->stack = launch->stack;
	span->cause_ns = launch->time_ns;
	sweep->before_launch += span->time_ns < span->cause_ns;
	writer_add(sweep->writer, TABLE_LINKS,
		   &(struct link_row){ launch->id, span->id, LINK_LAUNCH, false });
	return launch->process;
}

static int64_t kernel_function(struct sweep *sweep, int64_t name)
{
	struct memo *memo = memo_of(sweep, -1, name);
	if (memo->id)
		return memo->id;
	struct writer *writer = sweep->writer;
	struct module_row module = { .kind = MODULE_GPU, .path = writer_text(writer, "[GPU]") };
	struct function_row function = { .name = name,
					 .module = writer_intern(writer, TABLE_MODULES, &module),
					 .flags = FUNCTION_GPU };
	return memo->id = writer_intern(writer, TABLE_FUNCTIONS, &function);
}

static void write_flow(struct sweep *sweep, int64_t from, int64_t to)
{
	if (from != to)
		writer_add(sweep->writer, TABLE_LINKS,
			   &(struct link_row){ from, to, LINK_FLOW, false });
}

/* A flow's value is the span that it last passed, negative once an arrow leads to or from there. */
static struct err *forget_flows(struct sweep *sweep)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&sweep->flows, &position));)
		if ((int64_t)entry->value > 0)
			TRY(skip_flow(sweep));
	map_deinit(&sweep->flows);
	sweep->flows = (struct map){ 0 };
	return NULL;
}

/* With `id` 0, the arrow that comes in waits for the lane's next span. */
static struct err *pass_flow(struct sweep *sweep, const struct event *event, int64_t id,
			     unsigned flags)
{
	int64_t last = (int64_t)map_get(&sweep->flows, event->link), from = last < 0 ? -last : last;
	bool comes_in = flags & EVENT_FLOWS_IN, has_arrow = comes_in && from;
	if (has_arrow && id)
		write_flow(sweep, from, id);
	else if (has_arrow)
		TRY(vec_push(&sweep->lanes[event->track].arriving, from));
	else if (comes_in ? !(flags & EVENT_FLOWS_OUT) : last > 0)
		TRY(skip_flow(sweep));
	if (sweep->flows.count >= MAX_OPEN_FLOWS)
		TRY(forget_flows(sweep));
	return map_put(&sweep->flows, event->link,
		       flags & EVENT_FLOWS_OUT ? (has_arrow ? -id : id) : 0);
}

static struct err *take_flow(struct sweep *sweep, const struct event *event)
{
	bool wants_next = event->type == EVENT_FLOW_END_AT_NEXT;
	int64_t id = 0;
	VEC_FOR(level, &sweep->lanes[event->track].levels)
		if (wants_next ? !id && level->start_ns == event->time_ns
			       : level->end_ns >= event->time_ns)
			id = level->id;
	if (!id && !wants_next)
		return skip_flow(sweep);
	return pass_flow(sweep, event, id,
			 (event->type != EVENT_FLOW_START ? EVENT_FLOWS_IN : 0) |
				 (event->type <= EVENT_FLOW_STEP ? EVENT_FLOWS_OUT : 0));
}

static struct err *take_span(struct sweep *sweep, const struct event *event)
{
	const struct track *track = &sweep->trace->tracks.items[event->track];
	struct lane *lane = &sweep->lanes[event->track];
	size_t depth = find_depth(lane, event);
	if (depth >= TRACE_MAX_DEPTH)
		return skip(sweep, "spans", "more than 10,000 overlap on one track");
	struct span_row span = {
		.time_ns = event->time_ns + sweep->shift_ns,
		.duration_ns = event->duration_ns,
		.depth = (int64_t)depth,
		.kind = event->kind,
		.name = event->name_length ? writer_text_bytes(sweep->writer, event_name(event),
							       event->name_length)
					   : writer_text(sweep->writer, "[unnamed]"),
		.id = event->kind != SPAN_RANGE || sweep->trace->has_flows ? ++sweep->last_id : 0,
		.bytes = event->bytes,
	};
	TRY(find_attributes(sweep, event, &span));
	uint32_t process = track->key.process;
	if (span_is_runtime_call(span.kind)) {
		if (event->link && sweep->trace->stack_of)
			span.stack = sweep->trace->stack_of(sweep->trace->context, event->link);
		if (!span.stack)
			span.stack = stack_at(sweep, track->ranges, event->time_ns);
		if (event->link)
			remember_launch(sweep, event, &span, process);
	} else if (span_is_on_device(span.kind)) {
		uint32_t launcher = tie_to_launch(sweep, event, &span);
		process = launcher ? launcher : process;
		if (span.kind == SPAN_KERNEL)
			span.function = kernel_function(sweep, span.name);
	} else if (event->flags) {
		TRY(pass_flow(sweep, event, span.id, event->flags));
	}
	span.track = track_row(sweep, event->track, process);
	writer_add(sweep->writer, TABLE_SPANS, &span);
	sweep->trace->import->events++;

	VEC_FOR(from, &lane->arriving)
		write_flow(sweep, *from, span.id);
	lane->arriving.count = 0;
	struct level level = { event->time_ns, event->time_ns + event->duration_ns, span.id,
			       event->group,
			       .frame_name = frame_name(sweep->writer, event, span.name) };
	if (depth == lane->levels.count)
		return vec_push(&lane->levels, level);
	lane->levels.items[depth] = level;
	return NULL;
}

static void take_counter(struct sweep *sweep, const struct event *event)
{
	const struct track *track = &sweep->trace->tracks.items[event->track];
	struct counter_row row = { .time_ns = event->time_ns + sweep->shift_ns,
				   .track = track_row(sweep, event->track, track->key.process) };
	decimal_parse(event_name(event), event->name_length, decimals_of(track), &row.value);
	writer_add(sweep->writer, TABLE_COUNTERS, &row);
	sweep->trace->import->events++;
}

/* Where the flush starts a segment, carries over the ids that will still be needed. */
static void flush(struct sweep *sweep, int64_t now_ns)
{
	struct writer *writer = sweep->writer;
	int64_t mark = writer_text(writer, "monotonic");
	writer_flush(writer);
	if (writer_is_current(writer, mark))
		return;
	for (size_t i = 0; i < sweep->trace->tracks.count; i++)
		VEC_FOR(level, &sweep->lanes[i].levels)
			if (level->end_ns >= now_ns)
				level->frame_name =
					writer_renew(writer, TABLE_STRINGS, level->frame_name);
	for (size_t i = 0; i < MIN(sweep->next_launch, LAUNCH_SLOTS); i++)
		if (!sweep->launches[i].has_work)
			sweep->launches[i].stack =
				writer_renew(writer, TABLE_STACKS, sweep->launches[i].stack);
}

static void note(struct sweep *sweep, enum note_kind kind, const char *subject, int64_t count,
		 const char *reason)
{
	if (count)
		import_note(sweep->trace->import, kind, subject, "%" PRId64 " %s", count, reason);
}

static struct err *finish(struct sweep *sweep)
{
	TRY(forget_flows(sweep));
	for (size_t i = 0; i < sweep->trace->tracks.count; i++)
		for (size_t j = 0; j < sweep->lanes[i].arriving.count; j++)
			TRY(skip_flow(sweep));
	note(sweep, NOTE_NOT_MEASURED, "the launches of some GPU work", sweep->without_launch,
	     "kernels or copies match no single call in the trace");
	note(sweep, NOTE_METHOD, "GPU times", sweep->before_launch,
	     "kernels or copies start before their launch: the trace's clocks disagree");
	note(sweep, NOTE_NOT_MEASURED, "the arguments of some events", sweep->without_args,
	     "came after the first 32 MiB of distinct arguments");
	return NULL;
}

struct err *trace_sweep(struct trace *trace, int64_t shift_ns)
{
	AUTO(sweep_deinit)
	struct sweep sweep = { .trace = trace,
			       .writer = trace->import->writer,
			       .shift_ns = shift_ns,
			       .lanes = mem_alloc(trace->tracks.count, sizeof(struct lane)),
			       .launches = mem_alloc(LAUNCH_SLOTS, sizeof(struct launch)),
			       .buckets = mem_alloc(BUCKETS, sizeof(uint32_t)),
			       .memos = mem_alloc(MEMO_SLOTS, sizeof(struct memo)) };
	if (!sweep.lanes || !sweep.launches || !sweep.buckets || !sweep.memos)
		return err_no_memory();
	size_t unflushed_bytes = 0;
	for (int64_t done = 0; !sink_failed(trace->import->sink); done++) {
		const void *record = NULL;
		TRY(sorter_next(&trace->wholes, &record));
		const struct event *event = record;
		if (!event)
			break;
		if (event->type == EVENT_SPAN)
			TRY(take_span(&sweep, event));
		else if (event->type == EVENT_COUNTER)
			take_counter(&sweep, event);
		else
			TRY(take_flow(&sweep, event));
		if (done % PROGRESS_EVERY_EVENTS == 0)
			import_progress(trace->import, IMPORT_WRITING, done, trace->wholes.count);
		unflushed_bytes += sizeof(*event) + event->name_length + event->args_bytes;
		if (unflushed_bytes > FLUSH_EVERY_BYTES) {
			flush(&sweep, event->time_ns);
			unflushed_bytes = 0;
		}
	}
	return finish(&sweep);
}
