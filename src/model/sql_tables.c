/* Columns are only ever added at the end of a table. docs/sql.md describes them. */
#include "model/sql_tables.h"

#include "format/gpu_metrics.h"
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "format/region_keys.h"
#include "format/wait_keys.h"
#include "model/sql_messages.h"
#include "model/sql_waits.h"

/* A cell of a row. */
struct value {
	const char *text;
	int64_t number;
	bool is_number;
};

static struct value number(int64_t value)
{
	return (struct value){ .number = value, .is_number = true };
}

static struct value unless_zero(int64_t value)
{
	return (struct value){ .number = value, .is_number = value != 0 };
}

static struct value text(const struct model *model, int64_t id)
{
	return (struct value){ .text = id ? model_text(model, id) : NULL };
}

#define WORD(words, index)                                                                         \
	((struct value){ .text = (uint64_t)(index) < COUNT_OF(words) ? (words)[index] : NULL })

static struct value pid_of(const struct model *model, int64_t process)
{
	return unless_zero(model->processes.items[process].pid);
}

static struct value attribute(const struct model *model, const struct span_row *span,
			      const char *key)
{
	const struct attribute_row *row = model_attribute(model, span->attributes, key);
	if (!row)
		return (struct value){ 0 };
	return row->text ? text(model, row->text) : number(row->number);
}

static void give(sqlite3_context *result, struct value value)
{
	if (value.text)
		sqlite3_result_text(result, value.text, -1, SQLITE_STATIC);
	else if (value.is_number)
		sqlite3_result_int64(result, value.number);
}

/* Gives the cell that `column` names, out of all those of a row. */
#define GIVE(result, column, ...) give((result), (struct value[]){ __VA_ARGS__ }[column])

static const void *next_logged(struct sql_cursor *cursor)
{
	return scan_next(&cursor->scan);
}

static const void *next_span(struct sql_cursor *cursor)
{
	for (const struct span_row *span; (span = scan_next(&cursor->scan));)
		if ((uint64_t)span->kind < 32 && (cursor->table->span_kinds >> span->kind & 1))
			return span;
	return NULL;
}

static bool step(struct sql_cursor *cursor, size_t count)
{
	if (cursor->position > MIN(cursor->last_position, (int64_t)count))
		return false;
	cursor->position++;
	return true;
}

#define NEXT_ITEM(cursor, vec)                                                                     \
	(step((cursor), (vec)->count) ? &(vec)->items[(cursor)->position - 2] : NULL)

static const void *next_entry(struct sql_cursor *cursor)
{
	enum table table = cursor->table->source;
	if (!step(cursor, model_count(cursor->model, table)))
		return NULL;
	return model_row(cursor->model, table, cursor->position - 1);
}

static const void *next_process(struct sql_cursor *cursor)
{
	cursor->position = MAX(cursor->position, 2);
	return NEXT_ITEM(cursor, &cursor->model->processes);
}

static const void *next_thread(struct sql_cursor *cursor)
{
	return NEXT_ITEM(cursor, &cursor->model->threads);
}

static const void *next_chunk(struct sql_cursor *cursor)
{
	return NEXT_ITEM(cursor, &cursor->model->readers[0].chunks);
}

static struct places places_of(const struct sql_cursor *cursor)
{
	return model_places(cursor->model, model_stack(cursor->model, cursor->node)->frame);
}

static const void *next_frame(struct sql_cursor *cursor)
{
	if (cursor->depth++ >= cursor->last_depth)
		cursor->place = cursor->node = 0;
	if (cursor->place == 0) {
		cursor->node = model_stack(cursor->model, cursor->node)->parent;
		if (!cursor->node) {
			if (!step(cursor, model_count(cursor->model, TABLE_STACKS)))
				return NULL;
			cursor->node = cursor->position - 1;
			cursor->depth = 0;
		}
		cursor->place = places_of(cursor).count;
	}
	return &places_of(cursor).items[--cursor->place];
}

static void sample_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct sample_row *row = cursor->row;
	const struct track_row *track = model_track(cursor->model, row->track);
	GIVE(result, column, number(row->time_ns), pid_of(cursor->model, track->process),
	     number(track->tid), unless_zero(row->stack), number(row->weight_ns));
}

#define WORK_COLUMNS                                                                               \
	"name TEXT, start_ns INT, end_ns INT, launch_ns INT, pid INT, stream INT, stack_id INT, "  \
	"device INT, id INT, graph INT, graph_node INT, "
enum { WORK_COLUMN_COUNT = 11 };

static void work_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct span_row *row = cursor->row;
	const struct track_row *track = model_track(model, row->track);
	if (column >= WORK_COLUMN_COUNT - 2)
		give(result,
		     attribute(model, row, column % 2 ? ATTRIBUTE_GRAPH : ATTRIBUTE_GRAPH_NODE));
	else
		GIVE(result, column, text(model, row->name), number(row->time_ns),
		     number(row->time_ns + row->duration_ns), unless_zero(row->cause_ns),
		     pid_of(model, track->process), number(track->stream), unless_zero(row->stack),
		     { .number = track->device - 1, .is_number = track->device != 0 },
		     unless_zero(row->id));
}

static struct value shared_bytes(const struct model *model, const struct span_row *row)
{
	struct value sum = attribute(model, row, ATTRIBUTE_STATIC_SHARED);
	sum.number += attribute(model, row, ATTRIBUTE_DYNAMIC_SHARED).number;
	return sum.is_number ? sum : attribute(model, row, ATTRIBUTE_SHARED);
}

static void kernel_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	static const char *const keys[] = {
		ATTRIBUTE_GRID_X,    ATTRIBUTE_GRID_Y,	      ATTRIBUTE_GRID_Z,
		ATTRIBUTE_BLOCK_X,   ATTRIBUTE_BLOCK_Y,	      ATTRIBUTE_BLOCK_Z,
		ATTRIBUTE_REGISTERS, ATTRIBUTE_STATIC_SHARED, ATTRIBUTE_DYNAMIC_SHARED,
	};
	const struct model *model = cursor->model;
	const struct span_row *row = cursor->row;
	const struct function_row *function = model_function(model, row->function);
	int own = column - WORK_COLUMN_COUNT;
	if (own < 0)
		work_column(cursor, column, result);
	else if (own < (int)COUNT_OF(keys))
		give(result, attribute(model, row, keys[own]));
	else
		GIVE(result, own - COUNT_OF(keys),
		     unless_zero(attribute(model, row, ATTRIBUTE_LOCAL).number),
		     text(model, function->symbol ? function->symbol : row->name),
		     text(model, function->file), unless_zero(function->line),
		     shared_bytes(model, row),
		     number(attribute(model, row, ATTRIBUTE_REPLAYED).number));
}

/* Whether the host's side of a copy is pinned; NULL if it has none. */
static struct value pinned(const struct model *model, const struct span_row *row)
{
	struct value result = { 0 }, ends[] = { attribute(model, row, ATTRIBUTE_SOURCE),
						attribute(model, row, ATTRIBUTE_DESTINATION) };
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		if (ends[i].text && strcmp(ends[i].text, "pageable") == 0)
			return number(0);
		if (ends[i].text && strcmp(ends[i].text, "pinned") == 0)
			result = number(1);
	}
	return result;
}

static void copy_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	static const char *const keys[] = { ATTRIBUTE_DIRECTION,	  ATTRIBUTE_SOURCE,
					    ATTRIBUTE_DESTINATION,	  ATTRIBUTE_SOURCE_DEVICE,
					    ATTRIBUTE_DESTINATION_DEVICE, ATTRIBUTE_MEMORY };
	const struct span_row *row = cursor->row;
	int own = column - WORK_COLUMN_COUNT;
	if (own < 0)
		work_column(cursor, column, result);
	else if (own < 2)
		give(result, own == 0 ? number(row->bytes) : pinned(cursor->model, row));
	else
		give(result, attribute(cursor->model, row, keys[own - 2]));
}

static void call_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	static const char *const kinds[] = { [SPAN_CALL] = "call",
					     [SPAN_LAUNCH] = "launch",
					     [SPAN_TRANSFER] = "transfer",
					     [SPAN_ALLOCATION] = "allocation",
					     [SPAN_SYNC] = "sync" };
	const struct model *model = cursor->model;
	const struct span_row *row = cursor->row;
	const struct track_row *track = model_track(model, row->track);
	GIVE(result, column, text(model, row->name), WORD(kinds, row->kind), number(row->time_ns),
	     number(row->time_ns + row->duration_ns), pid_of(model, track->process),
	     number(track->tid), unless_zero(row->stack), unless_zero(row->id),
	     unless_zero(row->bytes), attribute(model, row, ATTRIBUTE_MEMORY),
	     text(model, track->name), attribute(model, row, ATTRIBUTE_NCCL_RANK),
	     attribute(model, row, ATTRIBUTE_NCCL_RANKS),
	     attribute(model, row, ATTRIBUTE_NCCL_PEER),
	     attribute(model, row, ATTRIBUTE_NCCL_TYPE));
}

static void region_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	static const char *const kinds[] = {
		[SPAN_REGION] = "region", [SPAN_SHARE] = "share", [SPAN_TASK] = "task"
	};
	const struct model *model = cursor->model;
	const struct span_row *row = cursor->row;
	const struct track_row *track = model_track(model, row->track);
	GIVE(result, column, text(model, row->name), WORD(kinds, row->kind), number(row->time_ns),
	     number(row->time_ns + row->duration_ns), pid_of(model, track->process),
	     number(track->tid), unless_zero(row->stack), unless_zero(row->id), number(row->depth),
	     attribute(model, row, ATTRIBUTE_THREADS), unless_zero(row->bytes),
	     unless_zero(row->cause_ns));
}

static void range_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct span_row *row = cursor->row;
	const struct track_row *track = model_track(model, row->track);
	GIVE(result, column, text(model, row->name), number(row->time_ns),
	     number(row->time_ns + row->duration_ns), pid_of(model, track->process),
	     unless_zero(track->tid), number(row->depth), text(model, track->name),
	     unless_zero(row->id));
}

static void wake_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct span_row *row = cursor->row;
	const struct track_row *track = model_track(cursor->model, row->track);
	GIVE(result, column, text(cursor->model, row->name), number(row->time_ns),
	     pid_of(cursor->model, track->process), number(track->tid), unless_zero(row->stack),
	     number(row->id));
}

static void function_call_column(const struct sql_cursor *cursor, int column,
				 sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct span_row *row = cursor->row;
	const struct track_row *track = model_track(model, row->track);
	GIVE(result, column, text(model, row->name), number(row->time_ns),
	     number(row->time_ns + row->duration_ns), pid_of(model, track->process),
	     number(track->tid), number(row->depth),
	     number(attribute(model, row, ATTRIBUTE_RECURSIVE).number),
	     number(attribute(model, row, ATTRIBUTE_UNFINISHED).number));
}

static void counter_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct counter_row *row = cursor->row;
	const struct track_row *track = model_track(model, row->track);
	GIVE(result, column, text(model, track->name), number(row->time_ns), number(row->value),
	     text(model, track->unit), pid_of(model, track->process),
	     { .number = track->device - 1, .is_number = track->device != 0 });
}

static void total_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct total_row *row = cursor->row;
	const struct track_row *track = model_track(model, row->track);
	GIVE(result, column, text(model, row->metric), text(model, row->subject),
	     number(row->value), number(row->time_ns), pid_of(model, track->process),
	     unless_zero(track->tid), unless_zero(row->stack));
}

/* Gives a replayed kernel's span once for each of its counters, whose attribute is in `node`. */
static const void *next_kernel_counter(struct sql_cursor *cursor)
{
	const struct model *model = cursor->model;
	for (const struct span_row *span = cursor->row;;) {
		const struct attribute_row *row = model_row(model, TABLE_ATTRIBUTES, cursor->node);
		cursor->node = row->previous;
		while (!cursor->node) {
			if (!(span = next_span(cursor)))
				return NULL;
			if (model_attribute(model, span->attributes, ATTRIBUTE_REPLAYED))
				cursor->node = span->attributes;
		}
		row = model_row(model, TABLE_ATTRIBUTES, cursor->node);
		if (strstr(model_text(model, row->key), "__"))
			return span;
	}
}

static void kernel_counter_column(const struct sql_cursor *cursor, int column,
				  sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct span_row *span = cursor->row;
	const struct attribute_row *row = model_row(model, TABLE_ATTRIBUTES, cursor->node);
	int64_t scale = gpu_metric_scale(model_text(model, row->key));
	if (column == 3 && scale != 1)
		sqlite3_result_double(result, (double)row->number / (double)scale);
	else
		GIVE(result, column, text(model, span->name), unless_zero(span->id),
		     text(model, row->key), number(row->number));
}

static void cost_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct cost_row *row = cursor->row;
	struct places places = model_places(model, row->frame);
	const struct place *inner = &places.items[places.count - 1];
	GIVE(result, column, text(model, model_function(model, places.items->function)->name),
	     number(model_frame(model, row->frame)->address), text(model, row->metric),
	     number(row->value), text(model, inner->file), unless_zero(inner->line),
	     text(model, places.count > 1 ? model_function(model, inner->function)->name : 0));
}

static void instruction_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct instruction_row *row = cursor->row;
	GIVE(result, column, text(model, model_function(model, row->function)->name),
	     number(row->address), text(model, row->mnemonic), text(model, row->operands),
	     text(model, row->file), unless_zero(row->line));
}

static void link_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct link_row *row = cursor->row;
	GIVE(result, column, { .text = link_kind_word(row->kind) }, number(row->from),
	     number(row->to), number(row->inferred));
}

static void frame_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct place *place = cursor->row;
	const struct frame_row *frame = model_frame(model, model_stack(model, cursor->node)->frame);
	const struct function_row *function = model_function(model, place->function);
	GIVE(result, column, number(cursor->position - 1), number(cursor->depth),
	     text(model, function->name), text(model, place->file), unless_zero(place->line),
	     text(model, model_module(model, function->module)->path), unless_zero(frame->address),
	     number(cursor->place > 0),
	     text(model, function->symbol ? function->symbol : function->name));
}

static void function_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct function_row *row = cursor->row;
	GIVE(result, column, text(model, row->name),
	     text(model, row->symbol ? row->symbol : row->name),
	     text(model, model_module(model, row->module)->path), text(model, row->file),
	     unless_zero(row->line), unless_zero(row->address), unless_zero(row->size_bytes),
	     number((row->flags & FUNCTION_UNOPTIMIZED) != 0), text(model, row->compiler));
}

static void process_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct process_info *row = cursor->row;
	GIVE(result, column, number(row->pid), unless_zero(row->parent_pid),
	     text(cursor->model, row->name), text(cursor->model, row->command),
	     number(row->start_ns), number(row->end_ns), number(row->exec_count),
	     number(row->outlived), text(cursor->model, row->host),
	     { .number = row->rank, .is_number = row->rank != NO_RANK });
}

static void thread_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct thread_info *row = cursor->row;
	GIVE(result, column, pid_of(cursor->model, row->process), number(row->tid),
	     text(cursor->model, row->name), number(row->start_ns), number(row->end_ns));
}

static void module_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct module_row *row = cursor->row;
	GIVE(result, column, text(cursor->model, row->path), text(cursor->model, row->build_id));
}

static void fact_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct fact_row *row = cursor->row;
	GIVE(result, column, pid_of(model, row->process), unless_zero(row->tid),
	     text(model, model_module(model, row->module)->path), text(model, row->key),
	     text(model, row->text), number(row->number));
}

static void note_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	static const char *const kinds[] = {
		[NOTE_NOT_MEASURED] = "not_measured", [NOTE_METHOD] = "method"
	};
	const struct model *model = cursor->model;
	const struct note_row *row = cursor->row;
	GIVE(result, column, WORD(kinds, row->kind), pid_of(model, row->process),
	     text(model, row->subject), text(model, row->reason), text(model, row->remedy));
}

static void loss_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct loss_row *row = cursor->row;
	GIVE(result, column, pid_of(cursor->model, row->process), text(cursor->model, row->what),
	     text(cursor->model, row->reason), number(row->count));
}

static void chunk_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct chunk *row = cursor->row;
	GIVE(result, column, { .text = schema_of(row->header.table)->name },
	     number(row->header.rows), number((int64_t)chunk_size_bytes(&row->header)),
	     number(row->header.segment), number((int64_t)row->file_offset));
}

static struct value rank_or_null(int64_t rank)
{
	return (struct value){ .number = rank, .is_number = rank >= 0 };
}

/* Folded polls get a row each, so that count(*) is exact. `depth` counts them. */
static const void *next_mpi_call(struct sql_cursor *cursor)
{
	const struct span_row *span = cursor->row;
	if (span && cursor->depth++ < MIN(span->repeats, UINT32_MAX))
		return span;
	cursor->depth = 0;
	return next_span(cursor);
}

static int64_t mpi_call_time(const struct span_row *span, int64_t index)
{
	int64_t count = MIN(MAX(span->repeats, 0), UINT32_MAX) + 1;
	return span->time_ns + (int64_t)((__int128)span->duration_ns * index / count);
}

static void mpi_call_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	const struct model *model = cursor->model;
	const struct span_row *row = cursor->row;
	const struct process_info *process = model_track_process(model, row->track);
	GIVE(result, column, rank_or_null(process->rank), text(model, row->name),
	     number(mpi_call_time(row, cursor->depth)),
	     number(mpi_call_time(row, cursor->depth + 1)), number(row->bytes),
	     unless_zero(row->stack), rank_or_null(MAX(row->peer, 0) - 1),
	     attribute(model, row, ATTRIBUTE_MPI_CLASS), number(process->pid),
	     number(model_track(model, row->track)->tid), number(row->id), number(row->repeats > 0),
	     number(!!model_attribute(model, row->attributes, ATTRIBUTE_UNFINISHED)));
}

static void operation_column(const struct sql_cursor *cursor, int column, sqlite3_context *result)
{
	static const char *const kinds[] = { NULL,	   "send",	 "receive", "all_to_all",
					     "one_to_all", "all_to_one", "partial", "put",
					     "get",	   "read",	 "write" };
	const struct model *model = cursor->model;
	const struct operation_row *row = cursor->row;
	bool is_message = row->kind <= OPERATION_RECEIVE;
	GIVE(result, column, rank_or_null(model_track_process(model, row->track)->rank),
	     text(model, row->name), WORD(kinds, row->kind), number(row->begin_ns),
	     { .number = row->time_ns + row->duration_ns, .is_number = row->span },
	     number(row->bytes), rank_or_null(row->peer),
	     { .number = row->tag, .is_number = is_message }, number(row->communicator),
	     unless_zero(row->order), number(row->begin_span), unless_zero(row->span));
}

#define COPY_COLUMNS                                                                               \
	WORK_COLUMNS "bytes INT, pinned INT, direction TEXT, source TEXT, destination TEXT, "      \
		     "source_device INT, destination_device INT, memory TEXT"
#define SPANS(kinds) .source = TABLE_SPANS, .span_kinds = (kinds)

const struct sql_table sql_tables[] = {
	{ "samples", "time_ns INT, pid INT, tid INT, stack_id INT, weight_ns INT", next_logged,
	  sample_column, .source = TABLE_SAMPLES },
	{ "kernels",
	  WORK_COLUMNS
	  "grid_x INT, grid_y INT, grid_z INT, block_x INT, block_y INT, block_z INT, "
	  "registers INT, static_shared_bytes INT, dynamic_shared_bytes INT, "
	  "local_bytes INT, symbol TEXT, file TEXT, line INT, shared_bytes INT, replayed INT",
	  next_span, kernel_column, SPANS(1 << SPAN_KERNEL) },
	{ "copies", COPY_COLUMNS, next_span, copy_column, SPANS(1 << SPAN_COPY) },
	{ "memsets", COPY_COLUMNS, next_span, copy_column, SPANS(1 << SPAN_MEMSET) },
	{ "migrations", COPY_COLUMNS, next_span, copy_column, SPANS(1 << SPAN_MIGRATION) },
	{ "calls",
	  "name TEXT, kind TEXT, start_ns INT, end_ns INT, pid INT, tid INT, stack_id INT, id INT, "
	  "bytes INT, memory TEXT, runtime TEXT, nccl_rank INT, nccl_ranks INT, nccl_peer INT, "
	  "nccl_type TEXT",
	  next_span, call_column, SPANS((2 << SPAN_SYNC) - (1 << SPAN_CALL)) },
	{ "ranges",
	  "name TEXT, start_ns INT, end_ns INT, pid INT, tid INT, depth INT, domain TEXT, id INT",
	  next_span, range_column, SPANS(1 << SPAN_RANGE) },
	{ "regions",
	  "name TEXT, kind TEXT, start_ns INT, end_ns INT, pid INT, tid INT, stack_id INT, id INT, "
	  "depth INT, threads INT, bytes INT, created_ns INT",
	  next_span, region_column, SPANS((2 << SPAN_TASK) - (1 << SPAN_REGION)) },
	{ "mpi_calls",
	  "rank INT, name TEXT, start_ns INT, end_ns INT, bytes INT, stack_id INT, peer INT, "
	  "class TEXT, pid INT, tid INT, id INT, folded INT, unfinished INT",
	  next_mpi_call, mpi_call_column, SPANS(1 << SPAN_MPI) },
	{ "mpi_operations",
	  "rank INT, name TEXT, kind TEXT, start_ns INT, end_ns INT, bytes INT, peer INT, tag INT, "
	  "communicator INT, sequence INT, start_call_id INT, end_call_id INT",
	  next_logged, operation_column, .source = TABLE_OPERATIONS },
	{ "waits", WAIT_COLUMNS, sql_next_wait, sql_wait_column, .source = TABLE_NONE },
	{ "wakes", "cause TEXT, time_ns INT, pid INT, tid INT, stack_id INT, id INT", next_span,
	  wake_column, SPANS(1 << SPAN_WAKE) },
	{ "function_calls",
	  "name TEXT, start_ns INT, end_ns INT, pid INT, tid INT, depth INT, recursive INT, "
	  "unfinished INT",
	  next_span, function_call_column, SPANS(1 << SPAN_FUNCTION) },
	{ "counters", "name TEXT, time_ns INT, value INT, unit TEXT, pid INT, device INT",
	  next_logged, counter_column, .source = TABLE_COUNTERS },
	{ "totals",
	  "metric TEXT, subject TEXT, value INT, time_ns INT, pid INT, tid INT, stack_id INT",
	  next_logged, total_column, .source = TABLE_TOTALS },
	{ "kernel_counters", "kernel TEXT, kernel_id INT, metric TEXT, value NUM",
	  next_kernel_counter, kernel_counter_column, SPANS(1 << SPAN_KERNEL) },
	{ "costs",
	  "function TEXT, address INT, metric TEXT, value INT, file TEXT, line INT, inlined TEXT",
	  next_logged, cost_column, .source = TABLE_COSTS },
	{ "instructions",
	  "function TEXT, address INT, mnemonic TEXT, operands TEXT, file TEXT, line INT",
	  next_logged, instruction_column, .source = TABLE_INSTRUCTIONS },
	{ "links", "kind TEXT, from_id INT, to_id INT, inferred INT", sql_next_link, link_column,
	  .source = TABLE_LINKS },
	{ "messages", MESSAGE_COLUMNS, sql_next_message, sql_message_column,
	  .source = TABLE_OPERATIONS },
	{ "frames",
	  "stack_id INT, depth INT, function TEXT, file TEXT, line INT, module TEXT, address INT, "
	  "inlined INT, symbol TEXT",
	  next_frame, frame_column, .is_keyed = true },
	{ "functions",
	  "name TEXT, symbol TEXT, module TEXT, file TEXT, line INT, address INT, size_bytes INT, "
	  "unoptimized INT, compiler TEXT",
	  next_entry, function_column, .source = TABLE_FUNCTIONS },
	{ "processes",
	  "pid INT, parent_pid INT, name TEXT, command TEXT, start_ns INT, end_ns INT, "
	  "exec_count INT, outlived INT, host TEXT, rank INT",
	  next_process, process_column, .source = TABLE_NONE },
	{ "threads", "pid INT, tid INT, name TEXT, start_ns INT, end_ns INT", next_thread,
	  thread_column, .source = TABLE_NONE },
	{ "modules", "path TEXT, build_id TEXT", next_entry, module_column,
	  .source = TABLE_MODULES },
	{ "facts", "pid INT, tid INT, module TEXT, key TEXT, text TEXT, number INT", next_logged,
	  fact_column, .source = TABLE_FACTS },
	{ "notes", "kind TEXT, pid INT, subject TEXT, reason TEXT, remedy TEXT", next_logged,
	  note_column, .source = TABLE_NOTES },
	{ "losses", "pid INT, what TEXT, reason TEXT, count INT", next_logged, loss_column,
	  .source = TABLE_LOSSES },
	{ "chunks", "table_name TEXT, rows INT, bytes INT, segment INT, file_offset INT",
	  next_chunk, chunk_column, .source = TABLE_NONE },
};

const size_t sql_table_count = COUNT_OF(sql_tables);
