#include "record/cuda/ranges.h"

#include "base/mem.h"

struct open_range {
	struct lanes *lanes;
	int64_t start_ns, name;
	uint64_t id;
	size_t depth;
	bool is_pushed;
};

/* Started ranges need not nest, so each range takes the first free depth that suits it. */
struct lanes {
	uint64_t key;
	int tid;
	int64_t domain;
	VEC(struct open_range *) open; /* by depth; the last is not NULL */
};

static struct lanes *lanes_of(struct ranges *ranges, int tid, uint32_t number, int64_t domain)
{
	uint64_t key = map_key_pair(tid, number);
	struct lanes *lanes = map_get_pointer(&ranges->lanes, key);
	if (lanes)
		return lanes;
	AUTO(mem_release) struct lanes *fresh = mem_alloc(1, sizeof(*fresh));
	struct err *err = fresh ? map_put_pointer(&ranges->lanes, key, fresh) : err_no_memory();
	if (!run_check(ranges->run, err) || !fresh)
		return NULL;
	*fresh = (struct lanes){ .key = key, .tid = tid, .domain = domain };
	return TAKE(fresh);
}

static void release_if_empty(struct ranges *ranges, struct lanes *lanes)
{
	if (lanes->open.count)
		return;
	map_remove(&ranges->lanes, lanes->key);
	vec_deinit(&lanes->open);
	mem_free(lanes);
}

static struct open_range *innermost_push(const struct lanes *lanes)
{
	for (size_t depth = lanes->open.count; depth--;) {
		if (lanes->open.items[depth] && lanes->open.items[depth]->is_pushed)
			return lanes->open.items[depth];
	}
	return NULL;
}

static void write_range(struct ranges *ranges, const struct open_range *range, int64_t end_ns)
{
	struct track_row track = { .kind = TRACK_RANGES,
				   .tid = range->lanes->tid,
				   .name = range->lanes->domain };
	struct span_row span = {
		.time_ns = range->start_ns,
		.track = run_track(ranges->run, ranges->process, track),
		.duration_ns = MAX(end_ns - range->start_ns, 0),
		.depth = (int64_t)range->depth,
		.kind = SPAN_RANGE,
		.name = range->name,
	};
	writer_add(ranges->run->writer, TABLE_SPANS, &span);
}

static void forget(struct ranges *ranges, struct open_range *range)
{
	struct lanes *lanes = range->lanes;
	lanes->open.items[range->depth] = NULL;
	while (lanes->open.count && !lanes->open.items[lanes->open.count - 1])
		lanes->open.count--;
	if (!range->is_pushed)
		map_remove(&ranges->started, range->id);
	ranges->open_count--;
	mem_free(range);
}

static void begin(struct ranges *ranges, struct lanes *lanes, const struct cuda_range *message,
		  int64_t name)
{
	const struct open_range *parent = innermost_push(lanes);
	struct open_range range = {
		.lanes = lanes,
		.start_ns = message->time_ns,
		.name = name,
		.id = message->id,
		.depth = parent ? parent->depth + 1 : 0,
		.is_pushed = message->action == CUDA_RANGE_PUSH,
	};
	while (range.depth < lanes->open.count && lanes->open.items[range.depth])
		range.depth++;
	if (message->action == CUDA_RANGE_MARK) {
		write_range(ranges, &range, range.start_ns);
		return;
	}
	if (ranges->open_count >= RANGES_MAX_OPEN || range.depth >= RANGES_MAX_DEPTH ||
	    (!range.is_pushed && map_get(&ranges->started, range.id))) {
		ranges->lost++;
		return;
	}
	AUTO(mem_release) struct open_range *kept = mem_alloc(1, sizeof(*kept));
	struct err *err = kept ? vec_reserve(&lanes->open, range.depth + 1) : err_no_memory();
	if (!err && !range.is_pushed)
		err = map_put_pointer(&ranges->started, range.id, kept);
	if (!run_check(ranges->run, err) || !kept)
		return;
	*kept = range;
	lanes->open.count = MAX(lanes->open.count, range.depth + 1);
	lanes->open.items[range.depth] = TAKE(kept);
	ranges->open_count++;
}

/* A message says how deep it is, so a push or pop that a full ring dropped spoils no other. */
static void pop_down_to(struct ranges *ranges, struct lanes *lanes,
			const struct cuda_range *message)
{
	for (struct open_range *range;
	     (range = innermost_push(lanes)) && range->id >= message->id;) {
		if (range->id == message->id && message->action == CUDA_RANGE_POP)
			write_range(ranges, range, message->time_ns);
		forget(ranges, range);
	}
}

void ranges_add(struct ranges *ranges, int tid, const struct cuda_range *range, int64_t name,
		int64_t domain)
{
	if (range->action == CUDA_RANGE_END) {
		struct open_range *open = map_get_pointer(&ranges->started, range->id);
		if (!open)
			return;
		struct lanes *lanes = open->lanes;
		write_range(ranges, open, range->time_ns);
		forget(ranges, open);
		release_if_empty(ranges, lanes);
		return;
	}
	struct lanes *lanes = lanes_of(ranges, tid, range->domain, domain);
	if (!lanes)
		return;
	if (range->action == CUDA_RANGE_PUSH || range->action == CUDA_RANGE_POP)
		pop_down_to(ranges, lanes, range);
	if (range->action != CUDA_RANGE_POP)
		begin(ranges, lanes, range, name);
	release_if_empty(ranges, lanes);
}

void ranges_renew(struct ranges *ranges)
{
	struct writer *writer = ranges->run->writer;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&ranges->lanes, &position));) {
		struct lanes *lanes = (struct lanes *)(uintptr_t)entry->value;
		lanes->domain = writer_renew(writer, TABLE_STRINGS, lanes->domain);
		VEC_FOR(range, &lanes->open) {
			if (*range)
				(*range)->name =
					writer_renew(writer, TABLE_STRINGS, (*range)->name);
		}
	}
}

void ranges_close(struct ranges *ranges, int64_t end_ns)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&ranges->lanes, &position));) {
		struct lanes *lanes = (struct lanes *)(uintptr_t)entry->value;
		VEC_FOR(range, &lanes->open) {
			if (*range)
				write_range(ranges, *range, end_ns);
			mem_free(*range);
		}
		vec_deinit(&lanes->open);
		mem_free(lanes);
	}
	map_deinit(&ranges->lanes);
	map_deinit(&ranges->started);
}
