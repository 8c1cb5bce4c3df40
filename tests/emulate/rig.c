#include "emulate/rig.h"

#include <string.h>

#include "emulate/exec/loader.h"

static bool note_fault(struct launch *launch, const struct fault *fault)
{
	__atomic_fetch_or(&((struct rig *)launch->machine)->faults, 1u << fault->kind,
			  __ATOMIC_RELAXED);
	return true;
}

void rig_init(struct rig *rig, bool checks)
{
	rig->machine.memory.is_strict = checks;
	assert_ok(machine_init(&rig->machine));
	if (checks)
		assert_ok(checker_new(&rig->machine, note_fault, &rig->checker));
	rig->buffer = memory_allocate(&rig->machine.memory, ALLOCATION_VARIABLE,
				      RIG_WORDS * sizeof(uint32_t), NULL);
	assert_non_null(rig->buffer);
	rig->words = (uint32_t *)rig->buffer->host;
}

static void unload(struct rig *rig)
{
	program_free(TAKE(rig->program));
	if (rig->module)
		loader_unload(&rig->machine.memory, rig->module);
	ptx_free(TAKE(rig->module));
}

struct err *rig_load(struct rig *rig, const char *text)
{
	unload(rig);
	TRY(ptx_parse(text, strlen(text), &rig->module));
	TRY(loader_load(&rig->machine.memory, &rig->module, 1));
	VEC_FOR(function, &rig->module->functions)
		if ((*function)->is_kernel && (*function)->is_defined)
			return program_new(
				*function,
				(struct program_options){ rig->checker,
							  rig->machine.observer &&
								  rig->machine.observer->steps },
				&rig->program);
	return err_new(ERR_NOT_FOUND, "no kernel");
}

void rig_run(struct rig *rig, uint32_t blocks, uint32_t threads)
{
	static uint64_t parameters[MAX_PARAMETER_BYTES / sizeof(uint64_t)];
	parameters[0] = rig->buffer->address;
	struct launch launch = { .machine = &rig->machine,
				 .program = rig->program,
				 .grid = { blocks, 1, 1 },
				 .block = { threads, 1, 1 },
				 .resident_blocks = 64,
				 .parameters = parameters };
	if (rig->checker)
		checker_run(rig->checker, &launch);
	else
		launch_run(&launch);
	rig->last = launch.fault;
	rig->faults |= launch.fault.kind ? 1u << launch.fault.kind : 0;
}

void rig_deinit(struct rig *rig)
{
	unload(rig);
	machine_deinit(&rig->machine);
	checker_free(rig->checker);
}

uint64_t rig_count(const struct rig *rig, const char *opcode, enum count count)
{
	uint64_t sum = 0;
	VEC_FOR(instruction, &rig->program->instructions)
		sum += strcmp(instruction->source->opcode, opcode) == 0 ? instruction->counts[count]
									: 0;
	return sum;
}
