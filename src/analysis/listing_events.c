/* The counted events and the mix of instructions of a listing. */
#include "analysis/listing.h"

static struct err *add_events(struct listing *listing, uint32_t stack, int64_t **sums)
{
	const struct event_sums *events = listing->events;
	if (!*sums && !(*sums = arena_alloc(&listing->arena, events->count, sizeof(**sums))))
		return err_no_memory();
	for (size_t i = 0; i < events->count; i++)
		(*sums)[i] += events->items[i].by_stack[stack];
	return NULL;
}

struct err *listing_load_events(struct listing *listing, const struct summary *summary)
{
	const struct model *model = listing->model;
	AUTO(map_deinit) struct map lines = { 0 };
	VEC_FOR(line, &listing->lines)
		TRY(map_put_pointer(&lines, map_key_pair(line->file, line->line), line));
	for (uint32_t id = 1; listing->events->count && id <= model_count(model, TABLE_STACKS);
	     id++) {
		int64_t frame = model_stack(model, id)->frame;
		const struct place *leaf = stack_leaf(model, id);
		if (model_routine(model, leaf->function) == listing->routine) {
			struct listed_line *line =
				map_get_pointer(&lines, map_key_pair(leaf->file, leaf->line));
			TRY(add_events(listing, id, &listing->self_events));
			if (line)
				TRY(add_events(listing, id, &line->events));
		}
		struct listed_instruction *instruction =
			model_places(model, frame).items[0].function == listing->body
				? listing_instruction_at(listing,
							 model_frame(model, frame)->address)
				: NULL;
		if (instruction)
			TRY(add_events(listing, id, &instruction->events));
	}

	mix_add_stacks(&listing->mix, &summary->mixer, summary_weights(summary)->cpu_ns,
		       listing->routine);
	return NULL;
}
