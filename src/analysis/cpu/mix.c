#include "analysis/cpu/mix.h"

#include "analysis/stacks.h"
#include "base/mem.h"
#include "format/keys.h"
#include "model/scan.h"

/* What is known of the way to a frame's address. Each outranks those before it. */
enum evidence { NOTHING, JUMPED_TO, FOLLOWS, BRANCHED_TO, IS_DIVISION };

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
		  struct culprit culprit)
{
	uint64_t frame = map_get(&search->frames, code_key(module, address));
	/* But a sample between a load and a division is more likely a cache miss. */
	if (frame && evidence == IS_DIVISION && search->mixer->culprits[frame].opcode.uses_memory)
		return;
	if (frame && evidence > search->evidence[frame]) {
		search->evidence[frame] = evidence;
		search->mixer->culprits[frame] = culprit;
	}
}

struct err *mixer_init(struct mixer *mixer, struct model *model)
{
	uint32_t count = model_count(model, TABLE_FRAMES);
	*mixer = (struct mixer){ model, mem_alloc(count + 1, sizeof(*mixer->culprits)) };
	AUTO(search_deinit)
	struct search search = { .mixer = mixer, .evidence = mem_alloc(count + 1, 1) };
	if (!mixer->culprits || !search.evidence)
		return err_no_memory();
	for (uint32_t id = 1; id <= count; id++) {
		const struct frame_row *frame = model_frame(model, id);
		if (!frame->function && model_module(model, frame->module)->kind == MODULE_ELF)
			TRY(map_put(&search.frames, code_key(frame->module, frame->address), id));
	}

	AUTO(map_deinit) struct map seen = { 0 };
	enum isa isa = opcode_isa(model);
	bool is_exact = model_fact(model, FACT_SIMULATOR) != NULL;
	const struct culprit branch = { .opcode.class = CLASS_BRANCH };
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_INSTRUCTIONS);
	for (const struct instruction_row *row; isa && (row = scan_next(&scan));) {
		const struct function_row *function = model_function(model, row->function);
		if (function->flags & FUNCTION_GPU)
			continue;
		/* Each node of a job lists the same code. */
		if (model->parts.count > 1) {
			if (map_get(&seen, code_key(function->module, row->address)))
				continue;
			TRY(map_put(&seen, code_key(function->module, row->address), 1));
		}
		struct culprit culprit = { opcode_of(model, isa, row), row->file, row->line };
		if (is_exact) {
			offer(&search, function->module, row->address, FOLLOWS, culprit);
			continue;
		}
		bool falls_through = row->flow == FLOW_NEXT || row->flow == FLOW_BRANCH;
		offer(&search, function->module, row->address + row->size_bytes,
		      falls_through ? FOLLOWS : JUMPED_TO, culprit);
		/* AMD's CPUs can be interrupted inside a division. */
		if (culprit.opcode.is_division)
			offer(&search, function->module, row->address, IS_DIVISION, culprit);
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
	mem_free(TAKE(mixer->culprits));
}

void mix_add(struct mix *mix, const struct mixer *mixer, int64_t stack, int64_t weight)
{
	const struct model *model = mixer->model;
	if (!stack)
		return;
	const struct function_row *leaf = model_function(model, stack_leaf(model, stack)->function);
	if (leaf->flags & FUNCTION_MARKER ||
	    model_module(model, leaf->module)->kind == MODULE_KERNEL)
		return;
	struct opcode opcode = mixer->culprits[model_stack(model, stack)->frame].opcode;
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

static int compare_routines(const void *left, const void *right)
{
	const struct routine_mix *a = left, *b = right;
	return a->mix.all != b->mix.all ? COMPARE(b->mix.all, a->mix.all)
					: COMPARE(a->routine, b->routine);
}

struct err *mix_by_routine(const struct mixer *mixer, const int64_t *weights,
			   struct routine_mixes *routines, struct mix *whole_out)
{
	const struct model *model = mixer->model;
	AUTO(map_deinit) struct map positions = { 0 };
	struct mix whole = { 0 };
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		uint32_t routine = model_routine(model, stack_leaf(model, id)->function);
		if (!weights[id] || model_function(model, routine)->flags & FUNCTION_MARKER)
			continue;
		if (!map_get(&positions, routine)) {
			TRY(vec_push(routines, (struct routine_mix){ .routine = routine }));
			TRY(map_put(&positions, routine, routines->count));
		}
		mix_add(&routines->items[map_get(&positions, routine) - 1].mix, mixer, id,
			weights[id]);
		mix_add(&whole, mixer, id, weights[id]);
	}
	vec_sort(routines, compare_routines);
	*whole_out = whole;
	return NULL;
}

int64_t mix_vector(const struct mix *mix)
{
	int64_t sum = 0;
	for (int class = CLASS_VECTOR_64; class <= CLASS_VECTOR_SCALABLE; class ++)
		sum += mix->classes[class];
	return sum;
}
