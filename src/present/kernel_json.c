#include "present/kernel_json.h"

#include "present/json.h"

enum { MAX_LINES = 10 };

static json_t *real_json(double number)
{
	/* Reals are printed with six digits, which would spoil a count. */
	if (number >= 1e5 && number < 9e18)
		return json_integer(llround(number));
	return isfinite(number) ? json_real(number) : json_null();
}

static json_t *limit_json(const struct gpu_limit *limit)
{
	static const char *const kinds[] = { [LIMIT_MEMORY] = "memory",
					     [LIMIT_COMPUTE] = "compute",
					     [LIMIT_LATENCY] = "latency",
					     [LIMIT_LAUNCH] = "launch_size" };
	return json_pack("{ss? ss? ss?}", "kind", kinds[limit->kind], "basis",
			 gpu_basis_name(limit->basis), "text", limit->text);
}

static json_t *sides_json(const int64_t sides[3])
{
	return json_pack("[III]", (json_int_t)sides[0], (json_int_t)sides[1], (json_int_t)sides[2]);
}

static json_t *launch_json(const struct gpu_profile *profile)
{
	const struct gpu_shape *shape = &profile->shape;
	if (!shape->grid[0])
		return json_null();
	return json_pack("{so so so sI so sI}", "grid", sides_json(shape->grid), "block",
			 sides_json(shape->block), "registers",
			 json_if(!profile->is_opencl && (shape->registers || !profile->code.is_ptx),
				 shape->registers),
			 "shared_bytes", (json_int_t)shape->shared_bytes, "local_bytes",
			 json_unless_zero(shape->local_bytes), "shapes",
			 (json_int_t)profile->shape_count);
}

static json_t *occupancy_json(const struct gpu_profile *profile)
{
	static const char *const bounds[] = { [BOUND_WARPS] = "warps",
					      [BOUND_BLOCKS] = "blocks",
					      [BOUND_REGISTERS] = "registers",
					      [BOUND_SHARED] = "shared_memory" };
	const struct occupancy *occupancy = &profile->occupancy;
	if (!occupancy->bound)
		return json_null();
	return json_pack("{sf so sI sf ss}", "theoretical", occupancy->theoretical, "achieved",
			 real_json(gpu_share(&profile->metrics, GPU_OCCUPANCY)),
			 "blocks_per_multiprocessor", (json_int_t)occupancy->resident_blocks,
			 "waves", occupancy->waves, "bound_by", bounds[occupancy->bound]);
}

static json_t *throughput_json(const struct gpu_metrics *metrics)
{
	static const struct {
		const char *key;
		enum gpu_counter counter;
	} shares[] = {
		{ "compute", GPU_COMPUTE }, { "memory", GPU_MEMORY }, { "dram", GPU_DRAM },
		{ "l2", GPU_L2 },	    { "l1", GPU_L1 },	      { "l1_hits", GPU_L1_HITS },
		{ "l2_hits", GPU_L2_HITS },
	};
	if (!metrics->all.count)
		return json_null();
	json_t *object = json_object();
	for (size_t i = 0; i < COUNT_OF(shares); i++)
		json_set(&object, shares[i].key, real_json(gpu_share(metrics, shares[i].counter)));
	return object;
}

static json_t *roofline_json(const struct roofline *roofline)
{
	if (isnan(roofline->flops))
		return json_null();
	json_t *object = json_pack("{ss?}", "precision", roofline->precision);
	json_set(&object, "flops", real_json(roofline->flops));
	json_set(&object, "dram_bytes", real_json(roofline->dram_bytes));
	json_set(&object, "flops_per_byte", real_json(roofline->flops_per_byte));
	json_set(&object, "flops_per_s", real_json(roofline->flops_per_s));
	json_set(&object, "bytes_per_s", real_json(roofline->bytes_per_s));
	json_set(&object, "peak_flops_per_s", real_json(roofline->peak_flops_per_s));
	json_set(&object, "peak_bytes_per_s", real_json(roofline->peak_bytes_per_s));
	json_set(&object, "roof_flops_per_s", real_json(roofline->roof_flops_per_s));
	return object;
}

json_t *kernel_json_stalls(const struct gpu_cost *cost)
{
	enum stall order[STALL_COUNT];
	stalls_rank(cost->stalls, order);
	json_t *array = json_array();
	for (size_t i = 0; i < STALL_COUNT && cost->stalls[order[i]]; i++)
		json_push(&array,
			  json_pack("{ss ss sI sf}", "reason", stall_name(order[i]), "text",
				    stall_words(order[i]), "samples",
				    (json_int_t)cost->stalls[order[i]], "share",
				    (double)cost->stalls[order[i]] / (double)cost->samples));
	return array;
}

static json_t *lines_json(const struct gpu_profile *profile)
{
	const struct model *model = profile->model;
	const struct gpu_code *code = &profile->code;
	json_t *array = json_array();
	for (size_t i = 0; i < MIN(profile->lines.count, MAX_LINES); i++) {
		const struct gpu_line *line = &profile->lines.items[i];
		json_push(
			&array,
			json_pack("{so sI so so so sf}", "file",
				  text_json(model_text(model, line->place.file)), "line",
				  (json_int_t)line->place.line, "function",
				  text_json(model_function_name(model, line->place.function)),
				  "samples", json_if(code->total.samples, line->cost.samples),
				  "warp_instructions",
				  json_if(gpu_has_counts(profile), line->cost.counts[COUNT_WARPS]),
				  "share",
				  (double)line->weight /
					  (double)gpu_cost_weight(code, &code->total)));
	}
	return array;
}

static json_t *mix_json(const struct gpu_profile *profile)
{
	const struct mix_entry *mix = profile->counts.mix;
	json_t *array = json_array();
	for (size_t i = 0; i < GPU_KIND_COUNT && mix[i].instructions; i++)
		json_push(&array, json_pack("{ss sI so}", "kind", mix[i].words, "instructions",
					    (json_int_t)mix[i].instructions, "executed",
					    json_if(gpu_has_counts(profile), mix[i].executed)));
	return array;
}

static json_t *counts_json(const struct gpu_profile *profile)
{
	if (!gpu_has_counts(profile))
		return json_null();
	json_t *object = json_object();
	for (size_t sort = 0; sort < COUNTS_SORTS; sort++) {
		const struct access_counts *access = &profile->counts.accesses[sort];
		for (size_t width = 0; width < COUNTS_WIDTHS; width++) {
			char key[48];
			snprintf(key, sizeof(key), "%s_inst_%ubit", access->prefix,
				 counts_bits(width));
			json_set(&object, key,
				 json_if(profile->code.has_text, access->threads[width]));
		}
	}
	for (enum gpu_count count = 0; count < COUNT_KINDS; count++)
		json_set(&object, gpu_count_name(count),
			 json_integer(profile->code.total.counts[count]));
	return object;
}

static json_t *metrics_json(const struct gpu_metrics *metrics)
{
	json_t *object = json_object();
	VEC_FOR(metric, &metrics->all) {
		json_t *key = text_json(metric->name);
		json_set(&object, json_string_value(key), real_json(metric->value));
		json_decref(key);
	}
	return object;
}

static json_t *findings_json(const struct gpu_profile *profile)
{
	const struct model *model = profile->model;
	json_t *array = json_array();
	VEC_FOR(finding, &profile->findings) {
		const struct place *place = &finding->place;
		json_push(&array,
			  json_pack("{ss so ss so so ss so so so so}", "kind", finding->kind,
				    "title", json_sprintf("It %s", finding->title), "advice",
				    finding->advice, "gain_ns",
				    json_if(!isnan(finding->gain), gpu_gain_ns(profile, finding)),
				    "gain_share", real_json(finding->gain), "basis",
				    gpu_basis_name(finding->basis), "function",
				    text_json(model_function_name(model, place->function)), "file",
				    text_json(model_text(model, place->file)), "line",
				    json_unless_zero(place->line), "address",
				    finding->instruction
					    ? json_integer(finding->instruction->address)
					    : json_null()));
	}
	return array;
}

json_t *kernel_json_gaps(const struct gpu_profile *profile)
{
	json_t *array = json_array();
	VEC_FOR(gap, &profile->gaps)
		json_push(&array,
			  json_pack("{so so so}", "subject", text_json(gap->subject), "reason",
				    text_json(gap->reason), "remedy", text_json(gap->remedy)));
	return array;
}

json_t *kernel_json_of(const struct gpu_profile *profile)
{
	const struct model *model = profile->model;
	json_t *object = json_object();
	json_set(&object, "name", text_json(model_text(model, profile->kernel->name)));
	json_set(&object, "symbol", text_json(model_text(model, profile->function->symbol)));
	json_set(&object, "file", text_json(model_text(model, profile->function->file)));
	json_set(&object, "line", json_unless_zero(profile->function->line));
	json_set(&object, "gpu", text_json(profile->device.name));
	json_set(&object, "launches", json_integer(profile->launches));
	json_set(&object, "instruction_set", json_string(profile->code.is_ptx ? "PTX" : "SASS"));
	json_set(&object, "timed_launches",
		 json_integer(profile->code.is_ptx ? 0 : profile->timed_launches));
	json_set(&object, "replayed_launches", json_integer(profile->replayed_launches));
	json_set(&object, "counted_launches", json_integer(profile->counted_launches));
	json_set(&object, "total_ns", json_if(!profile->code.is_ptx, profile->total_ns));
	json_set(&object, "mean_ns", json_if(!profile->code.is_ptx, gpu_mean_ns(profile)));
	json_set(&object, "min_ns", json_if(!profile->code.is_ptx, profile->min_ns));
	json_set(&object, "max_ns", json_if(!profile->code.is_ptx, profile->max_ns));
	json_set(&object, "limit", limit_json(&profile->limit));
	json_set(&object, "findings", findings_json(profile));
	json_set(&object, "launch", launch_json(profile));
	json_set(&object, "occupancy", occupancy_json(profile));
	json_set(&object, "throughput", throughput_json(&profile->metrics));
	json_set(&object, "roofline", roofline_json(&profile->roofline));
	json_set(&object, "samples", json_unless_zero(profile->code.total.samples));
	json_set(&object, "stalls", kernel_json_stalls(&profile->code.total));
	json_set(&object, "lines", lines_json(profile));
	json_set(&object, "mix", mix_json(profile));
	json_set(&object, "counts", counts_json(profile));
	json_set(&object, "metrics", metrics_json(&profile->metrics));
	json_set(&object, "missing", kernel_json_gaps(profile));
	return object;
}

struct err *kernel_json(struct model *model, const char *name, json_t **json_out)
{
	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	AUTO(gpu_profile_deinit) struct gpu_profile profile = { 0 };
	const struct gpu_kernel *kernel = NULL;
	TRY(gpu_launches_sum(model, &launches));
	TRY(gpu_launches_find(model, &launches, name, &kernel));
	TRY(gpu_profile_load(model, kernel, &profile));
	json_t *json = kernel_json_of(&profile);
	if (!json)
		return err_no_memory();
	*json_out = json;
	return NULL;
}
