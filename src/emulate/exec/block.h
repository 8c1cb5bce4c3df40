/* One block of threads, on the worker that runs it. */
#pragma once

#include "emulate/exec/warp.h"

/* Room for any block of the worker's launch; NULL if memory ran out. */
struct block *block_new(struct worker *worker);
void block_free(struct block *block);

void block_start(struct block *block, uint64_t index);

/*
 * Runs until the block has ended, which gives WARP_WAITS, or until a warp has paused. WARP_SPINS
 * means that all that can run seem to wait for memory to change.
 */
enum warp_outcome block_run(struct block *block);

/* Changes if any of its threads gets anywhere. */
uint64_t block_digest(const struct block *block);

/* Ends the launch, naming where the block's threads are stuck. */
_Noreturn void block_report_deadlock(struct block *block);
