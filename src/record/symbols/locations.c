#include "record/symbols/locations.h"

/* The value in a module's `addresses`: its samples, its body's number, and a bit that keeps it from
 * being 0. */
enum { IS_KNOWN = 1, BODY_SHIFT = 1, SAMPLES_SHIFT = 32 };
#define ONE_SAMPLE (UINT64_C(1) << SAMPLES_SHIFT)

enum {
	ADDRESSES_BETWEEN_TRIMS = 128,
	/* Generated code has no end of addresses. Forgetting them only repeats some rows. */
	MAX_NAMELESS_ADDRESSES = 1 << 18,
};

int locations_compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct err *count_samples(struct lookups *lookups, struct body *body, uint64_t address,
				 uint64_t samples, bool are_first)
{
	body->samples += samples;
	if (are_first)
		TRY(vec_push(&body->unlisted, address));
	if (!body->is_queued)
		TRY(vec_push(&lookups->sampled_bodies, body));
	body->is_queued = true;
	return NULL;
}

struct err *locations_request(struct lookups *lookups, struct module *module, uint64_t address,
			      bool is_sampled)
{
	uint64_t known = map_get(&module->addresses, address);
	if (!known)
		TRY(vec_push(&module->pending, address));
	lookups->samples += is_sampled;
	module->samples += is_sampled;
	uint32_t body = (uint32_t)known >> BODY_SHIFT;
	if (body && is_sampled)
		TRY(count_samples(lookups, module->bodies.items[body - 1], address, 1,
				  known < ONE_SAMPLE));
	return map_put(&module->addresses, address,
		       (known | IS_KNOWN) + (is_sampled ? ONE_SAMPLE : 0));
}

static struct err *get_body(struct lookups *lookups, struct module *module,
			    const struct symbols_function *function, uint64_t *number_out)
{
	if ((*number_out = map_get(&module->body_numbers, function->address)))
		return NULL;
	struct body *body = arena_alloc(&lookups->arena, 1, sizeof(*body));
	if (!body)
		return err_no_memory();
	*body = (struct body){ .module = module,
			       .address = function->address,
			       .size_bytes = function->size_bytes,
			       .lacks_split_file = function->lacks_split_file };
	TRY(sources_find(&lookups->sources, module->image, function->file, &body->source));
	if (function->compiler)
		TRY(module_add_compiler(lookups, module, function->compiler,
					strlen(function->compiler)));
	TRY(vec_push(&module->bodies, body));
	*number_out = module->bodies.count;
	return map_put(&module->body_numbers, function->address, *number_out);
}

static struct err *write_location(struct lookups *lookups, struct module *module, int64_t module_id,
				  uint64_t address)
{
	struct writer *writer = lookups->writer;
	struct symbols_chain *chain = &lookups->chain;
	if (module->symbols)
		TRY(module_check(lookups, module, symbols_locate(module->symbols, address, chain)));
	struct frame_row frame = { .module = module_id, .address = (int64_t)address };
	struct location_row row = { .frame = writer_intern(writer, TABLE_FRAMES, &frame) };
	if (!module->symbols || !chain->count) {
		writer_add(writer, TABLE_LOCATIONS, &row);
		return NULL;
	}

	for (; (size_t)row.depth < chain->count; row.depth++) {
		const struct symbols_place *place = &chain->places[row.depth];
		row.function = module_function(lookups, module_id, &place->function);
		row.file = writer_text(writer, place->file);
		row.line = place->line;
		writer_add(writer, TABLE_LOCATIONS, &row);
		TRY(sources_want(&lookups->sources, module->image, place->file, place->line, 0));
	}

	uint64_t number, known = map_get(&module->addresses, address);
	TRY(get_body(lookups, module, &chain->places[0].function, &number));
	if (known >= ONE_SAMPLE)
		TRY(count_samples(lookups, module->bodies.items[number - 1], address,
				  known >> SAMPLES_SHIFT, true));
	return map_put(&module->addresses, address, known | number << BODY_SHIFT);
}

struct err *locations_write_some(struct lookups *lookups, struct module *module)
{
	int64_t module_id = image_module(module->image, lookups->writer);
	struct addresses *pending = &module->pending;
	size_t count = MIN(pending->count, (size_t)ADDRESSES_BETWEEN_TRIMS);
	for (size_t i = 0; i < count; i++)
		TRY(write_location(lookups, module, module_id, pending->items[--pending->count]));
	module_trim(lookups, module);

	if (module->state == MODULE_NAMELESS && module->addresses.count > MAX_NAMELESS_ADDRESSES)
		map_deinit(&module->addresses);
	return NULL;
}
