/*
 * Gives registers their rows. One that lives within a single block shares its row with others,
 * which keeps a warp's frame in the cache; it also needs no care for idle lanes.
 */
#include "base/mem.h"
#include "emulate/exec/decode/builder.h"

struct life {
	uint32_t block; /* plus 1 */
	uint32_t first_op, last_op;
	bool outlives_block, has_row;
	uint32_t offset;
};

struct allocator {
	struct builder *builder;
	struct life *lives;
	VEC(uint32_t) spare[ROW_WIDE + 1];
	uint32_t size_bytes, next_predicate;
};

static void allocator_deinit(struct allocator *allocator)
{
	mem_free(allocator->lives);
	for (size_t i = 0; i < COUNT_OF(allocator->spare); i++)
		vec_deinit(&allocator->spare[i]);
}

static uint32_t number_of(int64_t operand)
{
	return (uint32_t)(operand - INT64_MIN);
}

static void note_use(struct allocator *allocator, int64_t operand, const struct basic_block *block,
		     uint32_t op, bool is_written, bool is_guarded)
{
	if (operand >= 0)
		return;
	struct life *life = &allocator->lives[number_of(operand)];
	bool is_scratch = allocator->builder->registers.items[number_of(operand)].is_scratch;
	if (!life->block) {
		life->block = block->index + 1;
		life->first_op = op;
		life->outlives_block =
			!is_written ||
			(!is_scratch &&
			 (is_guarded || allocator->builder->program->options.keeps_registers));
	}
	life->outlives_block |= life->block != block->index + 1;
	life->last_op = op;
}

static void find_lives(struct allocator *allocator, const struct basic_block *block)
{
	for (uint32_t at = block->first_op; at < block->first_op + block->op_count; at++) {
		const struct op *op = &allocator->builder->program->ops.items[at];
		note_use(allocator, op->guard, block, at, false, false);
		for (unsigned i = op->operand_count; i--;)
			note_use(allocator, op->operands[i], block, at, i < op->result_count,
				 op->guard);
	}
}

static bool is_copy(const struct op *op)
{
	return op->run == forms[FORM_copy_32].run || op->run == forms[FORM_copy_64].run;
}

/* An instruction's steps often end in a copy of the last step's result. That step can write it. */
static void drop_copies(struct builder *builder, struct basic_block *block)
{
	struct op *ops = builder->program->ops.items + block->first_op;
	uint32_t kept = 0;
	for (uint32_t i = 0; i < block->op_count; i++) {
		struct op *before = kept ? &ops[kept - 1] : NULL;
		if (before && is_copy(&ops[i]) && before->instruction == ops[i].instruction &&
		    before->result_count == 1 && before->operands[0] == ops[i].operands[1] &&
		    builder->registers.items[number_of(before->operands[0])].is_scratch)
			before->operands[0] = ops[i].operands[0];
		else
			ops[kept++] = ops[i];
	}
	block->op_count = kept;
}

static uint32_t new_row(struct allocator *allocator, enum row_kind kind)
{
	enum { PREDICATE_GROUP_BYTES = 64 };
	if (kind == ROW_PREDICATE && allocator->next_predicate % PREDICATE_GROUP_BYTES)
		return (allocator->next_predicate += row_bytes(kind)) - row_bytes(kind);
	uint32_t offset = allocator->size_bytes;
	allocator->size_bytes += kind == ROW_PREDICATE ? PREDICATE_GROUP_BYTES : row_bytes(kind);
	if (kind == ROW_PREDICATE)
		allocator->next_predicate = offset + row_bytes(kind);
	return offset;
}

static int64_t placed(struct allocator *allocator, int64_t operand)
{
	if (operand >= 0)
		return operand;
	struct life *life = &allocator->lives[number_of(operand)];
	enum row_kind kind = allocator->builder->registers.items[number_of(operand)].kind;
	if (!life->has_row) {
		bool reuses = !life->outlives_block && allocator->spare[kind].count;
		life->offset = reuses ? allocator->spare[kind].items[--allocator->spare[kind].count]
				      : new_row(allocator, kind);
		life->has_row = true;
	}
	return INT64_MIN + life->offset;
}

static struct err *retire(struct allocator *allocator, int64_t operand, uint32_t op)
{
	struct life *life = operand < 0 ? &allocator->lives[number_of(operand)] : NULL;
	if (!life || life->outlives_block || life->last_op != op)
		return NULL;
	life->last_op = UINT32_MAX;
	return vec_push(
		&allocator->spare[allocator->builder->registers.items[number_of(operand)].kind],
		life->offset);
}

static struct err *place_operands(struct allocator *allocator, struct op *op, uint32_t at)
{
	const struct builder *builder = allocator->builder;
	int64_t rows[UINT8_MAX], guard = placed(allocator, op->guard);
	for (unsigned i = 0; i < op->operand_count; i++)
		rows[i] = placed(allocator, op->operands[i]);
	for (unsigned i = 0; i < op->result_count; i++) {
		uint32_t number = number_of(op->operands[i]);
		const struct life *life = &allocator->lives[number];
		if (life->outlives_block || (op->guard && life->first_op != at))
			op->kept |= builder->registers.items[number].kind << 2 * i;
	}
	TRY(retire(allocator, op->guard, at));
	op->guard = guard;
	for (unsigned i = 0; i < op->operand_count; i++) {
		TRY(retire(allocator, op->operands[i], at));
		op->operands[i] = rows[i];
	}
	for (unsigned i = 0; i < OP_NEAR_OPERANDS; i++)
		op->at[i] = i < op->operand_count ? op->operands[i] : builder->zero;
	return NULL;
}

static struct err *place_prologue(struct allocator *allocator)
{
	TRY(prologue_gather(allocator->builder));
	VEC_FOR(op, &allocator->builder->program->prologue) {
		allocator->lives[number_of(op->operands[0])] =
			(struct life){ .block = UINT32_MAX, .outlives_block = true };
		TRY(place_operands(allocator, op, 0));
	}
	return NULL;
}

struct err *allocate_rows(struct builder *builder)
{
	struct routine *routine = builder->routine;
	struct basic_block *first = builder->program->blocks.items + routine->first_block;
	AUTO(allocator_deinit)
	struct allocator allocator = { builder, .lives = mem_alloc(builder->registers.count,
								   sizeof(struct life)) };
	size_t named = routine->function->registers.count;
	if (!allocator.lives ||
	    !(routine->registers = builder_alloc(builder, named, sizeof(int64_t))))
		return err_no_memory();
	for (struct basic_block *block = first; block < first + routine->block_count; block++)
		drop_copies(builder, block);
	if (!routine->index && !builder->program->options.keeps_registers)
		TRY(place_prologue(&allocator));
	for (struct basic_block *block = first; block < first + routine->block_count; block++)
		find_lives(&allocator, block);
	for (struct basic_block *block = first; block < first + routine->block_count; block++) {
		for (uint32_t i = 0; i < block->op_count; i++) {
			struct op *op = &builder->program->ops.items[block->first_op + i];
			block->has_guards |= op->guard && i + 1 < block->op_count;
			TRY(place_operands(&allocator, op, block->first_op + i));
		}
	}
	for (size_t i = 0; i < named; i++)
		routine->registers[i] = allocator.lives[i].has_row
						? INT64_MIN + allocator.lives[i].offset
						: builder->zero;
	routine->register_bytes = allocator.size_bytes;
	return NULL;
}
