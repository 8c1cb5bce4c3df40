/*
 * Keeps the tables of MPI's state. It stands in for the agent's core under the agent's MPI part,
 * and reads the messages that would have gone to a recorder.
 */
#include <pthread.h>

#include "agent/core/system.h"
#include "agent/debug/probe.h"
#include "agent/mpi/measure.h"
#include "base/clock.h"
#include "base/map.h"
#include "format/schema.h"

void warpline_mpi(const struct dl_phdr_info *loaded);

static struct tables {
	struct probe_thread threads[PROBE_THREADS];
	struct probe_operation operations[PROBE_OPERATIONS];
	struct probe_channel channels[PROBE_CHANNELS];
	struct probe_team teams[PROBE_TEAMS];
	uint32_t free_operations[PROBE_OPERATIONS];
} * tables;

/* Guards the tables and these maps, whose values are rows. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map by_ticket, by_channel, by_team;
static size_t free_count;
static int64_t receives;
static int (*request_status)(word request, int *flag, word status);
static int (*query_thread)(int *level_out);

struct own {
	struct probe_thread *thread;
	VEC(struct probe_operation *) awaited;
	size_t blocking_count; /* so many of `awaited` end with the call */
	struct probe_stack stack;
	uint32_t type;
	size_t size_bytes;
	union {
		struct {
			struct message_mpi_call head;
			struct message_mpi_part parts[PARTS_A_MESSAGE];
		};
		struct message_mpi_end end;
		char rank[sizeof(struct message_mpi_rank) + 256];
	};
};

static _Thread_local struct own *own;

static bool remember(struct map *map, uint64_t key, const void *row)
{
	AUTO(err_release) struct err *err = map_put_pointer(map, key, row);
	return !err;
}

/* The index of a new row, or -1. */
static int64_t add_row(struct probe_table *table, size_t capacity)
{
	if (table->count < capacity)
		return (int64_t)table->count++;
	table->dropped++;
	return -1;
}

static struct probe_channel *channel_of(int64_t communicator, int peer, int tag)
{
	uint64_t key = hash_u64(communicator) ^ map_key_pair(peer, tag);
	struct probe_channel *channel = map_get_pointer(&by_channel, key);
	int64_t index =
		channel || peer < 0 ? -1 : add_row(&warpline_probe.channels, PROBE_CHANNELS);
	if (index < 0)
		return channel;
	channel = &tables->channels[index];
	*channel = (struct probe_channel){ .communicator = communicator, .peer = peer, .tag = tag };
	warpline_probe.channels.dropped += !remember(&by_channel, key, channel);
	return channel;
}

/* Returns its order. */
static int64_t count_send(const struct message_mpi_part *part)
{
	struct probe_channel *channel = channel_of(part->communicator, part->peer, part->tag);
	if (!channel)
		return 0;
	channel->last_bytes = part->bytes;
	channel->last_send = own->stack;
	return ++channel->sent;
}

static void count_collective(struct team *team, int64_t order)
{
	struct probe_team *row = map_get_pointer(&by_team, team->id);
	int64_t index = row ? -1 : add_row(&warpline_probe.teams, PROBE_TEAMS);
	if (index >= 0) {
		row = &tables->teams[index];
		*row = (struct probe_team){ team->id, 0, (uintptr_t)team_hold(team)->peers,
					    team->peer_count };
		warpline_probe.teams.dropped += !remember(&by_team, team->id, row);
	}
	if (row)
		row->collectives = MAX(row->collectives, order);
}

static struct probe_operation *begin(const struct message_mpi_part *part,
				     enum mpi_function function)
{
	int64_t order = part->kind == OPERATION_SEND	  ? count_send(part)
			: part->kind == OPERATION_RECEIVE ? ++receives
							  : part->order;
	int64_t index = free_count ? tables->free_operations[--free_count]
				   : add_row(&warpline_probe.operations, PROBE_OPERATIONS);
	if (index < 0)
		return NULL;
	tables->operations[index] = (struct probe_operation){
		part->communicator, part->bytes,	 order,
		part->peer,	    part->tag,		 .function = function,
		.kind = part->kind, .stack = own->stack,
	};
	return &tables->operations[index];
}

static void end(struct probe_operation *operation)
{
	operation->kind = 0;
	tables->free_operations[free_count++] = operation - tables->operations;
}

static void await(struct probe_operation *operation)
{
	if (!operation)
		return;
	AUTO(err_release) struct err *err = vec_push(&own->awaited, operation);
	if (!err)
		operation->waiter = own->thread ? own->thread->tid : 0;
}

static void block_on(const struct call *call, const struct message_mpi_part *part)
{
	await(begin(part, call->function->number));
	own->blocking_count = own->awaited.count;
}

static void block_on_end(const struct call *call, const struct team *team, enum operation_kind kind,
			 int rank, int tag, int64_t bytes)
{
	if (rank != library.no_process)
		block_on(call,
			 &(struct message_mpi_part){ team->id, 0, bytes, team_peer(team, rank), tag,
						     .kind = kind });
}

/* Asks about the sends, since nothing else tells one that was buffered from one that is stuck. */
static void await_requests(const struct call *call)
{
	int count = call_has(call, 'k') ? call_int(call, 'k') : 1;
	for (int i = 0; i < count; i++) {
		word handle = library_handle_at(call->inputs, i);
		const struct request *request = request_find(handle);
		if (!request || !request->is_active)
			continue;
		int is_done = 0;
		if (count > 1 && request->part.kind == OPERATION_SEND && request_status)
			request_status(handle, &is_done, library.ignored_status);
		pthread_mutex_lock(&mutex);
		struct probe_operation *operation =
			map_get_pointer(&by_ticket, request->part.ticket);
		if (operation && is_done)
			operation->is_done = true;
		await(operation);
		pthread_mutex_unlock(&mutex);
	}
}

static bool is_collective(const struct call *call)
{
	enum shape shape = call->function->shape;
	return (shape >= SHAPE_BARRIER && shape <= SHAPE_MAKE) || shape == SHAPE_READ_ALL ||
	       shape == SHAPE_WRITE_ALL;
}

/* Before a call that may block. */
static void enter(const struct call *call)
{
	enum shape shape = call->function->shape;
	bool is_message = shape == SHAPE_MESSAGE || shape == SHAPE_PROBE;
	struct team *team = is_message || is_collective(call) ? call_team(call) : NULL;
	bool sends = team && shape == SHAPE_MESSAGE && call_has(call, 'p');
	int64_t sent_bytes = sends ? call_bytes(call, 'n', 't') : 0;
	int64_t room_bytes =
		team && is_message && call_has(call, 'N') ? call_bytes(call, 'N', 'T') : sent_bytes;
	if (team)
		stack_take(&own->stack);
	if (shape == SHAPE_COMPLETE)
		await_requests(call);

	pthread_mutex_lock(&mutex);
	if (team && is_message) /* so that a wildcard's possible senders are known */
		count_collective(team, 0);
	if (sends)
		block_on_end(call, team, OPERATION_SEND, call_int(call, 'p'), call_int(call, 'g'),
			     sent_bytes);
	if (team && shape == SHAPE_PROBE) {
		block_on_end(call, team, OPERATION_RECEIVE, (int)call->arguments[0],
			     (int)call->arguments[1], 0);
	} else if (team && shape == SHAPE_MESSAGE && call_has(call, 'q')) {
		block_on_end(call, team, OPERATION_RECEIVE, call_int(call, 'q'),
			     call_int(call, 'G'), room_bytes);
	} else if (team && !is_message) {
		int64_t order = team->collectives + 1;
		int root = call_has(call, 'p') && !team->is_inter ? call_int(call, 'p') : -1;
		count_collective(team, order);
		block_on(call,
			 &(struct message_mpi_part){ team->id, order, 0, team_peer(team, root),
						     .kind = OPERATION_ALL_TO_ALL });
	}
	if (own->thread) {
		own->thread->function = call->function->number;
		own->thread->doing = PROBE_BLOCKED;
	}
	pthread_mutex_unlock(&mutex);
}

static void apply(const struct message_mpi_part *part, enum mpi_function function)
{
	if (part->phase == PHASE_BEGIN) {
		struct probe_operation *operation = begin(part, function);
		if (operation && !remember(&by_ticket, part->ticket, operation))
			end(operation);
		return;
	}
	struct probe_operation *operation = map_get_pointer(&by_ticket, part->ticket);
	if (operation && part->phase >= PHASE_END && part->phase <= PHASE_CANCELLED) {
		map_remove(&by_ticket, part->ticket);
		end(operation);
	}
	bool was_cancelled = part->phase == PHASE_CANCELLED;
	bool has_arrived =
		part->kind == OPERATION_RECEIVE && !was_cancelled && part->phase != PHASE_BYTES;
	bool is_taken_back = part->kind == OPERATION_SEND && was_cancelled;
	struct probe_channel *channel =
		has_arrived || is_taken_back ? channel_of(part->communicator, part->peer, part->tag)
					     : NULL;
	if (channel) {
		channel->received += has_arrived;
		channel->sent -= is_taken_back;
	}
}

static bool is_poll(enum mpi_function function)
{
	return (function >= CALL_Test && function <= CALL_Testsome) || function == CALL_Iprobe ||
	       function == CALL_Improbe;
}

/* After any call, or a run of polls that found nothing. */
static void leave(size_t part_count)
{
	enum mpi_function function = own->head.function;
	struct team *team = NULL;
	if (part_count && own->parts[0].phase == PHASE_BEGIN) {
		stack_take(&own->stack);
		team = is_collective(&current_caller->call) ? call_team(&current_caller->call)
							    : NULL;
	}
	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < own->awaited.count; i++) {
		own->awaited.items[i]->waiter = 0;
		if (i < own->blocking_count)
			end(own->awaited.items[i]);
	}
	own->awaited.count = own->blocking_count = 0;
	warpline_probe.calls++;
	if (team)
		count_collective(team, own->parts[0].order);
	for (size_t i = 0; i < part_count; i++)
		apply(&own->parts[i], function);
	if (own->thread) {
		own->thread->function = function;
		own->thread->doing =
			is_poll(function) && !part_count ? PROBE_POLLING : PROBE_OUTSIDE;
	}
	pthread_mutex_unlock(&mutex);
}

static void *reserve(uint32_t type, size_t size_bytes)
{
	if (!own && (own = memory_reserve(sizeof(*own)))) {
		pthread_mutex_lock(&mutex);
		int64_t index = add_row(&warpline_probe.threads, PROBE_THREADS);
		own->thread = index < 0 ? NULL : &tables->threads[index];
		if (own->thread)
			own->thread->tid = (int)syscall(SYS_gettid);
		pthread_mutex_unlock(&mutex);
	}
	if (!own)
		return NULL;
	own->type = type;
	own->size_bytes = size_bytes;
	return &own->head;
}

static void commit(void)
{
	KEEP_ERRNO;
	if (own->type == MESSAGE_MPI_ENTER) {
		enter(&current_caller->call);
	} else if (own->type == MESSAGE_MPI_CALL) {
		leave((own->size_bytes - sizeof(own->head)) / sizeof(*own->parts));
	} else if (own->type == MESSAGE_MPI_END) {
		if (own->end.is_abort)
			alarms_raise(PROBE_ABORT, own->end.code);
		else
			warpline_probe.stage = PROBE_FINALIZED;
	} else if (own->type == MESSAGE_MPI_RANK) {
		enum { THREAD_MULTIPLE = 3 }; /* in both families */
		int level = 0;
		warpline_probe.is_threaded =
			query_thread && !query_thread(&level) && level == THREAD_MULTIPLE;
		alarms_arm(((const struct message_mpi_rank *)own->rank)->size);
	}
}

static int64_t now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

static uint32_t no_stack(const struct agent_range *skipped, size_t skipped_count)
{
	(void)skipped;
	(void)skipped_count;
	return 0;
}

/* Every note of the MPI part says that calls or messages are missed. */
static void note(int kind, const char *subject, const char *reason, const char *remedy)
{
	(void)kind;
	(void)subject;
	(void)reason;
	(void)remedy;
	warpline_probe.stage = PROBE_UNKNOWN_MPI;
}

static void before_end(void (*flush)(void))
{
	(void)flush;
}

const struct agent_api *warpline_agent(void)
{
	static const struct agent_api api = { .now_ns = now_ns,
					      .reserve_waiting = reserve,
					      .commit = commit,
					      .stack = no_stack,
					      .note = note,
					      .before_end = before_end };
	return &api;
}

void messages_watch(const struct dl_phdr_info *mpi)
{
	tables = memory_reserve(sizeof(*tables));
	warpline_probe.stage = tables ? PROBE_MPI : PROBE_UNKNOWN_MPI;
	if (!tables)
		return;
	warpline_probe.threads.address = (uintptr_t)tables->threads;
	warpline_probe.operations.address = (uintptr_t)tables->operations;
	warpline_probe.channels.address = (uintptr_t)tables->channels;
	warpline_probe.teams.address = (uintptr_t)tables->teams;
	request_status = probe_export(mpi, "PMPI_Request_get_status");
	query_thread = probe_export(mpi, "PMPI_Query_thread");
	alarms_prepare(mpi);
	measure_eager_count = -1;
	warpline_mpi(mpi);
}
