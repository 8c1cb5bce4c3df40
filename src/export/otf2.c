/* An OTF2 archive, with a location for each lane. `path` is its anchor file, NAME.otf2. */
#include "export/otf2.h"

#include <strings.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/mpi_keys.h"
#include "format/region_keys.h"

/* The list of all ranks must fit in one chunk. */
enum { DEFINITION_BYTES_A_RANK = 10 };

static void otf2_deinit(struct otf2 *otf2)
{
	if (otf2->archive)
		OTF2_Archive_Close(otf2->archive);
	if (otf2->list)
		OTF2_AttributeList_Delete(otf2->list);
	OTF2_Error_RegisterCallback(NULL, NULL);
	vec_deinit(&otf2->locations);
	vec_deinit(&otf2->counters);
	pool_deinit(&otf2->strings);
	pool_deinit(&otf2->regions);
	pool_deinit(&otf2->attributes);
	pool_deinit(&otf2->communicators);
	pool_deinit(&otf2->members);
	calltree_deinit(&otf2->tree);
	err_free(otf2->err);
}

void otf2_check(struct otf2 *otf2, OTF2_ErrorCode code)
{
	if (code > OTF2_SUCCESS && !otf2->err)
		otf2->err = err_new(ERR_OS, "cannot write the export: %s",
				    OTF2_Error_GetDescription(code));
}

/* Some failed writes show only here. */
static OTF2_ErrorCode keep_error(void *otf2, const char *file, uint64_t line, const char *function,
				 OTF2_ErrorCode code, const char *format, va_list arguments)
{
	(void)file, (void)line, (void)function, (void)format, (void)arguments;
	otf2_check(otf2, code);
	return code;
}

uint32_t otf2_reference(struct otf2 *otf2, struct pool *pool, const void *item, size_t size_bytes)
{
	uint32_t number = 1;
	err_keep_first(&otf2->err, pool_intern(pool, item, size_bytes, &number));
	return number - 1;
}

static OTF2_FlushType always_flush(void *context, OTF2_FileType type, OTF2_LocationRef location,
				   void *writer, bool is_final)
{
	(void)context, (void)type, (void)location, (void)writer, (void)is_final;
	return OTF2_FLUSH;
}

/* A writer that is refused a second chunk flushes its first. */
static void *take_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
			uint64_t size_bytes)
{
	(void)context, (void)type, (void)location;
	return *chunk ? NULL : (*chunk = mem_resize(NULL, size_bytes, 1));
}

static void free_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
		       bool is_final)
{
	(void)context, (void)type, (void)location, (void)is_final;
	mem_free(TAKE(*chunk));
}

static struct err *open_lane(void *context, struct lane *lane)
{
	struct otf2 *otf2 = context;
	lane->number = (int64_t)otf2->locations.count;
	TRY(vec_push(&otf2->locations, (struct location){ lane->row, lane->name, 0 }));
	if (otf2->export->rows.list.items[lane->row].kind == ROW_COUNTER && !lane->position)
		TRY(vec_push(&otf2->counters, lane->number));
	lane->pointer = OTF2_Archive_GetEvtWriter(otf2->archive, lane->number);
	otf2_check(otf2, lane->pointer ? OTF2_SUCCESS : OTF2_ERROR_MEM_ALLOC_FAILED);
	return TAKE(otf2->err);
}

static struct err *close_lane(void *context, struct lane *lane)
{
	struct otf2 *otf2 = context;
	OTF2_EvtWriter_GetNumberOfEvents(lane->pointer,
					 &otf2->locations.items[lane->number].events);
	otf2_check(otf2, OTF2_Archive_CloseEvtWriter(otf2->archive, lane->pointer));
	return TAKE(otf2->err);
}

static struct err *written(struct otf2 *otf2, int64_t time_ns, OTF2_ErrorCode code)
{
	otf2->end_ns = MAX(otf2->end_ns, time_ns);
	otf2_check(otf2, code);
	return TAKE(otf2->err);
}

static const struct collective {
	const char *name; /* after "MPI_" or "MPI_I" */
	OTF2_CollectiveOp operation;
	OTF2_RegionRole role;
} collectives[] = {
#define COLLECTIVE(name, operation, role)                                                          \
	{                                                                                          \
		name, OTF2_COLLECTIVE_OP_##operation, OTF2_REGION_ROLE_##role                      \
	}
	COLLECTIVE("barrier", BARRIER, BARRIER),
	COLLECTIVE("bcast", BCAST, COLL_ONE2ALL),
	COLLECTIVE("gather", GATHER, COLL_ALL2ONE),
	COLLECTIVE("gatherv", GATHERV, COLL_ALL2ONE),
	COLLECTIVE("scatter", SCATTER, COLL_ONE2ALL),
	COLLECTIVE("scatterv", SCATTERV, COLL_ONE2ALL),
	COLLECTIVE("allgather", ALLGATHER, COLL_ALL2ALL),
	COLLECTIVE("allgatherv", ALLGATHERV, COLL_ALL2ALL),
	COLLECTIVE("alltoall", ALLTOALL, COLL_ALL2ALL),
	COLLECTIVE("alltoallv", ALLTOALLV, COLL_ALL2ALL),
	COLLECTIVE("alltoallw", ALLTOALLW, COLL_ALL2ALL),
	COLLECTIVE("allreduce", ALLREDUCE, COLL_ALL2ALL),
	COLLECTIVE("reduce", REDUCE, COLL_ALL2ONE),
	COLLECTIVE("reduce_scatter", REDUCE_SCATTER, COLL_ALL2ALL),
	COLLECTIVE("reduce_scatter_block", REDUCE_SCATTER_BLOCK, COLL_ALL2ALL),
	COLLECTIVE("scan", SCAN, COLL_OTHER),
	COLLECTIVE("exscan", EXSCAN, COLL_OTHER),
#undef COLLECTIVE
};

/* NULL for the others, such as making a communicator. */
static const struct collective *find_collective(const char *name)
{
	if (strncmp(name, "MPI_", 4) != 0)
		return NULL;
	name += name[4] == 'I' ? 5 : 4;
	for (size_t i = 0; i < COUNT_OF(collectives); i++)
		if (strcasecmp(name, collectives[i].name) == 0)
			return &collectives[i];
	return NULL;
}

static OTF2_RegionRole mpi_role(const struct model *model, const struct slice *slice)
{
	const struct collective *collective = find_collective(model_text(model, slice->name));
	return collective    ? collective->role
	       : slice->peer ? OTF2_REGION_ROLE_POINT2POINT
			     : OTF2_REGION_ROLE_FUNCTION;
}

static uint32_t region_of(struct otf2 *otf2, const struct slice *slice)
{
	const struct model *model = otf2->export->model;
	const char *name = model_text(model, slice->name);
	struct region region = { slice->name, .role = OTF2_REGION_ROLE_FUNCTION,
				 .paradigm = OTF2_PARADIGM_USER };
	if (slice->kind == SPAN_MPI) {
		region.paradigm = OTF2_PARADIGM_MPI;
		region.role = mpi_role(model, slice);
	} else if (span_is_runtime_call(slice->kind) || span_is_on_device(slice->kind)) {
		region.paradigm = otf2->device_paradigm;
		if (span_is_runtime_call(slice->kind))
			region.role = OTF2_REGION_ROLE_WRAPPER;
		else if (slice->kind != SPAN_KERNEL)
			region.role = OTF2_REGION_ROLE_DATA_TRANSFER;
	} else if (slice->kind >= SPAN_REGION) {
		region.paradigm = strncmp(name, "acc ", 4) == 0 ? OTF2_PARADIGM_OPENACC
								: OTF2_PARADIGM_OPENMP;
		region.role = slice->kind == SPAN_TASK	  ? OTF2_REGION_ROLE_TASK
			      : slice->kind == SPAN_SHARE ? OTF2_REGION_ROLE_PARALLEL
							  : OTF2_REGION_ROLE_CODE;
	} else if (slice->kind == SPAN_FUNCTION) {
		region.paradigm = OTF2_PARADIGM_COMPILER;
	} else if (slice->kind != SPAN_RANGE) {
		region.paradigm = OTF2_PARADIGM_NONE;
		region.role = OTF2_REGION_ROLE_ARTIFICIAL;
	}
	return otf2_reference(otf2, &otf2->regions, &region, sizeof(region));
}

static void add_attribute(struct otf2 *otf2, const struct argument *argument)
{
	struct attribute attribute = { argument->key, argument->text != 0 };
	uint32_t id = otf2_reference(otf2, &otf2->attributes, &attribute, sizeof(attribute));
	otf2_check(otf2, argument->text
				 ? OTF2_AttributeList_AddStringRef(
					   otf2->list, id, otf2_string(otf2, argument->text))
				 : OTF2_AttributeList_AddInt64(otf2->list, id, argument->number));
}

static struct err *begin_slice(void *context, struct lane *lane, const struct edge *edge)
{
	struct otf2 *otf2 = context;
	struct argument arguments[SLICE_MAX_ARGUMENTS];
	size_t count = slice_arguments(otf2->export, edge->slice, arguments);
	for (size_t i = 0; i < count; i++)
		add_attribute(otf2, &arguments[i]);
	return written(otf2, edge->time_ns,
		       OTF2_EvtWriter_Enter(lane->pointer, otf2->list, edge->time_ns,
					    region_of(otf2, edge->slice)));
}

static struct err *end_slice(void *context, struct lane *lane, const struct edge *edge)
{
	return written(context, edge->time_ns,
		       OTF2_EvtWriter_Leave(lane->pointer, NULL, edge->time_ns,
					    region_of(context, edge->slice)));
}

static struct err *put_sample(void *context, struct lane *lane, const struct weight *weight)
{
	struct otf2 *otf2 = context;
	uint32_t node = 0;
	TRY(calltree_find(&otf2->tree, weight->stack, &node));
	TRY(calltree_trace(&otf2->tree, node));
	add_attribute(otf2, &(struct argument){ otf2->weight_key, 0, weight->value });
	/* No frame is known to have stayed since the last sample. */
	return written(otf2, weight->time_ns,
		       OTF2_EvtWriter_CallingContextSample(lane->pointer, otf2->list,
							   weight->time_ns, node - 1,
							   otf2->tree.path.count + 1, 0));
}

/* Metric 2n is the nth counter's class, and 2n + 1 its instance. */
static struct err *put_counter(void *context, struct lane *lane, const struct counter_row *counter)
{
	struct otf2 *otf2 = context;
	return written(otf2, counter->time_ns,
		       OTF2_EvtWriter_Metric(lane->pointer, NULL, counter->time_ns,
					     2 * otf2->counters.count - 1, 1,
					     &(OTF2_Type){ OTF2_TYPE_INT64 },
					     &(OTF2_MetricValue){ .signed_int = counter->value }));
}

static void add_member(struct otf2 *otf2, uint32_t communicator, int64_t rank)
{
	struct member member = { communicator, rank };
	if (rank < 0 || rank >= MAX_RANKS)
		return;
	otf2_reference(otf2, &otf2->members, &member, sizeof(member));
	otf2->rank_count = MAX(otf2->rank_count, rank + 1);
}

/* Both ends of an operation give the same number, which no other of its process has. */
static uint64_t request_of(const struct operation_row *operation)
{
	uint64_t hash = hash_u64(operation->communicator) + operation->order;
	return hash_u64(hash_u64(hash_u64(hash) + operation->kind) + operation->begin_span) >> 1;
}

static OTF2_ErrorCode put_message(OTF2_EvtWriter *writer, int64_t time_ns,
				  const struct operation_row *row, uint32_t communicator,
				  bool is_end)
{
	bool blocks = row->span == row->begin_span;
	uint64_t request = request_of(row);
	if (row->kind == OPERATION_SEND && blocks)
		return is_end ? OTF2_SUCCESS
			      : OTF2_EvtWriter_MpiSend(writer, NULL, time_ns, row->peer,
						       communicator, row->tag, row->bytes);
	if (row->kind == OPERATION_SEND)
		return is_end ? OTF2_EvtWriter_MpiIsendComplete(writer, NULL, time_ns, request)
			      : OTF2_EvtWriter_MpiIsend(writer, NULL, time_ns, row->peer,
							communicator, row->tag, row->bytes,
							request);
	if (blocks)
		return is_end ? OTF2_EvtWriter_MpiRecv(writer, NULL, time_ns, row->peer,
						       communicator, row->tag, row->bytes)
			      : OTF2_SUCCESS;
	return is_end ? OTF2_EvtWriter_MpiIrecv(writer, NULL, time_ns, row->peer, communicator,
						row->tag, row->bytes, request)
		      : OTF2_EvtWriter_MpiIrecvRequest(writer, NULL, time_ns, request);
}

/* The recording has the bytes that a rank gives or, if it gives none, those that it gets. */
static OTF2_ErrorCode put_collective(OTF2_EvtWriter *writer, int64_t time_ns,
				     const struct operation_row *row, uint32_t communicator,
				     bool is_end, OTF2_CollectiveOp operation, bool is_root)
{
	bool blocks = row->span == row->begin_span;
	bool receives = row->kind == OPERATION_ONE_TO_ALL && !is_root;
	uint64_t sent = receives ? 0 : row->bytes, received = row->bytes - sent;
	uint32_t root = row->peer < 0 ? OTF2_COLLECTIVE_ROOT_NONE : row->peer;
	if (blocks)
		return is_end ? OTF2_EvtWriter_MpiCollectiveEnd(writer, NULL, time_ns, operation,
								communicator, root, sent, received)
			      : OTF2_EvtWriter_MpiCollectiveBegin(writer, NULL, time_ns);
	return is_end ? OTF2_EvtWriter_NonBlockingCollectiveComplete(
				writer, NULL, time_ns, operation, communicator, root, sent,
				received, request_of(row))
		      : OTF2_EvtWriter_NonBlockingCollectiveRequest(writer, NULL, time_ns,
								    request_of(row));
}

static struct err *put_operation(void *context, struct lane *lane, int64_t time_ns,
				 const struct operation_row *row, bool is_end)
{
	struct otf2 *otf2 = context;
	const struct model *model = otf2->export->model;
	int32_t rank = model_track_process(model, row->track)->rank;
	bool is_message = row->kind == OPERATION_SEND || row->kind == OPERATION_RECEIVE;
	const struct collective *collective =
		is_message ? NULL : find_collective(model_text(model, row->name));
	if (rank == NO_RANK || row->peer >= MAX_RANKS || (is_message ? row->peer < 0 : !collective))
		return NULL;
	uint32_t communicator = otf2_reference(otf2, &otf2->communicators, &row->communicator,
					       sizeof(row->communicator));
	add_member(otf2, communicator, rank);
	add_member(otf2, communicator, row->peer);
	return written(otf2, time_ns,
		       is_message
			       ? put_message(lane->pointer, time_ns, row, communicator, is_end)
			       : put_collective(lane->pointer, time_ns, row, communicator, is_end,
						collective->operation, row->peer == rank));
}

static struct err *open_archive(struct otf2 *otf2)
{
	static const OTF2_FlushCallbacks flushing = { always_flush, NULL };
	static const OTF2_MemoryCallbacks memory = { take_chunk, free_chunk };
	struct export *export = otf2->export;
	const char *base = io_base_name(export->path);
	AUTO(mem_release)
	char *folder = mem_printf("%.*s", (int)(base - export->path), export->path);
	AUTO(mem_release)
	char *name = mem_printf("%.*s", (int)(strlen(base) - strlen(".otf2")), base);
	if (!folder || !name || !(otf2->list = OTF2_AttributeList_New()))
		return err_no_memory();
	uint64_t chunk_bytes = OTF2_CHUNK_SIZE_MIN;
	while (chunk_bytes < (uint64_t)otf2->rank_count * DEFINITION_BYTES_A_RANK)
		chunk_bytes *= 2;
	otf2->archive = OTF2_Archive_Open(folder, name, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
					  chunk_bytes, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
	otf2_check(otf2, otf2->archive ? OTF2_SUCCESS : OTF2_ERROR_MEM_ALLOC_FAILED);
	TRY(TAKE(otf2->err));
	otf2_check(otf2, OTF2_Archive_SetFlushCallbacks(otf2->archive, &flushing, NULL));
	otf2_check(otf2, OTF2_Archive_SetMemoryCallbacks(otf2->archive, &memory, NULL));
	otf2_check(otf2, OTF2_Archive_SetSerialCollectiveCallbacks(otf2->archive));
	otf2_check(otf2, OTF2_Archive_SetCreator(otf2->archive, "Warpline " WARPLINE_VERSION));
	otf2_check(otf2,
		   OTF2_Archive_SetDescription(otf2->archive, export_text(export, export->title)));
	otf2_check(otf2, OTF2_Archive_OpenEvtFiles(otf2->archive));
	return TAKE(otf2->err);
}

/* Each rank needs a location, even one that the selection leaves out. */
static struct err *locate_ranks(struct otf2 *otf2, uint64_t *locations)
{
	const struct rows *rows = &otf2->export->rows;
	AUTO(map_deinit) struct map first_rows = { 0 }; /* by rank */
	for (size_t i = rows->list.count; i--;)
		TRY(map_put(&first_rows,
			    rows->processes.items[rows->list.items[i].process].info->rank, i + 1));
	memset(locations, 0xff, otf2->rank_count * sizeof(*locations));
	for (size_t i = otf2->locations.count; i--;) {
		const struct row *row = &rows->list.items[otf2->locations.items[i].row];
		int32_t rank = rows->processes.items[row->process].info->rank;
		if (rank != NO_RANK && row->kind == ROW_THREAD)
			locations[rank] = i;
	}
	for (int64_t rank = 0; rank < otf2->rank_count || !otf2->locations.count; rank++) {
		if (rank < otf2->rank_count && locations[rank] != UINT64_MAX)
			continue;
		uint64_t known = map_get(&first_rows, rank);
		struct lane lane = { .row = known ? known - 1 : rows->of_run, .position = 1 };
		lane.name = rows->list.items[lane.row].name;
		TRY(open_lane(otf2, &lane));
		TRY(close_lane(otf2, &lane));
		locations[rank] = lane.number;
	}
	return NULL;
}

static struct err *write_otf2(struct export *export)
{
	const struct model *model = export->model;
	AUTO(otf2_deinit)
	struct otf2 otf2 = { .export = export,
			     .tree = { .model = model, .detail = CALLTREE_LINES },
			     .weight_key = export_name(export, "weight_ns"),
			     .device_paradigm = model_find_text(model, RUNTIME_OPENCL) &&
								!model_fact(model, FACT_CUDA_DRIVER)
							? OTF2_PARADIGM_OPENCL
							: OTF2_PARADIGM_CUDA };
	OTF2_Error_RegisterCallback(keep_error, &otf2);
	VEC_FOR(process, &model->processes)
		otf2.rank_count = MAX(otf2.rank_count, process->rank + 1);
	TRY(open_archive(&otf2));
	struct sweep sweep = sweep_of_timeline(export);
	sweep.context = &otf2;
	sweep.open = open_lane;
	sweep.begin = begin_slice;
	sweep.end = end_slice;
	sweep.weight = put_sample;
	sweep.counter = put_counter;
	sweep.operation = put_operation;
	sweep.close = close_lane;
	TRY(sweep_run(export, &sweep));

	AUTO(mem_release) uint64_t *locations = mem_alloc(otf2.rank_count + 1, sizeof(*locations));
	if (!locations)
		return err_no_memory();
	TRY(locate_ranks(&otf2, locations));
	otf2_check(&otf2, OTF2_Archive_CloseEvtFiles(otf2.archive));
	TRY(otf2_write_definitions(&otf2, locations));
	otf2_check(&otf2, OTF2_Archive_Close(TAKE(otf2.archive)));
	return TAKE(otf2.err);
}

const struct export_format export_otf2 = { "otf2", .is_binary = true, .is_timeline = true,
					   .needs_path = true, .write = write_otf2 };
