/* Checks the agent's messages, and queues them. */
#include "base/mem.h"
#include "record/guest/guest.h"
#include "record/waits/state.h"

/* Sums of these cannot overflow in any real time. */
#define MAX_AMOUNT (INT64_C(1) << 50)

static bool is_amount(int64_t value)
{
	return value >= 0 && value < MAX_AMOUNT;
}

/* The stack's last frame, or a further one, becomes the place where the lock was taken. */
static int64_t move_to_taking(struct guest *guest, int64_t stack, const struct message_wake *wake)
{
	struct writer *writer = guest->run->writer;
	stack = writer_renew(writer, TABLE_STACKS, stack);
	if (!stack || !wake->taken_pc || !address_space_find(&guest->space, wake->taken_pc))
		return stack;
	int64_t alone =
		run_stack(guest->run, &guest->space,
			  &(struct raw_stack){ &wake->taken_pc, 1, .end = UNWIND_COMPLETE });
	return writer_stack(writer,
			    wake->was_taken_deeper ? stack : writer_stack_row(writer, stack).parent,
			    writer_stack_row(writer, alone).frame);
}

static bool read_wait(struct guest *guest, struct cursor *payload, struct event *event)
{
	struct message_wait *wait = &event->wait;
	cursor_read(payload, sizeof(*wait), wait);
	wait->call[sizeof(wait->call) - 1] = 0;
	event->time_ns = wait->end_ns;
	event->stack = wait->stack ? guest_stack(guest, wait->stack) : 0;
	return wait->cause < WAIT_CAUSES && wait->kind < OBJECT_KINDS && wait->start_ns > 0 &&
	       wait->start_ns <= wait->end_ns && is_amount(wait->blocked_ns) &&
	       (event->kind == EVENT_FOLDED || wait->blocked_ns <= wait->end_ns - wait->start_ns);
}

static bool read_wake(struct guest *guest, struct cursor *payload, struct event *event)
{
	struct message_wake wake = { 0 };
	cursor_read(payload, sizeof(wake), &wake);
	event->time_ns = wake.time_ns;
	event->object.kind = wake.kind;
	event->object.number = wake.object;
	event->stack =
		wake.stack ? move_to_taking(guest, guest_stack(guest, wake.stack), &wake) : 0;
	return wake.kind < OBJECT_KINDS;
}

static bool read_file(struct waits *waits, struct cursor *payload, struct event *event)
{
	struct message_file file = { 0 };
	cursor_read(payload, sizeof(file), &file);
	const char *name = cursor_text(payload);
	event->time_ns = file.time_ns;
	event->opened.number = file.number;
	event->opened.file = (struct open_file){ file.own_key, file.peer_key,
						 .name = *name ? sums_name_file(waits, name) : 0 };
	return true;
}

static bool read_pair(struct cursor *payload, struct event *event)
{
	struct message_socket_pair pair = { 0 };
	cursor_read(payload, sizeof(pair), &pair);
	event->time_ns = pair.time_ns;
	memcpy(event->pair, pair.keys, sizeof(pair.keys));
	return true;
}

static bool read_transfers(struct guest *guest, struct cursor *payload, struct event *event)
{
	struct message_transfers *sums = &event->transfers;
	cursor_read(payload, sizeof(*sums), sums);
	event->time_ns = sums->time_ns;
	event->stack = sums->stack ? guest_stack(guest, sums->stack) : 0;
	return is_amount(sums->bytes) && is_amount(sums->inside_ns);
}

static bool is_timely(const struct waits *waits, int64_t time_ns)
{
	return time_ns > 0 && (time_ns <= waits->now_ns + NS_PER_S ||
			       time_ns <= run_now_ns(waits->run) + NS_PER_S);
}

static bool read_thread(struct waits *waits, struct cursor *payload, struct event *event)
{
	struct message_thread thread = { 0 };
	cursor_read(payload, sizeof(thread), &thread);
	event->time_ns = thread.time_ns;
	event->object.number = thread.object;
	if (!is_amount(thread.queued_ns) || !is_timely(waits, thread.time_ns))
		return false;
	usage_take_queued(waits, event->task, thread.queued_ns, thread.time_ns);
	return true;
}

static bool read_usage(struct waits *waits, struct cursor *payload, struct event *event)
{
	struct message_last_usage usage = { 0 };
	cursor_read(payload, sizeof(usage), &usage);
	event->time_ns = usage.time_ns;
	if (!is_timely(waits, usage.time_ns) || !is_amount(usage.peak_bytes) ||
	    !is_amount(usage.resident_bytes) || !is_amount(usage.minor_faults) ||
	    !is_amount(usage.major_faults) || !is_amount(usage.queued_ns))
		return false;
	usage_take(waits, event->task, &usage);
	return true;
}

static bool take_faults(struct waits *waits, struct cursor *payload, struct task *task)
{
	struct message_faults faults = { 0 };
	cursor_read(payload, sizeof(faults), &faults);
	if (!is_timely(waits, faults.time_ns) || !is_amount(faults.minor) ||
	    !is_amount(faults.major))
		return false;
	usage_take_faults(waits, task->owner, &faults);
	return true;
}

static bool read_allocation(struct guest *guest, struct cursor *payload, struct event *event)
{
	struct message_allocation *block = &event->allocation;
	cursor_read(payload, sizeof(*block), block);
	event->time_ns = block->time_ns;
	event->stack = block->stack ? guest_stack(guest, block->stack) : 0;
	return is_amount(block->bytes) && is_amount(block->calls);
}

static bool read_event(struct guest *guest, uint32_t type, struct cursor *payload,
		       struct event *event)
{
	struct waits *waits = guest->run->waits;
	switch (type) {
	case MESSAGE_WAIT_BEGIN:
	case MESSAGE_WAIT_END:
	case MESSAGE_WAITS_FOLDED:
		event->kind = EVENT_BEGIN + type - MESSAGE_WAIT_BEGIN;
		return read_wait(guest, payload, event);
	case MESSAGE_WAKE:
		event->kind = EVENT_WAKE;
		return read_wake(guest, payload, event);
	case MESSAGE_FILE:
		event->kind = EVENT_FILE;
		return read_file(waits, payload, event);
	case MESSAGE_SOCKET_PAIR:
		event->kind = EVENT_PAIR;
		return read_pair(payload, event);
	case MESSAGE_TRANSFERS:
		event->kind = EVENT_TRANSFERS;
		return read_transfers(guest, payload, event);
	case MESSAGE_THREAD_BEGAN:
	case MESSAGE_THREAD_ENDED:
		event->kind =
			type == MESSAGE_THREAD_BEGAN ? EVENT_THREAD_BEGAN : EVENT_THREAD_ENDED;
		return read_thread(waits, payload, event);
	case MESSAGE_LAST_USAGE:
		event->kind = EVENT_PROCESS_ENDING;
		return read_usage(waits, payload, event);
	case MESSAGE_ALLOCATION:
	case MESSAGE_FREE:
		event->kind = EVENT_ALLOCATION;
		return read_allocation(guest, payload, event);
	default:
		return false;
	}
}

struct listener {
	struct guest *guest;
	int64_t unreadable;
};

static void *open_listener(struct run *run, struct guest *guest)
{
	if (run->waits && !run->waits->has_agent) {
		run->waits->has_agent = true;
		writer_fact(run->writer, 0, FACT_IO, NULL, 1);
	}
	struct listener *listener = mem_alloc(1, sizeof(*listener));
	if (listener)
		listener->guest = guest;
	return listener;
}

static void take_message(void *state, int tid, uint32_t type, struct cursor payload)
{
	struct listener *listener = state;
	struct guest *guest = listener->guest;
	struct waits *waits = guest->run->waits;
	struct event event = { .task = waits && tid > 0 ? waits_task(waits, guest->process, tid)
							: NULL };
	if (event.task && type == MESSAGE_FAULTS)
		listener->unreadable += !take_faults(waits, &payload, event.task);
	else if (event.task && read_event(guest, type, &payload, &event) && !payload.failed &&
		 is_timely(waits, event.time_ns))
		waits_queue(waits, &event);
	else
		listener->unreadable++;
}

/* The events of all guests settle together. */
static void settle_listener(void *state, int64_t now_ns)
{
	(void)state;
	(void)now_ns;
}

static void close_listener(void *state)
{
	struct listener *listener = state;
	struct run *run = listener->guest->run;
	writer_loss(run->writer, run_process_id(run, listener->guest->process),
		    "messages about waits", "damaged", listener->unreadable);
	mem_free(listener);
}

const struct runtime waits_runtime = { MESSAGE_BASE_WAITS, open_listener, take_message,
				       settle_listener, close_listener };
const struct runtime heap_runtime = { MESSAGE_BASE_HEAP, open_listener, take_message,
				      settle_listener, close_listener };
