/* Follows the sampled allocations until they are freed. */
#include "base/mem.h"
#include "record/waits/state.h"

#define STEP_NS (5 * NS_PER_MS)

struct block {
	int64_t stack, bytes;
};

/* A step of the counter shows the most that was live in it, so that no peak is lost. */
static void write_level(struct waits *waits, struct owner *owner, int64_t time_ns)
{
	waits_count(waits, owner, COUNTER_HEAP, time_ns, owner->heap_peak_bytes);
	owner->heap_written_ns = time_ns;
	owner->heap_shown_bytes = owner->heap_peak_bytes;
	owner->heap_peak_bytes = owner->heap_bytes;
}

static void catch_up(struct waits *waits, struct owner *owner)
{
	if (owner->heap_peak_bytes != owner->heap_shown_bytes)
		write_level(waits, owner,
			    MAX(owner->heap_changed_ns, owner->heap_written_ns + NS_PER_US));
	if (owner->heap_bytes != owner->heap_shown_bytes)
		write_level(waits, owner, owner->heap_written_ns + NS_PER_US);
}

void heap_take(struct waits *waits, const struct event *event)
{
	struct owner *owner = event->task->owner;
	const struct message_allocation *change = &event->allocation;
	if (event->time_ns - owner->heap_changed_ns >= STEP_NS)
		catch_up(waits, owner);
	struct block *block = map_get_pointer(&owner->blocks, change->address);
	if (block) {
		sums_add(waits, (struct sum){ event->task,
					      block->stack,
					      0,
					      SUM_FREED,
					      event->time_ns,
					      { block->bytes } });
		owner->heap_bytes -= block->bytes;
		map_remove(&owner->blocks, change->address);
		mem_free(block);
	}
	if (change->bytes) {
		sums_add(waits, (struct sum){ event->task,
					      event->stack,
					      0,
					      SUM_HEAP,
					      event->time_ns,
					      { change->bytes, change->calls } });
		block = mem_alloc(1, sizeof(*block));
		struct err *err = block ? map_put_pointer(&owner->blocks, change->address, block)
					: err_no_memory();
		if (!run_check(waits->run, err) || !block) {
			mem_free(block);
			return;
		}
		*block = (struct block){ event->stack, change->bytes };
		owner->heap_bytes += change->bytes;
	}
	owner->heap_changed_ns = MAX(owner->heap_changed_ns, event->time_ns);
	owner->heap_peak_bytes = MAX(owner->heap_peak_bytes, owner->heap_bytes);
	if (event->time_ns - owner->heap_written_ns >= STEP_NS)
		write_level(waits, owner, event->time_ns);
}

void heap_settle(struct waits *waits, struct owner *owner, bool is_new_segment)
{
	catch_up(waits, owner);
	size_t position = 0;
	for (const struct map_entry *entry;
	     is_new_segment && (entry = map_next(&owner->blocks, &position));) {
		struct block *block = (struct block *)entry->value;
		block->stack = writer_renew(waits->run->writer, TABLE_STACKS, block->stack);
	}
}

void heap_close(struct waits *waits, struct owner *owner, int64_t end_ns)
{
	catch_up(waits, owner);
	if (owner->heap_shown_bytes)
		waits_count(waits, owner, COUNTER_HEAP,
			    MAX(end_ns, owner->heap_written_ns + NS_PER_US), 0);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&owner->blocks, &position));)
		mem_free((struct block *)entry->value);
	map_deinit(&owner->blocks);
}
