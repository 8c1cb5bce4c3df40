#include "emulate/exec/block.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/mem.h"
#include "emulate/exec/sync.h"

enum { MAX_HEAP_BLOCK_BYTES = 1 << 20 };

static void prepare_warp(struct block *block, struct warp *warp, char *frame)
{
	const struct launch *launch = block->launch;
	const struct routine *kernel = launch->program->routines.items[0];
	warp->index = warp - block->warps;
	warp->block = block;
	warp->worker = block->worker;
	warp->launch = block->launch;
	warp->memos = block->worker->memos;
	warp->shared = block->shared;
	warp->observer = launch->machine->observer;
	warp->root = (struct frame *)frame;
	*warp->root = (struct frame){ .registers = (uintptr_t)frame + 64 - (uintptr_t)INT64_MIN,
				      .routine = kernel,
				      .local_end = kernel->local_bytes };
	for (unsigned lane = 0; lane < LANES; lane++) {
		uint32_t thread = warp_thread(warp, lane);
		warp->thread_ids[0][lane] = thread % launch->block[0];
		warp->thread_ids[1][lane] = thread / launch->block[0] % launch->block[1];
		warp->thread_ids[2][lane] = thread / launch->block[0] / launch->block[1];
	}
	VEC_FOR(op, &launch->program->prologue)
		op->run(op, warp->root->registers, warp);
}

struct block *block_new(struct worker *worker)
{
	_Static_assert(sizeof(struct frame) <= 64, "registers follow their frame");
	struct launch *launch = worker->launch;
	size_t warp_count = (launch->block_threads + LANES - 1) / LANES;
	size_t frame_bytes = 64 + launch->program->routines.items[0]->register_bytes;
	size_t local_bytes = (size_t)LANES * launch->stack_bytes;
	size_t warps_at = align_up(sizeof(struct block), 64);
	size_t shared_at = align_up(warps_at + warp_count * sizeof(struct warp), 128);
	size_t frames_at = align_up(shared_at + launch->shared_bytes, 128);
	size_t locals_at = frames_at + warp_count * frame_bytes;
	size_t size_bytes = align_up(locals_at + warp_count * local_bytes, 128);

	/* Deep stacks are mostly untouched, and small launches should not wait for the kernel. */
	bool is_mapped = size_bytes > MAX_HEAP_BLOCK_BYTES;
	char *bytes = is_mapped ? mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
				: aligned_alloc(128, size_bytes);
	if (!bytes || bytes == MAP_FAILED)
		return NULL;
	struct block *block = is_mapped ? (void *)bytes : memset(bytes, 0, size_bytes);
	block->launch = launch;
	block->worker = worker;
	block->warp_count = warp_count;
	block->warps = (struct warp *)(bytes + warps_at);
	block->shared = bytes + shared_at;
	block->mapped_bytes = is_mapped ? size_bytes : 0;
	for (size_t i = 0; i < warp_count; i++) {
		prepare_warp(block, &block->warps[i], bytes + frames_at + i * frame_bytes);
		block->warps[i].local = bytes + locals_at + i * local_bytes;
	}
	return block;
}

void block_free(struct block *block)
{
	mem_free(block->shadow);
	if (block->mapped_bytes)
		munmap(block, block->mapped_bytes);
	else
		free(block);
}

void block_start(struct block *block, uint64_t index)
{
	const struct launch *launch = block->launch;
	block->index = index;
	block->ids[0] = index % launch->grid[0];
	block->ids[1] = index / launch->grid[0] % launch->grid[1];
	block->ids[2] = index / launch->grid[0] / launch->grid[1];
	block->alive = block->runnable = ALL_LANES >> (MAX_WARPS - block->warp_count);
	for (struct barrier *at = block->barriers; at < block->barriers + BARRIERS; at++)
		if (at->arrived)
			*at = (struct barrier){ 0 };
	if (launch->program->uses_reserved_shared)
		memset(block->shared, 0, RESERVED_SHARED_BYTES);
	for (uint32_t i = 0; i < block->warp_count; i++)
		warp_start(&block->warps[i]);
	const struct observer *observer = launch->machine->observer;
	if (observer && observer->block_begins)
		observer->block_begins(block);
}

enum warp_outcome block_run(struct block *block)
{
	uint32_t outcomes = 0;
	while (block->alive && !(outcomes & ~(1u << WARP_WAITS))) {
		if (!block->runnable)
			block_report_deadlock(block);
		outcomes |= warps_run(block);
	}
	if (block->alive)
		return outcomes & 1u << WARP_YIELDS ? WARP_YIELDS : WARP_SPINS;
	const struct observer *observer = block->launch->machine->observer;
	if (observer && observer->block_ends)
		observer->block_ends(block);
	return WARP_WAITS;
}

uint64_t block_digest(const struct block *block)
{
	uint64_t digest = block->index;
	LANES_OF(index, block->alive) {
		const struct warp *warp = &block->warps[index];
		for (const struct path *path = warp->paths; path < warp->paths + warp->path_count;
		     path++) {
			uint64_t part = map_key_pair(path->block->index, path->mask);
			uint32_t local_bytes = path->frame->local_end;
			for (const struct frame *frame = path->frame; frame; frame = frame->parent)
				part = XXH64(op_row(frame->registers, INT64_MIN),
					     frame->routine->register_bytes, part);
			LANES_OF(lane, local_bytes ? path->mask : 0)
				part = XXH64(warp_local(warp, lane), local_bytes, part);
			digest += part;
		}
	}
	return digest;
}

void block_report_deadlock(struct block *block)
{
	struct fault fault = { .kind = FAULT_DEADLOCK };
	const struct basic_block *first = NULL;
	bool spins = false;
	LANES_OF(index, block->alive) {
		const struct warp *warp = &block->warps[index];
		fault.threads += __builtin_popcount(warp->alive);
		for (const struct path *path = warp->paths; path < warp->paths + warp->path_count;
		     path++) {
			bool is_spinning =
				path->state <= PATH_DEFERRED && block->runnable >> index & 1;
			const struct basic_block *place = sync_place(warp, path);
			struct actor actor = warp_actor(warp, path->frame, place->last, path->mask,
							is_spinning ? "spins" : "waits");
			if (!first || (is_spinning && !spins)) {
				fault.other = fault.actor;
				fault.actor = actor;
				first = place;
			} else if (place != first && !fault.other.instruction) {
				fault.other = actor;
			}
			spins |= is_spinning;
		}
	}
	snprintf(fault.detail, sizeof(fault.detail), "%s",
		 !spins ? "threads wait at barriers that the others never reach"
		 : block->launch->polls_host
			 ? "threads wait for memory that nothing changes; in the emulator, the "
			   "launching thread does not go on before the kernel has ended"
			 : "threads wait for memory that no running thread changes");
	worker_stop(block->worker, &fault);
}
