/* How a warp's addresses lie, and the sectors or wavefronts that hardware needs for them. */
#pragma once

#include "emulate/exec/warp.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

/* Works out the rest from `deltas` and `mask`. */
void pattern_learn(struct pattern *pattern);

/* These also set `ideal`. `address` is that of the first active lane. */
unsigned pattern_sectors(struct pattern *pattern, uint64_t address, unsigned bytes);
unsigned pattern_wavefronts(struct pattern *pattern, uint64_t address, unsigned bytes,
			    bool is_atomic);

/* Hardware interleaves the words of a warp's local memory, so a whole warp's word is 4 sectors. */
unsigned pattern_local_sectors(const uint64_t *addresses, uint32_t mask, unsigned bytes);
