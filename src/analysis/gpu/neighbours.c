#include "analysis/gpu/neighbours.h"

enum { VECTOR_BYTES = 16, WINDOW = 128 /* instructions, each way */ };

static bool is_candidate(const struct gpu_op *op)
{
	return op->kind == GPU_KIND_GLOBAL && op->bits && op->bits < 8 * VECTOR_BYTES &&
	       (op->access == GPU_ACCESS_LOAD || op->access == GPU_ACCESS_STORE) &&
	       !op->is_ordered && op->base.count;
}

static bool changes_address(const struct gpu_op *op, const struct gpu_op *access)
{
	return gpu_registers_overlap(op->result, access->base) ||
	       gpu_registers_overlap(op->result, access->uniform_base);
}

/* Bit VECTOR_BYTES stands for the access itself, and the next bit for the next element. */
static uint64_t position_bit(const struct gpu_op *op, const struct gpu_op *access)
{
	int64_t bytes = access->bits / 8, distance = op->offset - access->offset;
	if (!is_candidate(op) || op->access != access->access || op->bits != access->bits ||
	    op->base.first != access->base.first ||
	    op->uniform_base.first != access->uniform_base.first || distance % bytes ||
	    distance <= -VECTOR_BYTES || distance >= VECTOR_BYTES)
		return 0;
	return UINT64_C(1) << (VECTOR_BYTES + distance / bytes);
}

static unsigned vector_bits(const struct gpu_code *code, size_t at)
{
	const struct gpu_instruction *all = code->instructions.items;
	const struct gpu_op *access = &all[at].op;
	uint64_t present = position_bit(access, access);
	for (size_t i = at; !all[i].starts_block && at - i < WINDOW; i--) {
		if (changes_address(&all[i - 1].op, access))
			break;
		present |= position_bit(&all[i - 1].op, access);
	}
	for (size_t i = at + 1; i < code->instructions.count && i - at < WINDOW; i++) {
		if (all[i].starts_block || changes_address(&all[i - 1].op, access))
			break;
		present |= position_bit(&all[i].op, access);
	}
	unsigned run = __builtin_ctzll(~(present >> VECTOR_BYTES)) +
		       __builtin_clzll(~(present << (64 - VECTOR_BYTES)));
	return run > 1 ? MIN(run * access->bits, 8 * VECTOR_BYTES) : 0;
}

void neighbours_find(struct gpu_code *code)
{
	for (size_t i = 0; i < code->instructions.count; i++)
		if (is_candidate(&code->instructions.items[i].op))
			code->instructions.items[i].vector_bits = vector_bits(code, i);
}
