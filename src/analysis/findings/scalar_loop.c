/* A hot loop that walks through arrays one element at a time. */
#include "analysis/cpu/streaming.h"
#include "analysis/findings.h"
#include "base/mem.h"

enum { LEAST_CPU_PERCENT = 10, FEW_SAMPLES = 50, X86_VECTOR_BYTES = 32, ARM_VECTOR_BYTES = 16 };

static const char *advise(const struct streaming *streaming)
{
	if (streaming->sums_floats)
		return "The compiler may not reorder its floating-point sum. Allow that with "
		       "`#pragma omp simd "
		       "reduction(+:…)` and -fopenmp-simd, or -ffast-math, and build with -O3 "
		       "-march=native.";
	return streaming->has_stores
		       ? "Build with -O3 -march=native, and mark pointers that do not overlap "
			 "`restrict`. "
			 "-fopt-info-vec-missed (clang: -Rpass-analysis=loop-vectorize) says what "
			 "else is in the way."
		       : "Build with -O3 -march=native. -fopt-info-vec-missed (clang: "
			 "-Rpass-analysis=loop-vectorize) says what else is in the way.";
}

static struct err *add_loop(struct summary *summary, const struct listing *listing,
			    const struct loop *loop, const struct streaming *streaming)
{
	const struct model *model = summary->model;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_chosen = mem_alloc(count, sizeof(bool));
	if (!is_chosen)
		return err_no_memory();
	uint32_t hottest = 0;
	for (uint32_t id = 1; id < count; id++) {
		int64_t frame = model_stack(model, id)->frame,
			address = model_frame(model, frame)->address;
		is_chosen[id] = model_places(model, frame).items[0].function == listing->body &&
				address >= listing->instructions.items[loop->first].row.address &&
				address <= listing->instructions.items[loop->last].row.address &&
				stack_ends_in_own_code(model, summary->traits, id);
		if (is_chosen[id] &&
		    (!hottest || summary->weights.cpu_ns[id] > summary->weights.cpu_ns[hottest]))
			hottest = id;
	}
	if (!hottest)
		return NULL;
	/* The closing branch has the line of the loop, whichever instruction the samples favour. */
	struct place place = *summary->traits[hottest].own;
	const struct instruction_row *branch = &listing->instructions.items[loop->last].row;
	place.line = branch->file == place.file && branch->line ? branch->line : place.line;
	int vector_bytes = opcode_isa(model) == ISA_X86 ? X86_VECTOR_BYTES : ARM_VECTOR_BYTES;
	int lanes = MAX(vector_bytes / (int)streaming->element_bytes, 1);
	struct finding finding = {
		.kind = "scalar_loop",
		.title = arena_printf(&summary->arena,
				      "A hot loop in %s() is not vectorised: it takes 1 element "
				      "where %d would fit",
				      model_function_name(model, place.function), lanes),
		.advice = advise(streaming),
		.gain_is_bound = true,
		.place = place,
	};
	return findings_add_for_stacks(summary, finding, is_chosen, 100 - 100 / lanes);
}

static struct err *check_routine(struct summary *summary, uint32_t routine, struct map *seen)
{
	AUTO(listing_deinit) struct listing listing = { 0 };
	TRY(listing_make(summary, routine, &listing));
	if (map_get(seen, listing.body) ||
	    model_function(summary->model, listing.body)->flags & FUNCTION_UNOPTIMIZED)
		return NULL;
	TRY(map_put(seen, listing.body, 1));
	VEC_FOR(loop, &listing.loops) {
		struct streaming streaming;
		if (loop->self_ns >= summary->weights.all_cpu_ns / 100 * LEAST_CPU_PERCENT &&
		    streaming_check(&listing, loop, &streaming))
			TRY(add_loop(summary, &listing, loop, &streaming));
	}
	return NULL;
}

struct err *find_scalar_loop(struct summary *summary)
{
	AUTO(map_deinit) struct map seen = { 0 };
	if (summary->weights.samples < FEW_SAMPLES)
		return NULL;
	VEC_FOR(row, &summary->functions)
		if (row->file &&
		    row->self_ns > summary->weights.all_cpu_ns / 100 * LEAST_CPU_PERCENT)
			TRY(check_routine(summary, row->routine, &seen));
	return NULL;
}
