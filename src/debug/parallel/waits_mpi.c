#include "base/mem.h"
#include "debug/parallel/draft.h"
#include "debug/parallel/graph.h"
#include "debug/parallel/waits.h"
#include "format/mpi_calls.h"
#include "format/schema.h"

enum { MOST_NAMED = 3, MOST_IN_CIRCLE = 8 };

struct inquiry {
	struct debug_waits *waits;
	const struct traffic *traffic;
	const struct snapshots *snapshots;
	size_t count;
	struct waiter *waiters; /* by rank */
	VEC(struct debug_wait) found;
	struct map members; /* by communicator: the set of its ranks */
};

/* What one thread needs. */
struct need {
	struct waiter waiter;
	FILE *out;
	size_t count;
	bool has_one_met;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
	mem_free(inquiry->waiters);
	vec_deinit(&inquiry->found);
	map_deinit(&inquiry->members);
}

static const struct probe_team *team_in(const struct snapshot *snapshot, int64_t communicator)
{
	for (size_t i = 0; i < snapshot->teams.count; i++)
		if (snapshot->teams.items[i].communicator == communicator)
			return &snapshot->teams.items[i];
	return NULL;
}

/* `*members_out` is NULL if they are not known. */
static struct err *find_members(struct inquiry *inquiry, size_t rank, int64_t communicator,
				const struct ranks **members_out)
{
	struct snapshot *snapshot = &inquiry->snapshots->ranks[rank];
	const struct probe_team *team = team_in(snapshot, communicator);
	const struct ranks *known = map_get_pointer(&inquiry->members, communicator);
	if (!team || (*members_out = known && ranks_has(known, rank) ? known : NULL))
		return NULL;
	struct LIST(int32_t) list;
	struct probe_table table = { team->members_address, team->member_count, 0 };
	struct ranks *members = arena_alloc(&inquiry->waits->arena, 1, sizeof(*members));
	if (!members)
		return err_no_memory();
	AUTO(err_release)
	struct err *err =
		PEEK_TABLE(snapshot->process->target, &table, RANKS_MAX, &snapshot->arena, &list);
	for (size_t i = 0; !err && i < list.count; i++)
		if (list.items[i] >= 0 && (size_t)list.items[i] < inquiry->count)
			ranks_add(members, list.items[i]);
	*members_out = err ? NULL : members;
	/* Each side of an intercommunicator knows the other. */
	return ranks_has(members, rank) ? map_put_pointer(&inquiry->members, communicator, members)
					: NULL;
}

static const struct probe_operation *same_collective(const struct snapshot *snapshot,
						     const struct probe_operation *operation)
{
	for (size_t i = 0; i < snapshot->operations.count; i++) {
		const struct probe_operation *other = &snapshot->operations.items[i];
		if (other->kind > OPERATION_RECEIVE && other->order == operation->order &&
		    other->communicator == operation->communicator)
			return other;
	}
	return NULL;
}

/* Whether it lives, but has not said what it has done. */
static bool is_silent(const struct inquiry *inquiry, size_t rank)
{
	const struct snapshot *snapshot = &inquiry->snapshots->ranks[rank];
	return snapshot->process->state == DEBUGGEE_RUNNING || snapshot->problem ||
	       snapshot->probe.stage == PROBE_UNKNOWN_MPI;
}

/* Whether the need is still short enough to be put in words. */
static bool name_next(struct need *need)
{
	if (need->count && need->count < MOST_NAMED)
		fputs("; ", need->out);
	return need->count++ < MOST_NAMED;
}

static void need_ranks(struct need *need, const struct ranks *ranks, const char *words)
{
	if (!ranks_count(ranks))
		return;
	RANKS_FOR(rank, ranks)
		ranks_add(&need->waiter.all, rank);
	if (name_next(need)) {
		ranks_put_named(need->out, ranks);
		fputs(words, need->out);
	}
}

static struct err *need_collective(struct inquiry *inquiry, size_t rank,
				   const struct probe_operation *operation, struct need *need)
{
	const struct ranks *members = NULL;
	TRY(find_members(inquiry, rank, operation->communicator, &members));
	struct ranks missing = { 0 }, differing = { 0 };
	char difference[96] = "";
	RANKS_FOR(member, members ?: &(struct ranks){ 0 }) {
		const struct snapshot *snapshot = &inquiry->snapshots->ranks[member];
		const struct probe_team *team = team_in(snapshot, operation->communicator);
		const struct probe_operation *other = same_collective(snapshot, operation);
		if (is_silent(inquiry, member))
			need->has_one_met = true;
		else if (!team ? !snapshot->probe.teams.dropped
			       : team->collectives < operation->order)
			ranks_add(&missing, member);
		if (!other ||
		    (other->function == operation->function && other->peer == operation->peer))
			continue;
		ranks_add(&differing, member);
		if (other->function != operation->function)
			snprintf(difference, sizeof(difference), ", which called %s instead",
				 mpi_function_name(other->function));
		else
			snprintf(difference, sizeof(difference), ", which gave root %d, not %d",
				 other->peer, operation->peer);
	}
	need_ranks(need, &missing, " to call it");
	need_ranks(need, &differing, difference);
	need->has_one_met |= !ranks_count(&missing) && !ranks_count(&differing);
	return NULL;
}

static struct err *need_message(struct inquiry *inquiry, size_t rank,
				const struct probe_operation *operation, struct need *need)
{
	bool is_send = operation->kind == OPERATION_SEND;
	bool is_buffered = operation->function == CALL_Bsend || operation->function == CALL_Ibsend;
	if (is_buffered || traffic_is_matched(inquiry->traffic, rank, operation) ||
	    operation->peer >= (int)inquiry->count || (is_send && operation->peer < 0)) {
		need->has_one_met = true;
		return NULL;
	}
	if (operation->peer >= 0) {
		ranks_add(&need->waiter.all, operation->peer);
	} else {
		const struct ranks *members = NULL;
		TRY(find_members(inquiry, rank, operation->communicator, &members));
		/* A spawned process may send it. */
		if (members &&
		    ranks_count(members) < (size_t)team_in(&inquiry->snapshots->ranks[rank],
							   operation->communicator)
						   ->member_count) {
			need->has_one_met = true;
			return NULL;
		}
		struct ranks senders = members ? *members : ranks_all(inquiry->count);
		need->waiter.needs_any = true;
		RANKS_FOR(sender, &senders)
			ranks_add(&need->waiter.any, sender);
		ranks_remove(&need->waiter.any, rank);
	}
	if (!name_next(need))
		return NULL;
	if (is_send)
		fprintf(need->out, "rank %d to receive %s", operation->peer,
			text_size(operation->bytes).text);
	else if (operation->peer >= 0)
		fprintf(need->out, "a message from rank %d", operation->peer);
	else
		fputs("a message from any rank", need->out);
	if (operation->tag != PROBE_ANY)
		fprintf(need->out, " with tag %d", operation->tag);
	return NULL;
}

/* MPI_Init and MPI_Finalize wait for all. */
static void need_all(const struct inquiry *inquiry, enum mpi_function function, struct need *need)
{
	struct ranks missing = { 0 };
	for (size_t rank = 0; rank < inquiry->count; rank++) {
		const struct snapshot *snapshot = &inquiry->snapshots->ranks[rank];
		if (is_silent(inquiry, rank))
			continue;
		if (function == CALL_Finalize ? snapshot->probe.stage != PROBE_FINALIZED
					      : !snapshot->mpi_threads.count)
			ranks_add(&missing, rank);
	}
	need_ranks(need, &missing, " to call it");
}

static struct err *find_need(struct inquiry *inquiry, size_t rank,
			     const struct probe_thread *thread, struct need *need)
{
	const struct snapshot *snapshot = &inquiry->snapshots->ranks[rank];
	enum mpi_function function = thread->function;
	if (function == CALL_Init || function == CALL_Init_thread || function == CALL_Finalize)
		need_all(inquiry, function, need);
	bool exchanges = function == CALL_Sendrecv || function == CALL_Sendrecv_replace;
	/* Receives first: the send of an MPI_Sendrecv may be over, which nothing shows. */
	for (size_t i = snapshot->operations.count; i-- && !(exchanges && need->count);) {
		const struct probe_operation *operation = &snapshot->operations.items[i];
		if (!operation->kind ||
		    operation->waiter != (thread->doing == PROBE_POLLING ? 0 : thread->tid))
			continue;
		if (operation->kind <= OPERATION_RECEIVE)
			TRY(need_message(inquiry, rank, operation, need));
		else if (operation->kind <= OPERATION_PARTIAL)
			TRY(need_collective(inquiry, rank, operation, need));
		else
			need->has_one_met = true;
	}
	if (need->count > MOST_NAMED)
		fprintf(need->out, "; and %zu more", need->count - MOST_NAMED);
	if (!need->count)
		fputs(thread->doing == PROBE_POLLING ? "messages" : "MPI itself", need->out);
	return NULL;
}

/* From needing all of its needs to needing one of them. */
static void loosen(struct waiter *waiter)
{
	RANKS_FOR(rank, &waiter->all)
		ranks_add(&waiter->any, rank);
	waiter->all = (struct ranks){ 0 };
	waiter->needs_any = true;
}

/* `*waiter_out` stays as it is unless the thread cannot go on by itself. */
static struct err *inquire_thread(struct inquiry *inquiry, size_t rank,
				  const struct probe_thread *caller, struct waiter *waiter_out)
{
	const struct seen_thread *thread =
		snapshot_thread(&inquiry->snapshots->ranks[rank], caller->tid);
	if (caller->doing == PROBE_OUTSIDE)
		return NULL;
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	struct need need = { .out = draft.out };
	TRY(find_need(inquiry, rank, caller, &need));
	struct debug_wait wait = { .thread = thread->id,
				   .call = mpi_function_name(caller->function),
				   .place = *seen_thread_place(thread),
				   .awaited_ranks = need.waiter.all,
				   .is_polling = caller->doing == PROBE_POLLING };
	ranks_add(&wait.ranks, rank);
	/* Between two polls, its line is not the poll's, and the next may never come. */
	size_t own = frames_first_own(&thread->frames);
	if (wait.is_polling && !(own && frame_is_probe(&thread->frames.items[own - 1]))) {
		wait.place = (struct debug_frame){ 0 };
		if (!need.count)
			return NULL;
	}
	RANKS_FOR(other, &need.waiter.any)
		ranks_add(&wait.awaited_ranks, other);
	TRY(draft_keep(&draft, &inquiry->waits->arena, &wait.text));

	bool takes_any = caller->function == CALL_Waitany || caller->function == CALL_Waitsome;
	if (takes_any)
		loosen(&need.waiter);
	if (need.count && !wait.is_polling && !(takes_any && need.has_one_met))
		*waiter_out = need.waiter;
	return thread->is_cause ? NULL : vec_push(&inquiry->found, wait);
}

/* Whether a thread of the program's own has not called MPI yet, but may. */
static bool has_newcomer(const struct snapshot *snapshot)
{
	VEC_FOR(thread, &snapshot->threads)
		if (snapshot->probe.is_threaded && thread->tid && !thread->mpi_function &&
		    frames_first_own(&thread->frames) < thread->frames.count)
			return true;
	return false;
}

/* A rank in which several threads use MPI goes on if any of them does. */
static struct err *inquire_rank(struct inquiry *inquiry, size_t rank)
{
	const struct snapshot *snapshot = &inquiry->snapshots->ranks[rank];
	struct waiter *whole = &inquiry->waiters[rank];
	bool goes_on = snapshot->probe.channels.dropped || snapshot->probe.operations.dropped ||
		       snapshot->has_gone_on || has_newcomer(snapshot);
	bool is_inside = false;
	for (size_t i = 0, count = 0; i < snapshot->mpi_threads.count; i++) {
		const struct probe_thread *caller = &snapshot->mpi_threads.items[i];
		const struct seen_thread *thread = snapshot_thread(snapshot, caller->tid);
		if (!thread)
			continue;
		struct waiter waiter = { 0 };
		TRY(inquire_thread(inquiry, rank, caller, &waiter));
		is_inside |= caller->doing == PROBE_BLOCKED;
		goes_on |= thread->is_cause || (!waiter.needs_any && !ranks_count(&waiter.all));
		if (!count++) {
			*whole = waiter;
			continue;
		}
		loosen(whole);
		loosen(&waiter);
		RANKS_FOR(other, &waiter.any)
			ranks_add(&whole->any, other);
	}
	if (goes_on)
		*whole = (struct waiter){ 0 };
	whole->has_ended = snapshot->probe.stage == PROBE_FINALIZED && !is_inside;
	return NULL;
}

static void put_rank(FILE *out, const struct inquiry *inquiry, size_t rank)
{
	fprintf(out, "rank %zu", rank);
	VEC_FOR(wait, &inquiry->found)
		if (ranks_has(&wait->ranks, rank)) {
			fputs(" (", out);
			debug_waits_put_place(out, wait->call, &wait->place);
			fputc(')', out);
			return;
		}
}

static struct err *describe_deadlock(struct inquiry *inquiry, const size_t *chain, size_t length)
{
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	FILE *out = draft.out;
	for (size_t i = 0; i < MIN(length, MOST_IN_CIRCLE); i++) {
		fputs(!i ? "" : i == 1 ? " waits for " : ", which waits for ", out);
		put_rank(out, inquiry, chain[i]);
	}
	if (inquiry->waiters[chain[length - 1]].has_ended)
		fputs(inquiry->snapshots->ranks[chain[1]].process->state == DEBUGGEE_ENDED
			      ? ", which has ended."
			      : ", which has finalized MPI.",
		      out);
	else if (length == 1)
		fputs(" waits for itself.", out);
	else if (length > MOST_IN_CIRCLE)
		fprintf(out, ", and so on round a circle of %zu ranks.", length);
	else
		fprintf(out, ", which waits for rank %zu.", chain[0]);
	const char *text = NULL;
	TRY(draft_keep(&draft, &inquiry->waits->arena, &text));
	return vec_push(&inquiry->waits->deadlocks, text);
}

struct err *debug_waits_find_in_mpi(struct debug_waits *waits, const struct traffic *traffic)
{
	const struct snapshots *snapshots = traffic->snapshots;
	size_t count = snapshots->session->processes.count;
	AUTO(inquiry_deinit)
	struct inquiry inquiry = { waits, traffic, snapshots, count,
				   .waiters = mem_alloc(count, sizeof(struct waiter)) };
	AUTO(mem_release) size_t *chain = mem_alloc(count + 1, sizeof(*chain));
	if (!inquiry.waiters || !chain)
		return err_no_memory();
	for (size_t rank = 0; rank < count; rank++)
		inquiry.waiters[rank].has_ended =
			snapshots->ranks[rank].process->state == DEBUGGEE_ENDED;
	RANKS_FOR(rank, &snapshots->taken)
		if (!is_silent(&inquiry, rank))
			TRY(inquire_rank(&inquiry, rank));

	struct ranks stuck = graph_find_stuck(inquiry.waiters, count), named = { 0 };
	RANKS_FOR(first, &stuck) {
		size_t length = graph_find_cause(inquiry.waiters, count, &stuck, first, chain);
		if (!ranks_has(&named, chain[length - 1]))
			TRY(describe_deadlock(&inquiry, chain, length));
		for (size_t i = 0; !ranks_has(&named, chain[length - 1]); i++) {
			ranks_add(&named, chain[i]);
			ranks_add(&waits->culprits, chain[i]);
		}
	}
	VEC_FOR(wait, &inquiry.found) {
		wait->is_stuck = ranks_has(&stuck, ranks_next(&wait->ranks, 0));
		TRY(debug_waits_add(waits, wait));
	}
	return NULL;
}
