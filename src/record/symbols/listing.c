#include "record/symbols/listing.h"

#include "record/symbols/locations.h"
#include "symbols/extent.h"

enum {
	/* A function is among the hottest by its rank or by its share. */
	HOTTEST_RANKS = 5,
	HOTTEST_PERCENT = 5,
	/* Even then, a few samples do not pay for a huge function. */
	HOTTEST_FREE_BYTES = 4096,
	HOTTEST_BYTES_A_SAMPLE = 256,
	MAX_FUNCTION_BYTES = 1 << 20,

	WHOLE_FREE_ROWS = 1000,
	WHOLE_ROWS_A_SAMPLE = 4,
	WHOLE_MAX_ROWS = 1 << 19,
	WHOLE_MAX_ROWS_AT_EXIT = 8000,
	WHOLE_MIN_SAMPLES = 3,
	/* While the program runs, the budget is spent only on what is plainly hot. */
	EARLY_MIN_SAMPLES = 10,
	EARLY_MIN_PER_MILLE = 5,
	BYTES_AN_INSTRUCTION = 4,

	NEIGHBOURS_BEFORE = 2, /* more, as a sample tends to land after the slow instruction */
	NEIGHBOURS_AFTER = 1,
	NEIGHBOUR_FREE_ROWS = 200,
	NEIGHBOUR_ROWS_A_SAMPLE = 2,

	CONTEXT_LINES = 2,
	MAX_GAP_LINES = 12,
	BODIES_BETWEEN_TRIMS = 64,
	INSTRUCTIONS_A_BATCH = 128,
};

struct listing {
	struct lookups *lookups;
	struct body *body;
	struct module *module;
	struct symbols_function function;
	int64_t function_id;
	uint64_t rows;
	struct addresses starts; /* of the body's instructions */
	struct addresses lines;	 /* in the function's own file */
};

static enum flow flow_of(enum instruction_kind kind)
{
	static const enum flow flows[] = {
		[INSTRUCTION_PLAIN] = FLOW_NEXT,    [INSTRUCTION_BRANCH] = FLOW_BRANCH,
		[INSTRUCTION_JUMP] = FLOW_JUMP,	    [INSTRUCTION_CALL] = FLOW_CALL,
		[INSTRUCTION_RETURN] = FLOW_RETURN,
	};
	return flows[kind];
}

static struct err *write_instruction(struct listing *listing, uint64_t address,
				     const struct symbols_instruction *instruction, bool is_whole)
{
	struct module *module = listing->module;
	const struct instruction *decoded = &instruction->decoded;
	if (!decoded->size_bytes)
		return NULL;
	bool is_own_line = instruction->file && listing->function.file &&
			   !strcmp(instruction->file, listing->function.file);
	TRY(sources_want(&listing->lookups->sources, module->image, instruction->file,
			 instruction->line, is_whole && is_own_line ? CONTEXT_LINES : 0));
	if (is_whole && is_own_line)
		TRY(vec_push(&listing->lines, instruction->line));
	if (map_get(&module->listed, address))
		return NULL;

	struct writer *writer = listing->lookups->writer;
	bool has_distance = decoded->target && decoded->kind != INSTRUCTION_CALL;
	struct instruction_row row = {
		.function = listing->function_id,
		.address = (int64_t)address,
		.size_bytes = decoded->size_bytes,
		.mnemonic = writer_text(writer, decoded->mnemonic),
		.operands = writer_text(writer, decoded->operands),
		.flow = flow_of(decoded->kind),
		.distance = has_distance ? (int64_t)(decoded->target - address) : 0,
		.file = writer_text(writer, instruction->file),
		.line = instruction->line,
	};
	writer_add(writer, TABLE_INSTRUCTIONS, &row);
	listing->rows++;
	return map_put(&module->listed, address, 1);
}

static struct err *list_each(struct listing *listing, const uint64_t *addresses, size_t count,
			     bool is_whole)
{
	struct symbols_instruction batch[INSTRUCTIONS_A_BATCH];
	for (size_t done = 0; done < count; done += COUNT_OF(batch)) {
		size_t size = MIN(count - done, COUNT_OF(batch));
		TRY(symbols_decode(listing->module->symbols, addresses + done, size, batch));
		for (size_t i = 0; i < size; i++)
			TRY(write_instruction(listing, addresses[done + i], &batch[i], is_whole));
	}
	return NULL;
}

/* Lists those of the addresses that have no row yet, and leaves only them in the vector. */
static struct err *list_new(struct listing *listing, struct addresses *addresses)
{
	size_t count = 0;
	VEC_FOR(address, addresses)
		if (!map_get(&listing->module->listed, *address))
			addresses->items[count++] = *address;
	addresses->count = count;
	return list_each(listing, addresses->items, count, false);
}

/* The function's heading, and the short stretches between its lines that gave no code. */
static struct err *fill_source(struct listing *listing)
{
	struct sources *sources = &listing->lookups->sources;
	const struct image *image = listing->module->image;
	const char *file = listing->function.file;
	uint64_t previous = listing->function.line;
	TRY(sources_want(sources, image, file, previous, CONTEXT_LINES));
	vec_sort(&listing->lines, locations_compare_addresses);
	VEC_FOR(line, &listing->lines) {
		while (previous < *line && *line - previous <= MAX_GAP_LINES)
			TRY(sources_want(sources, image, file, ++previous, 0));
		previous = MAX(previous, *line);
	}
	return NULL;
}

static struct err *list_whole(struct listing *listing)
{
	struct body *body = listing->body;
	TRY(symbols_find_instructions(listing->module->symbols, body->address,
				      body->address + body->size_bytes, &listing->starts));
	TRY(list_each(listing, listing->starts.items, listing->starts.count, true));
	body->is_listed = true;
	listing->lookups->whole_rows += listing->rows;
	return fill_source(listing);
}

static struct err *list_with_neighbours(struct listing *listing)
{
	struct body *body = listing->body;
	const uint64_t longest_instruction_bytes = 16;
	uint64_t end = body->unlisted.items[body->unlisted.count - 1] +
		       (NEIGHBOURS_AFTER + 1) * longest_instruction_bytes;
	TRY(symbols_find_instructions(listing->module->symbols, body->address,
				      MIN(end, body->address + body->size_bytes),
				      &listing->starts));
	AUTO(vec_deinit) struct addresses chosen = { 0 };
	size_t next = 0;
	VEC_FOR(address, &body->unlisted) {
		size_t after = extent_rank(&listing->starts, *address);
		next = MAX(next, after - MIN(after, (size_t)NEIGHBOURS_BEFORE + 1));
		while (next < MIN(after + NEIGHBOURS_AFTER, listing->starts.count))
			TRY(vec_push(&chosen, listing->starts.items[next++]));
	}
	TRY(list_new(listing, &chosen));
	listing->lookups->neighbour_rows +=
		listing->rows - MIN(listing->rows, body->unlisted.count);
	return NULL;
}

static bool deserves_whole(const struct lookups *lookups, const struct body *body, size_t rank,
			   uint64_t row_limit)
{
	if (body->is_listed || body->size_bytes > MAX_FUNCTION_BYTES)
		return false;
	if (!lookups->is_finishing &&
	    (body->samples < EARLY_MIN_SAMPLES ||
	     body->samples * 1000 < lookups->samples * EARLY_MIN_PER_MILLE))
		return false;
	if ((rank < HOTTEST_RANKS || body->samples * 100 >= lookups->samples * HOTTEST_PERCENT) &&
	    body->size_bytes <= HOTTEST_FREE_BYTES + body->samples * HOTTEST_BYTES_A_SAMPLE)
		return true;
	return body->samples >= WHOLE_MIN_SAMPLES &&
	       lookups->whole_rows + body->size_bytes / BYTES_AN_INSTRUCTION <= row_limit;
}

static bool deserves_neighbours(const struct lookups *lookups, const struct body *body)
{
	return !body->is_listed && body->size_bytes <= MAX_FUNCTION_BYTES &&
	       lookups->neighbour_rows <
		       NEIGHBOUR_FREE_ROWS + lookups->samples * NEIGHBOUR_ROWS_A_SAMPLE;
}

static struct err *list_body(struct listing *listing, bool is_whole)
{
	struct lookups *lookups = listing->lookups;
	struct body *body = listing->body;
	TRY(symbols_locate(listing->module->symbols, body->address, &lookups->chain));
	/* In a damaged table, bodies can overlap. */
	if (!lookups->chain.count || lookups->chain.places[0].function.address != body->address)
		return NULL;
	listing->function = lookups->chain.places[0].function;
	listing->function_id = module_function(
		lookups, image_module(listing->module->image, lookups->writer), &listing->function);

	vec_sort(&body->unlisted, locations_compare_addresses);
	if (is_whole)
		TRY(list_whole(listing));
	else if (deserves_neighbours(lookups, body))
		TRY(list_with_neighbours(listing));
	/* Decoding from the start misses an instruction that follows data. */
	return list_new(listing, &body->unlisted);
}

static struct err *write_body(struct lookups *lookups, struct body *body, bool is_whole)
{
	struct module *module = body->module;
	TRY(module_open(lookups, module));
	if (!module->symbols)
		return NULL;
	struct listing listing = { .lookups = lookups, .body = body, .module = module };
	struct err *err = list_body(&listing, is_whole);
	vec_deinit(&listing.starts);
	vec_deinit(&listing.lines);
	return module_check(lookups, module, err);
}

static int compare_heat(const void *left, const void *right)
{
	const struct body *a = *(struct body *const *)left, *b = *(struct body *const *)right;
	return a->samples != b->samples ? COMPARE(b->samples, a->samples)
					: COMPARE(a->address, b->address);
}

/* The final ranks are over the whole run. */
static struct err *queue_all_sampled(struct lookups *lookups)
{
	VEC_FOR(module, &lookups->modules)
		VEC_FOR(body, &(*module)->bodies)
			if ((*body)->samples && !(*body)->is_queued) {
				TRY(vec_push(&lookups->sampled_bodies, *body));
				(*body)->is_queued = true;
			}
	return NULL;
}

struct err *listing_write(struct lookups *lookups)
{
	uint64_t row_limit = WHOLE_FREE_ROWS + lookups->samples * WHOLE_ROWS_A_SAMPLE;
	row_limit = MIN(row_limit, (uint64_t)WHOLE_MAX_ROWS);
	if (lookups->is_finishing) {
		row_limit = MIN(row_limit, lookups->whole_rows + WHOLE_MAX_ROWS_AT_EXIT);
		TRY(queue_all_sampled(lookups));
	}
	vec_sort(&lookups->sampled_bodies, compare_heat);

	/* A body whose module was closed for lack of memory waits, lest modules take turns. */
	for (size_t left = lookups->sampled_bodies.count; left;) {
		bool may_open = true;
		for (size_t rank = 0; rank < lookups->sampled_bodies.count; rank++) {
			struct body *body = lookups->sampled_bodies.items[rank];
			if (!body->is_queued)
				continue;
			bool is_whole = deserves_whole(lookups, body, rank, row_limit);
			if (is_whole || body->unlisted.count) {
				if (!body->module->symbols && body->module->state == MODULE_READY) {
					if (!may_open)
						continue;
					may_open = false;
				}
				TRY(write_body(lookups, body, is_whole));
			}
			if (--left % BODIES_BETWEEN_TRIMS == 0)
				module_trim(lookups, body->module);
			vec_deinit(&body->unlisted);
			body->is_queued = false;
		}
	}
	lookups->sampled_bodies.count = 0;
	return NULL;
}
