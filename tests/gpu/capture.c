/*
 * Writes a tape of a CUDA program to the file that TAPE names. It shares no code with the agent.
 *
 *   cc -shared -fPIC -D_GNU_SOURCE -I$CUDA/include capture.c -L$CUDA/lib64 -lcupti -o capture.so
 *   TAPE=streams.tape CUDA_INJECTION64_PATH=$PWD/capture.so ./scenes streams
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include "tape.h"

enum { BUFFER_BYTES = 1 << 20 };

static FILE *tape;

static void put(enum tape_kind kind, uint64_t value, const void *payload, size_t size_bytes)
{
	struct tape_entry entry = { kind, size_bytes, 0, value };
	cuptiGetTimestamp(&entry.time_ns);
	flockfile(tape);
	fwrite(&entry, sizeof(entry), 1, tape);
	fwrite(payload, 1, size_bytes, tape);
	funlockfile(tape);
}

/* Sizes of parameters are not known here, so this reads as far as it can. */
static void peek(const void *address, size_t size_bytes, void *bytes_out)
{
	struct iovec to = { bytes_out, size_bytes }, from = { (void *)address, size_bytes };
	if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0)
		memset(bytes_out, 0, size_bytes);
}

static void put_call(uint32_t domain, uint32_t id, const CUpti_CallbackData *data)
{
	if (strstr(data->functionName, "Get"))
		return;
	struct tape_call call = { .domain = domain,
				  .id = id,
				  .site = data->callbackSite,
				  .correlation = data->correlationId,
				  .context = (uintptr_t)data->context };
	snprintf(call.name, sizeof(call.name), "%s", data->functionName);
	if (data->callbackSite == CUPTI_API_EXIT)
		peek(data->functionReturnValue, sizeof(CUresult), &call.result);
	peek(data->functionParams, sizeof(call.parameters), call.parameters);
	if (tape_follows_pointer(call.name))
		peek((void *)call.parameters[0], sizeof(call.pointed_to), call.pointed_to);
	put(TAPE_CALL, 0, &call, sizeof(call));
}

static void trace_migrations(void)
{
	CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD },
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH },
	};
	for (int i = 0; i < 2; i++) {
		counters[i].scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
		counters[i].enable = 1;
	}
	CUptiResult result = cuptiActivityConfigureUnifiedMemoryCounter(counters, 2);
	if (!result)
		result = cuptiActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
	if (result)
		fprintf(stderr, "capture: no migrations: CUPTI error %d\n", result);
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, uint32_t id, const void *data)
{
	(void)unused;
	const CUpti_ResourceData *resource = data;
	if (domain != CUPTI_CB_DOMAIN_RESOURCE) {
		put_call(domain, id, data);
	} else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
		const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
		put(TAPE_MODULE, module->moduleId, module->pCubin, module->cubinSize);
	} else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
		const CUpti_GraphData *graph = resource->resourceDescriptor;
		put(TAPE_NODE, graph->nodeType, "", 0);
	} else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
		put(TAPE_CONTEXT, 0, "", 0);
		trace_migrations();
	}
}

static void on_request(uint8_t **buffer_out, size_t *size_bytes_out, size_t *records_out)
{
	*buffer_out = calloc(1, BUFFER_BYTES);
	*size_bytes_out = BUFFER_BYTES;
	*records_out = 0;
}

static void on_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size_bytes,
		      size_t used_bytes)
{
	(void)size_bytes;
	CUpti_Activity *next = NULL;
	for (int more = !cuptiActivityGetNextRecord(buffer, used_bytes, &next); more;) {
		CUpti_Activity *record = next;
		more = !cuptiActivityGetNextRecord(buffer, used_bytes, &next);
		const char *name = NULL;
		if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			name = ((CUpti_ActivityKernel9 *)record)->name;
		if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE)
			name = ((CUpti_ActivityDevice4 *)record)->name;
		if (name)
			put(TAPE_TEXT, (uintptr_t)name, name, strlen(name) + 1);
		uint8_t *end = more ? (uint8_t *)next : buffer + used_bytes;
		put(TAPE_RECORD, 0, record, end - (uint8_t *)record);
	}
	size_t dropped = 0;
	cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
	put(TAPE_BUFFER, dropped, "", 0);
	free(buffer);
}

static void finish(void)
{
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

int InitializeInjection(void)
{
	static const CUpti_ActivityKind kinds[] = {
		CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
		CUPTI_ACTIVITY_KIND_MEMSET,
	};
	const char *path = getenv("TAPE");
	tape = path ? fopen(path, "wb") : NULL;
	CUpti_SubscriberHandle subscriber;
	if (!tape || cuptiSubscribe(&subscriber, on_callback, NULL)) {
		fprintf(stderr, "capture: cannot start\n");
		return 0;
	}
	uint32_t version = 0;
	cuptiGetVersion(&version);
	put(TAPE_VERSION, version, "", 0);
	cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
	cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
	cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE);
	cuptiActivityRegisterCallbacks(on_request, on_buffer);
	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
		cuptiActivityEnable(kinds[i]);
	return !atexit(finish);
}
