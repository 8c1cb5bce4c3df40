#include "convert/otf2/location.h"

#include <xxhash.h>

#include "base/mem.h"
#include "convert/otf2/kinds.h"
#include "convert/trace.h"
#include "format/keys.h"
#include "format/mpi_keys.h"

#define MAX_MESSAGE_BYTES (UINT64_C(1) << 48)

enum { MAX_OPEN_OPERATIONS = 1 << 22 };

struct level {
	uint64_t region;
	struct code_name code;
	int64_t start_ns, stack;
	bool is_mpi;
};

/* A receive's size is known only at its end, so its call is written when its requests are done. */
struct call {
	const char *name, *class;
	int64_t start_ns, duration_ns, id, stack, bytes, peer;
	bool is_unfinished;
	size_t holders;
};

struct ending {
	struct operation_row row; /* without a track or name */
	const char *name;
};

struct request {
	struct call *call;
	struct ending begun; /* its kind is 0 while that is unknown */
};

static struct writer *writer_of(const struct location *location)
{
	return location->archive->import->writer;
}

static int64_t track_of(struct location *location, bool is_for_calls)
{
	struct writer *writer = writer_of(location);
	int64_t *track = is_for_calls ? &location->calls_track : &location->ranges_track;
	if (writer_is_current(writer, *track))
		return *track;
	struct track_row row = { is_for_calls ? TRACK_CALLS : TRACK_RANGES,
				 archive_process_row(location->archive, location->process),
				 archive_clock_row(location->archive, location->process, true),
				 location->tid,
				 .name = writer_text(writer, is_for_calls ? MPI_TRACK : NULL) };
	return *track = writer_intern(writer, TABLE_TRACKS, &row);
}

static void release_call(struct location *location, struct call *call)
{
	if (!call || --call->holders)
		return;
	struct writer *writer = writer_of(location);
	struct span_row span = { call->start_ns,
				 track_of(location, true),
				 call->duration_ns,
				 .kind = SPAN_MPI,
				 .name = writer_text(writer, call->name),
				 .stack = call->stack,
				 .id = call->id,
				 .bytes = call->bytes,
				 .peer = call->peer };
	span.attributes =
		writer_attribute_text(writer, 0, ATTRIBUTE_MPI_CLASS,
				      call->class ? call->class : kinds_class_of(call->name));
	if (call->is_unfinished)
		span.attributes =
			writer_attribute_number(writer, span.attributes, ATTRIBUTE_UNFINISHED, 1);
	writer_add(writer, TABLE_SPANS, &span);
	mem_free(call);
}

static void write_operation(struct location *location, const struct ending *ending)
{
	struct operation_row row = ending->row;
	row.track = track_of(location, true);
	row.name = writer_text(writer_of(location), ending->name);
	if (row.begin_span == row.span)
		row.begin_ns = row.begin_stack = row.begin_span = 0;
	writer_add(writer_of(location), TABLE_OPERATIONS, &row);
}

/* Ranks begin a communicator's collectives in one order. Blocking ones are never matched with
 * others. */
static struct err *number_collective(struct location *location, struct operation_row *row,
				     bool blocks)
{
	struct map *counts = &location->archive->collectives;
	uint64_t key = hash_u64(hash_u64(row->communicator) + location->process->number) + blocks;
	row->order = 2 * (int64_t)map_get(counts, key) + blocks;
	return map_add(counts, key, 1);
}

static struct err *end_call(struct location *location)
{
	struct call *call = location->call;
	struct otf2_process *process = location->process;
	call->duration_ns = location->now_ns - call->start_ns;
	if (!strcmp(call->name, "MPI_Init") || !strcmp(call->name, "MPI_Init_thread")) {
		process->has_init = true;
		process->init_ns = location->now_ns;
	} else if (!strcmp(call->name, "MPI_Finalize")) {
		process->has_finalize = true;
		process->finalize_ns = call->start_ns;
	}
	VEC_FOR(ending, &location->endings) {
		struct operation_row *row = &ending->row;
		row->time_ns = call->start_ns;
		row->duration_ns = call->duration_ns;
		row->stack = call->stack;
		row->span = call->id;
		bool is_collective = row->kind > OPERATION_RECEIVE;
		if (is_collective && row->begin_span != row->span) {
			TRY(vec_push(&location->late, *ending));
			continue;
		}
		if (is_collective)
			TRY(number_collective(location, row, true));
		if (!process->has_meeting && row->communicator == MPI_COMMUNICATOR_WORLD &&
		    (!strcmp(call->name, "MPI_Barrier") ||
		     (!strcmp(call->name, "MPI_Allreduce") && row->bytes))) {
			process->has_meeting = true;
			process->arrival_ns = call->start_ns;
			process->departure_ns = location->now_ns;
		}
		write_operation(location, ending);
	}
	location->endings.count = 0;
	release_call(location, TAKE(location->call));
	return NULL;
}

static struct err *stack_here(struct location *location, int64_t *stack_out)
{
	size_t known = location->levels.count;
	while (known &&
	       !writer_is_current(writer_of(location), location->levels.items[known - 1].stack))
		known--;
	int64_t stack = known ? location->levels.items[known - 1].stack : 0;
	for (; known < location->levels.count; known++) {
		TRY(named_push(location->names, &location->levels.items[known].code, &stack));
		location->levels.items[known].stack = stack;
	}
	*stack_out = stack;
	return NULL;
}

/* Readers tell calls apart by their stacks, so each kind of call gets a place in its region. */
static int64_t site_of(struct writer *writer, int64_t stack, const char *call)
{
	struct stack_row leaf = writer_stack_row(writer, stack);
	struct frame_row frame;
	writer_read(writer, TABLE_FRAMES, leaf.frame, &frame);
	frame.address = (uint32_t)XXH3_64bits(call, strlen(call));
	return writer_stack(writer, leaf.parent, writer_intern(writer, TABLE_FRAMES, &frame));
}

static struct err *enter(struct location *location, uint64_t id)
{
	struct archive *archive = location->archive;
	if (location->levels.count == TRACE_MAX_DEPTH)
		return err_new(ERR_UNSUPPORTED, "its regions are nested more than %d deep",
			       TRACE_MAX_DEPTH);
	const struct item *region = archive_find(archive, ITEM_REGION, id);
	struct level level = { id, { .name = "[unnamed]" }, .start_ns = location->now_ns };
	if (region && *archive_text(archive, region->values[0]))
		level.code = (struct code_name){
			archive_text(archive, region->values[0]),
			/* A region of MPI has the file "MPI", and no line. */
			.file = region->values[2] ? archive_text(archive, region->values[1]) : NULL,
			.form = NAME_SIGNATURE,
		};
	const char *name = level.code.name;
	level.is_mpi = !location->call && kinds_is_call(name);
	if (level.is_mpi) {
		if (!(location->call = mem_alloc(1, sizeof(*location->call))))
			return err_no_memory();
		*location->call = (struct call){ name, .start_ns = location->now_ns,
						 .id = ++archive->last_span_id, .holders = 1 };
		TRY(stack_here(location, &location->call->stack));
		location->call->stack = site_of(writer_of(location), location->call->stack, name);
		archive->has_mpi = true;
	}
	location->range_depth += !level.is_mpi;
	return vec_push(&location->levels, level);
}

static struct err *leave_innermost(struct location *location, bool is_unfinished)
{
	const struct level *level = &location->levels.items[--location->levels.count];
	struct writer *writer = writer_of(location);
	location->archive->import->events++;
	location->archive->unended += is_unfinished;
	if (level->is_mpi && location->call) {
		location->call->is_unfinished = is_unfinished;
		return end_call(location);
	}
	struct span_row span = { level->start_ns,
				 track_of(location, false),
				 location->now_ns - level->start_ns,
				 (int64_t)--location->range_depth,
				 SPAN_RANGE,
				 .name = named_text(writer, level->code.name, level->code.form) };
	if (is_unfinished)
		span.attributes = writer_attribute_number(writer, 0, ATTRIBUTE_UNFINISHED, 1);
	writer_add(writer, TABLE_SPANS, &span);
	return NULL;
}

static struct err *leave(struct location *location, uint64_t region)
{
	size_t depth = location->levels.count;
	while (depth && location->levels.items[depth - 1].region != region)
		depth--;
	location->archive->unpaired += !depth;
	while (depth && location->levels.count >= depth)
		TRY(leave_innermost(location, location->levels.count > depth));
	return NULL;
}

/* Times order the messages of a process's threads, which are read one after another. */
static struct request begin_here(struct location *location)
{
	struct call *call = location->call;
	location->last_order = MAX(location->last_order + 1, location->now_ns);
	return (struct request){ call,
				 { { .begin_ns = call->start_ns,
				     .begin_stack = call->stack,
				     .begin_span = call->id,
				     .order = location->last_order },
				   call->name } };
}

static void describe(struct location *location, const struct item *event, struct request *request)
{
	struct operation_row *row = &request->begun.row;
	struct otf2_comm comm;
	bool is_collective = event->kind == ITEM_COLLECTIVE;
	if (!archive_comm(location->archive, event->values[VALUE_COMM], location->process->rank,
			  event->values[VALUE_PEER], &comm) ||
	    (!is_collective && comm.peer == NO_MPI_RANK) ||
	    event->values[VALUE_BYTES] > MAX_MESSAGE_BYTES) {
		/* MPI_PROC_NULL is a small negative number. */
		location->archive->unplaced +=
			is_collective || (int32_t)event->values[VALUE_PEER] >= 0;
		return;
	}
	row->kind = kinds_operation_of(event);
	row->communicator = comm.number;
	bool has_peer = row->kind != OPERATION_ALL_TO_ALL && row->kind != OPERATION_PARTIAL;
	row->peer = has_peer ? comm.peer : NO_MPI_RANK;
	row->tag = is_collective ? comm.size : (int32_t)event->values[VALUE_TAG];
	row->bytes = (int64_t)event->values[VALUE_BYTES];
	request->call->bytes = MIN(request->call->bytes + row->bytes, (int64_t)MAX_MESSAGE_BYTES);
	request->call->peer = request->call->peer ? request->call->peer : row->peer + 1;
	request->call->class = is_collective ? MPI_CLASS_COLLECTIVE : MPI_CLASS_POINT;
}

static struct err *end_here(struct location *location, const struct request *request)
{
	if (!location->call->class)
		location->call->class = request->call->class;
	return request->begun.row.kind ? vec_push(&location->endings, request->begun) : NULL;
}

static void drop_request(struct location *location, uint64_t id)
{
	struct request *request = map_get_pointer(&location->requests, id);
	if (request)
		release_call(location, request->call);
	mem_free(request);
	map_remove(&location->requests, id);
}

/* A send without an end still sent its message. Of a receive, nothing is known. */
static void abandon(struct location *location, const struct request *request)
{
	struct ending begun = request->begun;
	begun.row.time_ns = begun.row.begin_ns;
	begun.row.stack = begun.row.begin_stack;
	if (begun.row.kind)
		write_operation(location, &begun);
	else
		location->archive->unplaced++;
}

static struct err *keep_request(struct location *location, uint64_t id,
				const struct request *request)
{
	const struct request *earlier = map_get_pointer(&location->requests, id);
	if (earlier)
		abandon(location, earlier);
	drop_request(location, id);
	AUTO(mem_release) struct request *kept = mem_alloc(1, sizeof(*kept));
	if (!kept)
		return err_no_memory();
	TRY(map_put_pointer(&location->requests, id, kept));
	*TAKE(kept) = *request;
	request->call->holders++;
	return NULL;
}

static struct err *take_operation(struct location *location, const struct item *event)
{
	if (location->requests.count + location->endings.count + location->late.count >
	    MAX_OPEN_OPERATIONS)
		return err_new(
			ERR_UNSUPPORTED,
			"a thread has more than %d open requests and non-blocking collectives",
			MAX_OPEN_OPERATIONS);
	uint64_t id = event->values[VALUE_REQUEST];
	bool begins = event->kind == ITEM_REQUEST || event->kind == ITEM_SEND;
	bool has_content = event->kind <= ITEM_COLLECTIVE;
	struct request *earlier =
		event->has_request && !begins ? map_get_pointer(&location->requests, id) : NULL;
	if (!location->call || (!earlier && !begins && !has_content)) {
		location->archive->unplaced += has_content;
		return NULL;
	}
	struct request request = earlier ? *earlier : begin_here(location);
	if (has_content)
		describe(location, event, &request);
	if (begins && event->has_request)
		return has_content && !request.begun.row.kind
			       ? NULL
			       : keep_request(location, id, &request);
	if (event->kind != ITEM_CANCELLED)
		TRY(end_here(location, &request));
	if (earlier)
		drop_request(location, id);
	return NULL;
}

static void renew_operation(struct writer *writer, struct operation_row *row)
{
	row->stack = writer_renew(writer, TABLE_STACKS, row->stack);
	row->begin_stack = writer_renew(writer, TABLE_STACKS, row->begin_stack);
}

/* Where a flush starts a segment, carries over the stacks that are still to be written. */
static void pace(struct location *location)
{
	struct writer *writer = writer_of(location);
	int64_t mark = track_of(location, false);
	import_pace(location->archive->import, writer, sizeof(struct item));
	if (writer_is_current(writer, mark))
		return;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&location->requests, &position));) {
		struct request *request = map_get_pointer(&location->requests, entry->key);
		renew_operation(writer, &request->begun.row);
		request->call->stack = request->begun.row.begin_stack;
	}
	VEC_FOR(ending, &location->endings)
		renew_operation(writer, &ending->row);
	VEC_FOR(ending, &location->late)
		renew_operation(writer, &ending->row);
	if (location->call)
		location->call->stack = writer_renew(writer, TABLE_STACKS, location->call->stack);
}

struct err *location_take(struct location *location, const struct item *event)
{
	struct otf2_process *process = location->process;
	int64_t time_ns = 0;
	if (!archive_time(location->archive, event->id, &time_ns) || time_ns < location->now_ns) {
		location->archive->disordered++;
		return NULL;
	}
	location->now_ns = time_ns;
	if (!location->tid) {
		location->tid = ++process->threads;
		process->start_ns = process->has_events ? process->start_ns : time_ns;
		process->has_events = true;
		int64_t *start_ns = &location->archive->start_ns;
		*start_ns = *start_ns ? MIN(*start_ns, time_ns) : time_ns;
	}
	process->end_ns = MAX(process->end_ns, time_ns);
	pace(location);
	if (event->kind == ITEM_ENTER)
		return enter(location, event->values[0]);
	if (event->kind == ITEM_LEAVE)
		return leave(location, event->values[0]);
	return event->kind == ITEM_INSTANT ? NULL : take_operation(location, event);
}

static int compare_endings(const void *left, const void *right)
{
	return COMPARE(((const struct ending *)left)->row.order,
		       ((const struct ending *)right)->row.order);
}

struct err *location_finish(struct location *location, const char *name)
{
	while (location->levels.count)
		TRY(leave_innermost(location, true));
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&location->requests, &position));)
		abandon(location, map_get_pointer(&location->requests, entry->key));
	vec_sort(&location->late, compare_endings);
	VEC_FOR(ending, &location->late) {
		TRY(number_collective(location, &ending->row, false));
		write_operation(location, ending);
	}
	struct writer *writer = writer_of(location);
	if (location->tid)
		writer_add(writer, TABLE_FACTS,
			   &(struct fact_row){
				   archive_process_row(location->archive, location->process),
				   location->tid, .key = writer_text(writer, FACT_NAME),
				   .text = writer_text(writer, name) });
	return NULL;
}

void location_deinit(struct location *location)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&location->requests, &position));) {
		struct request *request = map_get_pointer(&location->requests, entry->key);
		release_call(location, request->call);
		mem_free(request);
	}
	release_call(location, location->call);
	map_deinit(&location->requests);
	vec_deinit(&location->levels);
	vec_deinit(&location->endings);
	vec_deinit(&location->late);
}
