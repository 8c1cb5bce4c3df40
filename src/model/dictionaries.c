/* Joins the dictionaries of all segments, so that equal rows get one id. */
#include "base/mem.h"
#include "model/load.h"

static struct err *find_segment(struct model *model, const struct reader *reader, uint32_t number,
				struct segment **segment_out)
{
	uint64_t key = map_key_pair(reader - model->readers, number);
	*segment_out = map_get_pointer(&model->segments, key);
	if (*segment_out)
		return NULL;
	*segment_out = arena_alloc(&model->arena, 1, sizeof(**segment_out));
	return *segment_out ? map_put_pointer(&model->segments, key, *segment_out)
			    : err_no_memory();
}

/* Applies the first source map whose OLD is whole folders at the start of the path. */
static struct err *rename_file(struct model *model, int64_t *file)
{
	uint32_t renamed = map_get(&model->renamed_files, *file);
	const char *path = model_text(model, *file);
	for (const char *const *map = model->source_maps; !renamed && *map; map++) {
		size_t length = strcspn(*map, "=");
		const char *new_prefix = *map + length + 1;
		while (length && (*map)[length - 1] == '/')
			length--;
		if (strncmp(path, *map, length) != 0 || (path[length] && path[length] != '/'))
			continue;
		bool has_slash = *new_prefix && new_prefix[strlen(new_prefix) - 1] == '/';
		const char *rest = path + length + (path[length] && (has_slash || !*new_prefix));
		AUTO(mem_release) char *text = mem_printf("%s%s", new_prefix, rest);
		if (!text)
			return err_no_memory();
		TRY(pool_intern(&model->dictionaries[TABLE_STRINGS], text, strlen(text), &renamed));
	}
	TRY(map_put(&model->renamed_files, *file, renamed ? renamed : *file));
	*file = renamed ? renamed : *file;
	return NULL;
}

static struct err *translate(struct model *model, const struct segment *segment, enum table table,
			     int64_t *cells, size_t count)
{
	const struct table_schema *schema = schema_of(table);
	for (unsigned column = 0; column < schema->column_count; column++) {
		enum table target = schema->columns[column].refers_to;
		if (!target)
			continue;
		bool renames =
			model->source_maps && strcmp(schema->columns[column].name, "file") == 0;
		const uint32_t *ids = segment->ids[target].items;
		size_t id_count = segment->ids[target].count, stride = schema->column_count;
		for (size_t at = column; at < count; at += stride) {
			if (!cells[at])
				continue;
			if ((uint64_t)cells[at] > id_count)
				return err_new(ERR_MALFORMED, "%s refer to missing %s",
					       schema->name, schema_of(target)->name);
			cells[at] = ids[cells[at] - 1];
			if (renames)
				TRY(rename_file(model, &cells[at]));
		}
	}
	return NULL;
}

/* Every recorder numbers its spans from 1. Moved apart by this much, they still fit a double. */
static void separate_spans(uint64_t part, enum table table, struct cells *cells)
{
	static const struct {
		enum table table;
		size_t offset_bytes;
	} ids[] = {
		{ TABLE_SPANS, offsetof(struct span_row, id) },
		{ TABLE_LINKS, offsetof(struct link_row, from) },
		{ TABLE_LINKS, offsetof(struct link_row, to) },
		{ TABLE_OPERATIONS, offsetof(struct operation_row, span) },
		{ TABLE_OPERATIONS, offsetof(struct operation_row, begin_span) },
	};
	size_t columns = schema_of(table)->column_count;
	for (size_t i = 0; part && i < COUNT_OF(ids); i++)
		for (size_t at = ids[i].offset_bytes / sizeof(int64_t);
		     ids[i].table == table && at < cells->count; at += columns)
			if (cells->items[at])
				cells->items[at] = (int64_t)(cells->items[at] + (part << 36));
}

struct err *load_ids(struct model *model, const struct model_chunk *chunk, enum table table,
		     struct cells *cells)
{
	separate_spans(chunk->chunk->part, table, cells);
	size_t tile = (size_t)BLOCK_TILE_ROWS * schema_of(table)->column_count;
	for (size_t at = 0; at < cells->count; at += tile)
		TRY(reader_damaged(chunk->chunk,
				   translate(model, chunk->segment, table, cells->items + at,
					     MIN(tile, cells->count - at))));
	return NULL;
}

static struct err *join(struct model *model, struct segment *segment, enum table table,
			struct cells *cells, struct cursor texts)
{
	size_t columns = MAX(schema_of(table)->column_count, 1);
	for (size_t at = 0; at < cells->count; at += columns) {
		const void *item = cells->items + at;
		size_t size_bytes = columns * sizeof(*cells->items);
		if (table == TABLE_STRINGS) {
			size_bytes = cells->items[at];
			if (!(item = cursor_take(&texts, size_bytes)))
				return err_new(ERR_MALFORMED, "a text runs past its chunk");
		} else {
			TRY(translate(model, segment, table, cells->items + at, columns));
		}
		uint32_t id = 0;
		TRY(pool_intern(&model->dictionaries[table], item, size_bytes, &id));
		TRY(vec_push(&segment->ids[table], id));
	}
	return NULL;
}

struct err *load_dictionaries(struct model *model, struct reader *reader)
{
	AUTO(vec_deinit) struct cells cells = { 0 };
	VEC_FOR(chunk, &reader->chunks) {
		struct segment *segment = NULL;
		TRY(find_segment(model, reader, chunk->header.segment, &segment));
		segment->part = chunk->part;
		if (!schema_of(chunk->header.table)->is_dictionary) {
			TRY(vec_push(&model->chunks, (struct model_chunk){ .reader = reader,
									   .chunk = chunk,
									   .segment = segment }));
			continue;
		}
		struct cursor texts;
		TRY(reader_load(reader, chunk, &cells, &texts));
		TRY(reader_damaged(chunk,
				   join(model, segment, chunk->header.table, &cells, texts)));
	}
	return NULL;
}

void unload_dictionaries(struct model *model)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&model->segments, &position));)
		for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
			vec_deinit(&((struct segment *)entry->value)->ids[table]);
	for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
		pool_deinit(&model->dictionaries[table]);
	map_deinit(&model->segments);
	map_deinit(&model->renamed_files);
}

const void *model_row(const struct model *model, enum table table, int64_t id)
{
	static const int64_t zeroes[SCHEMA_MAX_COLUMNS];
	return id ? pool_get(&model->dictionaries[table], id) : zeroes;
}

int64_t model_find_text(const struct model *model, const char *text)
{
	return pool_find(&model->dictionaries[TABLE_STRINGS], text, strlen(text));
}

const struct attribute_row *model_attribute(const struct model *model, int64_t attributes,
					    const char *key)
{
	while (attributes) {
		const struct attribute_row *row = model_row(model, TABLE_ATTRIBUTES, attributes);
		if (strcmp(model_text(model, row->key), key) == 0)
			return row;
		attributes = row->previous;
	}
	return NULL;
}
