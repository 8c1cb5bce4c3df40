#include "agent/cuda/activity.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "agent/cuda/records.h"

/*
 * CUPTI keeps a buffer until all its work is done, so a small one loses little to a kill: this size
 * holds 1,200 kernels. Only those that are needed at once take memory.
 */
enum { BUFFER_BYTES = 256 << 10, MAX_BUFFERS = 1024 };

static struct {
	pthread_mutex_t lock;
	uint8_t *memory;
	uint8_t *spare[MAX_BUFFERS];
	size_t spare_count, used_count;
} buffers = { .lock = PTHREAD_MUTEX_INITIALIZER };

static atomic_uint_fast64_t progress;
static _Atomic(CUptiResult) migration_result;

/* Without a buffer, CUPTI drops records and counts them. */
static void on_request(uint8_t **buffer_out, size_t *size_bytes_out, size_t *max_records_out)
{
	uint8_t *buffer = NULL;
	pthread_mutex_lock(&buffers.lock);
	if (buffers.spare_count)
		buffer = buffers.spare[--buffers.spare_count];
	else if (buffers.used_count < MAX_BUFFERS)
		buffer = buffers.memory + buffers.used_count++ * BUFFER_BYTES;
	pthread_mutex_unlock(&buffers.lock);
	*buffer_out = buffer;
	*size_bytes_out = buffer ? BUFFER_BYTES : 0;
	*max_records_out = 0;
}

static void on_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size_bytes,
		      size_t used_bytes)
{
	(void)context, (void)stream, (void)size_bytes;
	/* Any other buffer belongs to a client that came before us. */
	if ((uintptr_t)buffer - (uintptr_t)buffers.memory >= (size_t)MAX_BUFFERS * BUFFER_BYTES)
		return;
	activity_send_clock();
	CUpti_Activity *record = NULL;
	while (session.cupti.ActivityGetNextRecord(buffer, used_bytes, &record) == CUPTI_SUCCESS)
		records_send(record);
	atomic_fetch_add(&progress, 1);

	/* Cleared here, or CUPTI would do it in the middle of a launch. */
	memset(buffer, 0, BUFFER_BYTES);
	pthread_mutex_lock(&buffers.lock);
	buffers.spare[buffers.spare_count++] = buffer;
	pthread_mutex_unlock(&buffers.lock);
}

CUptiResult activity_start(void)
{
	buffers.memory = mmap(NULL, (size_t)MAX_BUFFERS * BUFFER_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (buffers.memory == MAP_FAILED)
		return CUPTI_ERROR_OUT_OF_MEMORY;
	uint8_t yes = 1;
	size_t size_bytes = sizeof(yes);
	session.cupti.ActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER,
					   &size_bytes, &yes);

	/* CUPTI's own clock is used: with a timestamp callback, 12.6 to 13.0 can give times of 0.
	 */
	CUptiResult result = session.cupti.ActivityRegisterCallbacks(on_request, on_buffer);
	if (result == CUPTI_SUCCESS)
		result = session.cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	if (result != CUPTI_SUCCESS)
		return result;
	session_check(session.cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE), "the GPU's model");
	session_check(session.cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY), "GPU copies");
	session_check(session.cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY2), "GPU peer copies");
	session_check(session.cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET), "GPU memsets");
	return CUPTI_SUCCESS;
}

static const CUpti_ActivityKind work_kinds[] = {
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_MEMCPY2,
	CUPTI_ACTIVITY_KIND_MEMSET,
};

void activity_pause(void)
{
	__typeof__(&cuptiActivityDisable) disable = dlsym(session.library, "cuptiActivityDisable");
	session.cupti.ActivityFlushAll(0);
	for (size_t i = 0; i < COUNT_OF(work_kinds) && disable; i++)
		disable(work_kinds[i]);
}

void activity_resume(void)
{
	for (size_t i = 0; i < COUNT_OF(work_kinds); i++)
		session_check(session.cupti.ActivityEnable(work_kinds[i]),
			      "GPU work after a replay");
}

void activity_trace_migrations(void)
{
	static atomic_bool was_called;
	if (atomic_exchange(&was_called, true))
		return;
	CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD },
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH },
		{ .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD },
	};
	for (size_t i = 0; i < COUNT_OF(counters); i++) {
		counters[i].scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
		counters[i].enable = 1;
	}
	CUptiResult result =
		session.cupti.ActivityConfigureUnifiedMemoryCounter(counters, COUNT_OF(counters));
	if (result == CUPTI_SUCCESS)
		result = session.cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
	migration_result = result;
}

void activity_expect_migrations(void)
{
	session_check(atomic_exchange(&migration_result, CUPTI_SUCCESS),
		      "migrations of managed memory");
}

uint64_t activity_progress(void)
{
	return progress;
}

void activity_count_dropped(void)
{
	size_t dropped = 0;
	session.cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped);
	uint32_t count = MIN(dropped, UINT32_MAX);
	if (count)
		session_send(CUDA_MESSAGE_DROPPED, &count, sizeof(count), "", 0);
}

void activity_send_clock(void)
{
	/* The closest of a few, since the thread may be preempted between two readings. */
	struct cuda_clock best = { .error_ns = INT64_MAX };
	for (int i = 0; i < 3; i++) {
		uint64_t gpu_ns = 0;
		int64_t before_ns = session.agent->now_ns();
		if (session.cupti.GetTimestamp(&gpu_ns) != CUPTI_SUCCESS)
			return;
		int64_t error_ns = (session.agent->now_ns() - before_ns + 1) / 2;
		if (error_ns < best.error_ns)
			best = (struct cuda_clock){ (int64_t)gpu_ns, before_ns + error_ns,
						    error_ns };
	}
	session_send(CUDA_MESSAGE_CLOCK, &best, sizeof(best), "", 0);
}
