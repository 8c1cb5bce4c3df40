#include "agent/mpi/call.h"

#include <string.h>

/* MPICH's files are pointers too. */
word call_object_at(const struct call *call, const void *address)
{
	return call_object_kind(call) == HANDLE_FILE ? *(const word *)address
						     : library_handle_at(address, 0);
}

struct team *call_team(const struct call *call)
{
	if (call_has(call, 'c'))
		return team_find(HANDLE_COMMUNICATOR, library_handle(call_word(call, 'c')));
	if (!call_has(call, 'u'))
		return NULL;
	word handle = call_word(call, 'u');
	enum handle_kind kind = call_object_kind(call);
	return team_find(kind, kind == HANDLE_FILE ? handle : library_handle(handle));
}

/* Waits for room, because one lost message would shift the matching of all after it. */
void call_send(struct call *call)
{
	struct message_mpi_call *message = agent->reserve_waiting(
		MESSAGE_MPI_CALL, sizeof(*message) + call->part_count * sizeof(*call->parts));
	if (message) {
		*message = call->head;
		struct message_mpi_part *parts = (struct message_mpi_part *)(message + 1);
		for (unsigned i = 0; i < call->part_count; i++)
			parts[i] = call->parts[i];
		agent->commit();
	}
	call->part_count = 0;
}

void call_add(struct call *call, const struct message_mpi_part *part)
{
	if (call->part_count == PARTS_A_MESSAGE) {
		call->head.has_more = true;
		call_send(call);
		call->head.has_more = false;
	}
	call->parts[call->part_count++] = *part;
}

void call_begin(struct call *call, struct message_mpi_part part, struct team *team)
{
	bool is_persistent = call_has(call, 'P');
	if (is_persistent || call_has(call, 'r')) {
		part.phase = PHASE_BEGIN;
		part.ticket = (uint32_t)handles_next_number();
		struct request request = { part, team_hold(team), is_persistent, !is_persistent,
					   .class = call->function->class };
		word handle = library_handle_at(call_pointer(call, is_persistent ? 'P' : 'r'), 0);
		request_add(HANDLE_REQUEST, handle, &request);
	}
	if (part.kind && !is_persistent)
		call_add(call, &part);
}
