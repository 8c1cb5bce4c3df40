/*
 * Keeps the table of CUDA launches that have not ended. CUPTI cannot run beside cuda-gdb, so the
 * driver's launch functions are wrapped. After each launch, its stream is asked to write a mark to
 * host memory, which can still be read when the GPU hangs or has faulted.
 */
#include <pthread.h>
#include <stdio.h>

#include "agent/core/exports.h"
#include "agent/core/system.h"
#include "agent/debug/probe.h"
#include "agent/mpi/redirect.h"

/* From cuda.h. */
enum {
	PER_THREAD_LOOKUP = 2,
	PER_THREAD_STREAM = 2,
	REGISTER_MAPPED = 2,
	CAPTURE_RELAXED = 2,
	LOOKUP_V2_VERSION = 12000,
};

struct launch_config {
	unsigned grid[3], block[3], shared_bytes;
	void *stream;
};

static struct {
	int (*context_id)(void *context, unsigned long long *id_out);
	int (*is_capturing)(void *stream, int *status_out);
	int (*exchange_capture_mode)(int *mode);
	int (*register_memory)(void *memory, size_t size_bytes, unsigned flags);
	int (*device_address)(uint64_t *address_out, void *memory, unsigned flags);
	int (*write_value)(void *stream, uint64_t address, uint32_t value, unsigned flags);
	int (*names[2])(const char **name_out, void *function); /* a CUkernel's, a CUfunction's */
} driver;

static struct context {
	unsigned long long id;
	volatile uint32_t *marks; /* NULL if the GPU cannot write them */
	uint64_t device_address;
} contexts[PROBE_CONTEXTS];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct probe_launch *launches;
static size_t context_count, cursor;
static uint32_t last_serial;

static struct context *find_context(unsigned long long id)
{
	for (size_t i = 0; i < context_count; i++)
		if (contexts[i].id == id)
			return &contexts[i];
	if (context_count == PROBE_CONTEXTS)
		return NULL;
	struct context *context = &contexts[context_count];
	size_t size_bytes = PROBE_LAUNCHES * sizeof(uint32_t);
	void *marks = memory_reserve(size_bytes);
	context->id = id;
	/* Registering would otherwise break a capture that another stream is in. */
	int mode = CAPTURE_RELAXED;
	driver.exchange_capture_mode(&mode);
	if (marks && !driver.register_memory(marks, size_bytes, REGISTER_MAPPED) &&
	    !driver.device_address(&context->device_address, marks, 0))
		context->marks = marks;
	driver.exchange_capture_mode(&mode);
	warpline_probe.mark_addresses[context_count++] = (uintptr_t)context->marks;
	return context;
}

static bool has_ended(size_t index)
{
	const struct probe_launch *launch = &launches[index];
	return !launch->serial || contexts[launch->context].marks[index] == launch->serial;
}

/* Rows are used again soon, since the debugger reads all that have ever been used. */
static struct probe_launch *find_row(void)
{
	enum { TRIES = 4 };
	size_t count = warpline_probe.launches.count;
	for (size_t left = count == PROBE_LAUNCHES ? count : MIN(count, TRIES); left; left--) {
		cursor = (cursor + 1) % count;
		if (has_ended(cursor))
			return &launches[cursor];
	}
	return count < PROBE_LAUNCHES ? &launches[warpline_probe.launches.count++] : NULL;
}

/* Starts with the kind of handle that it was last time, since cuda-gdb reports each failed call. */
static const char *name_of(void *function)
{
	static atomic_uint first;
	const char *name = NULL;
	for (unsigned i = 0, start = first; i < COUNT_OF(driver.names); i++) {
		unsigned kind = (start + i) % COUNT_OF(driver.names);
		if (driver.names[kind] && !driver.names[kind](&name, function) && name) {
			first = kind;
			return name;
		}
	}
	return "";
}

/* NULL if it is not followed. A graph has no function. */
static struct probe_launch *begin(void *function, const struct launch_config *config)
{
	KEEP_ERRNO;
	int is_capturing = 0;
	if (driver.is_capturing(config->stream, &is_capturing) || is_capturing)
		return NULL;
	struct probe_launch launch = { .stream = (uintptr_t)config->stream };
	memcpy(launch.grid, config->grid, sizeof(launch.grid));
	memcpy(launch.block, config->block, sizeof(launch.block));
	snprintf(launch.name, sizeof(launch.name), "%s", function ? name_of(function) : "");
	stack_take(&launch.stack);
	unsigned long long id = 0;
	bool has_context = !driver.context_id(NULL, &id);

	pthread_mutex_lock(&mutex);
	struct context *context = has_context ? find_context(id) : NULL;
	struct probe_launch *row = context && context->marks ? find_row() : NULL;
	if (row) {
		last_serial += 1 + (last_serial == UINT32_MAX);
		launch.serial = last_serial;
		launch.context = context - contexts;
		*row = launch;
	}
	warpline_probe.launches.dropped += !row;
	pthread_mutex_unlock(&mutex);
	return row;
}

static int finish(struct probe_launch *launch, int result)
{
	if (!launch)
		return result;
	uint64_t mark =
		contexts[launch->context].device_address + (launch - launches) * sizeof(uint32_t);
	if (result || driver.write_value((void *)launch->stream, mark, launch->serial, 0)) {
		pthread_mutex_lock(&mutex);
		launch->serial = 0;
		warpline_probe.launches.dropped += !result;
		pthread_mutex_unlock(&mutex);
	}
	return result;
}

enum entry { ENTRY_KERNEL, ENTRY_COOPERATIVE, ENTRY_EXTENDED, ENTRY_GRAPH, ENTRY_LOOKUP, ENTRIES };

/* The second of each is the twin with a default stream for each thread, or the lookup's _v2. */
static void *originals[ENTRIES][2];

static void *stream_of(void *stream, bool is_per_thread)
{
	return !stream && is_per_thread ? (void *)PER_THREAD_STREAM : stream;
}

/* cuLaunchCooperativeKernel lacks the last argument, and ignores it. */
#define KERNEL_WRAPPER(name, entry, twin)                                                          \
	static int name(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,        \
			unsigned by, unsigned bz, unsigned shared_bytes, void *stream,             \
			void **arguments, void **extra)                                            \
	{                                                                                          \
		struct launch_config config = {                                                    \
			{ gx, gy, gz }, { bx, by, bz }, shared_bytes, stream_of(stream, twin)      \
		};                                                                                 \
		struct probe_launch *launch = begin(function, &config);                            \
		__typeof__(&(name)) original = originals[entry][twin];                             \
		return finish(launch, original(function, gx, gy, gz, bx, by, bz, shared_bytes,     \
					       stream, arguments, extra));                         \
	}

static int launch_extended(bool twin, const struct launch_config *given, void *function,
			   void **arguments, void **extra)
{
	int (*original)(const void *, void *, void **, void **) = originals[ENTRY_EXTENDED][twin];
	if (!given)
		return original(given, function, arguments, extra);
	struct launch_config config = *given;
	config.stream = stream_of(config.stream, twin);
	struct probe_launch *launch = begin(function, &config);
	return finish(launch, original(given, function, arguments, extra));
}

static int launch_graph(bool twin, void *graph, void *stream)
{
	int (*original)(void *, void *) = originals[ENTRY_GRAPH][twin];
	struct probe_launch *launch =
		begin(NULL, &(struct launch_config){ .stream = stream_of(stream, twin) });
	return finish(launch, original(graph, stream));
}

static int look_up(bool twin, const char *name, void **function_out, int version, uint64_t flags,
		   void *status_out);

#define WRAPPERS(twin)                                                                             \
	KERNEL_WRAPPER(kernel_##twin, ENTRY_KERNEL, twin)                                          \
	KERNEL_WRAPPER(cooperative_##twin, ENTRY_COOPERATIVE, twin)                                \
	static int extended_##twin(const void *config, void *function, void **arguments,           \
				   void **extra)                                                   \
	{                                                                                          \
		return launch_extended(twin, config, function, arguments, extra);                  \
	}                                                                                          \
	static int graph_##twin(void *graph, void *stream)                                         \
	{                                                                                          \
		return launch_graph(twin, graph, stream);                                          \
	}                                                                                          \
	static int lookup_##twin(const char *name, void **function_out, int version,               \
				 uint64_t flags, void *status_out)                                 \
	{                                                                                          \
		return look_up(twin, name, function_out, version, flags, status_out);              \
	}

WRAPPERS(0)
WRAPPERS(1)

static const struct {
	const char *names[2];
	void *wrappers[2];
} entries[ENTRIES] = {
	{ { "cuLaunchKernel", "cuLaunchKernel_ptsz" }, { kernel_0, kernel_1 } },
	{ { "cuLaunchCooperativeKernel", "cuLaunchCooperativeKernel_ptsz" },
	  { cooperative_0, cooperative_1 } },
	{ { "cuLaunchKernelEx", "cuLaunchKernelEx_ptsz" }, { extended_0, extended_1 } },
	{ { "cuGraphLaunch", "cuGraphLaunch_ptsz" }, { graph_0, graph_1 } },
	{ { "cuGetProcAddress", "cuGetProcAddress_v2" }, { lookup_0, lookup_1 } },
};

/* The runtime gets every function of the driver this way. */
static int look_up(bool twin, const char *name, void **function_out, int version, uint64_t flags,
		   void *status_out)
{
	int (*original)(const char *, void **, int, uint64_t, void *) =
		originals[ENTRY_LOOKUP][twin];
	int result = original(name, function_out, version, flags, status_out);
	for (enum entry entry = 0; !result && *function_out && entry < ENTRIES; entry++) {
		bool is_twin = entry == ENTRY_LOOKUP ? version >= LOOKUP_V2_VERSION
						     : flags & PER_THREAD_LOOKUP;
		if (strcmp(name, entries[entry].names[0]) == 0 && originals[entry][is_twin])
			*function_out = entries[entry].wrappers[is_twin];
	}
	return result;
}

static bool find_functions(const struct dl_phdr_info *loaded)
{
	driver.names[0] = probe_export(loaded, "cuKernelGetName");
	driver.names[1] = probe_export(loaded, "cuFuncGetName");
	return (driver.context_id = probe_export(loaded, "cuCtxGetId")) &&
	       (driver.is_capturing = probe_export(loaded, "cuStreamIsCapturing")) &&
	       (driver.exchange_capture_mode =
			probe_export(loaded, "cuThreadExchangeStreamCaptureMode")) &&
	       (driver.register_memory = probe_export(loaded, "cuMemHostRegister_v2")) &&
	       (driver.device_address = probe_export(loaded, "cuMemHostGetDevicePointer_v2")) &&
	       (driver.write_value = probe_export(loaded, "cuStreamWriteValue32_v2"));
}

void launches_watch(const struct dl_phdr_info *loaded)
{
	if (find_functions(loaded))
		launches = memory_reserve(PROBE_LAUNCHES * sizeof(*launches));
	warpline_probe.launches.address = (uintptr_t)launches;
	struct redirection redirections[ENTRIES * 2];
	size_t count = 0;
	for (enum entry entry = 0; launches && entry < ENTRIES; entry++)
		for (int twin = 0; twin < 2; twin++) {
			const char *name = entries[entry].names[twin];
			if ((originals[entry][twin] = probe_export(loaded, name)))
				redirections[count++] = (struct redirection){
					exports_find(loaded, name),
					(uintptr_t)originals[entry][twin],
					(uintptr_t)entries[entry].wrappers[twin]
				};
		}
	if (!launches || !redirect_all(loaded, redirections, count))
		warpline_probe.launches.dropped++;
}
