#include "record/cuda/queue.h"

#include "base/clock.h"
#include "base/mem.h"

/* A graph or copy gives any number of records, which CUPTI delivers together or nearly so. */
#define QUIET_NS (500 * NS_PER_MS)

enum {
	MAX_UNSERVED = 1 << 17, /* far more than a GPU's queues and CUPTI's buffers hold */
	MAX_SERVED = 1 << 13,
	MAX_GRAPHS = 1 << 12,
	MAX_MARKS = 1 << 16,
	MAX_MARK_ITEMS = 256,
	MAX_LINKS = 1 << 18,
};

/* A stream's end, or an event: the latest work of each stream that comes before it. */
struct mark {
	struct queued_list after;
	uint64_t context;
	uint64_t capture; /* while this is in `captures`, calls build a graph and run nothing */
};

struct pending_link {
	struct queued *from, *to; /* `to` is NULL for a link to a call */
	int64_t call_id;
	enum link_kind kind;
};

static struct queued *hold(struct queued *queued)
{
	if (queued)
		queued->holders++;
	return queued;
}

static void drop(struct queued *queued)
{
	if (queued && !--queued->holders)
		mem_free(queued);
}

static void list_add(struct queue *queue, struct queued_list *list, struct queued *queued)
{
	if (run_check(queue->run, vec_push(list, queued)))
		hold(queued);
}

static void list_clear(struct queued_list *list)
{
	VEC_FOR(item, list)
		drop(*item);
	list->count = 0;
}

/* Adds `from` to `list`, keeping only the latest unfinished work of each stream. */
static void list_merge(struct queue *queue, struct queued_list *list,
		       const struct queued_list *from)
{
	VEC_FOR(item, from) {
		if ((*item)->done_by_ns)
			continue;
		struct queued **slot = NULL;
		VEC_FOR(present, list) {
			if ((*present)->stream == (*item)->stream) {
				slot = present;
				break;
			}
			slot = (*present)->done_by_ns ? present : slot;
		}
		if (slot && ((*slot)->done_by_ns || (*slot)->sequence < (*item)->sequence)) {
			hold(*item);
			drop(*slot);
			*slot = *item;
		} else if (!slot && list->count < MAX_MARK_ITEMS) {
			list_add(queue, list, *item);
		} else if (!slot) {
			queue->lost_links++;
		}
	}
}

static void mark_free(struct mark *mark)
{
	list_clear(&mark->after);
	vec_deinit(&mark->after);
	mem_free(mark);
}

static void marks_clear(struct map *marks)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(marks, &position));)
		mark_free((struct mark *)(uintptr_t)entry->value);
	map_deinit(marks);
	*marks = (struct map){ 0 };
}

/* NULL if memory ran out. */
static struct mark *mark_of(struct queue *queue, struct map *marks, uint64_t key, uint64_t context)
{
	struct mark *mark = map_get_pointer(marks, key);
	if (mark)
		return mark;
	AUTO(mem_release) struct mark *fresh = mem_alloc(1, sizeof(*fresh));
	if (!run_check(queue->run, fresh ? map_put_pointer(marks, key, fresh) : err_no_memory()) ||
	    !fresh)
		return NULL;
	fresh->context = context;
	return TAKE(fresh);
}

/* Handles are addresses. Each context has its own default streams. */
static uint64_t stream_key(int tid, const struct cuda_call *call)
{
	if (call->stream > CUDA_STREAM_PER_THREAD)
		return call->stream;
	uint32_t owner = call->stream == CUDA_STREAM_PER_THREAD ? tid : 0;
	return hash_u64(call->context) ^ map_key_pair(owner, call->stream);
}

static void add_link(struct queue *queue, struct pending_link link)
{
	if (queue->links.count >= MAX_LINKS) {
		queue->lost_links++;
	} else if (run_check(queue->run, vec_push(&queue->links, link))) {
		hold(link.from);
		hold(link.to);
	}
}

static void give_up(struct queue *queue, struct queued *queued)
{
	if (!queued->first.id)
		++*(queued->is_certain ? &queue->missing_certain : &queue->missing_uncertain);
	queued->is_open = false;
	drop(queued);
}

static void close_call(struct queue *queue, struct queued *queued)
{
	map_remove(&queue->open, queued->correlation);
	give_up(queue, queued);
}

static void remember_graph(struct queue *queue, struct queued *queued)
{
	struct queued_list *graphs = &queue->graphs;
	if (graphs->count == MAX_GRAPHS) {
		graphs->count = MAX_GRAPHS / 2;
		list_clear(graphs);
		graphs->count = MAX_GRAPHS / 2;
		memcpy(graphs->items, graphs->items + graphs->count,
		       graphs->count * sizeof(struct queued *));
	}
	list_add(queue, graphs, queued);
}

static void queue_work(struct queue *queue, struct mark *stream, const struct queued *values)
{
	struct queued *queued = queue_find(queue, values->correlation);
	if (queued)
		close_call(queue, queued);
	queued = mem_alloc(1, sizeof(*queued));
	struct err *err = queued ? map_put_pointer(&queue->open, values->correlation, queued)
				 : err_no_memory();
	if (!run_check(queue->run, err) || !queued) {
		mem_free(queued);
		return;
	}
	*queued = *values;
	VEC_FOR(item, &stream->after) {
		if ((*item)->stream != queued->stream)
			add_link(queue,
				 (struct pending_link){ *item, queued, 0, LINK_STREAM_WAIT });
	}
	list_clear(&stream->after);
	list_add(queue, &stream->after, queued);
	if (queued->action == CUDA_ACTION_GRAPH)
		remember_graph(queue, queued);
}

static bool is_captured(const struct queue *queue, const struct mark *mark)
{
	return mark->capture && map_get(&queue->captures, mark->capture);
}

static void record_event(struct queue *queue, struct mark *stream, uint64_t handle, int64_t id)
{
	struct mark *event = mark_of(queue, &queue->events, handle, 0);
	if (!event)
		return;
	list_clear(&event->after);
	event->capture = stream->capture;
	if (!is_captured(queue, stream))
		list_merge(queue, &event->after, &stream->after);
	VEC_FOR(item, &event->after)
		add_link(queue, (struct pending_link){ *item, NULL, id, LINK_EVENT });
}

static void await_event(struct queue *queue, struct mark *stream, uint64_t handle)
{
	const struct mark *event = map_get_pointer(&queue->events, handle);
	if (event && is_captured(queue, event))
		stream->capture = event->capture;
	else if (event && !is_captured(queue, stream))
		list_merge(queue, &stream->after, &event->after);
}

/* Its work goes on, and a wait for the whole context still waits for that. */
static void end_stream(struct queue *queue, struct mark *stream, uint64_t key)
{
	map_remove(&queue->streams, key);
	struct mark *ended =
		mark_of(queue, &queue->streams, ~hash_u64(stream->context), stream->context);
	if (ended)
		list_merge(queue, &ended->after, &stream->after);
	mark_free(stream);
}

void queue_call(struct queue *queue, int tid, const struct cuda_call *call, int64_t id,
		int64_t stack)
{
	/* A capture that went wrong ends all the same. */
	if ((call->flags & CUDA_CALL_FAILED) && call->action != CUDA_ACTION_END_CAPTURE)
		return;
	uint64_t key = stream_key(tid, call);
	struct mark *stream = mark_of(queue, &queue->streams, key, call->context);
	if (!stream)
		return;
	switch (call->action) {
	case CUDA_ACTION_KERNEL:
	case CUDA_ACTION_GRAPH:
	case CUDA_ACTION_TRANSFER:
		if (is_captured(queue, stream))
			break;
		queue_work(queue, stream,
			   &(struct queued){
				   .call_id = id,
				   .stack = stack,
				   .start_ns = call->start_ns,
				   .end_ns = call->end_ns,
				   .stream = key,
				   .sequence = ++queue->sequence,
				   .correlation = call->correlation,
				   .graph = call->action == CUDA_ACTION_GRAPH ? call->object : 0,
				   .holders = 1,
				   .action = call->action,
				   .is_blocking = call->flags & CUDA_CALL_BLOCKING,
				   .is_on_default_stream = call->stream == CUDA_STREAM_LEGACY,
				   .is_certain = call->action == CUDA_ACTION_KERNEL,
				   .is_open = true,
			   });
		break;
	case CUDA_ACTION_RECORD_EVENT:
		record_event(queue, stream, call->object, id);
		break;
	case CUDA_ACTION_AWAIT_EVENT:
		await_event(queue, stream, call->object);
		break;
	case CUDA_ACTION_BEGIN_CAPTURE:
		map_remove(&queue->captures, stream->capture);
		stream->capture = ++queue->sequence;
		run_check(queue->run, map_put(&queue->captures, stream->capture, 1));
		break;
	case CUDA_ACTION_END_CAPTURE:
		map_remove(&queue->captures, stream->capture);
		break;
	case CUDA_ACTION_END_STREAM:
		end_stream(queue, stream, key);
		break;
	default:
		break;
	}
}

void queue_begin_wait(struct queue *queue, int tid, const struct cuda_call *call,
		      struct queued_list *awaited)
{
	const struct mark *mark = NULL;
	if (call->action == CUDA_ACTION_SYNC_EVENT)
		mark = map_get_pointer(&queue->events, call->object);
	else if (call->action == CUDA_ACTION_SYNC_STREAM)
		mark = map_get_pointer(&queue->streams, stream_key(tid, call));
	if (mark)
		list_merge(queue, awaited, &mark->after);
	if (call->action != CUDA_ACTION_SYNC_CONTEXT)
		return;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&queue->streams, &position));) {
		mark = (const struct mark *)(uintptr_t)entry->value;
		if (mark->context == (call->object ? call->object : call->context))
			list_merge(queue, awaited, &mark->after);
	}
}

void queue_end_wait(struct queue *queue, struct queued_list *awaited, int64_t id, int64_t end_ns)
{
	for (size_t i = 0; id && i < awaited->count; i++) {
		struct queued *queued = awaited->items[i];
		queued->done_by_ns = queued->done_by_ns ? queued->done_by_ns : end_ns;
		add_link(queue, (struct pending_link){ queued, NULL, id, LINK_SYNC });
	}
	list_clear(awaited);
	vec_deinit(awaited);
}

struct queued *queue_find(const struct queue *queue, uint32_t correlation)
{
	return map_get_pointer(&queue->open, correlation);
}

/* Launches of one graph run one after another. */
struct queued *queue_find_graph(const struct queue *queue, uint32_t graph, int64_t gpu_ns,
				int64_t host_ns)
{
	struct queued *oldest = NULL;
	for (size_t i = queue->graphs.count; i--;) {
		struct queued *launch = queue->graphs.items[i];
		if (launch->graph != graph || launch->start_ns > host_ns ||
		    (launch->first.id && launch->first.gpu_ns > gpu_ns))
			continue;
		if (oldest && launch->done_by_ns && launch->done_by_ns < host_ns)
			break;
		oldest = launch;
		if (launch->first.id)
			break;
	}
	return oldest;
}

void queue_arrived(struct queue *queue, struct queued *queued, const struct cuda_work *work,
		   int64_t id, int64_t now_ns)
{
	if (!queued->first.id || work->start_ns < queued->first.gpu_ns)
		queued->first = (struct queued_span){ id, work->start_ns };
	if (!queued->last.id || work->end_ns >= queued->last.gpu_ns)
		queued->last = (struct queued_span){ id, work->end_ns };
	queued->graph = queued->graph ? queued->graph : work->shape.graph;
	queued->heard_ns = now_ns;
	if (queued->action == CUDA_ACTION_KERNEL && queued->is_open)
		close_call(queue, queued);
}

void queue_renew(struct queue *queue)
{
	struct writer *writer = queue->run->writer;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&queue->open, &position));) {
		struct queued *queued = (struct queued *)(uintptr_t)entry->value;
		queued->stack = writer_renew(writer, TABLE_STACKS, queued->stack);
	}
	VEC_FOR(launch, &queue->graphs)
		(*launch)->stack = writer_renew(writer, TABLE_STACKS, (*launch)->stack);
}

static bool is_settled(const struct queued *queued, int64_t now_ns)
{
	return !queued || !queued->is_open ||
	       (queued->first.id && now_ns - queued->heard_ns > QUIET_NS);
}

static void write_links(struct queue *queue, int64_t now_ns)
{
	size_t kept = 0;
	VEC_FOR(link, &queue->links) {
		if (!is_settled(link->from, now_ns) || !is_settled(link->to, now_ns)) {
			queue->links.items[kept++] = *link;
			continue;
		}
		struct link_row row = { link->from->last.id,
					link->to ? link->to->first.id : link->call_id, link->kind,
					true };
		if (row.from && row.to)
			writer_add(queue->run->writer, TABLE_LINKS, &row);
		drop(link->from);
		drop(link->to);
	}
	queue->links.count = kept;
}

/* Closes the calls with records before `served`, and those without before `unserved`. */
static void sweep(struct queue *queue, uint64_t served, uint64_t unserved)
{
	AUTO(vec_deinit) struct queued_list old = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&queue->open, &position));) {
		struct queued *queued = (struct queued *)(uintptr_t)entry->value;
		if (queued->sequence < (queued->first.id ? served : unserved))
			run_check(queue->run, vec_push(&old, queued));
	}
	VEC_FOR(queued, &old)
		close_call(queue, *queued);
	queue->open_after_sweep = queue->open.count;
}

void queue_settle(struct queue *queue, int64_t now_ns)
{
	queue->open_after_sweep = MIN(queue->open_after_sweep, queue->open.count);
	if (queue->open.count > queue->open_after_sweep + 2 * (size_t)MAX_SERVED) {
		/* One long kernel may be overtaken by any number of others, and still has its
		 * stack. */
		bool is_full = queue->open.count > MAX_UNSERVED + MAX_SERVED;
		sweep(queue, queue->sequence - MAX_SERVED,
		      is_full ? queue->sequence - MAX_UNSERVED : 0);
	}
	write_links(queue, now_ns);
	if (queue->events.count > MAX_MARKS)
		marks_clear(&queue->events);
	if (queue->streams.count > MAX_MARKS)
		marks_clear(&queue->streams);
}

void queue_close(struct queue *queue)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&queue->open, &position));)
		give_up(queue, (struct queued *)(uintptr_t)entry->value);
	write_links(queue, 0);
	list_clear(&queue->graphs);
	marks_clear(&queue->streams);
	marks_clear(&queue->events);
	map_deinit(&queue->open);
	map_deinit(&queue->captures);
	vec_deinit(&queue->graphs);
	vec_deinit(&queue->links);
}
