/*
 * Follows the values that shuffles read from lanes which took no part. Correct code often does
 * that and drops the value, so it is a fault only once such a value is stored.
 */
#pragma once

#include "emulate/exec/warp.h"

/* As lanes come to the exchange at the end of their block. */
void undefined_arrive(struct warp *warp, const struct path *path);

/* After lanes have exchanged, the first of them at `op`. */
void undefined_exchange(struct warp *warp, const struct op *op, uint32_t lanes,
			const uint32_t *const *sources);

/* Before the warp's `mask` runs an op, while `undefined.count` is not 0. */
void undefined_follow(struct warp *warp, const struct op *op, uintptr_t registers);
