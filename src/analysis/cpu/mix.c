#include "analysis/cpu/mix.h"

#include "analysis/stacks.h"
#include "base/mem.h"
#include "format/keys.h"
#include "model/scan.h"

/* What is known of the way to a frame's address. Each outranks those before it. */
enum evidence { NOTHING, JUMPED_TO, FOLLOWS, BRANCHED_TO };

struct search {
	struct mixer *mixer;
	struct map frames; /* by code_key() */
	uint8_t *evidence; /* by frame */
};

static void search_deinit(struct search *search)
{
	map_deinit(&search->frames);
	mem_free(search->evidence);
}

static uint64_t code_key(int64_t module, int64_t address)
{
	return hash_u64(module) ^ (uint64_t)address;
}

static void offer(struct search *search, int64_t module, int64_t address, enum evidence evidence,
		  struct opcode opcode)
{
	uint64_t frame = map_get(&search->frames, code_key(module, address));
	if (frame && evidence > search->evidence[frame]) {
		search->evidence[frame] = evidence;
		search->mixer->opcodes[frame] = opcode;
	}
}

struct err *mixer_init(struct mixer *mixer, struct model *model)
{
	uint32_t count = model_count(model, TABLE_FRAMES);
	*mixer = (struct mixer){ model, mem_alloc(count + 1, sizeof(*mixer->opcodes)) };
	AUTO(search_deinit)
	struct search search = { .mixer = mixer, .evidence = mem_alloc(count + 1, 1) };
	if (!mixer->opcodes || !search.evidence)
		return err_no_memory();
	for (uint32_t id = 1; id <= count; id++) {
		const struct frame_row *frame = model_frame(model, id);
		if (!frame->function && model_module(model, frame->module)->kind == MODULE_ELF)
			TRY(map_put(&search.frames, code_key(frame->module, frame->address), id));
	}

	enum isa isa = opcode_isa(model);
	bool is_exact = model_fact(model, FACT_SIMULATOR) != NULL;
	const struct opcode branch = { .class = CLASS_BRANCH };
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_INSTRUCTIONS);
	for (const struct instruction_row *row; isa && (row = scan_next(&scan));) {
		const struct function_row *function = model_function(model, row->function);
		if (function->flags & FUNCTION_GPU)
			continue;
		struct opcode opcode = opcode_of(model, isa, row);
		if (is_exact) {
			offer(&search, function->module, row->address, FOLLOWS, opcode);
			continue;
		}
		bool falls_through = row->flow == FLOW_NEXT || row->flow == FLOW_BRANCH;
		offer(&search, function->module, row->address + row->size_bytes,
		      falls_through ? FOLLOWS : JUMPED_TO, opcode);
		if (row->address == function->address)
			offer(&search, function->module, row->address, BRANCHED_TO, branch);
		if (row->distance < 0)
			offer(&search, function->module, row->address + row->distance, BRANCHED_TO,
			      branch);
	}
	return TAKE(scan.err);
}

void mixer_deinit(struct mixer *mixer)
{
	mem_free(TAKE(mixer->opcodes));
}

void mix_add(struct mix *mix, const struct mixer *mixer, int64_t stack, int64_t weight)
{
	const struct model *model = mixer->model;
	if (!stack ||
	    model_function(model, stack_leaf(model, stack)->function)->flags & FUNCTION_MARKER)
		return;
	struct opcode opcode = mixer->opcodes[model_stack(model, stack)->frame];
	mix->all += weight;
	mix->classes[opcode.class] += weight;
	mix->memory_operands += opcode.uses_memory && opcode.class != CLASS_MEMORY ? weight : 0;
}

void mix_add_stacks(struct mix *mix, const struct mixer *mixer, const int64_t *weights,
		    uint32_t routine)
{
	const struct model *model = mixer->model;
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++)
		if (weights[id] &&
		    (!routine || model_routine(model, stack_leaf(model, id)->function) == routine))
			mix_add(mix, mixer, id, weights[id]);
}

int64_t mix_vector(const struct mix *mix)
{
	int64_t sum = 0;
	for (int class = CLASS_VECTOR_64; class <= CLASS_VECTOR_SCALABLE; class ++)
		sum += mix->classes[class];
	return sum;
}
