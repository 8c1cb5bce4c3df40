/*
 * Takes out of a kernel the ops that give a thread the same value in every block: those on its
 * index, the launch's shape and the parameters. A worker runs them once for each warp that it
 * keeps.
 */
#include "base/mem.h"
#include "emulate/exec/decode/builder.h"

/* Their rows last, and would otherwise crowd a warp's others out of the cache. */
enum { MAX_PROLOGUE_BYTES = 8 << 10 };

enum state { UNWRITTEN, WRITTEN_ONCE, WRITTEN_OFTEN, INVARIANT };

static bool is_pure(const struct op *op)
{
	if (op->run == op_special)
		return op->variant < SPECIAL_BLOCK ||
		       (op->variant >= SPECIAL_GRID_SIZE && op->variant <= SPECIAL_WARP);
	for (size_t i = 0; i < FORM_COUNT; i++)
		if (op->run == forms[i].run)
			return true;
	return op->run == op_load_parameter;
}

static bool is_invariant(const struct op *op, const uint8_t *states)
{
	if (op->guard || op->result_count != 1 ||
	    states[op->operands[0] - INT64_MIN] != WRITTEN_ONCE)
		return false;
	for (unsigned i = 1; i < op->operand_count; i++)
		if (op->operands[i] < 0 && states[op->operands[i] - INT64_MIN] != INVARIANT)
			return false;
	return is_pure(op);
}

struct err *prologue_gather(struct builder *builder)
{
	struct program *program = builder->program;
	struct basic_block *first = program->blocks.items,
			   *end = first + builder->routine->block_count;
	AUTO(mem_release) uint8_t *states = mem_alloc(builder->registers.count, sizeof(*states));
	if (!states)
		return err_no_memory();
	for (const struct basic_block *block = first; block < end; block++) {
		const struct op *ops = program->ops.items + block->first_op;
		for (const struct op *op = ops; op < ops + block->op_count; op++) {
			for (unsigned i = 0; i < op->result_count; i++) {
				uint8_t *state = &states[op->operands[i] - INT64_MIN];
				*state = *state ? WRITTEN_OFTEN : WRITTEN_ONCE;
			}
		}
	}
	size_t used_bytes = 0;
	for (struct basic_block *block = first; block < end; block++) {
		struct op *ops = program->ops.items + block->first_op;
		uint32_t kept = 0;
		for (uint32_t i = 0; i < block->op_count; i++) {
			if (used_bytes >= MAX_PROLOGUE_BYTES || !is_invariant(&ops[i], states)) {
				ops[kept++] = ops[i];
				continue;
			}
			size_t number = ops[i].operands[0] - INT64_MIN;
			states[number] = INVARIANT;
			used_bytes += row_bytes(builder->registers.items[number].kind);
			TRY(vec_push(&program->prologue, ops[i]));
		}
		block->op_count = kept;
	}
	return NULL;
}
