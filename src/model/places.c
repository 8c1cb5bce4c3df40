/* Gives every frame its chain of functions and lines, and groups functions into routines. */
#include "base/io.h"
#include "base/mem.h"
#include "model/load.h"

static int compare_locations(const void *left, const void *right)
{
	const struct location_row *a = left, *b = right;
	if (a->frame != b->frame)
		return COMPARE(a->frame, b->frame);
	/* Of two answers at one depth, the first is kept: it should be one that found something. */
	return a->depth != b->depth ? COMPARE(a->depth, b->depth)
				    : COMPARE(b->function, a->function);
}

static struct err *add_unknown(struct model *model, int64_t module)
{
	const char *path = io_base_name(model_module_path(model, module));
	AUTO(mem_release) char *name = NULL;
	if (model_module(model, module)->kind == MODULE_ANONYMOUS)
		name = mem_strdup(path);
	else
		name = mem_printf("[unknown%s%s]", *path ? " in " : "", path);
	if (!name)
		return err_no_memory();

	uint32_t id = 0;
	TRY(model_add_text(model, name, &id));
	struct function_row function = { .name = id, .module = module, .flags = FUNCTION_UNNAMED };
	TRY(pool_intern(&model->dictionaries[TABLE_FUNCTIONS], &function, sizeof(function), &id));
	return vec_push(&model->places, (struct place){ .function = id });
}

struct locations {
	struct location_row *items; /* a vector */
	size_t count, capacity;
};

/* The parts of a job mostly say the same, so each row is kept once. */
static struct err *load_locations(struct model *model, struct locations *locations)
{
	AUTO(pool_deinit) struct pool seen = { 0 };
	AUTO(vec_deinit) struct cells cells = { 0 };
	VEC_FOR(chunk, &model->chunks) {
		if (chunk->chunk->header.table != TABLE_LOCATIONS)
			continue;
		struct cursor tail;
		TRY(reader_load(chunk->reader, chunk->chunk, &cells, &tail));
		TRY(load_ids(model, chunk, TABLE_LOCATIONS, &cells));
		const struct location_row *rows = (const struct location_row *)cells.items;
		for (size_t i = 0; i < chunk->chunk->header.rows; i++) {
			uint32_t number = 0;
			TRY(pool_intern(&seen, &rows[i], sizeof(*rows), &number));
			if (number > locations->count)
				TRY(vec_push(locations, rows[i]));
		}
	}
	return NULL;
}

static struct err *add_frames(struct model *model)
{
	AUTO(vec_deinit) struct locations locations = { 0 };
	TRY(load_locations(model, &locations));
	vec_sort(&locations, compare_locations);

	size_t next = 0, frames = model_count(model, TABLE_FRAMES);
	TRY(vec_resize(&model->first_place, frames + 2));
	TRY(vec_resize(&model->was_looked_up, frames + 1));
	for (size_t id = 0; id <= frames; id++) {
		size_t first = model->first_place.items[id] = model->places.count;
		for (; next < locations.count && locations.items[next].frame == (int64_t)id;
		     next++) {
			const struct location_row *row = &locations.items[next];
			model->was_looked_up.items[id] = true;
			if (row->function && row->depth == (int64_t)(model->places.count - first))
				TRY(vec_push(
					&model->places,
					(struct place){ row->function, row->file, row->line }));
		}
		if (model->places.count > first)
			continue;
		const struct frame_row *frame = model_frame(model, (int64_t)id);
		uint32_t file = model_function(model, frame->function)->file;
		if (frame->function)
			TRY(vec_push(&model->places,
				     (struct place){ frame->function, file, frame->line }));
		else
			TRY(add_unknown(model, frame->module));
	}
	model->first_place.items[frames + 1] = model->places.count;
	return NULL;
}

static struct err *group_routines(struct model *model)
{
	AUTO(pool_deinit) struct pool keys = { 0 };
	AUTO(vec_deinit) VEC(uint32_t) leaders = { 0 }; /* by key */
	size_t count = model_count(model, TABLE_FUNCTIONS);
	TRY(vec_resize(&model->routines, count + 1));
	TRY(vec_resize(&leaders, count + 1));
	for (uint32_t id = 1; id <= count; id++) {
		const struct function_row *function = model_function(model, id);
		int64_t key[] = { function->name, function->module, function->file,
				  function->line };
		uint32_t number = 0;
		TRY(pool_intern(&keys, key, sizeof(key), &number));
		model->routines.items[id] = number;
		/* A body of code knows more than an inlined copy. */
		uint32_t *leader = &leaders.items[number];
		if (!*leader || function->size_bytes > model_function(model, *leader)->size_bytes)
			*leader = id;
	}
	VEC_FOR(routine, &model->routines)
		*routine = leaders.items[*routine];
	return NULL;
}

struct err *load_places(struct model *model)
{
	TRY(add_frames(model));
	return group_routines(model);
}

struct places model_places(const struct model *model, int64_t frame)
{
	const uint32_t *first = &model->first_place.items[frame];
	return (struct places){ model->places.items + first[0], first[1] - first[0] };
}

struct err *model_add_text(struct model *model, const char *text, uint32_t *id_out)
{
	return pool_intern(&model->dictionaries[TABLE_STRINGS], text, strlen(text), id_out);
}

struct err *model_add_label(struct model *model, uint32_t name, int64_t *frame_out)
{
	uint32_t function = 0, frame = 0;
	struct function_row function_row = { .name = name, .flags = FUNCTION_MARKER };
	TRY(pool_intern(&model->dictionaries[TABLE_FUNCTIONS], &function_row, sizeof(function_row),
			&function));
	if (function == model->routines.count)
		TRY(vec_push(&model->routines, function));
	struct frame_row frame_row = { .function = function };
	TRY(pool_intern(&model->dictionaries[TABLE_FRAMES], &frame_row, sizeof(frame_row), &frame));
	if (frame == model->was_looked_up.count) {
		TRY(vec_push(&model->was_looked_up, true));
		TRY(vec_push(&model->places, (struct place){ .function = function }));
		TRY(vec_push(&model->first_place, model->places.count));
	}
	*frame_out = frame;
	return NULL;
}

struct err *model_add_stack(struct model *model, int64_t parent, int64_t frame, int64_t *stack_out)
{
	struct stack_row row = { parent, frame };
	uint32_t id = 0;
	TRY(pool_intern(&model->dictionaries[TABLE_STACKS], &row, sizeof(row), &id));
	*stack_out = id;
	return NULL;
}
