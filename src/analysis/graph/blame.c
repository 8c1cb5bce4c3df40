#include "analysis/graph/blame.h"

struct place blame_place(const struct graph *graph, uint32_t stack)
{
	const struct stack_traits *traits = &graph->traits[stack];
	const struct place *place = traits->own ? traits->own : traits->outside_driver;
	if (!stack)
		return (struct place){ 0 };
	struct place found = place ? *place : *stack_leaf(graph->model, stack);
	found.function = model_routine(graph->model, found.function);
	return found;
}

static struct blame_row describe_code(const struct graph *graph, uint32_t stack, enum blame_key key)
{
	if (!stack)
		return (struct blame_row){ .kind = "code", MARKER_NOT_SAMPLED };
	struct place place = key == BLAME_OWN_LINE ? blame_place(graph, stack)
						   : *stack_leaf(graph->model, stack);
	place.function = model_routine(graph->model, place.function);
	return (struct blame_row){ .kind = "code",
				   model_function_name(graph->model, place.function),
				   place };
}

static struct blame_row describe(const struct graph *graph, const struct charge *charge,
				 enum blame_key key)
{
	const char *name = model_text(graph->model, charge->name);
	const struct function_row *kernel = model_function(graph->model, charge->function);
	struct place place = blame_place(graph, charge->stack);
	if (charge->is_replay)
		return (struct blame_row){ .kind = "replay", "[Warpline's replays]" };
	switch (charge->stretch) {
	case STRETCH_CODE:
		return describe_code(graph, charge->stack, key);
	case STRETCH_WAIT:
		return charge->was_woken ? (struct blame_row){ .kind = "wake_up", name, place }
					 : (struct blame_row){ .kind = "wait", name, place };
	case STRETCH_RUNNABLE:
		return (struct blame_row){ .kind = "runnable", "[waiting for a core]" };
	case STRETCH_CALL:
	case STRETCH_MPI:
		return (struct blame_row){ .kind = "call", name, place };
	case STRETCH_QUEUED:
		return (struct blame_row){ .kind = "queue", "[on its way to the GPU]", place };
	case STRETCH_WORK:
		if (charge->kind != SPAN_KERNEL)
			return (struct blame_row){ .kind = "copy", name, place };
		return (struct blame_row){ .kind = "kernel",
					   name,
					   { model_routine(graph->model, charge->function),
					     kernel->file, kernel->line } };
	case STRETCH_UNSEEN:
		return (struct blame_row){ .kind = "unknown", "[no samples, and no known wait]" };
	default:
		return (struct blame_row){ .kind = "start", "[starting and ending processes]" };
	}
}

struct blamer {
	struct blame_rows rows;
	struct pool keys, lines;
	VEC(int64_t) line_ns, most_ns; /* by line; by row, of its best line */
};

static void blamer_deinit(struct blamer *blamer)
{
	vec_deinit(&blamer->rows);
	pool_deinit(&blamer->keys);
	pool_deinit(&blamer->lines);
	vec_deinit(&blamer->line_ns);
	vec_deinit(&blamer->most_ns);
}

static struct err *add(struct blamer *blamer, struct blame_row row, const struct charge *charge,
		       bool is_by_line)
{
	/* Equal texts of a model have one address. */
	uintptr_t key[] = { (uintptr_t)row.kind, (uintptr_t)row.name, row.place.function,
			    is_by_line ? row.place.file : 0, is_by_line ? row.place.line : 0 };
	uint32_t number = 0, line = 0;
	TRY(pool_intern(&blamer->keys, key, sizeof(key), &number));
	if (number > blamer->rows.count)
		TRY(vec_push(&blamer->rows, row));
	uint32_t line_key[] = { number, row.place.file, row.place.line, charge->process };
	TRY(pool_intern(&blamer->lines, line_key, sizeof(line_key), &line));
	TRY(vec_resize(&blamer->line_ns, pool_count(&blamer->lines) + 1));
	TRY(vec_resize(&blamer->most_ns, blamer->rows.count + 1));

	struct blame_row *sum = &blamer->rows.items[number - 1];
	sum->time_ns += charge->time_ns;
	if ((blamer->line_ns.items[line] += charge->time_ns) > blamer->most_ns.items[number]) {
		blamer->most_ns.items[number] = blamer->line_ns.items[line];
		sum->place = row.place;
		sum->process = charge->process;
	}
	if (charge->longest.end_ns - charge->longest.start_ns >
	    sum->longest.end_ns - sum->longest.start_ns)
		sum->longest = charge->longest;
	return NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct blame_row *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(b->time_ns, a->time_ns)
					: strcmp(a->name, b->name);
}

struct err *blame_make(const struct graph *graph, const struct charges *charges, enum blame_key key,
		       struct blame_rows *rows)
{
	AUTO(blamer_deinit) struct blamer blamer = { 0 };
	VEC_FOR(charge, charges)
		if (charge->time_ns > 0 && (key != BLAME_KERNEL || charge->stretch == STRETCH_WORK))
			TRY(add(&blamer, describe(graph, charge, key), charge,
				key == BLAME_LINE || key == BLAME_OWN_LINE));
	vec_sort(&blamer.rows, compare_rows);
	return vec_append(rows, blamer.rows.items, blamer.rows.count);
}
