#include "record/mpi/calls.h"

#include "base/mem.h"
#include "record/guest/guest.h"
#include "record/mpi/rows.h"

#define MAX_BYTES (INT64_C(1) << 56)

/* Written once nothing holds it. */
struct held_call {
	struct mpi_call call;
	size_t holders, parts;
};

/* The end of an operation that came first: usually its beginning, but threads are in no order. */
struct half {
	struct message_mpi_part part;
	struct held_call *held;
};

struct thread {
	int tid;
	struct bytes earlier;	 /* the parts of a call whose last message has yet to come */
	struct mpi_call entered; /* its `tid` is 0 unless the thread is in it */
};

struct mpi_calls {
	struct mpi_rows rows;
	struct guest *guest;
	struct map halves; /* by ticket */
	struct map threads;
	struct thread *last_thread;
	int64_t segment_probe;
};

struct mpi_calls *mpi_calls_new(struct run *run, struct guest *guest)
{
	struct mpi_calls *calls = mem_alloc(1, sizeof(*calls));
	if (calls) {
		calls->rows.run = run;
		calls->rows.process = guest_process(guest);
		calls->guest = guest;
	}
	return calls;
}

static bool check(struct mpi_calls *calls, struct err *err)
{
	return run_check(calls->rows.run, err);
}

static void let_go(struct mpi_calls *calls, struct held_call *held)
{
	if (--held->holders)
		return;
	mpi_rows_call(&calls->rows, &held->call);
	mem_free(held);
}

/* A call that deals with one other rank shows it, unless it has named one itself. */
static void show_peer(struct held_call *held, const struct message_mpi_part *part)
{
	if (held->parts == 1 && part->peer >= 0)
		held->call.head.peer = part->peer;
}

static void add_bytes(struct held_call *held, const struct message_mpi_part *part)
{
	held->call.bytes = MIN(held->call.bytes + part->bytes, MAX_BYTES);
}

/* `ending` is NULL for an operation that is still under way when the process ends. */
static void join(struct mpi_calls *calls, const struct half *beginning, const struct half *ending)
{
	struct message_mpi_part part = ending ? ending->part : beginning->part;
	bool has_ended = part.phase == PHASE_END;
	bool is_unknown = part.kind == OPERATION_RECEIVE && !has_ended &&
			  (!ending || part.peer < 0 || part.tag < 0);
	if (part.phase == PHASE_CANCELLED || is_unknown)
		return;
	add_bytes(beginning->held, &part);
	show_peer(beginning->held, &part);
	mpi_rows_operation(&calls->rows, &part, &beginning->held->call,
			   has_ended ? &ending->held->call : NULL);
}

static void add_half(struct mpi_calls *calls, const struct half *half)
{
	AUTO(mem_release) struct half *other = map_get_pointer(&calls->halves, half->part.ticket);
	if (other) {
		map_remove(&calls->halves, half->part.ticket);
		bool begins = half->part.phase == PHASE_BEGIN;
		if (begins != (other->part.phase == PHASE_BEGIN))
			join(calls, begins ? half : other, begins ? other : half);
		let_go(calls, other->held);
		return;
	}
	other = mem_alloc(1, sizeof(*other));
	if (!other) {
		check(calls, err_no_memory());
	} else if (check(calls, map_put_pointer(&calls->halves, half->part.ticket, other))) {
		*TAKE(other) = *half;
		half->held->holders++;
	}
}

static bool add_parts(struct mpi_calls *calls, struct held_call *held, struct cursor parts)
{
	for (struct half half = { .held = held }; cursor_left(&parts);) {
		struct message_mpi_part *part = &half.part;
		if (!cursor_read(&parts, sizeof(*part), part) || part->phase >= PHASES ||
		    !part->kind || part->kind > OPERATION_WRITE || part->peer < -1 ||
		    part->bytes < 0 || part->bytes > MAX_BYTES)
			return false;
		if (part->phase != PHASE_CANCELLED)
			show_peer(held, part);
		if (part->phase == PHASE_WHOLE || part->phase == PHASE_BYTES)
			add_bytes(held, part);
		if (part->phase == PHASE_WHOLE || part->phase == PHASE_MATCH)
			mpi_rows_operation(&calls->rows, part, &held->call, &held->call);
		else if (part->phase != PHASE_BYTES)
			add_half(calls, &half);
	}
	return true;
}

static struct thread *thread_of(struct mpi_calls *calls, int tid)
{
	if (calls->last_thread && calls->last_thread->tid == tid)
		return calls->last_thread;
	struct thread *thread = map_get_pointer(&calls->threads, tid);
	if (!thread) {
		thread = mem_alloc(1, sizeof(*thread));
		if (!check(calls, thread ? map_put_pointer(&calls->threads, tid, thread)
					 : err_no_memory()) ||
		    !thread) {
			mem_free(thread);
			return NULL;
		}
		thread->tid = tid;
	}
	return calls->last_thread = thread;
}

static bool is_sound(const struct message_mpi_call *head)
{
	return head->function < MPI_FUNCTIONS && head->class < CLASSES && head->peer >= -1 &&
	       guest_is_plausible(head->start_ns) && guest_is_plausible(head->end_ns);
}

bool mpi_calls_enter(struct mpi_calls *calls, int tid, struct cursor payload)
{
	struct thread *thread = thread_of(calls, tid);
	struct message_mpi_call head;
	if (!thread || !cursor_read(&payload, sizeof(head), &head) || !is_sound(&head))
		return false;
	thread->entered = (struct mpi_call){ head, tid, guest_stack(calls->guest, head.stack),
					     .is_unfinished = true };
	return true;
}

bool mpi_calls_add(struct mpi_calls *calls, int tid, struct cursor payload)
{
	struct thread *thread = thread_of(calls, tid);
	struct message_mpi_call head;
	if (!thread || !cursor_read(&payload, sizeof(head), &head))
		return false;
	if (head.has_more || thread->earlier.count)
		check(calls, vec_append(&thread->earlier, payload.at, cursor_left(&payload)));
	if (head.has_more)
		return true;
	if (thread->earlier.count)
		payload = cursor_over(thread->earlier.items, thread->earlier.count);
	thread->earlier.count = 0;
	/* A long call's stack may be older than what the agent's numbers now stand for. */
	bool was_entered = thread->entered.tid && thread->entered.head.start_ns == head.start_ns;
	thread->entered.tid = 0;
	if (!is_sound(&head) || head.end_ns < head.start_ns)
		return false;

	struct held_call *held = mem_resize(NULL, 1, sizeof(*held));
	if (!held)
		return !check(calls, err_no_memory());
	*held = (struct held_call){
		.call = { head, tid,
			  was_entered ? thread->entered.stack
				      : guest_stack(calls->guest, head.stack),
			  .id = run_span_ids(calls->rows.run, 1) },
		.holders = 1,
		.parts = cursor_left(&payload) / sizeof(struct message_mpi_part),
	};
	bool are_sound = add_parts(calls, held, payload);
	let_go(calls, held);
	return are_sound;
}

void mpi_calls_renew(struct mpi_calls *calls)
{
	struct writer *writer = calls->rows.run->writer;
	if (writer_is_current(writer, calls->segment_probe))
		return;
	calls->segment_probe = run_clock(calls->rows.run);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->halves, &position));) {
		struct mpi_call *call = &((struct half *)entry->value)->held->call;
		call->stack = writer_renew(writer, TABLE_STACKS, call->stack);
	}
	position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->threads, &position));) {
		struct mpi_call *call = &((struct thread *)entry->value)->entered;
		call->stack = writer_renew(writer, TABLE_STACKS, call->stack);
	}
}

static void end_thread(struct mpi_calls *calls, struct thread *thread)
{
	struct mpi_call *call = &thread->entered;
	if (call->tid) {
		call->head.end_ns = MAX(guest_end_ns(calls->guest), call->head.start_ns);
		call->id = run_span_ids(calls->rows.run, 1);
		mpi_rows_call(&calls->rows, call);
	}
	vec_deinit(&thread->earlier);
	mem_free(thread);
}

void mpi_calls_free(struct mpi_calls *calls)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->halves, &position));) {
		struct half *half = (struct half *)entry->value;
		if (half->part.phase == PHASE_BEGIN)
			join(calls, half, NULL);
		let_go(calls, half->held);
		mem_free(half);
	}
	position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->threads, &position));)
		end_thread(calls, (struct thread *)entry->value);
	map_deinit(&calls->halves);
	map_deinit(&calls->threads);
	mpi_rows_deinit(&calls->rows);
	mem_free(calls);
}
