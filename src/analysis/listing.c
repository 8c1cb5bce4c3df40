#include "analysis/listing.h"

#include "base/mem.h"
#include "model/scan.h"

struct cost {
	int64_t self_ns, callee_ns, gpu_ns;
};

/* Time by frame. In a recursion, only a frame's outermost appearance counts its callees. */
static struct err *sum_frames(const struct summary *summary, const bool *is_wanted,
			      struct cost *frames)
{
	const struct model *model = summary->model;
	uint32_t count = model_count(model, TABLE_STACKS);
	AUTO(mem_release) struct cost *below = mem_alloc(count + 1, sizeof(*below));
	AUTO(mem_release) uint32_t *wanted_above = mem_alloc(count + 1, sizeof(uint32_t));
	if (!below || !wanted_above)
		return err_no_memory();
	for (uint32_t id = 1; id <= count; id++) {
		int64_t parent = model_stack(model, id)->parent;
		wanted_above[id] = is_wanted[model_stack(model, parent)->frame]
					   ? parent
					   : wanted_above[parent];
	}
	for (uint32_t id = count; id > 0; id--) {
		const struct stack_row *stack = model_stack(model, id);
		below[id].gpu_ns += summary_weights(summary)->gpu_ns[id];
		below[stack->parent].callee_ns +=
			below[id].callee_ns + summary_weights(summary)->cpu_ns[id];
		below[stack->parent].gpu_ns += below[id].gpu_ns;
		if (!is_wanted[stack->frame])
			continue;
		frames[stack->frame].self_ns += summary_weights(summary)->cpu_ns[id];
		uint32_t above = wanted_above[id];
		while (above && model_stack(model, above)->frame != stack->frame)
			above = wanted_above[above];
		if (!above) {
			frames[stack->frame].callee_ns += below[id].callee_ns;
			frames[stack->frame].gpu_ns += below[id].gpu_ns;
		}
	}
	return NULL;
}

/* The innermost place of the routine in a frame, or NULL. */
static const struct place *find_place(const struct model *model, int64_t frame, uint32_t routine)
{
	struct places places = model_places(model, frame);
	for (size_t i = places.count; i-- > 0;)
		if (model_routine(model, places.items[i].function) == routine)
			return &places.items[i];
	return NULL;
}

static int compare_lines(const void *left, const void *right)
{
	const struct listed_line *a = left, *b = right;
	int order = COMPARE(b->self_ns + b->callee_ns + b->gpu_ns,
			    a->self_ns + a->callee_ns + a->gpu_ns);
	return order ? order : COMPARE(a->line, b->line);
}

/* Sums the routine's lines, and chooses the body with most of its time. */
static struct err *sum_lines(struct listing *listing, const struct cost *frames)
{
	const struct model *model = listing->model;
	AUTO(map_deinit) struct map positions = { 0 };
	AUTO(map_deinit) struct map bodies = { 0 };
	for (uint32_t id = 1; id <= model_count(model, TABLE_FRAMES); id++) {
		const struct cost *cost = &frames[id];
		int64_t time_ns = cost->self_ns + cost->callee_ns + cost->gpu_ns;
		const struct place *place =
			time_ns ? find_place(model, id, listing->routine) : NULL;
		if (!place)
			continue;
		struct places places = model_places(model, id);
		uint32_t body = places.items[0].function;
		TRY(map_add(&bodies, body, time_ns));
		if (map_get(&bodies, body) > map_get(&bodies, listing->body))
			listing->body = body;

		uint64_t key = map_key_pair(place->file, place->line);
		if (!map_get(&positions, key)) {
			TRY(vec_push(&listing->lines, (struct listed_line){ .file = place->file,
									    .line = place->line }));
			TRY(map_put(&positions, key, listing->lines.count));
		}
		struct listed_line *line = &listing->lines.items[map_get(&positions, key) - 1];
		bool is_innermost = place == &places.items[places.count - 1];
		*(is_innermost ? &line->self_ns : &line->callee_ns) += cost->self_ns;
		line->callee_ns += cost->callee_ns;
		line->gpu_ns += cost->gpu_ns;
	}
	listing->other_bodies = bodies.count ? bodies.count - 1 : 0;
	vec_sort(&listing->lines, compare_lines);
	return NULL;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct listed_instruction *a = left, *b = right;
	return COMPARE((uint64_t)a->row.address, (uint64_t)b->row.address);
}

static struct err *load_instructions(struct listing *listing)
{
	AUTO(scan_deinit) struct scan scan = scan_all(listing->model, TABLE_INSTRUCTIONS);
	for (const struct instruction_row *row; (row = scan_next(&scan));)
		if (row->function == listing->body)
			TRY(vec_push(&listing->instructions,
				     (struct listed_instruction){ .row = *row }));
	TRY(TAKE(scan.err));
	vec_sort(&listing->instructions, compare_addresses);

	const struct function_row *body = model_function(listing->model, listing->body);
	int64_t next = body->address;
	size_t kept = 0;
	VEC_FOR(instruction, &listing->instructions) {
		if (kept && instruction->row.address < next)
			continue;
		instruction->follows_gap = instruction->row.address != next;
		listing->is_partial |= instruction->follows_gap;
		next = instruction->row.address + instruction->row.size_bytes;
		listing->instructions.items[kept++] = *instruction;
	}
	listing->instructions.count = kept;
	listing->is_partial |= next < body->address + body->size_bytes;
	return NULL;
}

struct listed_instruction *listing_instruction_at(const struct listing *listing, int64_t address)
{
	size_t low = 0, high = listing->instructions.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		struct listed_instruction *instruction = &listing->instructions.items[middle];
		if (address < instruction->row.address)
			high = middle;
		else if (address >= instruction->row.address + instruction->row.size_bytes)
			low = middle + 1;
		else
			return instruction;
	}
	return NULL;
}

static void charge_instructions(struct listing *listing, const struct cost *frames)
{
	const struct model *model = listing->model;
	int64_t most_ns = 0;
	for (uint32_t id = 1; id <= model_count(model, TABLE_FRAMES); id++) {
		if (model_places(model, id).items[0].function != listing->body)
			continue;
		listing->body_ns += frames[id].self_ns;
		struct listed_instruction *instruction =
			listing_instruction_at(listing, model_frame(model, id)->address);
		if (!instruction)
			continue;
		instruction->self_ns += frames[id].self_ns;
		instruction->callee_ns += frames[id].callee_ns;
		instruction->gpu_ns += frames[id].gpu_ns;
		int64_t time_ns =
			instruction->self_ns + instruction->callee_ns + instruction->gpu_ns;
		if (time_ns > most_ns && find_place(model, id, listing->routine)) {
			most_ns = time_ns;
			listing->hottest = instruction - listing->instructions.items;
		}
	}
}

static int compare_loops(const void *left, const void *right)
{
	const struct loop *a = left, *b = right;
	return a->first != b->first ? COMPARE(a->first, b->first) : COMPARE(b->last, a->last);
}

/* Compilers also jump back from rare code that they moved to the end, which closes no loop. */
static struct err *can_repeat(const struct listing *listing, const struct loop *loop,
			      bool *result_out)
{
	const struct listed_instruction *all = listing->instructions.items;
	AUTO(mem_release) bool *is_reached = mem_alloc(loop->last - loop->first + 2, sizeof(bool));
	if (!is_reached)
		return err_no_memory();
	is_reached[0] = true;
	for (size_t i = loop->first; i < loop->last; i++) {
		const struct instruction_row *row = &all[i].row;
		bool is_computed = row->flow == FLOW_JUMP && !row->distance;
		if (!is_reached[i - loop->first] && !all[i + 1].follows_gap)
			continue;
		if ((row->flow != FLOW_JUMP && row->flow != FLOW_RETURN) || is_computed ||
		    all[i + 1].follows_gap)
			is_reached[i + 1 - loop->first] = true;
		const struct listed_instruction *target =
			row->distance > 0 && row->flow != FLOW_CALL
				? listing_instruction_at(listing, row->address + row->distance)
				: NULL;
		if (target && target > all + i && target <= all + loop->last)
			is_reached[target - all - loop->first] = true;
	}
	*result_out = is_reached[loop->last - loop->first];
	return NULL;
}

static struct err *find_loops(struct listing *listing)
{
	const struct listed_instruction *all = listing->instructions.items;
	VEC_FOR(branch, &listing->instructions) {
		bool goes_back =
			(branch->row.flow == FLOW_BRANCH || branch->row.flow == FLOW_JUMP) &&
			branch->row.distance < 0;
		const struct listed_instruction *target =
			goes_back ? listing_instruction_at(listing, branch->row.address +
									    branch->row.distance)
				  : NULL;
		if (!target || target > branch)
			continue;
		struct loop loop = { .first = target - all, .last = branch - all };
		bool repeats = false;
		TRY(can_repeat(listing, &loop, &repeats));
		if (repeats)
			TRY(vec_push(&listing->loops, loop));
	}
	vec_sort(&listing->loops, compare_loops);

	/* Branches to one head are one loop. */
	size_t kept = 0;
	VEC_FOR(loop, &listing->loops) {
		if (kept && listing->loops.items[kept - 1].first == loop->first)
			continue;
		for (size_t i = 0; i < kept; i++)
			if (listing->loops.items[i].last >= loop->first)
				loop->depth = MAX(loop->depth, listing->loops.items[i].depth + 1);
		for (size_t i = loop->first; i <= loop->last; i++)
			loop->self_ns += all[i].self_ns;
		listing->loops.items[kept++] = *loop;
	}
	listing->loops.count = kept;
	return NULL;
}

struct err *listing_make(const struct summary *summary, uint32_t routine, struct listing *listing)
{
	struct model *model = summary->model;
	*listing = (struct listing){ .model = model,
				     .routine = routine,
				     .events = &summary->events,
				     .lead = summary->counts.lead,
				     .all_cpu_ns = summary_weights(summary)->all_cpu_ns,
				     .samples = summary_weights(summary)->samples };
	VEC_FOR(row, summary_functions(summary)) {
		if (row->routine != routine)
			continue;
		listing->self_ns = row->self_ns;
		listing->total_ns = row->total_ns;
		listing->gpu_ns = row->gpu_ns;
	}

	uint32_t count = model_count(model, TABLE_FRAMES);
	AUTO(mem_release) struct cost *frames = mem_alloc(count + 1, sizeof(*frames));
	AUTO(mem_release) bool *is_wanted = mem_alloc(count + 1, sizeof(bool));
	AUTO(mem_release)
	bool *is_host = mem_alloc(model_count(model, TABLE_FUNCTIONS) + 1, sizeof(bool));
	if (!frames || !is_wanted || !is_host)
		return err_no_memory();
	for (uint32_t id = 1; id <= count; id++)
		is_host[model_places(model, id).items[0].function] |=
			find_place(model, id, routine) != NULL;
	for (uint32_t id = 1; id <= count; id++)
		is_wanted[id] = is_host[model_places(model, id).items[0].function];

	TRY(sum_frames(summary, is_wanted, frames));
	TRY(sum_lines(listing, frames));
	listing->body = listing->body ? listing->body : routine;
	TRY(load_instructions(listing));
	charge_instructions(listing, frames);
	TRY(find_loops(listing));
	TRY(listing_load_events(listing, summary));
	return listing_load_source(listing);
}

void listing_deinit(struct listing *listing)
{
	vec_deinit(&listing->lines);
	vec_deinit(&listing->instructions);
	vec_deinit(&listing->loops);
	map_deinit(&listing->texts);
	arena_deinit(&listing->arena);
}

const struct listed_instruction *listing_culprit(const struct listing *listing, size_t position)
{
	static const char *const slow[] = { "div",    "sqrt",  "lock ", "xchg",	 "fence",
					    "gather", "pause", "rdtsc", "cpuid", "syscall" };
	const struct listed_instruction *hot = &listing->instructions.items[position];
	if (listing->lead || position == 0 || hot->follows_gap ||
	    hot->self_ns <= listing->body_ns / 20 || hot->self_ns <= hot[-1].self_ns)
		return NULL;
	for (size_t i = 0; i < COUNT_OF(slow); i++)
		if (strstr(model_text(listing->model, hot[-1].row.mnemonic), slow[i]))
			return hot - 1;
	return NULL;
}

const struct loop *listing_hot_loop(const struct listing *listing)
{
	const struct loop *hottest = NULL, *end = listing->loops.items + listing->loops.count;
	VEC_FOR(loop, &listing->loops) {
		bool holds_another = false;
		for (const struct loop *other = loop + 1; other < end && other->first <= loop->last;
		     other++)
			holds_another |=
				other->last <= loop->last && other->self_ns > loop->self_ns / 10;
		if (!holds_another && loop->self_ns > (hottest ? hottest->self_ns : 0))
			hottest = loop;
	}
	return hottest;
}
