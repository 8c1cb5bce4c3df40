/* Special registers, and ops that take nothing from a thread's own registers. */
#include "base/clock.h"
#include "emulate/exec/ops/ops.h"
#include "emulate/exec/warp.h"

static ALWAYS_INLINE uint64_t value_of(struct warp *warp, enum special special)
{
	const struct launch *launch = warp->launch;
	if (special < SPECIAL_BLOCK)
		return launch->block[special - SPECIAL_BLOCK_SIZE];
	if (special < SPECIAL_GRID_SIZE)
		return warp->block->ids[special - SPECIAL_BLOCK];
	if (special < SPECIAL_WARP)
		return launch->grid[special - SPECIAL_GRID_SIZE];
	uint64_t workspace = launch->is_cooperative ? launch->machine->grid_workspace->address : 0;
	switch (special) {
	case SPECIAL_WARP:
		return warp->index;
	case SPECIAL_MULTIPROCESSOR:
		return warp->block->index % MAX(launch->multiprocessors, 1);
	case SPECIAL_MULTIPROCESSORS:
		return launch->multiprocessors;
	case SPECIAL_LAUNCH:
		return launch->machine->launches;
	case SPECIAL_CLOCK:
	case SPECIAL_TIME:
		/* A thread that watches the clock is not stuck. The clock ticks at 1 GHz. */
		warp->has_changed_memory = true;
		return clock_read_ns(special == SPECIAL_TIME ? CLOCK_REALTIME : CLOCK_MONOTONIC);
	case SPECIAL_DYNAMIC_SHARED:
		return launch->dynamic_shared_bytes;
	case SPECIAL_TOTAL_SHARED:
		return launch->program->static_shared_bytes + launch->dynamic_shared_bytes;
	case SPECIAL_WORKSPACE_LOW:
		return workspace;
	case SPECIAL_WORKSPACE_HIGH:
		return workspace >> 32;
	case SPECIAL_ACTIVE_MASK:
		return warp->mask;
	case SPECIAL_LOCAL_START:
		return warp->frame->local_start;
	default:
		return launch->machine->parameters->address;
	}
}

HANDLER(op_special)
{
	if (op->variant < SPECIAL_BLOCK_SIZE)
		row_copy(op_row(registers, op->at[0]), warp->thread_ids[op->variant], ROW_NARROW);
	else
		row_fill(op_row(registers, op->at[0]), value_of(warp, op->variant), ROW_NARROW);
}

HANDLER(op_special_wide)
{
	row_fill(op_row(registers, op->at[0]), value_of(warp, op->variant), ROW_WIDE);
}

HANDLER(op_take_result)
{
	row_copy(op_row(registers, op->at[0]), warp->result, ROW_NARROW);
}

HANDLER(op_take_predicate)
{
	*(uint32_t *)op_row(registers, op->at[0]) = warp->result_predicate;
}

HANDLER(op_nothing)
{
}

HANDLER(op_trap)
{
	warp_stop(warp, op, FAULT_TRAP, "it ran `trap`%s",
		  warp->launch->is_cooperative
			  ? ""
			  : ", as grid.sync() does outside a cooperative launch");
}

HANDLER(op_unsupported)
{
	warp_stop(warp, op, FAULT_UNSUPPORTED, "%s", (const char *)op->detail);
}
