#include "model/matching.h"

#include <stdlib.h>

#include "base/mem.h"
#include "model/scan.h"

enum { BATCH_ROWS = 1 << 17, PROBES = 256 };

struct source {
	struct model_chunk *chunk;
	int64_t begin_ns; /* the earliest of its operations */
};

struct operations {
	struct operation *items; /* a vector */
	size_t count, capacity;
};

/*
 * Chunks are read in order of their earliest beginning. What began before the next chunk's is
 * "ready": nothing unread can come before it in its channel.
 */
struct matching {
	VEC(struct source) sources;
	size_t next_source;
	int64_t ready_ns;
	bool has_more_ready;
	struct operations waiting;
	struct operations batch; /* the ready ones, channel after channel */
	VEC(uint32_t) ends;	 /* by channel: where it ends in `batch` */
	VEC(uint32_t) channels;	 /* by position in `waiting` */
	size_t next_channel;
	/* In the current channel of messages. */
	size_t send, sends_end, receive, receives_end;
	struct operation pair[2];
	struct match match;
	/* By channel: how many more sends than receives were dropped, and are still to be made up.
	 */
	struct pool uneven;
	VEC(int64_t) surpluses;
};

static bool is_message(enum operation_kind kind)
{
	return kind == OPERATION_SEND || kind == OPERATION_RECEIVE;
}

static bool is_collective(enum operation_kind kind)
{
	return kind >= OPERATION_ALL_TO_ALL && kind <= OPERATION_PARTIAL;
}

bool matching_lost_operations(const struct model *model)
{
	VEC_FOR(loss, &model->losses) {
		const char *what = model_text(model, loss->what);
		if (strstr(what, "MPI") || strstr(what, "runtime events") || strstr(what, "agent"))
			return true;
	}
	return false;
}

static int compare_sources(const void *left, const void *right)
{
	const struct source *a = left, *b = right;
	return a->begin_ns != b->begin_ns ? COMPARE(a->begin_ns, b->begin_ns)
					  : COMPARE(a->chunk, b->chunk);
}

static struct err *find_begin(struct model *model, struct model_chunk *chunk)
{
	TRY(model_chunk_hold(model, chunk));
	const struct operation_row *rows = (const struct operation_row *)chunk->cells.items;
	chunk->has_begin = true;
	chunk->begin_ns = INT64_MAX;
	for (size_t i = 0; i < chunk->chunk->header.rows; i++)
		chunk->begin_ns = MIN(chunk->begin_ns, rows[i].begin_ns);
	model_chunk_pass(model, chunk);
	return NULL;
}

static struct err *list_sources(struct model *model, struct matching *state)
{
	VEC_FOR(chunk, &model->chunks) {
		if (chunk->chunk->header.table != TABLE_OPERATIONS)
			continue;
		if (!chunk->has_begin)
			TRY(find_begin(model, chunk));
		TRY(vec_push(&state->sources, (struct source){ chunk, chunk->begin_ns }));
	}
	vec_sort(&state->sources, compare_sources);
	return NULL;
}

static struct err *read_source(const struct matcher *matcher, struct model_chunk *chunk,
			       struct operations *waiting)
{
	struct model *model = matcher->model;
	TRY(vec_reserve(waiting, waiting->count + chunk->chunk->header.rows));
	TRY(model_chunk_hold(model, chunk));
	const struct operation_row *row = (const struct operation_row *)chunk->cells.items;
	int64_t track = 0;
	int32_t rank = NO_RANK;
	for (size_t left = chunk->chunk->header.rows; left; left--, row++) {
		if (row->track != track)
			rank = model_track_process(model, track = row->track)->rank;
		if (rank == NO_RANK || row->kind < OPERATION_SEND || row->kind > OPERATION_WRITE ||
		    (matcher->wants && !matcher->wants(matcher->context, rank, row)))
			continue;
		waiting->items[waiting->count++] = (struct operation){
			.begin_ns = row->begin_ns,
			.call_ns = row->time_ns,
			.end_ns = row->time_ns + row->duration_ns,
			.begin_span = row->begin_span,
			.span = row->span,
			.communicator = row->communicator,
			.order = row->order,
			.bytes = row->bytes,
			.track = row->track,
			.begin_stack = row->begin_stack,
			.stack = row->stack,
			.name = row->name,
			.rank = rank,
			.peer = row->peer >= 0 && row->peer < MAX_RANKS ? (int32_t)row->peer
									: NO_RANK,
			.tag = (int32_t)row->tag,
			.kind = row->kind,
		};
	}
	model_chunk_pass(model, chunk);
	return NULL;
}

/* The messages that MPI keeps in order, one collective, or all accesses. */
struct channel {
	uint64_t words[3];
};

static struct channel channel_of(const struct operation *operation)
{
	if (is_collective(operation->kind))
		return (struct channel){ { operation->communicator, operation->order,
					   map_key_pair(2, 0) } };
	if (!is_message(operation->kind))
		return (struct channel){ 0 };
	bool sends = operation->kind == OPERATION_SEND;
	return (struct channel){ { operation->communicator,
				   map_key_pair(sends ? operation->rank : operation->peer,
						sends ? operation->peer : operation->rank),
				   map_key_pair(1, operation->tag) } };
}

static struct err *find_channel(struct pool *keys, const struct operation *operation,
				uint32_t *channel_out)
{
	struct channel key = channel_of(operation);
	return pool_intern(keys, &key, sizeof(key), channel_out);
}

static struct err *load_surpluses(struct model *model, struct matching *state)
{
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SURPLUSES);
	for (const struct surplus_row *row; (row = scan_next(&scan));) {
		struct operation send = { .communicator = row->communicator,
					  .rank = (int32_t)row->sender,
					  .peer = (int32_t)row->receiver,
					  .tag = (int32_t)row->tag,
					  .kind = OPERATION_SEND };
		uint32_t number = 0;
		TRY(find_channel(&state->uneven, &send, &number));
		TRY(vec_resize(&state->surpluses, pool_count(&state->uneven)));
		state->surpluses.items[number - 1] += row->sends;
	}
	return TAKE(scan.err);
}

/* Passes over the first sends or receives of the open channel, whose other ends were dropped. */
static void skip_orphans(struct matching *state, const struct operation *any)
{
	struct channel key = channel_of(any);
	uint32_t number = pool_find(&state->uneven, &key, sizeof(key));
	int64_t *surplus = number ? &state->surpluses.items[number - 1] : &(int64_t){ 0 };
	for (; *surplus > 0 && state->receive < state->receives_end; --*surplus)
		state->receive++;
	for (; *surplus < 0 && state->send < state->sends_end; ++*surplus)
		state->send++;
}

/* Moves what is ready from `waiting` to `batch`, by a counting sort that keeps the order. */
static struct err *group(struct matching *state)
{
	AUTO(pool_deinit) struct pool keys = { 0 };
	state->channels.count = state->ends.count = state->next_channel = 0;
	TRY(vec_resize(&state->channels, state->waiting.count));
	for (size_t i = 0; i < state->waiting.count; i++)
		if (state->waiting.items[i].begin_ns < state->ready_ns ||
		    state->ready_ns == INT64_MAX)
			TRY(find_channel(&keys, &state->waiting.items[i],
					 &state->channels.items[i]));

	TRY(vec_resize(&state->ends, pool_count(&keys)));
	VEC_FOR(channel, &state->channels)
		if (*channel)
			state->ends.items[*channel - 1]++;
	uint32_t total = 0;
	VEC_FOR(end, &state->ends) {
		total += *end;
		*end = total - *end;
	}
	TRY(vec_reserve(&state->batch, total));
	state->batch.count = total;
	size_t kept = 0;
	for (size_t i = 0; i < state->waiting.count; i++) {
		uint32_t channel = state->channels.items[i];
		*(channel ? &state->batch.items[state->ends.items[channel - 1]++]
			  : &state->waiting.items[kept++]) = state->waiting.items[i];
	}
	state->waiting.count = kept;
	return NULL;
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* A time before which about a third of what waits began, not counting what was ready before. */
static int64_t find_third(const struct matching *state)
{
	int64_t times_ns[PROBES];
	size_t count = 0;
	for (size_t i = 0; i < PROBES; i++) {
		int64_t time_ns = state->waiting.items[hash_u64(i) % state->waiting.count].begin_ns;
		if (time_ns >= state->ready_ns)
			times_ns[count++] = time_ns;
	}
	qsort(times_ns, count, sizeof(*times_ns), compare_times);
	return count > PROBES / 3 && times_ns[PROBES / 3] < INT64_MAX ? times_ns[PROBES / 3] + 1
								      : INT64_MAX;
}

/*
 * Reading a quarter as much again as waits keeps the whole linear, however much stays. When many
 * nodes' chunks become ready at once they go in several batches, so that few are held twice.
 */
static struct err *next_batch(struct matcher *matcher, struct matching *state)
{
	size_t rows = matcher->batch_rows ? matcher->batch_rows : BATCH_ROWS;
	size_t wanted = state->has_more_ready
				? 0
				: state->waiting.count + MAX(rows, state->waiting.count / 4);
	while (state->next_source < state->sources.count && state->waiting.count < wanted)
		TRY(read_source(matcher, state->sources.items[state->next_source++].chunk,
				&state->waiting));
	int64_t unread_ns = state->next_source < state->sources.count
				    ? state->sources.items[state->next_source].begin_ns
				    : INT64_MAX;
	int64_t third_ns = state->waiting.count > 8 * rows ? find_third(state) : INT64_MAX;
	state->has_more_ready = third_ns < unread_ns;
	state->ready_ns = MIN(third_ns, unread_ns);
	return group(state);
}

static int compare_in_channel(const void *left, const void *right)
{
	const struct operation *a = left, *b = right;
	return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->order, b->order);
}

static int compare_arrivals(const void *left, const void *right)
{
	const struct operation *a = left, *b = right;
	return a->begin_ns != b->begin_ns ? COMPARE(a->begin_ns, b->begin_ns)
					  : COMPARE(a->rank, b->rank);
}

static const struct match *give(struct matching *state, enum match_kind kind,
				const struct operation *items, size_t count)
{
	state->match = (struct match){ kind, items, count };
	return &state->match;
}

/* Gives a collective, or prepares to give the operations of another channel one by one. */
static const struct match *open_channel(struct matcher *matcher, struct matching *state)
{
	size_t start = state->next_channel ? state->ends.items[state->next_channel - 1] : 0;
	size_t end = state->ends.items[state->next_channel++], count = end - start;
	struct operation *items = state->batch.items + start;
	if (is_collective(items->kind)) {
		if ((int64_t)count < items->tag && state->ready_ns != INT64_MAX) {
			matcher->err = vec_append(&state->waiting, items, count);
			return NULL;
		}
		vec_sort(&((struct operations){ items, count, count }), compare_arrivals);
		int64_t kept_from_ns = matcher->model->kept_from_ns;
		if ((int64_t)count < items->tag && kept_from_ns && items->begin_ns < kept_from_ns)
			return NULL; /* its other parts were dropped */
		return give(state, MATCH_COLLECTIVE, items, count);
	}
	state->send = state->sends_end = start;
	state->receives_end = end;
	for (size_t i = 1; is_message(items->kind) && i < count; i++)
		if (compare_in_channel(&items[i - 1], &items[i]) > 0)
			vec_sort(&((struct operations){ items, count, count }), compare_in_channel);
	while (state->sends_end < end &&
	       state->batch.items[state->sends_end].kind == OPERATION_SEND)
		state->sends_end++;
	state->receive = state->sends_end;
	skip_orphans(state, items);
	return NULL;
}

static const struct match *next_in_channel(struct matcher *matcher, struct matching *state)
{
	const struct operation *batch = state->batch.items;
	bool has_send = state->send < state->sends_end;
	if (has_send && state->receive < state->receives_end) {
		state->pair[0] = batch[state->send++];
		state->pair[1] = batch[state->receive++];
		return give(state, MATCH_MESSAGE, state->pair, 2);
	}
	const struct operation *alone = &batch[has_send ? state->send++ : state->receive++];
	if (!is_message(alone->kind))
		return give(state, MATCH_ACCESS, alone, 1);
	if (state->ready_ns == INT64_MAX)
		return give(state, MATCH_UNMATCHED, alone, 1);
	matcher->err = vec_push(&state->waiting, *alone);
	return NULL;
}

static struct err *start(struct matcher *matcher)
{
	if (!(matcher->state = mem_alloc(1, sizeof(*matcher->state))))
		return err_no_memory();
	matcher->settled_ns = matcher->state->ready_ns = INT64_MIN;
	TRY(load_surpluses(matcher->model, matcher->state));
	return list_sources(matcher->model, matcher->state);
}

const struct match *matcher_next(struct matcher *matcher)
{
	if (!matcher->state && !matcher->err)
		matcher->err = start(matcher);
	struct matching *state = matcher->state;
	const struct match *match = NULL;
	while (state && !match && !matcher->err) {
		if (state->send < state->sends_end || state->receive < state->receives_end)
			match = next_in_channel(matcher, state);
		else if (state->next_channel < state->ends.count)
			match = open_channel(matcher, state);
		else if ((matcher->settled_ns = state->ready_ns) != INT64_MAX)
			matcher->err = next_batch(matcher, state);
		else
			break;
	}
	return match;
}

void matcher_deinit(struct matcher *matcher)
{
	struct matching *state = TAKE(matcher->state);
	err_free(TAKE(matcher->err));
	if (!state)
		return;
	void *vectors[] = { &state->sources, &state->waiting,  &state->batch,
			    &state->ends,    &state->channels, &state->surpluses };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	pool_deinit(&state->uneven);
	mem_free(state);
}

static bool is_during(const struct operation *held, int64_t time_ns)
{
	return time_ns > held->call_ns && time_ns <= held->end_ns;
}

struct holder match_holder(const struct match *match, size_t position)
{
	const struct operation *held = &match->items[position], *other = NULL;
	if (match->kind == MATCH_MESSAGE) {
		other = &match->items[1 - position];
		if (other->rank != held->rank && other->span && is_during(held, other->call_ns))
			return (struct holder){ other, other->call_ns, other->span, other->stack };
	} else if (match->kind == MATCH_COLLECTIVE) {
		size_t low = position, high = match->count;
		while (high - low > 1) {
			size_t middle = low + (high - low) / 2;
			*(match->items[middle].begin_ns <= held->end_ns ? &low : &high) = middle;
		}
		other = &match->items[low];
	}
	if (!other || other->rank == held->rank || !is_during(held, other->begin_ns))
		return (struct holder){ 0 };
	return (struct holder){ other, other->begin_ns, other->begin_span, other->begin_stack };
}

bool match_link(const struct match *match, size_t position, struct link_row *link_out)
{
	struct link_row link = { .to = match->items[position].span, .kind = LINK_MESSAGE };
	if (match->kind == MATCH_MESSAGE && position == 1) {
		link.from = match->items[0].begin_span;
	} else if (match->kind == MATCH_COLLECTIVE) {
		link.from = match_holder(match, position).span;
		link.kind = LINK_COLLECTIVE;
	}
	if (link.from && link.to)
		*link_out = link;
	return link.from && link.to;
}
