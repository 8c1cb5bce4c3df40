/* A line of the user's code whose time goes to dividing. */
#include "analysis/cpu/mix.h"
#include "analysis/findings.h"
#include "base/mem.h"

enum { LEAST_CPU_PERCENT = 15, FEW_SAMPLES = 50 };

/* The division that a stack's samples are charged to, if it is in optimised code of the user's. */
static const struct culprit *find_division(const struct summary *summary, uint32_t stack)
{
	const struct model *model = summary->model;
	int64_t frame = model_stack(model, stack)->frame;
	const struct culprit *culprit = &summary->mixer.culprits[frame];
	bool counts = summary->weights.cpu_ns[stack] && culprit->opcode.is_division &&
		      culprit->line && stack_ends_in_own_code(model, summary->traits, stack) &&
		      !(model_function(model, model_places(model, frame).items[0].function)->flags &
			FUNCTION_UNOPTIMIZED);
	return counts ? culprit : NULL;
}

static struct err *add_line(struct summary *summary, uint64_t line)
{
	const struct model *model = summary->model;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_chosen = mem_alloc(count, sizeof(bool));
	if (!is_chosen)
		return err_no_memory();
	struct finding finding = { .kind = "hot_division", .gain_is_bound = true };
	int64_t most_ns = 0;
	for (uint32_t id = 1; id < count; id++) {
		const struct culprit *division = find_division(summary, id);
		is_chosen[id] = division && map_key_pair(division->file, division->line) == line;
		if (!is_chosen[id] || summary->weights.cpu_ns[id] <= most_ns)
			continue;
		most_ns = summary->weights.cpu_ns[id];
		finding.place = *summary->traits[id].own;
		finding.place.line =
			finding.place.file == division->file ? division->line : finding.place.line;
		bool is_integer = division->opcode.class == CLASS_SCALAR_INTEGER;
		finding.title = arena_printf(&summary->arena, "%s() waits for %s division",
					     model_function_name(model, finding.place.function),
					     is_integer ? "an integer" : "a floating-point");
		finding.advice = is_integer ? "Let the compiler see the divisor as a constant, or "
					      "use a power of two with a "
					      "shift or mask. If it rarely changes, multiply by a "
					      "prepared inverse, as libdivide does."
					    : "If the divisor rarely changes, compute 1/x once and "
					      "multiply; the last digit may "
					      "differ. Otherwise join divisions: a/b/c is a/(b*c).";
	}
	return most_ns ? findings_add_for_stacks(summary, finding, is_chosen, 100) : NULL;
}

struct err *find_hot_division(struct summary *summary)
{
	if (summary->weights.samples < FEW_SAMPLES)
		return NULL;
	AUTO(map_deinit) struct map lines_ns = { 0 };
	for (uint32_t id = 1; id <= model_count(summary->model, TABLE_STACKS); id++) {
		const struct culprit *division = find_division(summary, id);
		if (division)
			TRY(map_add(&lines_ns, map_key_pair(division->file, division->line),
				    summary->weights.cpu_ns[id]));
	}
	size_t position = 0;
	for (const struct map_entry *line; (line = map_next(&lines_ns, &position));)
		if ((int64_t)line->value >= summary->weights.all_cpu_ns / 100 * LEAST_CPU_PERCENT)
			TRY(add_line(summary, line->key));
	return NULL;
}
