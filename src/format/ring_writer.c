#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "format/ring.h"

/* Waiting ends only if this many rounds free nothing, as when idle threads hold every block. */
enum { PATIENT_ROUNDS = 3, MAX_WAITED_ROUNDS = 500 };

struct ring_area *ring_attach(const char *name)
{
	char *rest;
	long id = strtol(name, &rest, 10);
	struct shmid_ds status;
	if (*rest != ':' || syscall(SYS_shmctl, id, IPC_STAT, &status) != 0 ||
	    status.shm_segsz != sizeof(struct ring_area))
		return NULL;
	struct ring_area *area = (void *)syscall(SYS_shmat, id, NULL, 0);
	if (area == MAP_FAILED)
		return NULL;
	if (area->control.magic != RING_MAGIC ||
	    area->control.token != strtoull(rest + 1, NULL, 16)) {
		syscall(SYS_shmdt, area);
		return NULL;
	}
	syscall(SYS_mprotect, area, RING_PAGE_BYTES, PROT_READ);
	syscall(SYS_madvise, area, sizeof(*area), MADV_DONTDUMP);
	return area;
}

/* Takes the lowest free block, which keeps the memory that was ever touched small. */
static bool claim(struct ring_writer *writer, unsigned first, unsigned count)
{
	struct ring_pool *pool = &writer->area->pool;
	for (unsigned word = first / 64; word < (first + count) / 64; word++) {
		uint64_t bits = atomic_load_explicit(&pool->claimed[word], memory_order_relaxed);
		while (bits != UINT64_MAX) {
			unsigned bit = __builtin_ctzll(~bits), index = word * 64 + bit;
			/* Pairs with the clearing of the bit in ring_reader_sweep(). */
			bits = atomic_fetch_or(&pool->claimed[word], UINT64_C(1) << bit);
			if (bits >> bit & 1)
				continue;
			struct ring_block *block = ring_block_at(writer->area, index);
			block->source = writer->source;
			atomic_store_explicit(&block->committed, 0, memory_order_relaxed);
			/* Both pair with the loads in ring_reader_collect(). */
			atomic_store(&block->serial, atomic_fetch_add(&pool->last_serial, 1) + 1);
			writer->block = block;
			writer->capacity_bytes = ring_block_capacity(index);
			return true;
		}
	}
	return false;
}

bool ring_advance(struct ring_writer *writer, size_t size_bytes, bool may_wait)
{
	const atomic_uint *rounds = &writer->area->control.rounds;
	uint32_t first_round = atomic_load_explicit(rounds, memory_order_relaxed);
	bool is_busy = writer->block && first_round - writer->claimed_in_round <= 1;
	bool fits_small = size_bytes <= ring_block_capacity(0);
	ring_close(writer);

	while (ring_is_open(writer->area)) {
		writer->claimed_in_round = atomic_load_explicit(rounds, memory_order_relaxed);
		uint32_t waited = writer->claimed_in_round - first_round;
		/* Those who can wait leave most of the pool to those who cannot. */
		unsigned share = may_wait && waited < PATIENT_ROUNDS ? 4 : 1;
		if ((fits_small && !is_busy && claim(writer, 0, RING_SMALL_BLOCKS / share)) ||
		    claim(writer, RING_SMALL_BLOCKS, RING_LARGE_BLOCKS / share) ||
		    (fits_small && is_busy && claim(writer, 0, RING_SMALL_BLOCKS / share)))
			return true;
		if (!may_wait || waited > MAX_WAITED_ROUNDS)
			break;
		int saved_errno = errno;
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
		errno = saved_errno;
	}
	return false;
}

void ring_close(struct ring_writer *writer)
{
	if (writer->block) /* pairs with the load in ring_reader_peek() */
		atomic_store_explicit(&writer->block->committed, writer->used_bytes | RING_CLOSED,
				      memory_order_release);
	writer->block = NULL;
	writer->used_bytes = writer->reserved_bytes = writer->capacity_bytes = 0;
}
