/* CUDA's calls and device work, and ranges, with the names that recording would give them. */
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "convert/args.h"
#include "convert/nsys/database.h"
#include "format/keys.h"
#include "symbols/demangle.h"

/* The columns that each query starts with. */
#define HOST "start end globalTid "
#define DEVICE "start end globalPid correlationId deviceId streamId graphNodeId "
enum { START, END, TASK, HOST_COLUMNS };
enum { CORRELATION = HOST_COLUMNS, DEVICE_ID, STREAM, GRAPH_NODE, DEVICE_COLUMNS };

/* Older versions put the backtrace of a call in a second row. */
enum { CLASS_BACKTRACE = 67 };

enum {
	NVTX_MARK = 34,
	NVTX_THREAD_NAME = 39,
	NVTX_PUSHED = 59,
	NVTX_STARTED = 60,
	NVTX_DOMAIN = 75,
};

static struct err *add(struct nsys *nsys, sqlite3_stmt *row, struct track_key key,
		       const char *track_name, struct event event, const char *name)
{
	struct trace *trace = &nsys->trace;
	int64_t start_ns = nsys_number(row, START);
	int64_t end_ns = nsys_is_null(row, END) ? start_ns : nsys_number(row, END);
	event.args_bytes = nsys->args.count;
	nsys->args.count = 0;
	if (nsys_is_null(row, START) || end_ns < start_ns || start_ns <= -TRACE_MAX_TIME_NS / 2 ||
	    end_ns >= TRACE_MAX_TIME_NS / 2)
		return trace_skip(trace, "events", "their times are missing or out of order")
			       ? NULL
			       : err_no_memory();
	event.time_ns = start_ns;
	event.duration_ns = end_ns - start_ns;
	if (!event.name_length)
		event.name_length = strnlen(name, WRITER_MAX_TEXT_BYTES);
	TRY(nsys_task(nsys, nsys_number(row, TASK), &key));
	if (track_name && *track_name)
		TRY(trace_text(trace, track_name, strlen(track_name), &key.name));
	TRY(trace_track(trace, key, &event.track));
	return trace_add(trace, &event, name, nsys->args.items);
}

/* Each process numbers its calls by itself. */
static uint64_t link_of(sqlite3_stmt *row)
{
	uint32_t correlation = nsys_number(row, CORRELATION);
	return correlation ? map_key_pair(nsys_pid(nsys_number(row, TASK)), correlation) : 0;
}

static struct err *take_backtrace(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	(void)context;
	return map_put(&nsys->call_chains, link_of(row), nsys_number(row, CORRELATION + 1) + 1);
}

static int64_t stack_of(void *context, uint64_t link)
{
	struct nsys *nsys = context;
	uint64_t chain = map_get(&nsys->call_chains, link);
	int64_t stack = 0;
	if (chain)
		sink_fail(nsys->trace.import->sink,
			  nsys_stack(nsys, map_get(&nsys->call_nodes, chain - 1), NULL, &stack));
	return stack;
}

static struct err *take_call(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	enum { NAME = CORRELATION + 1, CLASS };
	(void)context;
	if (nsys_number(row, CLASS) == CLASS_BACKTRACE)
		return NULL;
	/* "cudaMemcpyAsync_ptsz_v7000" and "cuMemAlloc_v2" */
	const char *name = nsys_text(nsys, row, NAME);
	struct event event = { .kind = named_kind_of_call(name),
			       .name_length = *name == 'c' ? strcspn(name, "_") : 0 };
	if (event.kind == SPAN_LAUNCH || event.kind == SPAN_TRANSFER ||
	    map_get(&nsys->call_chains, link_of(row)))
		event.link = link_of(row);
	return add(nsys, row, (struct track_key){ .kind = TRACK_CALLS }, "CUDA", event, name);
}

static struct err *add_number(struct nsys *nsys, const char *key, sqlite3_stmt *row, int column)
{
	char text[24];
	int length = snprintf(text, sizeof(text), "%" PRId64, nsys_number(row, column));
	return nsys_is_null(row, column)
		       ? NULL
		       : args_add_text(&nsys->args, key, ARG_NUMBER, text, length);
}

static struct err *add_memory(struct nsys *nsys, const char *key, sqlite3_stmt *row, int column)
{
	static const char *const kinds[] = { "pageable", "pinned", "device", "array",
					     "managed",	 "device", "managed" };
	uint64_t kind = nsys_number(row, column);
	return nsys_is_null(row, column) || kind >= COUNT_OF(kinds)
		       ? NULL
		       : args_add_text(&nsys->args, key, ARG_TEXT, kinds[kind],
				       strlen(kinds[kind]));
}

static struct err *add_work(struct nsys *nsys, sqlite3_stmt *row, struct event event,
			    const char *name)
{
	uint64_t device = nsys_number(row, DEVICE_ID);
	if (device >= TRACE_MAX_DEVICES)
		return err_new(ERR_UNSUPPORTED, "it has more than %d GPUs", TRACE_MAX_DEVICES);
	if (nsys_number(row, GRAPH_NODE))
		TRY(add_number(nsys, ATTRIBUTE_GRAPH_NODE, row, GRAPH_NODE));
	event.link = link_of(row);
	return add(
		nsys, row,
		(struct track_key){ nsys_number(row, STREAM), TRACK_STREAM, .device = 1 + device },
		NULL, event, name);
}

static struct err *take_kernel(struct nsys *nsys, sqlite3_stmt *row, void *short_names)
{
	enum { MANGLED = DEVICE_COLUMNS, SIGNATURE, FIRST_NUMBER };
	static const char *const keys[] = {
		ATTRIBUTE_GRID_X,    ATTRIBUTE_GRID_Y,	      ATTRIBUTE_GRID_Z,
		ATTRIBUTE_BLOCK_X,   ATTRIBUTE_BLOCK_Y,	      ATTRIBUTE_BLOCK_Z,
		ATTRIBUTE_REGISTERS, ATTRIBUTE_STATIC_SHARED, ATTRIBUTE_DYNAMIC_SHARED,
		ATTRIBUTE_LOCAL,
	};
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		TRY(add_number(nsys, keys[i], row, FIRST_NUMBER + (int)i));
	uint64_t key = map_key_pair(nsys_number(row, MANGLED), nsys_number(row, SIGNATURE));
	uint32_t number = map_get(short_names, key);
	if (!number) {
		AUTO(mem_release) char *plain = demangle(nsys_text(nsys, row, MANGLED));
		const char *name = plain ? plain : nsys_text(nsys, row, SIGNATURE);
		size_t length = strlen(name);
		if (!plain)
			name = named_without_signature(name, length, &length);
		TRY(pool_intern(&nsys->texts, name, length, &number));
		TRY(map_put(short_names, key, number));
	}
	return add_work(nsys, row, (struct event){ .kind = SPAN_KERNEL },
			pool_get(&nsys->texts, number));
}

static struct err *take_copy(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	enum { BYTES = DEVICE_COLUMNS, KIND, SOURCE, DESTINATION, FROM_DEVICE, TO_DEVICE };
	enum { FIRST_MIGRATION = 11 };
	/* By CUPTI's kind of copy. An array is on the device. */
	static const char *const directions[] = { "",	  "HtoD", "DtoH", "HtoD", "DtoH",
						  "DtoD", "DtoD", "DtoD", "DtoD", "HtoH",
						  "PtoP", "HtoD", "DtoH", "DtoD" };
	(void)context;
	uint64_t kind = nsys_number(row, KIND);
	kind = kind < COUNT_OF(directions) ? kind : 0;
	char name[32];
	snprintf(name, sizeof(name), "%s%s%s", kind >= FIRST_MIGRATION ? "Migrate" : "Copy",
		 kind ? " " : "", directions[kind]);
	TRY(args_add_text(&nsys->args, ATTRIBUTE_DIRECTION, ARG_TEXT, directions[kind],
			  strlen(directions[kind])));
	TRY(add_memory(nsys, ATTRIBUTE_SOURCE, row, SOURCE));
	TRY(add_memory(nsys, ATTRIBUTE_DESTINATION, row, DESTINATION));
	TRY(add_number(nsys, ATTRIBUTE_SOURCE_DEVICE, row, FROM_DEVICE));
	TRY(add_number(nsys, ATTRIBUTE_DESTINATION_DEVICE, row, TO_DEVICE));
	return add_work(
		nsys, row,
		(struct event){ .kind = kind >= FIRST_MIGRATION ? SPAN_MIGRATION : SPAN_COPY,
				.bytes = nsys_number(row, BYTES) },
		name);
}

static struct err *take_memset(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	enum { BYTES = DEVICE_COLUMNS, KIND };
	(void)context;
	TRY(add_memory(nsys, ATTRIBUTE_MEMORY, row, KIND));
	return add_work(nsys, row,
			(struct event){ .kind = SPAN_MEMSET, .bytes = nsys_number(row, BYTES) },
			"Memset");
}

static struct err *take_graph(struct nsys *nsys, sqlite3_stmt *row, void *has_graphs)
{
	*(bool *)has_graphs = true;
	TRY(add_number(nsys, ATTRIBUTE_GRAPH, row, DEVICE_COLUMNS));
	return add_work(nsys, row, (struct event){ .kind = SPAN_KERNEL }, "[CUDA graph]");
}

static struct err *take_nvtx(struct nsys *nsys, sqlite3_stmt *row, void *domains)
{
	enum { TYPE = HOST_COLUMNS, TEXT, TEXT_ID, DOMAIN, RANGE };
	int64_t type = nsys_number(row, TYPE);
	const char *name = nsys_text(nsys, row, nsys_is_null(row, TEXT) ? TEXT_ID : TEXT);
	uint64_t domain = map_key_pair(nsys_pid(nsys_number(row, TASK)), nsys_number(row, DOMAIN));
	struct track_key key = { .kind = TRACK_RANGES };
	if (type == NVTX_DOMAIN) {
		TRY(trace_text(&nsys->trace, name, strlen(name), &key.name));
		return map_put(domains, domain, key.name);
	}
	if (type == NVTX_THREAD_NAME) {
		TRY(nsys_task(nsys, nsys_number(row, TASK), &key));
		return key.thread ? trace_text(&nsys->trace, name, strlen(name),
					       &nsys->trace.tasks.items[key.thread].name)
				  : NULL;
	}
	if (type != NVTX_MARK && type != NVTX_PUSHED && type != NVTX_STARTED)
		return NULL;
	key.name = map_get(domains, domain);
	struct event event = { .kind = SPAN_RANGE };
	if (type == NVTX_STARTED)
		event.group = hash_u64(nsys_number(row, RANGE) + hash_u64(domain)) | UINT64_C(1)
											     << 63;
	if (type != NVTX_MARK && nsys_is_null(row, END))
		event.type = EVENT_BEGIN;
	return add(nsys, row, key, NULL, event, name);
}

static struct err *take_range(struct nsys *nsys, sqlite3_stmt *row, void *track_name)
{
	const char *name = nsys_text(nsys, row, HOST_COLUMNS + nsys_is_null(row, HOST_COLUMNS));
	return add(nsys, row, (struct track_key){ .kind = TRACK_RANGES }, track_name,
		   (struct event){ .kind = SPAN_RANGE }, name);
}

static struct err *add_ranges(struct nsys *nsys)
{
	static char *const tables[][2] = {
		{ "OSRT_API", "OS runtime" },	     { "CUBLAS_EVENTS", "cuBLAS" },
		{ "CUDNN_EVENTS", "cuDNN" },	     { "MPI_P2P_EVENTS", "MPI" },
		{ "MPI_COLLECTIVES_EVENTS", "MPI" }, { "MPI_START_WAIT_EVENTS", "MPI" },
		{ "MPI_OTHER_EVENTS", "MPI" },	     { "MPI_RMA_EVENTS", "MPI" },
	};
	AUTO(map_deinit) struct map domains = { 0 };
	static const char nvtx[] = HOST "eventType text textId domainId rangeId";
	TRY(nsys_scan(nsys, "NVTX_EVENTS", nvtx, "WHERE eventType = 75", take_nvtx, &domains));
	TRY(nsys_scan(nsys, "NVTX_EVENTS", nvtx, "", take_nvtx, &domains));
	/* A wait has a row for each of its requests. */
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		TRY(nsys_scan(nsys, tables[i][0], HOST "nameId textId",
			      strstr(tables[i][0], "WAIT") ? "GROUP BY 1, 2, 3" : "", take_range,
			      tables[i][1]));
	return NULL;
}

struct err *nsys_add_spans(struct nsys *nsys)
{
	static const char calls[] = "CUPTI_ACTIVITY_KIND_RUNTIME";
	nsys->trace.stack_of = stack_of;
	nsys->trace.context = nsys;
	TRY(nsys_load_chains(nsys, "CUDA_CALLCHAINS", &nsys->call_nodes));
	if (nsys->call_nodes.count)
		TRY(nsys_scan(nsys, calls, HOST "correlationId callchainId",
			      "WHERE callchainId IS NOT NULL", take_backtrace, NULL));
	TRY(nsys_scan(nsys, calls, HOST "correlationId nameId eventClass", "", take_call, NULL));
	AUTO(map_deinit) struct map short_names = { 0 };
	TRY(nsys_scan(nsys, "CUPTI_ACTIVITY_KIND_KERNEL",
		      DEVICE "mangledName demangledName gridX gridY gridZ blockX blockY blockZ "
			     "registersPerThread staticSharedMemory dynamicSharedMemory "
			     "localMemoryPerThread",
		      "", take_kernel, &short_names));
	TRY(nsys_scan(nsys, "CUPTI_ACTIVITY_KIND_MEMCPY",
		      DEVICE "bytes copyKind srcKind dstKind srcDeviceId dstDeviceId", "",
		      take_copy, NULL));
	TRY(nsys_scan(nsys, "CUPTI_ACTIVITY_KIND_MEMSET", DEVICE "bytes memKind", "", take_memset,
		      NULL));
	bool has_graphs = false;
	TRY(nsys_scan(nsys, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", DEVICE "graphId", "", take_graph,
		      &has_graphs));
	if (has_graphs)
		writer_note(nsys->trace.import->writer, NOTE_NOT_MEASURED, 0,
			    "the kernels inside [CUDA graph]", "nsys traced each graph as a whole",
			    "run it with --cuda-graph-trace=node");
	return add_ranges(nsys);
}
