#include "agent/mpi/point.h"

#include "format/schema.h"

static struct message_mpi_part end_of(enum operation_kind kind, const struct team *team, int rank,
				      int tag, int64_t bytes)
{
	return (struct message_mpi_part){
		.communicator = team->id,
		.order = handles_next_number(),
		.bytes = bytes,
		.peer = team_peer(team, rank),
		.tag = tag,
		.kind = rank == library.no_process ? 0 : kind,
	};
}

static struct message_mpi_part received(const struct call *call, const struct team *team)
{
	struct status status = library_status_at(call_pointer(call, 'S'), 0);
	return end_of(OPERATION_RECEIVE, team, status.source, status.tag, status.bytes);
}

static void describe_receive(struct call *call, struct team *team)
{
	int source = call_int(call, 'q');
	if (call_has(call, 'S')) {
		if (source != library.no_process)
			call_begin(call, received(call, team), NULL);
		return;
	}
	int64_t bytes =
		call_has(call, 'N') ? call_bytes(call, 'N', 'T') : call_bytes(call, 'n', 't');
	struct message_mpi_part part =
		end_of(OPERATION_RECEIVE, team, source, call_int(call, 'G'), bytes);
	/* MPICH leaves the status of an MPI_Isendrecv empty. */
	call_begin(call, part, call_has(call, 'p') ? NULL : team);
}

static void describe_message(struct call *call)
{
	struct team *team = call_team(call);
	if (!team)
		return;
	if (call_has(call, 'p')) {
		struct message_mpi_part part =
			end_of(OPERATION_SEND, team, call_int(call, 'p'), call_int(call, 'g'),
			       call_bytes(call, 'n', 't'));
		call->head.peer = part.peer;
		if (!call_has(call, 'q'))
			call_begin(call, part, NULL);
		else if (part.kind)
			call_add(call, &part);
	}
	if (call_has(call, 'q'))
		describe_receive(call, team);
}

/* A matched probe is where the message is taken out of the order, and where the waiting is. */
static void describe_probe(struct call *call)
{
	struct team *team = call_team(call);
	if (!team)
		return;
	struct request match = { .part = received(call, team) };
	call->head.peer = match.part.peer;
	if (!call_has(call, 'm') || !match.part.kind)
		return;
	match.part.phase = PHASE_MATCH;
	call_add(call, &match.part);
	request_add(HANDLE_MESSAGE, library_handle_at(call_pointer(call, 'm'), 0), &match);
}

static void describe_matched(struct call *call)
{
	struct request match;
	if (request_take(HANDLE_MESSAGE, library_handle_at(call->inputs, 0), &match)) {
		match.part.phase = PHASE_BYTES;
		call->head.peer = match.part.peer;
		call_add(call, &match.part);
	}
	call_begin(call, (struct message_mpi_part){ 0 }, NULL);
}

static int request_count(const struct call *call)
{
	return call_has(call, 'k') ? call_int(call, 'k') : 1;
}

static void start(struct call *call, int index)
{
	struct request *request = request_find(library_handle_at(call->inputs, index));
	if (!request)
		return;
	struct message_mpi_part *part = &request->part;
	int64_t number = handles_next_number();
	part->ticket = (uint32_t)number;
	part->order = part->kind <= OPERATION_RECEIVE ? number : part->order + 1;
	request->is_active = true;
	if (!index)
		call->head.class = request->class;
	if (part->kind)
		call_add(call, part);

	/* Open MPI hands out another request if the old one is still in use within. */
	word old = library_handle_at(call->inputs, index);
	word handle = library_handle_at(call_pointer(call, 'R'), index);
	struct request moved;
	if (handle != old && request_take(HANDLE_REQUEST, old, &moved))
		request_add(HANDLE_REQUEST, handle, &moved);
}

static void close_request(struct call *call, struct request *request, enum mpi_phase phase)
{
	request->part.phase = phase;
	if (request->is_active && request->part.kind) {
		if (!call->part_count)
			call->head.class = request->class;
		call_add(call, &request->part);
	}
	team_drop(request->team);
}

static void complete(struct call *call, int index, int status_index)
{
	struct request request;
	if (index < 0 || !request_complete(library_handle_at(call->inputs, index), &request))
		return;
	struct status status = library_status_at(call_pointer(call, 'S'), status_index);
	if (request.team) {
		request.part.peer = team_peer(request.team, status.source);
		request.part.tag = status.tag;
		request.part.bytes = status.bytes;
	}
	bool is_cancelled = request.may_be_cancelled && status.is_cancelled;
	close_request(call, &request, is_cancelled ? PHASE_CANCELLED : PHASE_END);
}

static void describe_completion(struct call *call)
{
	if (!call_has(call, 'j')) {
		for (int i = 0; i < request_count(call); i++)
			complete(call, i, i);
		return;
	}
	const int *indices = call_pointer(call, 'j');
	int count = call_has(call, 'o') ? *(const int *)call_pointer(call, 'o') : 1;
	for (int i = 0; i < count; i++)
		complete(call, indices[i], i);
}

void point_describe(struct call *call)
{
	struct request request, *known;
	switch (call->function->shape) {
	case SHAPE_MESSAGE:
		describe_message(call);
		break;
	case SHAPE_PROBE:
		describe_probe(call);
		break;
	case SHAPE_MATCHED:
		describe_matched(call);
		break;
	case SHAPE_START:
		for (int i = 0; i < request_count(call); i++)
			start(call, i);
		break;
	case SHAPE_CANCEL:
		if ((known = request_find(library_handle_at(call->inputs, 0))))
			known->may_be_cancelled = true;
		break;
	case SHAPE_ABANDON:
		if (request_take(HANDLE_REQUEST, library_handle_at(call->inputs, 0), &request))
			close_request(call, &request,
				      request.may_be_cancelled && request.team ? PHASE_CANCELLED
									       : PHASE_ABANDONED);
		break;
	default:
		describe_completion(call);
	}
}

static int class_of(int code)
{
	int class = 0;
	if (code)
		library.error_class(code, &class);
	return class;
}

static void complete_despite_errors(struct call *call)
{
	const int *indices = call_has(call, 'o') ? call_pointer(call, 'j') : NULL;
	int count = indices ? *(const int *)call_pointer(call, 'o') : request_count(call);
	for (int i = 0; i < count; i++) {
		int class = class_of(library_status_at(call_pointer(call, 'S'), i).error);
		if (!class || class == library.truncated)
			complete(call, indices ? indices[i] : i, i);
	}
}

void point_fail(struct call *call, int result)
{
	if (!call_has(call, 'S'))
		return;
	int class = class_of(result);
	if (class == library.truncated)
		point_describe(call);
	else if (class == library.error_in_status && call_has(call, 'k'))
		complete_despite_errors(call);
	if (!call_has(call, 'R'))
		return;
	for (int i = 0; call->inputs && i < request_count(call); i++) {
		word handle = library_handle_at(call->inputs, i);
		struct request request;
		if (handle != library_handle_at(call_pointer(call, 'R'), i) &&
		    request_take(HANDLE_REQUEST, handle, &request))
			close_request(call, &request, PHASE_ABANDONED);
	}
}
