/* Adds blocks, ops and rows to a program. */
#include "emulate/exec/decode/builder.h"

#include "emulate/exec/rows.h"

void *builder_alloc(struct builder *builder, size_t count, size_t size_bytes)
{
	void *bytes = arena_alloc(&builder->program->arena, MAX(count, 1), size_bytes);
	if (!bytes)
		err_keep_first(&builder->err, err_no_memory());
	return bytes;
}

int64_t builder_register(struct builder *builder, enum row_kind kind)
{
	if (err_keep_first(&builder->err,
			   vec_push(&builder->registers, (struct virtual_register){ kind, true })))
		return builder->zero;
	return INT64_MIN + (int64_t)builder->registers.count - 1;
}

int64_t builder_lasting_register(struct builder *builder, enum row_kind kind)
{
	int64_t row = builder_register(builder, kind);
	if (row < 0)
		builder->registers.items[row - INT64_MIN].is_scratch = false;
	return row;
}

int64_t builder_constant(struct builder *builder, uint64_t value, enum row_kind kind)
{
	bool is_wide = kind == ROW_WIDE;
	value = is_wide ? value : (uint32_t)value;
	struct map *known = &builder->constants[is_wide];
	if (map_get(known, value))
		return (int64_t)map_get(known, value);
	char *bytes = builder_alloc(builder, 1, row_bytes(is_wide ? ROW_WIDE : ROW_NARROW) + 64);
	if (!bytes)
		return builder->zero;
	uint64_t row = align_up((uintptr_t)bytes, 64);
	row_fill((void *)row, value, kind);
	err_keep_first(&builder->err, map_put(known, value, row));
	return (int64_t)row;
}

void builder_open_block(struct builder *builder)
{
	struct program *program = builder->program;
	struct basic_block block = { .index = program->blocks.count,
				     .first_op = program->ops.count };
	if (!builder->err && !(builder->err = vec_push(&builder->exits, (struct exits){ 0 })))
		builder->err = vec_push(&program->blocks, block);
}

void builder_end_block(struct builder *builder, enum ending ending, struct exits exits)
{
	struct program *program = builder->program;
	if (builder->err)
		return;
	struct basic_block *block = &program->blocks.items[program->blocks.count - 1];
	block->ending = ending;
	block->op_count = program->ops.count - block->first_op;
	builder->exits.items[builder->exits.count - 1] = exits;
	builder_open_block(builder);
}

void builder_close_block(struct builder *builder, enum ending ending, bool may_be_empty)
{
	const struct program *program = builder->program;
	if (builder->err ||
	    (!may_be_empty &&
	     program->blocks.items[program->blocks.count - 1].first_op == program->ops.count))
		return;
	builder_add(builder, op_nothing, 0, NULL, 0);
	builder_end_block(builder, ending, (struct exits){ 0 });
}

struct op *builder_add(struct builder *builder, op_handler *run, unsigned result_count,
		       const int64_t *operands, unsigned count)
{
	struct program *program = builder->program;
	struct op op = { .run = run,
			 .instruction = MAX(program->instructions.count, 1) - 1,
			 .result_count = result_count,
			 .operand_count = count,
			 .operands = builder_alloc(builder, count, sizeof(*operands)) };
	if (builder->err || (builder->err = vec_push(&program->ops, op)))
		return &builder->spare_op;
	for (unsigned i = 0; i < count; i++)
		op.operands[i] = operands[i];
	return &program->ops.items[program->ops.count - 1];
}
