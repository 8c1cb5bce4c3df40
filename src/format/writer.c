#include "format/writer.h"

#include <string.h>

#include "base/mem.h"
#include "base/pool.h"
#include "format/fold.h"
#include "format/packer.h"

/* Small enough that decoding one chunk to answer a question takes about a millisecond. */
enum { ROWS_PER_CHUNK = 16384, TEXT_BYTES_PER_CHUNK = 1 << 20 };

struct table_state {
	unsigned columns;
	uint64_t references;   /* a bit for each column that holds ids */
	struct cells pending;  /* of a log */
	struct packer aside;   /* for its full chunks, if the writer `packs_aside` */
	struct pool current;   /* of a dictionary */
	uint32_t written;      /* rows of `current` that are in the file */
	struct pool previous;  /* the segment before */
	VEC(uint32_t) carried; /* by number in `previous`: the number in `current`, or 0 */
};

/* An id is a generation in its high half and a number within that segment in its low half. */
struct writer {
	struct sink *sink;
	uint32_t segment, generation;
	size_t segment_limit_bytes;
	int64_t expired_ids;
	bool (*drops)(void *context, enum table table, const void *row);
	void *drops_context;
	struct table_state tables[TABLE_COUNT];
	struct packer packer;
	struct cells cells;
	struct bytes text;
	bool folds, packs_aside, ends_segment_soon;
	struct fold fold;
};

static bool check(struct writer *writer, struct err *err)
{
	if (err)
		sink_fail(writer->sink, err);
	return !err;
}

static struct chunk_place place_of(const struct writer *writer, enum table table)
{
	return (struct chunk_place){ writer->sink, table, writer->segment };
}

/* Texts go as a column of lengths, with their bytes in the block's tail. */
static struct err *write_dictionary_chunk(struct writer *writer, enum table table)
{
	struct table_state *state = &writer->tables[table];
	unsigned columns = schema_of(table)->column_count;
	uint32_t end = MIN(pool_count(&state->current), state->written + ROWS_PER_CHUNK);
	writer->cells.count = writer->text.count = 0;
	while (state->written < end && writer->text.count < TEXT_BYTES_PER_CHUNK) {
		const void *item = pool_get(&state->current, ++state->written);
		size_t size = pool_size_bytes(&state->current, state->written);
		if (table == TABLE_STRINGS) {
			TRY(vec_push(&writer->cells, size));
			TRY(vec_append(&writer->text, item, size));
		} else {
			TRY(vec_append(&writer->cells, item, columns));
		}
	}
	columns = MAX(columns, 1);
	struct block data = { writer->cells.items, writer->cells.count / columns, columns,
			      writer->text.items, writer->text.count };
	return packer_write_dictionary(&writer->packer, place_of(writer, table), &data);
}

static struct err *write_dictionaries(struct writer *writer)
{
	for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
		while (writer->tables[table].written < pool_count(&writer->tables[table].current))
			TRY(write_dictionary_chunk(writer, table));
	return NULL;
}

static struct err *write_log(struct writer *writer, enum table table, bool is_aside)
{
	struct table_state *state = &writer->tables[table];
	TRY(write_dictionaries(writer));
	if (!is_aside)
		return packer_write_log(&writer->packer, place_of(writer, table), &state->pending);
	packer_start_log(&state->aside, place_of(writer, table), &state->pending);
	return NULL;
}

static uint32_t intern(struct writer *writer, enum table table, const void *item, size_t size_bytes)
{
	uint32_t number = 0;
	check(writer, pool_intern(&writer->tables[table].current, item, size_bytes, &number));
	return number;
}

static uint32_t carry(struct writer *writer, enum table table, uint32_t old);

/* NOLINTNEXTLINE(misc-no-recursion): a dictionary only refers to those before it. */
static uint32_t carry_row(struct writer *writer, enum table table, uint32_t old)
{
	struct table_state *state = &writer->tables[table];
	const struct table_schema *schema = schema_of(table);
	const void *item = pool_get(&state->previous, old);
	int64_t row[SCHEMA_MAX_COLUMNS];
	for (unsigned i = 0; i < schema->column_count; i++) {
		row[i] = ((const int64_t *)item)[i];
		enum table target = schema->columns[i].refers_to;
		if (target == table)
			row[i] = state->carried.items[row[i]];
		else if (target && row[i])
			row[i] = carry(writer, target, row[i]);
	}
	return intern(writer, table, table == TABLE_STRINGS ? item : row,
		      pool_size_bytes(&state->previous, old));
}

/* Copies a row of the previous segment, and what it refers to, into the current one. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static uint32_t carry(struct writer *writer, enum table table, uint32_t old)
{
	struct table_state *state = &writer->tables[table];
	const struct table_schema *schema = schema_of(table);
	if (state->carried.items[old])
		return state->carried.items[old];

	/* Stacks and attributes chain through their first column, too deeply to recurse. */
	bool is_chain = schema->column_count && schema->columns[0].refers_to == table;
	AUTO(vec_deinit) VEC(uint32_t) chain = { 0 };
	for (uint32_t at = old; at && !state->carried.items[at];) {
		if (!check(writer, vec_push(&chain, at)))
			return 0;
		at = is_chain ? *(const int64_t *)pool_get(&state->previous, at) : 0;
	}
	while (chain.count) {
		uint32_t at = chain.items[--chain.count];
		state->carried.items[at] = carry_row(writer, table, at);
	}
	return state->carried.items[old];
}

static void localise(struct writer *writer, enum table table, const int64_t *row, int64_t *row_out)
{
	const struct table_state *state = &writer->tables[table];
	memcpy(row_out, row, state->columns * sizeof(*row));
	for (uint64_t left = state->references; left; left &= left - 1) {
		unsigned i = __builtin_ctzll(left);
		uint32_t age = writer->generation - (uint32_t)(row[i] >> 32);
		if (age == 0 || !row[i]) {
			row_out[i] = (uint32_t)row[i];
		} else if (age == 1) {
			row_out[i] = carry(writer, schema_of(table)->columns[i].refers_to, row[i]);
		} else {
			row_out[i] = 0;
			writer->expired_ids++;
		}
	}
}

static int64_t id_of(const struct writer *writer, uint32_t number)
{
	return number ? (int64_t)writer->generation << 32 | number : 0;
}

static struct err *start_segment(struct writer *writer)
{
	for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
		struct table_state *state = &writer->tables[table];
		pool_deinit(&state->previous);
		state->previous = state->current;
		state->current = (struct pool){ 0 };
		state->written = state->carried.count = 0;
		TRY(vec_resize(&state->carried, pool_count(&state->previous) + 1));
	}
	sink_end_segment(writer->sink, writer->segment);
	writer->ends_segment_soon = false;
	writer->segment = sink_new_segment(writer->sink);
	writer->generation++;
	return NULL;
}

struct err *writer_new(struct sink *sink, struct writer **writer_out)
{
	struct writer *writer = mem_alloc(1, sizeof(*writer));
	if (!writer)
		return err_no_memory();
	writer->sink = sink;
	writer->segment = sink_new_segment(sink);
	writer->segment_limit_bytes = WRITER_SEGMENT_BYTES;
	for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
		struct table_state *state = &writer->tables[table];
		state->columns = schema_of(table)->column_count;
		for (unsigned i = 0; i < state->columns; i++)
			state->references |= (uint64_t) !!schema_of(table)->columns[i].refers_to
					     << i;
	}
	*writer_out = writer;
	return NULL;
}

static struct err *keep_row(struct writer *writer, enum table table, unsigned columns)
{
	struct cells *pending = &writer->tables[table].pending;
	pending->count += columns;
	bool is_full = pending->count >= (size_t)ROWS_PER_CHUNK * columns;
	return is_full ? write_log(writer, table, writer->packs_aside) : NULL;
}

/* Its rows hold numbers of the current segment. */
static struct err *end_period(struct writer *writer)
{
	for (size_t i = 0; i < writer->fold.sums.count; i++) {
		int64_t row[SCHEMA_MAX_COLUMNS];
		enum table table = fold_row(&writer->fold, i, row);
		unsigned columns = schema_of(table)->column_count;
		struct cells *pending = &writer->tables[table].pending;
		TRY(vec_reserve(pending, pending->count + columns));
		memcpy(pending->items + pending->count, row, columns * sizeof(*row));
		TRY(keep_row(writer, table, columns));
	}
	fold_clear(&writer->fold);
	return NULL;
}

void writer_fold(struct writer *writer)
{
	writer->folds = true;
}

void writer_keep_periods_short(struct writer *writer)
{
	writer->fold.stays_short = true;
}

void writer_end_segment_soon(struct writer *writer)
{
	writer->ends_segment_soon = true;
}

void writer_pack_aside(struct writer *writer)
{
	writer->packs_aside = true;
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	check(writer, end_period(writer));
	writer_flush(writer);
	for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
		struct table_state *state = &writer->tables[table];
		packer_deinit(&state->aside);
		vec_deinit(&state->pending);
		vec_deinit(&state->carried);
		pool_deinit(&state->current);
		pool_deinit(&state->previous);
	}
	sink_end_segment(writer->sink, writer->segment);
	fold_clear(&writer->fold);
	packer_deinit(&writer->packer);
	vec_deinit(&writer->cells);
	vec_deinit(&writer->text);
	mem_free(writer);
}

int64_t writer_text_bytes(struct writer *writer, const char *text, size_t size_bytes)
{
	if (!size_bytes || sink_failed(writer->sink))
		return 0;
	size_bytes = MIN(size_bytes, WRITER_MAX_TEXT_BYTES);
	return id_of(writer, intern(writer, TABLE_STRINGS, text, size_bytes));
}

int64_t writer_intern(struct writer *writer, enum table table, const void *row)
{
	if (sink_failed(writer->sink))
		return 0;
	const struct table_schema *schema = schema_of(table);
	int64_t local[SCHEMA_MAX_COLUMNS];
	localise(writer, table, row, local);
	return id_of(writer, intern(writer, table, local, schema->column_count * sizeof(*local)));
}

void writer_filter(struct writer *writer,
		   bool (*drops)(void *context, enum table table, const void *row), void *context)
{
	writer->drops = drops;
	writer->drops_context = context;
}

void writer_add(struct writer *writer, enum table table, const void *row)
{
	if (sink_failed(writer->sink))
		return;
	unsigned columns = writer->tables[table].columns;
	if (writer->drops && writer->drops(writer->drops_context, table, row))
		return;
	struct cells *pending = &writer->tables[table].pending;
	if (pending->count + columns > pending->capacity &&
	    !check(writer, vec_reserve(pending, pending->count + columns)))
		return;
	localise(writer, table, row, pending->items + pending->count);
	if (writer->folds && fold_takes(table))
		check(writer, fold_add(&writer->fold, table, pending->items + pending->count));
	else
		check(writer, keep_row(writer, table, columns));
}

static struct err *flush(struct writer *writer)
{
	size_t memory_bytes = 0;
	for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++)
		memory_bytes += pool_memory_bytes(&writer->tables[table].current);
	bool ends_segment = writer->ends_segment_soon || memory_bytes > writer->segment_limit_bytes;
	if (ends_segment || fold_is_due(&writer->fold))
		TRY(end_period(writer));
	for (enum table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
		packer_wait(&writer->tables[table].aside);
		if (writer->tables[table].pending.count)
			TRY(write_log(writer, table, false));
	}
	return ends_segment ? start_segment(writer) : NULL;
}

void writer_flush(struct writer *writer)
{
	writer_loss(writer, 0, "stacks or names of events",
		    "the events arrived long after they began", writer->expired_ids);
	writer->expired_ids = 0;
	if (!sink_failed(writer->sink))
		check(writer, flush(writer));
}

bool writer_is_current(const struct writer *writer, int64_t id)
{
	return id && id >> 32 == writer->generation;
}

int64_t writer_renew(struct writer *writer, enum table table, int64_t id)
{
	if (!id || sink_failed(writer->sink) || id >> 32 != writer->generation - 1)
		return writer_is_current(writer, id) ? id : 0;
	return id_of(writer, carry(writer, table, id));
}

struct stack_row writer_stack_row(struct writer *writer, int64_t stack)
{
	stack = writer_renew(writer, TABLE_STACKS, stack);
	if (!stack)
		return (struct stack_row){ 0 };
	const struct stack_row *row =
		pool_get(&writer->tables[TABLE_STACKS].current, (uint32_t)stack);
	return (struct stack_row){ id_of(writer, row->parent), id_of(writer, row->frame) };
}

void writer_read(const struct writer *writer, enum table table, int64_t id, void *row_out)
{
	const struct table_schema *schema = schema_of(table);
	const int64_t *row = writer_is_current(writer, id)
				     ? pool_get(&writer->tables[table].current, (uint32_t)id)
				     : NULL;
	for (unsigned i = 0; i < schema->column_count; i++)
		((int64_t *)row_out)[i] = !row				 ? 0
					  : schema->columns[i].refers_to ? id_of(writer, row[i])
									 : row[i];
}

void writer_limit_segment(struct writer *writer, size_t memory_bytes)
{
	writer->segment_limit_bytes = memory_bytes;
}
