#include "analysis/autograd.h"

#include "base/mem.h"

struct err *autograd_mark(const struct model *model, struct stack_traits *traits)
{
	int64_t asks = model_find_text(model, "torch::autograd::Engine::execute");
	int64_t works = model_find_text(model, "torch::autograd::Engine::thread_init");
	if (!asks || !works)
		return NULL;
	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_worker = mem_alloc(count, sizeof(bool));
	if (!is_worker)
		return err_no_memory();

	const struct stack_traits *asker = NULL;
	for (size_t id = 1; id < count; id++) {
		const struct stack_row *stack = model_stack(model, (int64_t)id);
		const struct place *body = model_places(model, stack->frame).items;
		int64_t name = model_function(model, body->function)->name;
		is_worker[id] = is_worker[stack->parent] || name == works;
		/* Checkpointing asks again from inside the pass. */
		if (name != asks || is_worker[id])
			continue;
		const struct place *line = traits[id].own;
		if (!line || !traits[id].has_own_python ||
		    (asker && (asker->own->file != line->file || asker->own->line != line->line)))
			return NULL;
		asker = &traits[id];
	}
	for (size_t id = 1; asker && id < count; id++) {
		if (!is_worker[id] || traits[id].own)
			continue;
		traits[id].own = asker->own;
		traits[id].python_stack = asker->python_stack;
	}
	return NULL;
}
