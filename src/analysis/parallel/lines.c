#include "analysis/parallel/lines.h"

/* Adds to the outermost line of the routine on the stack, so that recursion counts once. */
static struct err *add(const struct model *model, uint32_t routine, int64_t stack,
		       struct line_split times, struct map *positions, struct line_splits *lines)
{
	const struct place *found = NULL;
	for (; stack; stack = model_stack(model, stack)->parent) {
		struct places places = model_places(model, model_stack(model, stack)->frame);
		for (size_t i = places.count; i-- > 0;)
			if (model_routine(model, places.items[i].function) == routine)
				found = &places.items[i];
	}
	if (!found)
		return NULL;
	uint64_t key = map_key_pair(found->file, found->line);
	if (!map_get(positions, key)) {
		TRY(vec_push(lines, (struct line_split){ found->file, .line = found->line }));
		TRY(map_put(positions, key, lines->count));
	}
	struct line_split *line = &lines->items[map_get(positions, key) - 1];
	line->work_ns += times.work_ns;
	line->mpi_ns += times.mpi_ns;
	line->waited_ns += times.waited_ns;
	return NULL;
}

struct err *lines_split(const struct mpi_job *job, uint32_t routine, struct line_splits *lines)
{
	AUTO(map_deinit) struct map positions = { 0 };
	for (size_t stack = 1; stack < job->work_ns.count; stack++) {
		struct line_split times = { .work_ns = job->work_ns.items[stack],
					    .mpi_ns = job->mpi_ns.items[stack] };
		if (times.work_ns || times.mpi_ns)
			TRY(add(job->model, routine, (int64_t)stack, times, &positions, lines));
	}
	VEC_FOR(holdup, &job->holdups)
		TRY(add(job->model, routine, holdup->stack,
			(struct line_split){ .waited_ns = holdup->waited_ns }, &positions, lines));
	VEC_FOR(line, lines) {
		line->work_ns /= (int64_t)job->counted;
		line->mpi_ns /= (int64_t)job->counted;
		line->waited_ns = MIN(line->waited_ns / (int64_t)job->counted, line->mpi_ns);
	}
	return NULL;
}
