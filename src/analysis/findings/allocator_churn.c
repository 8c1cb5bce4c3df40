/* CPU time inside the allocator. It needs only samples; with --heap it also has a count. */
#include <fnmatch.h>
#include <inttypes.h>

#include "analysis/findings.h"
#include "analysis/waits/usage.h"
#include "base/io.h"
#include "base/mem.h"

enum { LEAST_PERCENT = 15, LEAST_SAMPLES = 20 };
enum role { ROLE_UNKNOWN, ROLE_NONE, ROLE_ALLOCATOR, ROLE_OWN_COST };

static enum role role_of(const struct model *model, int64_t function_id)
{
	static const char *const names[] = { "malloc",
					     "calloc",
					     "realloc",
					     "free",
					     "cfree",
					     "posix_memalign",
					     "aligned_alloc",
					     "_int_malloc",
					     "_int_free",
					     "*__libc_*alloc",
					     "*__libc_free",
					     "operator new*",
					     "operator delete*",
					     "__rust_*alloc",
					     "__rdl_*alloc",
					     "tc_*",
					     "mi_malloc",
					     "mi_free" };
	const struct function_row *function = model_function(model, function_id);
	if (fnmatch("*/libwarpline-*", model_module_path(model, function->module), 0) == 0)
		return ROLE_OWN_COST;
	for (size_t i = 0; !(function->flags & FUNCTION_PYTHON) && i < COUNT_OF(names); i++)
		if (fnmatch(names[i], model_text(model, function->name), 0) == 0)
			return ROLE_ALLOCATOR;
	return ROLE_NONE;
}

static struct err *choose_stacks(const struct model *model, bool *is_chosen)
{
	AUTO(mem_release) uint8_t *roles = mem_alloc(model_count(model, TABLE_FUNCTIONS) + 1, 1);
	AUTO(mem_release) uint8_t *stacks = mem_alloc(model_count(model, TABLE_STACKS) + 1, 1);
	if (!roles || !stacks)
		return err_no_memory();
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		const struct stack_row *stack = model_stack(model, id);
		uint32_t function = model_places(model, stack->frame).items->function;
		if (roles[function] == ROLE_UNKNOWN)
			roles[function] = role_of(model, function);
		stacks[id] = MAX(stacks[stack->parent], roles[function]);
		is_chosen[id] = stacks[id] == ROLE_ALLOCATOR;
	}
	return NULL;
}

/* 0 without --heap. */
static struct err *count_calls(struct summary *summary, uint32_t routine, int64_t *calls)
{
	AUTO(vec_deinit) struct heap_rows rows = { 0 };
	TRY(usage_of_heap(summary->model, summary->traits, &rows));
	VEC_FOR(row, &rows)
		if (model_routine(summary->model, row->place.function) == routine)
			*calls += row->calls;
	return NULL;
}

struct err *find_allocator_churn(struct summary *summary)
{
	struct model *model = summary->model;
	const struct weights *weights = &summary->weights;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_chosen = mem_alloc(count, sizeof(bool));
	if (!is_chosen)
		return err_no_memory();
	TRY(choose_stacks(model, is_chosen));

	AUTO(map_deinit) struct map by_place = { 0 };
	struct finding finding = { .kind = "allocator_churn", .gain_is_bound = true };
	int64_t inside_ns = 0, most_ns = 0;
	for (uint32_t id = 1; id < count; id++) {
		if (!is_chosen[id] || !weights->cpu_ns[id] ||
		    summary->traits[id].is_in_gpu_driver || summary->traits[id].mpi_entry)
			continue;
		inside_ns += weights->cpu_ns[id];
		int64_t caller = id;
		while (is_chosen[caller])
			caller = model_stack(model, caller)->parent;
		const struct place *place = waiting_place(model, summary->traits, caller);
		uint64_t key = waiting_place_key(model, place);
		TRY(map_add(&by_place, key, weights->cpu_ns[id]));
		if (place && (int64_t)map_get(&by_place, key) > most_ns) {
			most_ns = (int64_t)map_get(&by_place, key);
			finding.place = *place;
		}
	}
	if (!most_ns || weights->samples < LEAST_SAMPLES ||
	    inside_ns < weights->all_cpu_ns / 100 * LEAST_PERCENT)
		return NULL;

	int64_t calls = 0;
	TRY(count_calls(summary, model_routine(model, finding.place.function), &calls));
	TRY(split_cover(model, is_chosen, &model->window, &finding.gain_ns));
	/* Threads share the saving. */
	int64_t busy_ns = summary->split.wall_ns - summary->split.parts_ns[ACTIVITY_WAITING];
	double share = (double)inside_ns / (double)weights->all_cpu_ns;
	finding.gain_ns = MIN(finding.gain_ns, (int64_t)(share * (double)busy_ns));
	finding.title = arena_printf(
		&summary->arena,
		"Allocator churn: %.0f%% of the CPU time allocates and frees, most for %s()",
		100 * share, model_function_name(model, finding.place.function));
	const char *remedy =
		"Reuse the memory, reserve it once, or take it from a pool or the stack.";
	finding.advice =
		calls ? arena_printf(&summary->arena, "It allocates about %" PRId64 " times. %s",
				     calls, remedy)
		      : arena_printf(&summary->arena,
				     "%s `warpline --heap` counts the allocations.", remedy);
	return findings_add_capped(summary, finding, is_chosen);
}
