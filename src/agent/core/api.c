#include "agent/core/api.h"

#include "agent/core/lifetime.h"
#include "agent/core/loader.h"
#include "agent/core/stack.h"
#include "agent/core/system.h"
#include "agent/core/thread.h"
#include "agent/core/walker.h"
#include "base/clock.h"
#include "unwind/context.h"

enum { CACHE_BITS = 13, WAYS = 4 };

_Static_assert((int)AGENT_MAX_MESSAGE_BYTES == (int)RING_MAX_MESSAGE_BYTES, "one limit");

static bool is_recording(void)
{
	return session_is_open();
}

static int64_t now_ns(void)
{
	if (!atomic_load_explicit(&session.image->guest, memory_order_relaxed))
		thread_get(); /* a fork has yet to read its time namespace */
	return clock_read_ns(CLOCK_MONOTONIC) - session.image->clock_offset_ns;
}

static inline void *reserve_event(uint32_t type, size_t size_bytes, bool may_wait)
{
	struct thread *thread = thread_get();
	thread_set_sending(true);
	void *payload =
		thread ? ring_reserve(&thread->events.writer, type, size_bytes, may_wait) : NULL;
	if (!payload)
		ring_count_loss(session.area, RING_LOST_EVENTS);
	thread_set_sending(payload != NULL);
	return payload;
}

static void *reserve(uint32_t type, size_t size_bytes)
{
	return reserve_event(type, size_bytes, false);
}

static void *reserve_waiting(uint32_t type, size_t size_bytes)
{
	return reserve_event(type, size_bytes, true);
}

static void commit(void)
{
	if (thread_current)
		ring_commit(&thread_current->events.writer);
	thread_set_sending(false);
}

static uint32_t number_of(const struct thread *thread, unsigned slot)
{
	return thread->events.writer.source.ring << MESSAGE_SLOT_BITS | slot;
}

/* Stacks are told apart by a 64-bit hash. Whatever outdates them is part of its seed. */
static uint64_t stack_seed(const struct thread *thread, uint64_t epoch,
			   const struct agent_range *skipped, size_t skipped_count)
{
	uint64_t stack_epoch =
		atomic_load_explicit(&session.area->control.stack_epoch, memory_order_relaxed);
	uint64_t seed = hash_u64(epoch ^ stack_epoch << 32) +
			hash_u64(thread->events.writer.source.guest) * 3;
	for (size_t i = 0; i < skipped_count; i++)
		seed = (seed + skipped[i].start) * 0x9e3779b97f4a7c15 + skipped[i].end;
	return seed;
}

static unsigned set_of(uint64_t hash)
{
	return (unsigned)(hash >> (64 - MESSAGE_SLOT_BITS)) & -WAYS;
}

/* 0 if the recorder does not have the stack. */
static uint32_t find_sent(const struct thread *thread, uint64_t hash)
{
	for (unsigned slot = set_of(hash); hash && slot < set_of(hash) + WAYS; slot++)
		if (thread->stack_hashes[slot] == hash)
			return number_of(thread, slot);
	return 0;
}

static uint32_t send_stack(struct thread *thread, uint64_t hash, enum unwind_end end,
			   const struct agent_range *skipped, size_t skipped_count)
{
	struct channel *channel = &thread->events;
	unsigned set = set_of(hash);
	unsigned slot = set;
	while (slot < set + WAYS && thread->stack_hashes[slot])
		slot++;
	if (slot == set + WAYS)
		slot = set + thread->evictions++ % WAYS;
	walker_trim(channel->walker, skipped, skipped_count);
	struct message_stack *message =
		walker_send(channel->walker, &channel->writer)
			? ring_reserve(&channel->writer, MESSAGE_STACK, sizeof(*message), false)
			: NULL;
	if (!message) {
		ring_count_loss(session.area, RING_LOST_STACKS);
		return 0;
	}
	*message = (struct message_stack){ number_of(thread, slot), end };
	ring_commit(&channel->writer);
	thread->stack_hashes[slot] = hash;
	return number_of(thread, slot);
}

static uint32_t take_stack(uint64_t epoch, const struct agent_range *skipped, size_t skipped_count)
{
	KEEP_ERRNO;
	struct thread *thread = thread_get();
	if (thread && !thread->events.walker)
		thread->events.walker = walker_new(CACHE_BITS);
	if (!thread || !thread->events.walker)
		return 0;
	struct unwind_registers registers;
	unwind_registers_here(&registers);
	uint64_t seed = stack_seed(thread, epoch, skipped, skipped_count);
	struct walker *walker = thread->events.walker;
	uint32_t number = find_sent(thread, walker_recall(walker, &registers, seed));
	if (number)
		return number;

	enum unwind_end end = walker_walk(walker, &registers, epoch);
	uint64_t hash = walker_hash(walker, hash_u64(seed + end)) | 1;
	number = find_sent(thread, hash);
	if (!number)
		return send_stack(thread, hash, end, skipped, skipped_count);
	walker_remember(walker, &registers, seed, hash);
	return number;
}

static uint32_t stack(const struct agent_range *skipped, size_t skipped_count)
{
	thread_set_sending(true);
	uint32_t number = take_stack(loader_epoch(), skipped, skipped_count);
	thread_set_sending(false);
	return number;
}

uint32_t stack_without_lock(void)
{
	return take_stack(loader_known_epoch(), NULL, 0);
}

static void note(int kind, const char *subject, const char *reason, const char *remedy)
{
	KEEP_ERRNO;
	if (session_is_open() && session_guest())
		session_send_note(kind, subject, reason, remedy);
}

static const struct gpu_request *gpu_request(void)
{
	return &session.area->control.gpu;
}

EXPORT const struct agent_api *warpline_agent(void)
{
	static const struct agent_api api = {
		.is_recording = is_recording,
		.now_ns = now_ns,
		.reserve = reserve,
		.reserve_waiting = reserve_waiting,
		.commit = commit,
		.stack = stack,
		.note = note,
		.before_end = lifetime_add_flush,
		.gpu_request = gpu_request,
		.set_paused = session_send_switch,
	};
	return session_start() ? &api : NULL;
}
