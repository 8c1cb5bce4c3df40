#include "agent/mpi/collective.h"

#include "format/schema.h"

/* The letters of the arguments that describe one buffer. */
struct side {
	char count, counts, type, types;
};

static const struct side sent = { 'n', 'v', 't', 'w' }, received = { 'N', 'V', 'T', 'W' };

/* The bytes for the peers from `first` up to `end`. */
static int64_t bytes_for(const struct call *call, struct side side, int first, int end)
{
	if (!call_has(call, side.counts))
		return (end - first) * call_bytes(call, side.count, side.type);
	const void *counts = call_pointer(call, side.counts);
	bool has_types = call_has(call, side.types);
	int64_t sum = 0;
	for (int i = first; i < end; i++) {
		int64_t count = call->function->has_large_counts ? ((const int64_t *)counts)[i]
								 : ((const int *)counts)[i];
		if (has_types)
			count = library_bytes(count,
					      library_handle_at(call_pointer(call, side.types), i));
		sum += count;
	}
	return has_types ? sum : library_bytes(sum, call_word(call, side.type));
}

static bool is_root(const struct call *call, const struct team *team)
{
	return call_has(call, 'p') &&
	       call_int(call, 'p') == (team->is_inter ? library.root : team->rank);
}

static int64_t bytes_of(const struct call *call, const struct team *team)
{
	if (call_has(call, 'p') && call_int(call, 'p') == library.no_process)
		return 0;
	bool is_in_place = call_has(call, 'b') && call_word(call, 'b') == library.in_place;
	switch (call->function->shape) {
	case SHAPE_BROADCAST:
	case SHAPE_REDUCE:
	case SHAPE_SCAN:
		return bytes_for(call, sent, 0, 1);
	case SHAPE_GATHER:
		if (team->is_inter && is_root(call, team))
			return bytes_for(call, received, 0, team->peer_count);
		return is_in_place ? bytes_for(call, received, team->rank, team->rank + 1)
				   : bytes_for(call, sent, 0, 1);
	case SHAPE_SCATTER:
		return is_root(call, team) ? bytes_for(call, sent, 0, team->peer_count)
					   : bytes_for(call, received, 0, 1);
	case SHAPE_EXCHANGE:
		return bytes_for(call, is_in_place ? received : sent, 0, team->peer_count);
	case SHAPE_REDUCE_SCATTER:
		return bytes_for(call, sent, 0, team->size);
	case SHAPE_NEIGHBORS:
		return bytes_for(call, sent, 0,
				 library_neighbors(call_word(call, 'c'), team->rank));
	default:
		return 0;
	}
}

static enum operation_kind kind_of(const struct call *call)
{
	switch (call->function->shape) {
	case SHAPE_BROADCAST:
	case SHAPE_SCATTER:
		return OPERATION_ONE_TO_ALL;
	case SHAPE_REDUCE:
	case SHAPE_GATHER:
		return call_has(call, 'p') ? OPERATION_ALL_TO_ONE : OPERATION_ALL_TO_ALL;
	case SHAPE_SCAN:
	case SHAPE_NEIGHBORS:
	case SHAPE_READ_ALL:
	case SHAPE_WRITE_ALL:
		return OPERATION_PARTIAL;
	default:
		return call->function->class == CLASS_FILE ? OPERATION_PARTIAL
							   : OPERATION_ALL_TO_ALL;
	}
}

static int root_of(const struct call *call, const struct team *team)
{
	if (!call_has(call, 'p'))
		return -1;
	if (!team->is_inter || !is_root(call, team))
		return team_peer(team, call_int(call, 'p'));
	int own = -1;
	library.rank(library.world, &own);
	return own;
}

/* Returns a number that all its ranks have for this collective. */
static int64_t take_part(struct call *call, struct team *team)
{
	struct message_mpi_part part = {
		.communicator = team->id,
		.order = atomic_fetch_add_explicit(&team->collectives, 1, memory_order_relaxed) + 1,
		.bytes = bytes_of(call, team),
		.peer = root_of(call, team),
		.tag = team->members,
		.kind = kind_of(call),
	};
	int64_t id = team_derive_id(team, part.order);
	/* Ranks may start persistent collectives in different orders, so each counts by itself. */
	if (call_has(call, 'P')) {
		part.communicator = id;
		part.order = 0;
	}
	call->head.peer = part.peer;
	call_begin(call, part, NULL);
	return id;
}

static void describe_making(struct call *call, struct team *parent)
{
	word handle = call_object_at(call, call_pointer(call, 'O'));
	int64_t origin = parent ? take_part(call, parent) : 0;
	if (call->function->shape == SHAPE_COPY) {
		if (parent)
			team_copy(parent, call_object_kind(call), handle, origin);
		return;
	}
	struct team *team =
		team_describe(handle, origin, call_has(call, 'g') ? call_int(call, 'g') : 0);
	if (team && !parent)
		take_part(call, team);
}

static void describe_access(struct call *call, const struct team *team, enum operation_kind kind)
{
	struct message_mpi_part part = { .communicator = team ? team->id : 0,
					 .bytes = call_bytes(call, 'n', 't'),
					 .peer = -1,
					 .kind = kind };
	if (call_has(call, 'p')) {
		call->head.peer = part.peer = team ? team_peer(team, call_int(call, 'p')) : -1;
		if (call_int(call, 'p') == library.no_process)
			part.kind = 0;
	}
	/* A read may meet the end of the file. */
	if (kind == OPERATION_READ && call_has(call, 'S') && part.bytes)
		part.bytes = library_status_at(call_pointer(call, 'S'), 0).bytes;
	call_begin(call, part, NULL);
}

void collective_describe(struct call *call)
{
	struct team *team = call_team(call);
	enum shape shape = call->function->shape;
	if (shape == SHAPE_COPY || shape == SHAPE_MAKE) {
		describe_making(call, team);
	} else if (shape == SHAPE_FREE) {
		/* Freeing a communicator waits for nobody. */
		if (call->freed && call->function->class != CLASS_COLLECTIVE)
			take_part(call, call->freed);
	} else if (shape == SHAPE_PUT || shape == SHAPE_GET) {
		describe_access(call, team, shape == SHAPE_PUT ? OPERATION_PUT : OPERATION_GET);
	} else if (shape >= SHAPE_READ) {
		describe_access(call, team,
				shape >= SHAPE_WRITE ? OPERATION_WRITE : OPERATION_READ);
		if (team && (shape == SHAPE_READ_ALL || shape == SHAPE_WRITE_ALL))
			take_part(call, team);
	} else if (team) {
		take_part(call, team);
	}
}
