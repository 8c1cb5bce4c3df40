/* Tells the journal of kernels' instructions, and of how often each ran. */
#include <stdio.h>
#include <string.h>

#include "emulate/cuda/journal.h"
#include "emulate/cuda/kernels.h"
#include "format/schema.h"

_Static_assert((int)JOURNAL_COUNT_KINDS == COUNT_KINDS, "the journal has all counts");

static VEC(struct kernel *) counted;

/* The locations that a kernel uses, each after its caller. */
struct locations {
	struct map numbers;
	VEC(const struct ptx_location *) items;
	VEC(const struct ptx_function *) functions;
};

static void locations_deinit(struct locations *locations)
{
	map_deinit(&locations->numbers);
	vec_deinit(&locations->items);
	vec_deinit(&locations->functions);
}

static uint32_t number_of(const struct locations *locations, const struct ptx_function *function,
			  uint32_t id)
{
	return id ? map_get(&locations->numbers, (uintptr_t)ptx_location(function->module, id)) : 0;
}

static struct err *add_location(struct locations *locations, const struct ptx_function *function,
				uint32_t id)
{
	while (id && !number_of(locations, function, id)) {
		const struct ptx_location *outermost = ptx_location(function->module, id);
		while (outermost->caller && !number_of(locations, function, outermost->caller))
			outermost = ptx_location(function->module, outermost->caller);
		TRY(vec_push(&locations->functions, function));
		TRY(vec_push(&locations->items, outermost));
		TRY(map_put(&locations->numbers, (uintptr_t)outermost, locations->items.count));
	}
	return NULL;
}

static void put_operands(const struct ptx_module *module, const struct ptx_instruction *source)
{
	const char *at = module->text + source->text_offset, *end = at + source->text_bytes;
	while (at < end) {
		size_t length = MIN(strcspn(at, " \t\r\n"), (size_t)(end - at));
		journal_put(at, length);
		at += length + strspn(at + length, " \t\r\n");
		if (at < end)
			journal_put(" ", 1);
	}
	journal_put_text("");
}

static void put_instruction(const struct program *program, const struct instruction *instruction,
			    const struct locations *locations)
{
	const struct ptx_function *function = instruction->routine->function;
	const struct ptx_instruction *source = instruction->source;
	const struct basic_block *block = &program->blocks.items[instruction->block];
	struct journal_instruction head = { .location = number_of(locations, function,
								  source->location) };
	if (block->last->starts_instruction &&
	    &program->instructions.items[block->last->instruction] == instruction) {
		if (block->ending == END_BRANCH) {
			head.flow = source->guard.kind ? FLOW_BRANCH : FLOW_JUMP;
			head.target =
				instruction->routine->first_instruction + source->operands->index;
		} else if (block->ending == END_CALL) {
			head.flow = FLOW_CALL;
		} else if (block->ending == END_RETURN || block->ending == END_EXIT) {
			head.flow = FLOW_RETURN;
		}
	}
	journal_put(&head, sizeof(head));
	if (source->guard.kind) {
		const struct ptx_register *guard = &function->registers.items[source->guard.index];
		char text[96];
		int length = snprintf(text, sizeof(text), "@%s%.60s",
				      source->guard.is_negated ? "!" : "", guard->name);
		if (guard->number >= 0)
			length += snprintf(text + length, sizeof(text) - length, "%u",
					   (unsigned)guard->number);
		journal_put(text, length);
		journal_put(" ", 1);
	}
	journal_put_text(source->opcode);
	put_operands(function->module, source);
}

static struct err *describe(const struct kernel *kernel)
{
	const struct program *program = kernel->program;
	const struct ptx_function *entry = program_kernel(program);
	AUTO(locations_deinit) struct locations locations = { 0 };
	TRY(add_location(&locations, entry, entry->location));
	VEC_FOR(instruction, &program->instructions)
		TRY(add_location(&locations, instruction->routine->function,
				 instruction->source->location));
	struct journal_kernel head = { kernel->number, entry->module->is_debug,
				       number_of(&locations, entry, entry->location),
				       locations.items.count, program->instructions.count };
	journal_start(JOURNAL_KERNEL);
	journal_put(&head, sizeof(head));
	journal_put_text(kernel->name);
	for (size_t i = 0; i < locations.items.count; i++) {
		const struct ptx_location *location = locations.items.items[i];
		const struct ptx_function *function = locations.functions.items[i];
		struct journal_location row = { location->line,
						number_of(&locations, function, location->caller) };
		journal_put(&row, sizeof(row));
		journal_put_text(ptx_file(function->module, location->file));
		journal_put_text(location->caller ? location->function : function->name);
	}
	VEC_FOR(instruction, &program->instructions)
		put_instruction(program, instruction, &locations);
	return NULL;
}

void kernel_will_run(struct kernel *kernel)
{
	static uint32_t numbers;
	struct err *err = kernel->has_new_counts ? NULL : vec_push(&counted, kernel);
	kernel->has_new_counts = !err;
	if (!err && !kernel->number) {
		kernel->number = ++numbers;
		err = describe(kernel);
	}
	if (err)
		emulator_stop("%s", err_message(err));
}

void kernels_write_counts(void)
{
	VEC_FOR(kernel, &counted) {
		struct program *program = (*kernel)->program;
		journal_start(JOURNAL_COUNTS);
		journal_put(&(*kernel)->number, sizeof(uint32_t));
		for (uint64_t i = 0; i < program->instructions.count; i++) {
			uint64_t *counts = program->instructions.items[i].counts;
			if (!counts[COUNT_WARPS])
				continue;
			journal_put(&i, sizeof(i));
			journal_put(counts, COUNT_KINDS * sizeof(*counts));
			memset(counts, 0, COUNT_KINDS * sizeof(*counts));
		}
		(*kernel)->has_new_counts = false;
	}
	counted.count = 0;
}
