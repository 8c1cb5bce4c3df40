/* Gathers what a kernel calls, lays out its memory, and decodes it all. */
#include <string.h>

#include "base/mem.h"
#include "emulate/exec/decode/builder.h"
#include "emulate/exec/launch.h"

enum { MAX_SPACE_BYTES = 512 << 10, LEAST_GAP_BYTES = 256, MAX_INSTRUCTIONS = 1 << 22 };

static struct err *add_slot(struct slots *slots, const struct ptx_variable *variable, uint32_t *end)
{
	uint64_t offset = align_up(*end, variable->alignment);
	if (offset + variable->size_bytes >
	    (variable->space == PTX_SHARED ? 4 : 1) * MAX_SPACE_BYTES)
		return err_new(ERR_UNSUPPORTED, "`%.60s` is larger than a GPU has room for",
			       variable->name);
	*end = offset + variable->size_bytes;
	return vec_push(slots, (struct slot){ variable, offset, variable->size_bytes });
}

static struct err *add_routine(struct program *program, const struct ptx_function *function)
{
	if (!function || map_get(&program->routine_at, function->address))
		return NULL;
	if (function->problem)
		return err_new(ERR_UNSUPPORTED, "cannot read %.200s: %s", function->name,
			       function->problem);
	struct routine *routine = arena_alloc(&program->arena, 1, sizeof(*routine));
	if (!routine)
		return err_no_memory();
	routine->function = function;
	routine->index = program->routines.count;
	TRY(vec_push(&program->routines, routine));
	return map_put_pointer(&program->routine_at, function->address, routine);
}

static struct err *gather_operands(struct program *program, const struct ptx_operand *operands,
				   uint32_t count, struct slots *shared)
{
	for (const struct ptx_operand *at = operands; at < operands + count; at++) {
		if (at->kind >= PTX_LIST)
			TRY(gather_operands(program, at->items, at->count, shared));
		else if (at->kind == PTX_FUNCTION && !at->function->is_kernel)
			TRY(add_routine(program, at->function->definition));
		else if (at->kind == PTX_VARIABLE && at->variable->space == PTX_SHARED &&
			 !slots_find(shared, at->variable))
			TRY(vec_push(shared, (struct slot){ .variable = at->variable }));
	}
	return NULL;
}

static bool calls_by_pointer(const struct ptx_instruction *instruction)
{
	return strncmp(instruction->opcode, "call", 4) == 0 && instruction->operand_count &&
	       instruction->operands[instruction->operand_count - 1].kind == PTX_TARGETS;
}

static struct err *gather(struct program *program, struct slots *shared)
{
	const struct ptx_function *kernel = program_kernel(program);
	bool has_all_targets = false;
	for (size_t i = 0; i < program->routines.count; i++) {
		VEC_FOR(instruction, &program->routines.items[i]->function->instructions) {
			TRY(gather_operands(program, instruction->operands,
					    instruction->operand_count, shared));
			if (has_all_targets || !calls_by_pointer(instruction))
				continue;
			has_all_targets = program->may_recurse = true;
			const struct ptx_module *module = kernel->module;
			do {
				VEC_FOR(function, &module->functions)
					if ((*function)->is_pointed_to && !(*function)->is_kernel)
						TRY(add_routine(program, (*function)->definition));
			} while ((module = module->linked) != kernel->module);
		}
	}
	return NULL;
}

static struct err *lay_out_shared(struct program *program, const struct slots *used)
{
	uint32_t end = RESERVED_SHARED_BYTES, alignment = 16;
	VEC_FOR(slot, used) {
		const struct ptx_variable *variable = slot->variable;
		if (!variable->size_bytes) {
			alignment = MAX(alignment, variable->alignment);
			continue;
		}
		TRY(add_slot(&program->shared, variable, &end));
		program->static_shared_bytes =
			align_up(program->static_shared_bytes, variable->alignment) +
			variable->size_bytes;
		end += program->options.is_strict ? align_up(variable->size_bytes, LEAST_GAP_BYTES)
						  : 0;
	}
	program->dynamic_shared_offset = align_up(end, alignment);
	VEC_FOR(slot, used)
		if (!slot->variable->size_bytes)
			TRY(vec_push(&program->shared,
				     (struct slot){ slot->variable, program->dynamic_shared_offset,
						    0 }));
	return NULL;
}

/* Arrays come last, so that an access past their end leaves the frame. */
static struct err *lay_out_frame(struct program *program, struct routine *routine)
{
	const struct ptx_function *function = routine->function;
	uint32_t end = 0;
	VEC_FOR(variable, &function->parameters)
		TRY(routine->index
			    ? add_slot(&routine->parameters, *variable, &end)
			    : add_slot(&program->parameters, *variable, &program->parameter_bytes));
	VEC_FOR(variable, &function->results)
		TRY(add_slot(&routine->results, *variable, &end));
	TRY(vec_append(&routine->variables, routine->parameters.items, routine->parameters.count));
	TRY(vec_append(&routine->variables, routine->results.items, routine->results.count));
	for (enum ptx_space space = PTX_PARAM; space >= PTX_LOCAL; space--)
		VEC_FOR(variable, &function->variables)
			if ((*variable)->space == space)
				TRY(add_slot(&routine->variables, *variable, &end));
	routine->local_bytes = align_up(end, 16);
	program->stack_bytes =
		MIN(program->stack_bytes + routine->local_bytes, 2 * MAX_SPACE_BYTES);
	return program->parameter_bytes > MAX_PARAMETER_BYTES
		       ? err_new(ERR_UNSUPPORTED, "its parameters take more than 32 KB")
		       : NULL;
}

static struct err *decode_routine(struct builder *builder, struct routine *routine)
{
	struct program *program = builder->program;
	const struct ptx_function *function = routine->function;
	AUTO(mem_release) struct origin *origins = NULL;
	if (program->options.is_strict)
		TRY(origins_find(program, routine, &origins));
	AUTO(mem_release) struct product *products = NULL;
	TRY(products_find(function, &products));
	builder->routine = routine;
	builder->origins = origins;
	builder->products = products;
	builder->carry = builder->registers.count = 0;
	VEC_FOR(declared, &function->registers)
		TRY(vec_push(&builder->registers,
			     (struct virtual_register){ row_kind_of(declared->type), false }));
	AUTO(mem_release) struct base *bases = NULL;
	if (program->options.is_strict)
		TRY(bases_find(builder, &bases));
	builder->bases = bases;
	routine->first_block = program->blocks.count - 1;
	routine->first_instruction = program->instructions.count;
	builder->local_start = builder->zero;
	if (routine->index && routine->variables.count) {
		builder->local_start = builder_register(builder, ROW_WIDE);
		builder_add(builder, op_special_wide, 1, &builder->local_start, 1)->variant =
			SPECIAL_LOCAL_START;
	}
	VEC_FOR(instruction, &function->instructions) {
		if (instruction->is_target || program->options.keeps_registers)
			builder_close_block(builder, END_JUMP, false);
		if (program->instructions.count == MAX_INSTRUCTIONS)
			return err_new(ERR_UNSUPPORTED, "it has more than 4 million instructions");
		TRY(vec_push(&program->instructions,
			     (struct instruction){
				     instruction, routine, program->blocks.count - 1, { 0 } }));
		decode_instruction(builder, instruction);
		TRY(TAKE(builder->err));
	}
	builder_close_block(builder, END_JUMP, false);
	builder_close_block(builder, routine->index ? END_RETURN : END_EXIT, true);
	TRY(TAKE(builder->err));
	routine->block_count = program->blocks.count - 1 - routine->first_block;
	return allocate_rows(builder);
}

/* Takes away the routines that call none that is left. Any that remain are in a cycle. */
static struct err *find_recursion(struct program *program)
{
	AUTO(mem_release) bool *is_finite = mem_alloc(program->routines.count, sizeof(*is_finite));
	if (!is_finite)
		return err_no_memory();
	for (bool has_changed = true; has_changed && !is_finite[0];) {
		has_changed = false;
		for (size_t i = program->routines.count; i--;) {
			const struct routine *routine = program->routines.items[i];
			const struct basic_block *block =
				program->blocks.items + routine->first_block;
			bool ends = !is_finite[i];
			for (const struct basic_block *end = block + routine->block_count;
			     ends && block < end; block++) {
				const struct call *call =
					block->ending == END_CALL ? block->last->detail : NULL;
				ends = !call || (call->callee && is_finite[call->callee->index]);
			}
			is_finite[i] |= ends;
			has_changed |= ends;
		}
	}
	program->may_recurse |= !is_finite[0];
	return NULL;
}

static void builder_deinit(struct builder *builder)
{
	program_free(builder->program);
	err_free(builder->err);
	map_deinit(&builder->constants[0]);
	map_deinit(&builder->constants[1]);
	vec_deinit(&builder->registers);
	vec_deinit(&builder->exits);
}

struct err *program_new(const struct ptx_function *kernel, struct program_options options,
			struct program **program_out)
{
	AUTO(builder_deinit)
	struct builder builder = { .program = mem_alloc(1, sizeof(struct program)) };
	AUTO(vec_deinit) struct slots shared = { 0 };
	struct program *program = builder.program;
	if (!program)
		return err_no_memory();
	program->options = options;
	TRY(add_routine(program, kernel));
	TRY(gather(program, &shared));
	TRY(lay_out_shared(program, &shared));
	builder.zero = builder_constant(&builder, 0, ROW_WIDE);
	builder_open_block(&builder);
	TRY(TAKE(builder.err));
	VEC_FOR(routine, &program->routines) {
		TRY(lay_out_frame(program, *routine));
		TRY(decode_routine(&builder, *routine));
	}
	program->blocks.count--;
	VEC_FOR(routine, &program->routines) {
		builder.routine = *routine;
		TRY(flow_link(&builder));
	}
	TRY(find_recursion(program));
	*program_out = TAKE(builder.program);
	return NULL;
}

void program_free(struct program *program)
{
	if (!program)
		return;
	VEC_FOR(routine, &program->routines) {
		vec_deinit(&(*routine)->results);
		vec_deinit(&(*routine)->parameters);
		vec_deinit(&(*routine)->variables);
	}
	vec_deinit(&program->routines);
	map_deinit(&program->routine_at);
	vec_deinit(&program->instructions);
	vec_deinit(&program->blocks);
	vec_deinit(&program->ops);
	vec_deinit(&program->prologue);
	vec_deinit(&program->sites);
	vec_deinit(&program->parameters);
	vec_deinit(&program->shared);
	arena_deinit(&program->arena);
	mem_free(program);
}
