#include "format/ring_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "base/clock.h"
#include "base/mem.h"

static struct err *hold_lifeline(struct ring_reader *reader)
{
	pthread_mutex_t *lifeline = &reader->area->control.lifeline;
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	int number = pthread_mutex_init(lifeline, &attributes);
	pthread_mutexattr_destroy(&attributes);
	if (number)
		return err_os(number, "cannot make a robust mutex for the agent");
	pthread_mutex_lock(lifeline);
	memcpy(&reader->lifeline, lifeline, sizeof(reader->lifeline));
	return NULL;
}

struct err *ring_reader_open(struct ring_reader **reader_out)
{
	AUTO(mem_release) struct ring_reader *reader = mem_alloc(1, sizeof(*reader));
	if (!reader)
		return err_no_memory();
	int id = shmget(IPC_PRIVATE, sizeof(struct ring_area), IPC_CREAT | SHM_NORESERVE | 0600);
	if (id < 0)
		return err_os(errno, "cannot make shared memory for the agent (see `ipcs -l`)");
	reader->area = shmat(id, NULL, 0);
	int attach_errno = errno;
	shmctl(id, IPC_RMID, NULL); /* Linux lets others attach for as long as anyone has it */
	if (reader->area == MAP_FAILED)
		return err_os(attach_errno, "cannot map the shared memory for the agent");
	struct err *err = hold_lifeline(reader);
	if (err) {
		shmdt(reader->area);
		return err;
	}

	struct ring_control *control = &reader->area->control;
	control->magic = RING_MAGIC;
	control->token = hash_u64(clock_read_ns(CLOCK_REALTIME)) >> 32;
	control->owner_uid = geteuid();
	snprintf(control->names.segment, sizeof(control->names.segment), "%d:%" PRIx64, id,
		 control->token);
	atomic_store(&control->is_open, true);
	*reader_out = TAKE(reader);
	return NULL;
}

void ring_reader_close(struct ring_reader *reader)
{
	if (!reader)
		return;
	struct ring_control *control = &reader->area->control;
	atomic_store(&control->is_open, false);
	/* Unlocking follows pointers in the mutex, which a program could have overwritten. */
	memcpy(&control->lifeline, &reader->lifeline, sizeof(reader->lifeline));
	pthread_mutex_unlock(&control->lifeline);
	shmdt(reader->area);
	vec_deinit(&reader->claims);
	mem_free(reader);
}

static int compare_claims(const void *left, const void *right)
{
	const struct ring_claim *a = left, *b = right;
	return COMPARE(a->serial, b->serial);
}

/*
 * A writer publishes a block before it takes the next serial. So a scan that starts after reading
 * the last serial, and leaves later ones for the next round, never finds a block without those
 * before it. A block that the last round saw is taken whatever the counter has become.
 */
struct err *ring_reader_collect(struct ring_reader *reader)
{
	struct ring_pool *pool = &reader->area->pool;
	uint64_t last_serial = atomic_load(&pool->last_serial);
	size_t old_count = reader->claims.count;
	for (unsigned word = 0; word < COUNT_OF(reader->known); word++) {
		uint64_t fresh = atomic_load(&pool->claimed[word]) & ~reader->known[word];
		uint64_t sighted = reader->sighted[word];
		reader->sighted[word] = 0;
		for (; fresh; fresh &= fresh - 1) {
			uint64_t bit = fresh & -fresh;
			unsigned index = word * 64 + __builtin_ctzll(fresh);
			const struct ring_block *block = ring_block_at(reader->area, index);
			uint64_t serial = atomic_load(&block->serial);
			if (serial > last_serial && !(sighted & bit)) {
				reader->sighted[word] |= bit;
			} else if (serial) {
				struct ring_claim claim = { serial, block->source, .index = index };
				TRY(vec_push(&reader->claims, claim));
				reader->known[word] |= bit;
			}
		}
	}
	if (reader->claims.count > old_count)
		vec_sort(&reader->claims, compare_claims);
	return NULL;
}

struct cursor ring_reader_peek(struct ring_reader *reader, struct ring_claim *claim)
{
	const struct ring_block *block = ring_block_at(reader->area, claim->index);
	/* Pairs with the stores in ring_commit() and ring_close(). */
	uint32_t committed = atomic_load_explicit(&block->committed, memory_order_acquire);
	uint32_t end = committed & ~RING_CLOSED;
	claim->is_closed = committed & RING_CLOSED;
	if (end < claim->consumed_bytes || end > ring_block_capacity(claim->index)) {
		reader->damaged_blocks++;
		claim->is_abandoned = true;
		end = claim->consumed_bytes;
	}
	claim->peeked_bytes = end;
	size_t size_bytes = end - claim->consumed_bytes;
	memcpy(reader->copy, (const char *)(block + 1) + claim->consumed_bytes, size_bytes);
	return cursor_over(reader->copy, size_bytes);
}

void ring_reader_sweep(struct ring_reader *reader)
{
	size_t kept = 0;
	VEC_FOR(claim, &reader->claims) {
		if (!claim->is_abandoned &&
		    !(claim->is_closed && claim->consumed_bytes == claim->peeked_bytes)) {
			reader->claims.items[kept++] = *claim;
			continue;
		}
		uint64_t others = ~(UINT64_C(1) << claim->index % 64);
		reader->known[claim->index / 64] &= others;
		atomic_store(&ring_block_at(reader->area, claim->index)->serial, 0);
		/* Pairs with the setting of the bit by the block's next writer. */
		atomic_fetch_and(&reader->area->pool.claimed[claim->index / 64], others);
	}
	reader->claims.count = kept;
	atomic_fetch_add_explicit(&reader->area->control.rounds, 1, memory_order_relaxed);
}

bool ring_next_message(struct cursor *messages, uint32_t *type_out, struct cursor *payload_out)
{
	if (!cursor_left(messages))
		return false;
	*type_out = cursor_u32(messages);
	uint32_t size_bytes = cursor_u32(messages);
	*payload_out = cursor_slice(messages, size_bytes);
	cursor_take(messages, -size_bytes % 8);
	return !messages->failed;
}
