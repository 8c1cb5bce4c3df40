#include "agent/cuda/records.h"

#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { KNOWN_NAMES = 8192, UUID_BYTES = 41 };

/* Sends a kernel's name unless it was sent lately, and gives its key: a hash of the text. */
static uint64_t name_kernel(const char *symbol)
{
	static _Atomic(uint64_t) known[KNOWN_NAMES];
	size_t length = strlen(symbol);
	uint64_t key = length;
	for (size_t at = 0; at < length; at += sizeof(key)) {
		uint64_t word = 0;
		memcpy(&word, symbol + at, MIN(sizeof(word), length - at));
		key = hash_u64(key ^ word);
	}
	key |= UINT64_C(1) << 63; /* clear of the keys of calls */
	/* Pairs with the store below: whoever sees the key commits after its name. */
	if (atomic_load(&known[key % KNOWN_NAMES]) != key) {
		session_name(key, symbol);
		atomic_store(&known[key % KNOWN_NAMES], key);
	}
	return key;
}

/* These fields have the same names, but not the same places, in each kind of queued work. */
#define QUEUED_WORK(record, span_kind)                                                             \
	((struct cuda_work){ .start_ns = (int64_t)(record)->start,                                 \
			     .end_ns = (int64_t)(record)->end,                                     \
			     .correlation = (record)->correlationId,                               \
			     .device = (record)->deviceId,                                         \
			     .stream = (record)->streamId,                                         \
			     .shape = { .kind = (span_kind),                                       \
					.graph = (record)->graphId,                                \
					.node = (uint32_t)(record)->graphNodeId } })

static struct cuda_work kernel_work(const CUpti_ActivityKernel9 *record)
{
	struct cuda_work work = QUEUED_WORK(record, SPAN_KERNEL);
	struct cuda_shape *shape = &work.shape;
	shape->kernel = record->name ? name_kernel(record->name) : 0;
	shape->grid[0] = record->gridX;
	shape->grid[1] = record->gridY;
	shape->grid[2] = record->gridZ;
	shape->block[0] = record->blockX;
	shape->block[1] = record->blockY;
	shape->block[2] = record->blockZ;
	shape->registers = record->registersPerThread;
	shape->static_shared_bytes = record->staticSharedMemory;
	shape->dynamic_shared_bytes = record->dynamicSharedMemory;
	shape->local_bytes = record->localMemoryPerThread;
	return work;
}

static enum cuda_memory memory_of(unsigned kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE:
		return CUDA_MEMORY_PAGEABLE;
	case CUPTI_ACTIVITY_MEMORY_KIND_PINNED:
		return CUDA_MEMORY_PINNED;
	case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE:
	case CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC:
		return CUDA_MEMORY_DEVICE;
	case CUPTI_ACTIVITY_MEMORY_KIND_ARRAY:
		return CUDA_MEMORY_ARRAY;
	case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED:
	case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC:
		return CUDA_MEMORY_MANAGED;
	default:
		return CUDA_MEMORY_UNKNOWN;
	}
}

static enum cuda_direction direction_of(unsigned kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
		return CUDA_DIRECTION_HOST_TO_DEVICE;
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
		return CUDA_DIRECTION_DEVICE_TO_HOST;
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOA:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOA:
		return CUDA_DIRECTION_DEVICE_TO_DEVICE;
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
		return CUDA_DIRECTION_HOST_TO_HOST;
	case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
		return CUDA_DIRECTION_PEER_TO_PEER;
	default:
		return CUDA_DIRECTION_UNKNOWN;
	}
}

static struct cuda_work copy_work(const CUpti_ActivityMemcpy5 *record)
{
	struct cuda_work work = QUEUED_WORK(record, SPAN_COPY);
	work.bytes = record->bytes;
	work.shape.direction = direction_of(record->copyKind);
	work.shape.source = memory_of(record->srcKind);
	work.shape.destination = memory_of(record->dstKind);
	return work;
}

static struct cuda_work peer_work(const CUpti_ActivityMemcpyPtoP4 *record)
{
	struct cuda_work work = QUEUED_WORK(record, SPAN_COPY);
	work.bytes = record->bytes;
	work.shape.direction = CUDA_DIRECTION_PEER_TO_PEER;
	work.shape.source = memory_of(record->srcKind);
	work.shape.destination = memory_of(record->dstKind);
	work.shape.source_device = record->srcDeviceId;
	work.shape.destination_device = record->dstDeviceId;
	return work;
}

static struct cuda_work fill_work(const CUpti_ActivityMemset4 *record)
{
	struct cuda_work work = QUEUED_WORK(record, SPAN_MEMSET);
	work.bytes = record->bytes;
	work.shape.destination = memory_of(record->memoryKind);
	return work;
}

/* Gives a kind of 0 for the counters that are not migrations. */
static struct cuda_work migration_work(const CUpti_ActivityUnifiedMemoryCounter2 *record)
{
	struct cuda_work work = {
		.start_ns = (int64_t)record->start,
		.end_ns = (int64_t)record->end,
		.bytes = record->value,
		.device = record->dstId,
		.shape = { .kind = SPAN_MIGRATION,
			   .source = CUDA_MEMORY_MANAGED,
			   .destination = CUDA_MEMORY_MANAGED },
	};
	switch (record->counterKind) {
	case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
		work.shape.direction = CUDA_DIRECTION_HOST_TO_DEVICE;
		break;
	case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
		work.shape.direction = CUDA_DIRECTION_DEVICE_TO_HOST;
		work.device = record->srcId;
		break;
	case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
		work.shape.direction = CUDA_DIRECTION_PEER_TO_PEER;
		work.shape.source_device = record->srcId;
		work.shape.destination_device = record->dstId;
		break;
	default:
		work.shape.kind = 0;
	}
	return work;
}

/* As nvidia-smi writes it: "GPU-" and five groups of digits. */
static void format_uuid(const CUuuid *uuid, char *text_out)
{
	text_out = stpcpy(text_out, "GPU");
	for (int i = 0; i < 16; i++) {
		if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10)
			*text_out++ = '-';
		text_out += snprintf(text_out, 3, "%02x", (uint8_t)uuid->bytes[i]);
	}
}

static bool file_holds(const char *path, const char *text)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return false;
	char content[2048];
	content[fread(content, 1, sizeof(content) - 1, file)] = '\0';
	fclose(file);
	return strstr(content, text);
}

/*
 * Workers that each see one GPU all call it 0. The driver lists a host's GPUs in the order of their
 * buses, as nvidia-smi does; without that list, CUDA_VISIBLE_DEVICES may tell.
 */
static uint32_t number_on_host(uint32_t ordinal, const char *uuid)
{
	glob_t found = { 0 };
	glob("/proc/driver/nvidia/gpus/*/information", 0, NULL, &found);
	size_t number = 0, count = found.gl_pathc;
	while (number < count && !file_holds(found.gl_pathv[number], uuid))
		number++;
	globfree(&found);
	if (number < count)
		return number;

	const char *entry = getenv("CUDA_VISIBLE_DEVICES");
	for (uint32_t i = 0; entry && i < ordinal; i++)
		entry = strchr(entry, ',') ? strchr(entry, ',') + 1 : NULL;
	return entry && *entry >= '0' && *entry <= '9' ? strtoul(entry, NULL, 10) : ordinal;
}

static void send_device(const CUpti_ActivityDevice4 *record)
{
	if (!record->isCudaVisible)
		return;
	char uuid[UUID_BYTES], texts[256 + UUID_BYTES];
	format_uuid(&record->uuid, uuid);
	int length = snprintf(texts, sizeof(texts), "%.255s%c%s", record->name ? record->name : "",
			      '\0', uuid);
	struct cuda_device device = {
		.ordinal = record->id,
		.number = number_on_host(record->id, uuid),
		.memory_bytes = record->globalMemorySize,
		.memory_bytes_per_s = record->globalMemoryBandwidth * 1000,
		.major = record->computeCapabilityMajor,
		.minor = record->computeCapabilityMinor,
		.multiprocessors = record->numMultiprocessors,
		.clock_khz = record->coreClockRate,
		.l2_bytes = record->l2CacheSize,
		.max_warps = record->maxWarpsPerMultiprocessor,
		.max_blocks = record->maxBlocksPerMultiprocessor,
		.registers = record->maxRegistersPerMultiprocessor,
		.shared_bytes = record->maxSharedMemoryPerMultiprocessor,
	};
	session_send(CUDA_MESSAGE_DEVICE, &device, sizeof(device), texts, length + 1);
}

void records_send(const CUpti_Activity *record)
{
	struct cuda_work work = { 0 };
	switch (record->kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		work = kernel_work((const void *)record);
		break;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		work = copy_work((const void *)record);
		break;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		work = peer_work((const void *)record);
		break;
	case CUPTI_ACTIVITY_KIND_MEMSET:
		work = fill_work((const void *)record);
		break;
	case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
		work = migration_work((const void *)record);
		break;
	case CUPTI_ACTIVITY_KIND_DEVICE:
		send_device((const void *)record);
		break;
	default:
		break;
	}
	if (work.shape.kind)
		session_send(CUDA_MESSAGE_WORK, &work, sizeof(work), "", 0);
}
