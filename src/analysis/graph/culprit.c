#include "analysis/graph/culprit.h"

/* A Python script's top level is no unit to fix, so each of its lines stands alone. */
static uint64_t routine_of(const struct graph *graph, int64_t stack)
{
	const struct stack_traits *traits = &graph->traits[stack];
	if (!traits->own || traits->is_in_gpu_driver || traits->mpi_entry || traits->is_spinning ||
	    traits->is_importing)
		return 0;
	bool is_top =
		strcmp(model_function_name(graph->model, traits->own->function), "<module>") == 0;
	return map_key_pair(is_top ? traits->own->line : 0,
			    model_routine(graph->model, traits->own->function));
}

/* A wait for another thread is that thread's doing, whether or not it is known which. */
static uint64_t blamed_routine(const struct graph *graph, const struct charge *charge)
{
	bool is_own = charge->stretch == STRETCH_CODE ||
		      (charge->stretch == STRETCH_WAIT && !charge->was_woken &&
		       !charge_lacks_cause(graph, charge));
	return is_own ? routine_of(graph, charge->stack) : 0;
}

struct err *culprit_find(struct critical *critical, const struct weights *weights,
			 const struct intervals *within, struct culprit_function *culprit_out)
{
	const struct graph *graph = &critical->graph;
	*culprit_out = (struct culprit_function){ 0 };
	AUTO(map_deinit) struct map routines_ns = { 0 };
	AUTO(vec_deinit) struct charges path = { 0 };
	TRY(path_charge(graph, &critical->pieces, within, &path));
	uint64_t most = 0;
	VEC_FOR(charge, &path) {
		uint64_t routine = blamed_routine(graph, charge);
		if (routine)
			TRY(map_add(&routines_ns, routine, charge->time_ns));
		most = map_get(&routines_ns, routine) > map_get(&routines_ns, most) ? routine
										    : most;
	}
	AUTO(vec_deinit) struct charges charges = { 0 };
	AUTO(vec_deinit) struct blame_rows rows = { 0 };
	VEC_FOR(charge, &path)
		if (most && blamed_routine(graph, charge) == most)
			TRY(vec_push(&charges, *charge));
	TRY(blame_make(graph, &charges, BLAME_OWN_LINE, &rows));
	if (!rows.count)
		return NULL;
	culprit_out->line = rows.items[0];
	culprit_out->path_ns = (int64_t)map_get(&routines_ns, most);

	for (uint32_t id = 1; id <= model_count(graph->model, TABLE_STACKS); id++) {
		if (routine_of(graph, id) == most) {
			critical->change.by_stack[id] = 0;
			culprit_out->cpu_ns += weights->cpu_ns[id];
		}
	}
	VEC_FOR(step, &graph->steps)
		if (span_is_runtime_call(step->kind) || step->kind == SPAN_MPI)
			critical->change.by_stack[step->stack] = 1;
	int64_t gain_ns = critical_take_gain(critical);
	culprit_out->gain_ns = MIN(gain_ns, culprit_out->path_ns);
	return NULL;
}
