#include "analysis/gpu/code.h"

#include "analysis/gpu/blame.h"
#include "analysis/gpu/neighbours.h"
#include "analysis/gpu/ptx.h"
#include "analysis/gpu/sass.h"
#include "base/str.h"
#include "format/gpu_metrics.h"
#include "model/scan.h"

/* Far above any true sum, and low enough that sums of sums cannot overflow. */
#define MAX_COST (INT64_C(1) << 56)

static const char *const count_names[COUNT_KINDS] = {
	[COUNT_WARPS] = GPU_COST_WARPS,
	[COUNT_THREADS] = GPU_COST_THREADS,
	[COUNT_THREADS_ON] = GPU_COST_THREADS_ON,
	[COUNT_SECTORS] = GPU_COST_SECTORS,
	[COUNT_IDEAL_SECTORS] = GPU_COST_IDEAL_SECTORS,
	[COUNT_LOCAL_SECTORS] = GPU_COST_LOCAL_SECTORS,
	[COUNT_WAVEFRONTS] = GPU_COST_WAVEFRONTS,
	[COUNT_IDEAL_WAVEFRONTS] = GPU_COST_IDEAL_WAVEFRONTS,
	[COUNT_DIVERGENT] = GPU_COST_DIVERGENT,
};

const char *gpu_count_name(enum gpu_count count)
{
	return count_names[count];
}

struct loader {
	struct model *model;
	int64_t function;
	struct gpu_code *code;
	struct map positions; /* address → 1 + index */
	struct map targets;   /* address → 1 + the address that it branches to */
	int64_t all_costs;
};

static void loader_deinit(struct loader *loader)
{
	map_deinit(&loader->positions);
	map_deinit(&loader->targets);
}

static struct gpu_instruction *find(const struct loader *loader, uint64_t address)
{
	uint64_t position = map_get(&loader->positions, address);
	struct gpu_instruction *all = loader->code->instructions.items;
	return position && all ? &all[position - 1] : NULL;
}

static struct err *add(struct loader *loader, struct gpu_instruction instruction)
{
	TRY(vec_push(&loader->code->instructions, instruction));
	return map_put(&loader->positions, instruction.address, loader->code->instructions.count);
}

static struct err *read_instructions(struct loader *loader)
{
	AUTO(scan_deinit) struct scan scan = scan_all(loader->model, TABLE_INSTRUCTIONS);
	for (const struct instruction_row *row; (row = scan_next(&scan));) {
		if (row->function != loader->function || find(loader, row->address))
			continue;
		struct gpu_instruction instruction = {
			.address = row->address,
			.mnemonic = model_text(loader->model, row->mnemonic),
			.operands = model_text(loader->model, row->operands),
			.flow = row->flow,
		};
		instruction.op = (loader->code->is_ptx ? ptx_decode : sass_decode)(
			instruction.mnemonic, instruction.operands);
		TRY(add(loader, instruction));
		if (row->distance && (row->flow == FLOW_BRANCH || row->flow == FLOW_JUMP))
			TRY(map_put(&loader->targets, row->address,
				    1 + (uint64_t)row->address + (uint64_t)row->distance));
		loader->code->has_text = true;
	}
	return TAKE(scan.err);
}

static struct err *read_frames(struct loader *loader)
{
	const struct model *model = loader->model;
	for (uint32_t id = 1; id <= model_count(model, TABLE_FRAMES); id++) {
		const struct frame_row *frame = model_frame(model, id);
		if (frame->function != loader->function)
			continue;
		if (!find(loader, frame->address))
			TRY(add(loader, (struct gpu_instruction){ .address = frame->address,
								  .mnemonic = "",
								  .operands = "" }));
		struct gpu_instruction *instruction = find(loader, frame->address);
		struct places places = model_places(model, id);
		size_t depth = places.count - 1;
		if (!instruction || !places.items[depth].line)
			continue;
		while (depth && gpu_is_system_header(model_text(model, places.items[depth].file)))
			depth--;
		instruction->places = places;
		instruction->place = places.items[depth];
		loader->code->has_lines = true;
	}
	return NULL;
}

static void add_cost(struct gpu_cost *cost, const char *metric, int64_t value)
{
	if (str_starts(metric, GPU_COST_STALL)) {
		cost->stalls[stall_named(metric + strlen(GPU_COST_STALL))] += value;
		cost->samples += value;
		return;
	}
	cost->repeats += strcmp(metric, GPU_COST_REPEATS) == 0 ? value : 0;
	for (enum gpu_count count = 0; count < COUNT_KINDS; count++)
		if (strcmp(metric, count_names[count]) == 0)
			cost->counts[count] += value;
}

static struct err *read_costs(struct loader *loader)
{
	AUTO(scan_deinit) struct scan scan = scan_all(loader->model, TABLE_COSTS);
	for (const struct cost_row *row; (row = scan_next(&scan));) {
		const struct frame_row *frame = model_frame(loader->model, row->frame);
		struct gpu_instruction *instruction =
			frame->function == loader->function ? find(loader, frame->address) : NULL;
		if (!instruction)
			continue;
		if (row->value < 0 || row->value > MAX_COST - loader->all_costs)
			return err_new(ERR_MALFORMED, "a GPU instruction has an impossible cost");
		loader->all_costs += row->value;
		add_cost(&instruction->cost, model_text(loader->model, row->metric), row->value);
	}
	return TAKE(scan.err);
}

static enum gpu_kind space_used(const int64_t *counts)
{
	bool is_global = counts[COUNT_SECTORS], is_local = counts[COUNT_LOCAL_SECTORS],
	     is_shared = counts[COUNT_WAVEFRONTS];
	if (is_global + is_local + is_shared != 1)
		return GPU_KIND_GENERIC;
	return is_global ? GPU_KIND_GLOBAL : is_local ? GPU_KIND_LOCAL : GPU_KIND_SHARED;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct gpu_instruction *a = left, *b = right;
	return COMPARE(a->address, b->address);
}

static struct err *link_instructions(struct loader *loader)
{
	struct gpu_code *code = loader->code;
	vec_sort(&code->instructions, compare_addresses);
	for (size_t i = 0; i < code->instructions.count; i++)
		TRY(map_put(&loader->positions, code->instructions.items[i].address, i + 1));
	VEC_FOR(instruction, &code->instructions) {
		uint64_t to = map_get(&loader->targets, instruction->address);
		struct gpu_instruction *target = to ? find(loader, to - 1) : NULL;
		instruction->target = target;
		if (target)
			target->starts_block = true;
		if (instruction == code->instructions.items || instruction[-1].flow != FLOW_NEXT)
			instruction->starts_block = true;
		if (instruction->op.kind == GPU_KIND_GENERIC)
			instruction->op.kind = space_used(instruction->cost.counts);
		gpu_cost_add(&code->total, &instruction->cost);
	}
	return NULL;
}

struct err *gpu_code_load(struct model *model, int64_t function, struct gpu_code *code)
{
	if (!function)
		return NULL;
	AUTO(loader_deinit)
	struct loader loader = { .model = model, .function = function, .code = code };
	code->is_ptx = model_is_emulated(model);
	TRY(read_instructions(&loader));
	TRY(read_frames(&loader));
	TRY(read_costs(&loader));
	TRY(link_instructions(&loader));
	neighbours_find(code);
	return blame_waits(code);
}

void gpu_code_deinit(struct gpu_code *code)
{
	vec_deinit(&code->instructions);
}

static bool is_named(const char *full, const char *name)
{
	for (const char *at = full; *name && (at = strstr(at, name)); at++)
		if ((at == full || at[-1] == ':') && (!at[strlen(name)] || at[strlen(name)] == '<'))
			return true;
	return false;
}

uint32_t gpu_code_holding(const struct model *model, const char *name)
{
	for (uint32_t id = 1; id <= model_count(model, TABLE_FRAMES); id++) {
		struct places places = model_places(model, id);
		if (!(model_function(model, places.items[0].function)->flags & FUNCTION_GPU))
			continue;
		for (size_t depth = 0; depth < places.count; depth++)
			if (is_named(model_function_name(model, places.items[depth].function),
				     name))
				return places.items[0].function;
	}
	return 0;
}

void gpu_cost_add(struct gpu_cost *sum, const struct gpu_cost *cost)
{
	sum->samples += cost->samples;
	sum->repeats += cost->repeats;
	for (enum stall stall = 0; stall < STALL_COUNT; stall++)
		sum->stalls[stall] += cost->stalls[stall];
	for (enum gpu_count count = 0; count < COUNT_KINDS; count++)
		sum->counts[count] += cost->counts[count];
}

static int compare_lines(const void *left, const void *right)
{
	const struct gpu_line *a = left, *b = right;
	int64_t a_most = MAX(a->weight, a->blamed), b_most = MAX(b->weight, b->blamed);
	return a_most != b_most ? COMPARE(b_most, a_most) : COMPARE(a->place.line, b->place.line);
}

struct err *gpu_code_lines(const struct gpu_code *code, struct gpu_lines *lines)
{
	AUTO(map_deinit) struct map positions = { 0 };
	VEC_FOR(instruction, &code->instructions) {
		struct place place = instruction->place;
		int64_t weight = gpu_cost_weight(code, &instruction->cost);
		if (!place.line || (!weight && !instruction->blamed))
			continue;
		uint64_t key = map_key_pair(place.file, place.line);
		if (!map_get(&positions, key)) {
			TRY(vec_push(lines, (struct gpu_line){ .place = place }));
			TRY(map_put(&positions, key, lines->count));
		}
		struct gpu_line *line = &lines->items[map_get(&positions, key) - 1];
		gpu_cost_add(&line->cost, &instruction->cost);
		line->weight += weight;
		line->blamed += instruction->blamed;
	}
	vec_sort(lines, compare_lines);
	return NULL;
}
