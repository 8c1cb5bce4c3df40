/* Notices when a kernel changes or reads the bytes that the debugger watches. */
#pragma once

#include "emulate/debug/protocol.h"
#include "emulate/exec/warp.h"

/* Makes a watch end when its allocation is freed. */
void watches_start(struct memory *memory);

/* Takes PROBE_MAX_WATCHES of them, and remembers what their bytes are now. */
void watches_set(const struct probe_watch *wanted);

void watches_end_block(uint64_t block);

/* Before an access to shared or global memory. */
void watches_see(enum access_kind kind, const struct piece *piece);

/* After these lanes have run an instruction: a bit for each watch that it set off. */
uint32_t watches_check(const struct warp *warp, uint32_t lanes, struct probe_thread *culprit_out);
