/*
 * A libcupti that plays the tape that TAPE names, for machines without a GPU. Like the real one, it
 * calls back only what was enabled, keeps a buffer with unfinished work until a flush is forced,
 * and hangs if a forked child flushes. With STAND_IN_TAKEN set, it already has a subscriber.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include "tape.h"

enum { DOMAINS = 8, IDS = 2048, KINDS = 64, TEXTS = 256 };

static struct {
	pthread_mutex_t lock;
	pid_t pid;
	uint32_t version;
	_Atomic(int64_t) clock_offset_ns;
	char names[DOMAINS][IDS][sizeof(((struct tape_call *)0)->name)];
	bool is_enabled[DOMAINS][IDS], is_traced[KINDS];
	CUpti_CallbackFunc callback;
	CUpti_BuffersCallbackRequestFunc request;
	CUpti_BuffersCallbackCompleteFunc complete;
	uint8_t *buffer;
	size_t size_bytes, used_bytes, record_bytes[KINDS];
	bool is_unfinished, is_stolen;
	_Atomic(size_t) dropped;
	struct {
		uint64_t address;
		char *text;
	} texts[TEXTS];
} cupti = { .lock = PTHREAD_MUTEX_INITIALIZER };

__attribute__((constructor)) static void read_names(void)
{
	cupti.pid = getpid();
	FILE *tape = tape_open();
	struct tape_entry entry;
	for (void *payload; tape && (payload = tape_read(tape, &entry)); free(payload)) {
		const struct tape_call *call = payload;
		if (entry.kind == TAPE_VERSION)
			cupti.version = entry.value;
		else if (entry.kind == TAPE_CALL)
			memcpy(cupti.names[call->domain][call->id], call->name, sizeof(call->name));
	}
	if (tape)
		fclose(tape);
}

static int64_t monotonic_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void deliver(void)
{
	if (cupti.buffer)
		cupti.complete(NULL, 0, cupti.buffer, cupti.size_bytes, cupti.used_bytes);
	cupti.buffer = NULL;
	cupti.used_bytes = 0;
	cupti.is_unfinished = false;
}

static size_t text_slot(uint64_t address)
{
	size_t slot = 0;
	while (slot + 1 < TEXTS && cupti.texts[slot].text && cupti.texts[slot].address != address)
		slot++;
	return slot;
}

static void add_record(const CUpti_Activity *record, size_t size_bytes)
{
	if (!cupti.is_traced[record->kind] || cupti.is_stolen)
		return;
	if (cupti.used_bytes + size_bytes > cupti.size_bytes)
		deliver();
	size_t max_records;
	if (!cupti.buffer)
		cupti.request(&cupti.buffer, &cupti.size_bytes, &max_records);
	void *copy = memcpy(cupti.buffer + cupti.used_bytes, record, size_bytes);
	cupti.used_bytes += cupti.record_bytes[record->kind] = size_bytes;
	if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
		CUpti_ActivityKernel9 *kernel = copy;
		kernel->name = cupti.texts[text_slot((uintptr_t)kernel->name)].text;
		cupti.is_unfinished |= !kernel->end;
	} else if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE) {
		CUpti_ActivityDevice4 *device = copy;
		device->name = cupti.texts[text_slot((uintptr_t)device->name)].text;
	}
}

static void call_back(CUpti_CallbackDomain domain, uint32_t id, const void *data)
{
	if (cupti.is_enabled[domain][id])
		cupti.callback(NULL, domain, id, data);
}

static void play_call(struct tape_call *call)
{
	if (tape_follows_pointer(call->name))
		call->parameters[0] = (uintptr_t)call->pointed_to;
	/* An allocation's address is known only on the way out, through the pointer of the way in.
	 */
	static _Thread_local uint64_t output;
	if (strstr(call->name, "Alloc")) {
		output = call->pointed_to[0];
		call->parameters[0] = (uintptr_t)&output;
	}
	CUpti_CallbackData data = { .callbackSite = call->site,
				    .functionName = call->name,
				    .functionParams = call->parameters,
				    .functionReturnValue = &call->result,
				    .context = (CUcontext)call->context,
				    .correlationId = call->correlation };
	/* A test names a kernel by giving the address of its text as the function. */
	if (!strcmp(call->name, "cuLaunchKernel"))
		data.symbolName = cupti.texts[text_slot(call->parameters[0])].text;
	call_back(call->domain, call->id, &data);
}

/* Waits until the entry's time has come, on a clock that starts at the first entry. */
void stand_in_play(const struct tape_entry *entry, void *payload)
{
	if (!cupti.clock_offset_ns || entry->kind == TAPE_SET_CLOCK)
		cupti.clock_offset_ns = (int64_t)entry->time_ns - monotonic_ns();
	for (int64_t left_ns;
	     (left_ns = entry->time_ns - cupti.clock_offset_ns - monotonic_ns()) > 0;)
		if (left_ns > 200000)
			usleep(left_ns / 1000 - 100);

	CUpti_ModuleResourceData module = { entry->value, entry->size_bytes, payload };
	CUpti_ResourceData resource = { .resourceDescriptor = &module };
	if (entry->kind == TAPE_CALL)
		play_call(payload);
	else if (entry->kind == TAPE_MODULE)
		call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &resource);
	else if (entry->kind == TAPE_CONTEXT)
		call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &resource);

	pthread_mutex_lock(&cupti.lock);
	if (entry->kind == TAPE_TEXT && !cupti.texts[text_slot(entry->value)].text) {
		size_t slot = text_slot(entry->value);
		cupti.texts[slot].address = entry->value;
		cupti.texts[slot].text = strdup(payload);
	} else if (entry->kind == TAPE_RECORD) {
		add_record(payload, entry->size_bytes);
	} else if (entry->kind == TAPE_BUFFER) {
		cupti.dropped += entry->value;
		deliver();
	} else if (entry->kind == TAPE_STEAL) {
		cupti.is_stolen = true;
	}
	pthread_mutex_unlock(&cupti.lock);
}

bool stand_in_traces_kernels(void)
{
	return cupti.is_traced[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
}

/* The parameters keep the names that CUPTI's headers give them. */

CUptiResult cuptiGetVersion(uint32_t *version)
{
	*version = cupti.version;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
	*str = result == CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED
		       ? "CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED"
		       : "CUPTI_ERROR_UNKNOWN";
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
	*timestamp = monotonic_ns() + cupti.clock_offset_ns;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
	if (cbid >= IDS || !*cupti.names[domain][cbid])
		return CUPTI_ERROR_INVALID_PARAMETER;
	*name = cupti.names[domain][cbid];
	return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			   void *userdata)
{
	(void)userdata;
	if (cupti.callback || getenv("STAND_IN_TAKEN"))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	cupti.callback = callback;
	*subscriber = (void *)&cupti;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	(void)subscriber;
	memset(cupti.is_enabled, 0, sizeof(cupti.is_enabled));
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
				CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
	(void)subscriber;
	cupti.is_enabled[domain][cbid] = enable;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	cupti.is_traced[kind] = true;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	cupti.is_traced[kind] = false;
	return CUPTI_SUCCESS;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value)
{
	(void)attr, (void)valueSize, (void)value;
	return CUPTI_SUCCESS;
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *config,
					   uint32_t count)
{
	(void)config, (void)count;
	return getenv("STAND_IN_NO_MIGRATIONS") ? CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED
						: CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
					   CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
	cupti.request = funcBufferRequested;
	cupti.complete = funcBufferCompleted;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
				       CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + cupti.record_bytes[(*record)->kind] : buffer;
	if (next >= buffer + validBufferSizeBytes)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
	(void)context, (void)streamId;
	*dropped = cupti.dropped;
	cupti.dropped -= *dropped;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	while (getpid() != cupti.pid)
		pause();
	pthread_mutex_lock(&cupti.lock);
	if (!cupti.is_unfinished || (flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED))
		deliver();
	pthread_mutex_unlock(&cupti.lock);
	return CUPTI_SUCCESS;
}
