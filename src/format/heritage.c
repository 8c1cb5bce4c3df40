#include "format/heritage.h"

#include <string.h>

#include "base/pool.h"
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "format/writer.h"

enum { MAX_CHANNELS = 1 << 18, LAST_SYNCS = 2 };

/* A process, or one of its threads. */
struct task {
	int64_t birth_ns, exit_ns;
	uint64_t last_name; /* the position of that fact */
	int64_t rank;	    /* 1 + its rank in MPI_COMM_WORLD */
	bool is_needed;
};

struct heritage {
	struct past *past;
	struct writer *writer;

	/* The segment at hand. */
	struct pool texts;
	struct cells dictionaries[TABLE_COUNT], cells;

	struct pool task_keys;
	VEC(struct task) tasks;
	uint64_t facts, last_pause; /* positions among the old facts */

	struct pool written;
	struct map counters, losses; /* positions in these two, from 1 */
	VEC(struct counter_row) counter_rows;
	VEC(struct loss_row) loss_rows;
	VEC(struct clock_sync_row) syncs;
	struct pool channels;
	VEC(int64_t) surpluses;
	int64_t uncounted_messages;
};

typedef struct err *visit_row(struct heritage *heritage, enum table table, int64_t *row);

static bool describes_code(enum table table)
{
	return table == TABLE_LOCATIONS || table == TABLE_INSTRUCTIONS ||
	       table == TABLE_SOURCE_LINES || table == TABLE_COSTS;
}

bool past_keeps(const struct past *past, const struct chunk *chunk)
{
	enum table table = chunk->header.table;
	return (size_t)(chunk - past->reader.chunks.items) >= past->old_count ||
	       ((schema_of(table)->is_dictionary || describes_code(table)) &&
		map_get(&past->staying, chunk->header.segment));
}

static void heritage_deinit(struct heritage *heritage)
{
	writer_free(heritage->writer);
	for (size_t table = 0; table < TABLE_COUNT; table++)
		vec_deinit(&heritage->dictionaries[table]);
	struct pool *pools[] = { &heritage->texts, &heritage->task_keys, &heritage->written,
				 &heritage->channels };
	for (size_t i = 0; i < COUNT_OF(pools); i++)
		pool_deinit(pools[i]);
	void *vectors[] = { &heritage->cells,	  &heritage->tasks, &heritage->counter_rows,
			    &heritage->loss_rows, &heritage->syncs, &heritage->surpluses };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	map_deinit(&heritage->counters);
	map_deinit(&heritage->losses);
}

/* Like those of any file, ids are checked: here one that names nothing reads as 0. */
static const void *row_of(const struct heritage *heritage, enum table table, int64_t id)
{
	static const int64_t zeroes[SCHEMA_MAX_COLUMNS];
	if (table == TABLE_STRINGS)
		return id > 0 && id <= pool_count(&heritage->texts) ? pool_get(&heritage->texts, id)
								    : zeroes;
	const struct cells *cells = &heritage->dictionaries[table];
	size_t columns = schema_of(table)->column_count;
	return id > 0 && (size_t)id <= cells->count / columns ? cells->items + (id - 1) * columns
							      : zeroes;
}

static struct err *load_dictionary(struct heritage *heritage, const struct chunk *chunk)
{
	struct cells *cells = &heritage->cells;
	struct cursor texts;
	TRY(reader_load(&heritage->past->reader, chunk, cells, &texts));
	if (chunk->header.table != TABLE_STRINGS)
		return vec_append(&heritage->dictionaries[chunk->header.table], cells->items,
				  cells->count);
	VEC_FOR(size_bytes, cells) {
		struct cursor text = cursor_slice(&texts, *size_bytes);
		TRY(pool_intern(&heritage->texts, text.at, cursor_left(&text), &(uint32_t){ 0 }));
	}
	return NULL;
}

/* No row that is handed on refers to a stack or an attribute. */
static bool is_wanted(const struct past *past, const struct chunk *chunk, bool only_facts)
{
	enum table table = chunk->header.table;
	if (schema_of(table)->is_dictionary)
		return only_facts ? table <= TABLE_PROCESSES : table < TABLE_STACKS;
	if (past_keeps(past, chunk))
		return false;
	return only_facts ? table == TABLE_FACTS
			  : !table_holds_events(table) || table == TABLE_COUNTERS ||
				    table == TABLE_OPERATIONS;
}

static struct err *visit_chunk(struct heritage *heritage, const struct chunk *chunk,
			       visit_row *visit)
{
	struct cells *cells = &heritage->cells;
	enum table table = chunk->header.table;
	if (!schema_of(table)->is_dictionary) {
		TRY(reader_load(&heritage->past->reader, chunk, cells, &(struct cursor){ 0 }));
		for (size_t at = 0; at < cells->count; at += schema_of(table)->column_count)
			TRY(visit(heritage, table, cells->items + at));
		return NULL;
	}
	return load_dictionary(heritage, chunk);
}

static struct err *find_task(struct heritage *heritage, int64_t process, int64_t tid,
			     struct task **task_out)
{
	const struct process_row *row = row_of(heritage, TABLE_PROCESSES, process);
	int64_t key[] = { row->pid, row->start_ns, row->exec_count, tid };
	uint32_t number = 0;
	TRY(pool_intern(&heritage->task_keys, key, sizeof(key), &number));
	TRY(vec_resize(&heritage->tasks, pool_count(&heritage->task_keys)));
	*task_out = &heritage->tasks.items[number - 1];
	return NULL;
}

/* A reader lists every process of a segment's dictionary, so those keep their facts. */
static struct err *need_processes(struct heritage *heritage)
{
	size_t count = heritage->dictionaries[TABLE_PROCESSES].count /
		       schema_of(TABLE_PROCESSES)->column_count;
	for (size_t id = 1; id <= count; id++) {
		struct task *process = NULL;
		TRY(find_task(heritage, (int64_t)id, 0, &process));
		process->is_needed = true;
	}
	return NULL;
}

/* A writer's segments follow each other, so its rows come in their order. */
static struct err *visit_segments(struct heritage *heritage, bool only_facts, visit_row *visit)
{
	const struct past *past = heritage->past;
	const struct chunk *end = past->reader.chunks.items + past->reader.chunks.count;
	AUTO(map_deinit) struct map seen = { 0 };
	heritage->facts = 0;
	VEC_FOR(first, &past->reader.chunks) {
		uint32_t segment = first->header.segment;
		if (map_get(&seen, segment))
			continue;
		TRY(map_put(&seen, segment, 1));
		pool_deinit(&heritage->texts);
		for (size_t table = 0; table < TABLE_COUNT; table++)
			heritage->dictionaries[table].count = 0;
		bool has_rows = only_facts;
		for (const struct chunk *chunk = first; chunk < end && !has_rows; chunk++)
			has_rows = chunk->header.segment == segment &&
				   !schema_of(chunk->header.table)->is_dictionary &&
				   is_wanted(past, chunk, false);
		for (const struct chunk *chunk = first; chunk < end && has_rows; chunk++)
			if (chunk->header.segment == segment && is_wanted(past, chunk, only_facts))
				TRY(visit_chunk(heritage, chunk, visit));
		if (only_facts && map_get(&past->staying, segment))
			TRY(need_processes(heritage));
	}
	return NULL;
}

static bool is_key(const struct heritage *heritage, const struct fact_row *fact, const char *key)
{
	return strcmp(row_of(heritage, TABLE_STRINGS, fact->key), key) == 0;
}

static bool is_pause(const struct heritage *heritage, const struct fact_row *fact)
{
	return is_key(heritage, fact, FACT_PAUSE_NS) || is_key(heritage, fact, FACT_RESUME_NS);
}

static struct err *survey_fact(struct heritage *heritage, enum table table, int64_t *row)
{
	(void)table;
	const struct fact_row *fact = (const struct fact_row *)row;
	struct task *task = NULL;
	TRY(find_task(heritage, fact->process, fact->tid, &task));
	heritage->facts++;
	if (is_key(heritage, fact, FACT_NAME))
		task->last_name = heritage->facts;
	else if (is_key(heritage, fact, FACT_BIRTH_NS))
		task->birth_ns = MAX(task->birth_ns, fact->number);
	else if (is_key(heritage, fact, FACT_EXIT_NS))
		task->exit_ns = MAX(task->exit_ns, fact->number);
	else if (is_key(heritage, fact, FACT_MPI_RANK))
		task->rank = 1 + fact->number;
	else if (is_pause(heritage, fact))
		heritage->last_pause = heritage->facts;
	task->is_needed |=
		task->rank || is_key(heritage, fact, FACT_JOB_RANK) || is_pause(heritage, fact);
	return NULL;
}

static struct err *find_living(struct heritage *heritage, int64_t process, int64_t tid,
			       struct task **task_out)
{
	struct task *task = NULL;
	TRY(find_task(heritage, process, tid, &task));
	bool is_gone = !task->is_needed && task->exit_ns && task->exit_ns >= task->birth_ns &&
		       task->exit_ns < heritage->past->cut.forget_ns;
	*task_out = is_gone ? NULL : task;
	return NULL;
}

/* Gives a row of the segment at hand the writer's ids. */
/* NOLINTNEXTLINE(misc-no-recursion): these dictionaries only refer to those before them. */
static void translate(struct heritage *heritage, enum table table, int64_t *row)
{
	const struct table_schema *schema = schema_of(table);
	for (unsigned i = 0; i < schema->column_count; i++) {
		enum table target = schema->columns[i].refers_to;
		if (!target || !row[i])
			continue;
		const void *item = row_of(heritage, target, row[i]);
		if (target == TABLE_STRINGS) {
			row[i] = writer_text(heritage->writer, item);
			continue;
		}
		int64_t copy[SCHEMA_MAX_COLUMNS];
		memcpy(copy, item, schema_row_bytes(target));
		translate(heritage, target, copy);
		row[i] = writer_intern(heritage->writer, target, copy);
	}
}

static struct err *write_once(struct heritage *heritage, enum table table, int64_t *row)
{
	translate(heritage, table, row);
	int64_t key[1 + SCHEMA_MAX_COLUMNS] = { table };
	memcpy(key + 1, row, schema_row_bytes(table));
	uint32_t known = pool_count(&heritage->written), number = 0;
	TRY(pool_intern(&heritage->written, key, sizeof(*key) + schema_row_bytes(table), &number));
	if (number > known)
		writer_add(heritage->writer, table, row);
	return NULL;
}

/* The system reuses a thread's number, so only what is known of its last bearer is kept. */
static struct err *take_fact(struct heritage *heritage, struct fact_row *fact)
{
	heritage->facts++;
	struct task *task = NULL;
	TRY(find_living(heritage, fact->process, 0, &task));
	if (task && fact->tid)
		TRY(find_living(heritage, fact->process, fact->tid, &task));
	if (!task || is_key(heritage, fact, FACT_KEPT_FROM_NS) ||
	    is_key(heritage, fact, FACT_IDLE_NS) ||
	    (is_key(heritage, fact, FACT_NAME) && heritage->facts != task->last_name) ||
	    (is_pause(heritage, fact) && heritage->facts != heritage->last_pause) ||
	    ((is_key(heritage, fact, FACT_BIRTH_NS) || is_key(heritage, fact, FACT_EXIT_NS)) &&
	     fact->number < task->birth_ns))
		return NULL;
	return write_once(heritage, TABLE_FACTS, (int64_t *)fact);
}

static struct err *take_counter(struct heritage *heritage, struct counter_row *counter)
{
	const struct track_row *track = row_of(heritage, TABLE_TRACKS, counter->track);
	struct task *process = NULL;
	TRY(find_living(heritage, track->process, 0, &process));
	if (!process)
		return NULL;
	translate(heritage, TABLE_COUNTERS, (int64_t *)counter);
	size_t position = map_get(&heritage->counters, counter->track);
	if (!position) {
		TRY(vec_push(&heritage->counter_rows, *counter));
		return map_put(&heritage->counters, counter->track, heritage->counter_rows.count);
	}
	if (counter->time_ns >= heritage->counter_rows.items[position - 1].time_ns)
		heritage->counter_rows.items[position - 1] = *counter;
	return NULL;
}

static struct err *take_loss(struct heritage *heritage, struct loss_row *loss)
{
	loss->process = 0;
	translate(heritage, TABLE_LOSSES, (int64_t *)loss);
	uint64_t key = map_key_pair(loss->what, loss->reason);
	size_t position = map_get(&heritage->losses, key);
	if (position) {
		heritage->loss_rows.items[position - 1].count += loss->count;
		return NULL;
	}
	TRY(vec_push(&heritage->loss_rows, *loss));
	return map_put(&heritage->losses, key, heritage->loss_rows.count);
}

static struct err *take_surplus(struct heritage *heritage, const struct surplus_row *row)
{
	size_t key_bytes = offsetof(struct surplus_row, sends);
	uint32_t number = pool_find(&heritage->channels, row, key_bytes);
	if (!number && heritage->surpluses.count == MAX_CHANNELS) {
		heritage->uncounted_messages++;
		return NULL;
	}
	if (!number) {
		TRY(vec_push(&heritage->surpluses, 0));
		TRY(pool_intern(&heritage->channels, row, key_bytes, &number));
	}
	heritage->surpluses.items[number - 1] += row->sends;
	return NULL;
}

static struct err *take_operation(struct heritage *heritage, const struct operation_row *row)
{
	bool sends = row->kind == OPERATION_SEND;
	if (!sends && row->kind != OPERATION_RECEIVE)
		return NULL;
	const struct track_row *track = row_of(heritage, TABLE_TRACKS, row->track);
	struct task *process = NULL;
	TRY(find_task(heritage, track->process, 0, &process));
	int64_t rank = process->rank - 1;
	return take_surplus(heritage, &(struct surplus_row){
					      row->communicator, sends ? rank : row->peer,
					      sends ? row->peer : rank, row->tag, sends ? 1 : -1 });
}

/* Generated code is named after its samples, which are gone by now. */
static bool is_of_generated_code(const struct heritage *heritage, const struct location_row *row)
{
	const struct frame_row *frame = row_of(heritage, TABLE_FRAMES, row->frame);
	const struct module_row *module = row_of(heritage, TABLE_MODULES, frame->module);
	return module->kind == MODULE_ANONYMOUS;
}

static struct err *take_row(struct heritage *heritage, enum table table, int64_t *row)
{
	struct task *process = NULL;
	switch (table) {
	case TABLE_FACTS:
		return take_fact(heritage, (struct fact_row *)row);
	case TABLE_COUNTERS:
		return take_counter(heritage, (struct counter_row *)row);
	case TABLE_LOSSES:
		return take_loss(heritage, (struct loss_row *)row);
	case TABLE_OPERATIONS:
		return take_operation(heritage, (const struct operation_row *)row);
	case TABLE_SURPLUSES:
		return take_surplus(heritage, (const struct surplus_row *)row);
	case TABLE_CLOCK_SYNCS:
		translate(heritage, table, row);
		return vec_append(&heritage->syncs, row, 1);
	case TABLE_NOTES:
		TRY(find_living(heritage, ((struct note_row *)row)->process, 0, &process));
		return process ? write_once(heritage, table, row) : NULL;
	case TABLE_LOCATIONS:
		return is_of_generated_code(heritage, (const struct location_row *)row)
			       ? NULL
			       : write_once(heritage, table, row);
	default:
		translate(heritage, table, row);
		writer_add(heritage->writer, table, row);
		return NULL;
	}
}

static int compare_syncs(const void *left, const void *right)
{
	const struct clock_sync_row *a = left, *b = right;
	return a->clock != b->clock ? COMPARE(a->clock, b->clock) : COMPARE(a->time_ns, b->time_ns);
}

/* A clock's first sync places the start of the run, and its last ones what follows the cut. */
static void write_syncs(struct heritage *heritage)
{
	vec_sort(&heritage->syncs, compare_syncs);
	const struct clock_sync_row *syncs = heritage->syncs.items;
	for (size_t i = 0; i < heritage->syncs.count; i++)
		if (!i || syncs[i - 1].clock != syncs[i].clock ||
		    i + LAST_SYNCS >= heritage->syncs.count ||
		    syncs[i + LAST_SYNCS].clock != syncs[i].clock)
			writer_add(heritage->writer, TABLE_CLOCK_SYNCS, &syncs[i]);
}

static void write_surpluses(struct heritage *heritage)
{
	for (size_t i = 0; i < heritage->surpluses.count; i++) {
		struct surplus_row row = { .sends = heritage->surpluses.items[i] };
		memcpy(&row, pool_get(&heritage->channels, i + 1),
		       offsetof(struct surplus_row, sends));
		if (row.sends)
			writer_add(heritage->writer, TABLE_SURPLUSES, &row);
	}
	writer_loss(heritage->writer, 0, "places of dropped MPI messages in their order",
		    "they had too many different tags and peers", heritage->uncounted_messages);
}

struct err *heritage_write(struct past *past, struct sink *draft)
{
	AUTO(heritage_deinit) struct heritage heritage = { .past = past };
	TRY(writer_new(draft, &heritage.writer));
	TRY(visit_segments(&heritage, true, survey_fact));
	TRY(visit_segments(&heritage, false, take_row));
	VEC_FOR(counter, &heritage.counter_rows)
		writer_add(heritage.writer, TABLE_COUNTERS, counter);
	VEC_FOR(loss, &heritage.loss_rows)
		writer_add(heritage.writer, TABLE_LOSSES, loss);
	write_syncs(&heritage);
	write_surpluses(&heritage);
	writer_fact(heritage.writer, 0, FACT_KEPT_FROM_NS, NULL, past->cut.time_ns);
	return NULL;
}
