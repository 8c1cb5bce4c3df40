/* A kernel's listing as JSON. Keys are only ever added. */
#include "present/json.h"
#include "present/kernel_json.h"
#include "present/kernel_listing.h"

static json_t *place_json(const struct listing *source, const struct place *place)
{
	const struct model *model = source->model;
	return json_pack("{so so so so}", "function",
			 text_json(model_function_name(model, place->function)), "file",
			 text_json(model_text(model, place->file)), "line",
			 json_unless_zero(place->line), "source",
			 text_json(listing_source(source, place->file, place->line)));
}

static json_t *cost_json(const struct gpu_profile *profile, const struct gpu_cost *cost,
			 int64_t blamed)
{
	const struct gpu_code *code = &profile->code;
	json_t *counts = gpu_has_counts(profile) ? json_object() : json_null();
	for (enum gpu_count count = 0; gpu_has_counts(profile) && count < COUNT_KINDS; count++)
		counts = json_joined(counts, json_pack("{sI}", gpu_count_name(count),
						       (json_int_t)cost->counts[count]));
	double whole = (double)gpu_cost_weight(code, &code->total);
	return json_pack("{so so so so so}", "share",
			 whole ? json_real((double)gpu_cost_weight(code, cost) / whole)
			       : json_null(),
			 "samples", json_if(code->total.samples, cost->samples), "caused_samples",
			 json_if(code->total.samples, blamed), "stalls", kernel_json_stalls(cost),
			 "counts", counts);
}

static json_t *instruction_json(const struct gpu_profile *profile, const struct listing *source,
				const struct gpu_instruction *instruction)
{
	enum stall order[STALL_COUNT];
	stalls_rank(instruction->cost.stalls, order);
	const struct gpu_instruction *cause = NULL;
	for (size_t i = 0; !cause && i < STALL_COUNT; i++)
		cause = instruction->causes[order[i]];
	json_t *chain = json_array();
	for (size_t depth = 0; depth < instruction->places.count; depth++)
		json_push(&chain, place_json(source, &instruction->places.items[depth]));
	json_t *object = json_pack(
		"{sI so so so so}", "address", (json_int_t)instruction->address, "mnemonic",
		text_json(instruction->mnemonic), "operands", text_json(instruction->operands),
		"waits_for", cause ? json_integer(cause->address) : json_null(), "inlining", chain);
	object = json_joined(object, place_json(source, &instruction->place));
	return json_joined(object, cost_json(profile, &instruction->cost, instruction->blamed));
}

json_t *kernel_listing_json(const struct gpu_profile *profile, const struct listing *source)
{
	const struct model *model = profile->model;
	json_t *lines = json_array(), *instructions = json_array();
	VEC_FOR(line, &profile->lines)
		json_push(&lines, json_joined(place_json(source, &line->place),
					      cost_json(profile, &line->cost, line->blamed)));
	VEC_FOR(instruction, &profile->code.instructions)
		json_push(&instructions, instruction_json(profile, source, instruction));
	return json_pack("{so sb so so sI so so so so}", "function",
			 text_json(model_text(model, profile->kernel->name)), "kernel", true,
			 "file", text_json(model_text(model, profile->function->file)), "line",
			 json_unless_zero(profile->function->line), "gpu_ns",
			 (json_int_t)profile->total_ns, "samples",
			 json_unless_zero(profile->code.total.samples), "lines", lines,
			 "instructions", instructions, "missing", kernel_json_gaps(profile));
}
