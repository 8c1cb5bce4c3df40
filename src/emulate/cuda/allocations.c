/* Allocating and freeing memory, and asking about it. */
#include <string.h>

#include "emulate/cuda/defects.h"
#include "emulate/cuda/journal.h"
#include "emulate/cuda/work.h"

enum { PITCH_BYTES = 512, FREED_BY_FREE = 1 << ALLOCATION_DEVICE | 1 << ALLOCATION_MANAGED };

static struct memory *const memory = &emulator.machine.memory;

cudaError_t allocation_new(enum allocation_kind kind, size_t size_bytes, unsigned flags,
			   void **pointer_out)
{
	ENTER();
	NEED_VALID(pointer_out);
	*pointer_out = NULL;
	if (!size_bytes)
		return cudaSuccess;
	bool fits = kind != ALLOCATION_DEVICE ||
		    size_bytes <=
			    EMULATED_MEMORY_BYTES - MIN(memory->used_bytes, EMULATED_MEMORY_BYTES);
	struct allocation *allocation =
		fits ? memory_allocate(memory, kind, size_bytes, NULL) : NULL;
	NEED(allocation, cudaErrorMemoryAllocation);
	allocation->flags = flags;
	allocation->is_dormant = flags & ALLOCATION_OF_GRAPH;
	allocation->stack = journal_stack();
	*pointer_out = (void *)allocation->address;
	return cudaSuccess;
}

/* `kinds` has a bit for each that this function may free. */
static cudaError_t release(const void *pointer, unsigned kinds, uint32_t stack)
{
	struct allocation *allocation = memory_before(memory, (uintptr_t)pointer);
	bool is_at = allocation && allocation->address == (uintptr_t)pointer;
	bool was_freed = is_at && (allocation->is_freed || allocation->is_dormant);
	if (!pointer)
		return cudaSuccess;
	if (is_at && !was_freed && !allocation->name && kinds >> allocation->kind & 1) {
		allocation->freed_stack = stack;
		queues_forget(allocation);
		/* Each launch of a graph uses the same address. */
		if (allocation->flags & ALLOCATION_OF_GRAPH)
			allocation->is_dormant = true;
		else
			memory_free(memory, allocation);
		return cudaSuccess;
	}
	if (emulator.checker)
		defects_add_at(stack, "invalid_free", "frees", (uintptr_t)pointer, 0,
			       !is_at	   ? "no allocation starts there"
			       : was_freed ? "it was freed before"
					   : "this kind of memory is not freed by this function");
	return fail(cudaErrorInvalidValue);
}

static cudaError_t wait_and_release(const void *pointer, unsigned kinds)
{
	LOCK();
	emulator_print();
	if (pointer)
		host_waits_for_all();
	PASS(emulator.sticky_error);
	return release(pointer, kinds, emulator.checker ? journal_stack() : 0);
}

cudaError_t allocation_run(const struct work *work, struct queue *queue)
{
	struct allocation *allocation = memory_find(memory, (uintptr_t)work->object);
	if (work->type == cudaGraphNodeTypeMemFree) {
		queue_begin_job(queue, work->stack, NULL, "queues its release");
		if (queued_jobs && allocation)
			jobs_note_free(queued_jobs, allocation);
		queue_end_job(queue, false);
		return release(work->object, FREED_BY_FREE, work->stack);
	}
	if (!allocation)
		return cudaSuccess;
	allocation->is_dormant = false;
	allocation->freed_stack = 0;
	if (memory->on_free)
		memory->on_free(allocation);
	return cudaSuccess;
}

void allocations_reset(void)
{
	host_waits_for_all();
	/* A program that names its memory for a checker expects compute-sanitizer's rule. */
	if (emulator.checker)
		defects_find_leaks(true);
	for (size_t i = memory->sorted.count; i--; i = MIN(i, memory->sorted.count)) {
		struct allocation *allocation = memory->sorted.items[i];
		if (!allocation->is_freed && !allocation->name) {
			allocation->freed_stack = journal_stack();
			memory_free(memory, allocation);
		}
	}
	emulator.machine.heap_used_bytes = 0;
}

API(cudaMalloc, void **pointer_out, size_t size_bytes)
{
	return allocation_new(ALLOCATION_DEVICE, size_bytes, 0, pointer_out);
}

API(cudaMallocManaged, void **pointer_out, size_t size_bytes)
{
	return allocation_new(ALLOCATION_MANAGED, size_bytes, 0, pointer_out);
}

API(cudaHostAlloc, void **pointer_out, size_t size_bytes, unsigned flags)
{
	NEED_VALID(flags < 2 * cudaHostAllocWriteCombined);
	return allocation_new(ALLOCATION_PINNED, size_bytes, flags, pointer_out);
}

API(cudaMallocHost, void **pointer_out, size_t size_bytes)
{
	return allocation_new(ALLOCATION_PINNED, size_bytes, 0, pointer_out);
}

API(cudaMallocPitch, void **pointer_out, size_t *pitch_out, size_t width_bytes, size_t height)
{
	size_t size_bytes;
	NEED_VALID(pitch_out);
	*pitch_out = align_up(width_bytes, PITCH_BYTES);
	NEED(!__builtin_mul_overflow(*pitch_out, height, &size_bytes), cudaErrorMemoryAllocation);
	return allocation_new(ALLOCATION_DEVICE, size_bytes, 0, pointer_out);
}

API(cudaMalloc3D, struct cudaPitchedPtr *out, struct cudaExtent extent)
{
	size_t rows;
	NEED_VALID(out && !__builtin_mul_overflow(extent.height, extent.depth, &rows));
	*out = (struct cudaPitchedPtr){ .xsize = extent.width, .ysize = extent.height };
	return emulated_cudaMallocPitch(&out->ptr, &out->pitch, extent.width, rows);
}

API(cudaFree, void *pointer)
{
	return wait_and_release(pointer, FREED_BY_FREE);
}

API(cudaFreeHost, void *pointer)
{
	return wait_and_release(pointer, 1 << ALLOCATION_PINNED);
}

API(cudaMallocAsync, void **pointer_out, size_t size_bytes, cudaStream_t stream)
{
	ENTER();
	bool is_captured = stream_is_capturing(stream);
	PASS(allocation_new(ALLOCATION_DEVICE, size_bytes, is_captured ? ALLOCATION_OF_GRAPH : 0,
			    pointer_out));
	return is_captured ? work_submit(&(struct work){ .type = cudaGraphNodeTypeMemAlloc,
							 .object = *pointer_out },
					 stream)
			   : cudaSuccess;
}

API(cudaMallocFromPoolAsync, void **pointer_out, size_t size_bytes, void *pool IGNORED,
    cudaStream_t stream)
{
	return emulated_cudaMallocAsync(pointer_out, size_bytes, stream);
}

API(cudaFreeAsync, void *pointer, cudaStream_t stream)
{
	ENTER();
	return work_submit(&(struct work){ .type = cudaGraphNodeTypeMemFree, .object = pointer },
			   stream);
}

/* Pools only keep memory for reuse, so all are one. */
API(cudaDeviceGetDefaultMemPool, void **pool_out)
{
	NEED_VALID(pool_out);
	*pool_out = memory;
	return cudaSuccess;
}
API_ALSO(cudaDeviceGetMemPool, cudaDeviceGetDefaultMemPool);
API_ALSO(cudaMemPoolCreate, cudaDeviceGetDefaultMemPool);

API(cudaHostRegister, void *pointer, size_t size_bytes, unsigned flags)
{
	ENTER();
	NEED_VALID(pointer && size_bytes && !memory_is_device_address(memory, (uintptr_t)pointer));
	const struct allocation *before =
		memory_before(memory, (uintptr_t)pointer + size_bytes - 1);
	NEED(!before || before->address + before->size_bytes <= (uintptr_t)pointer,
	     cudaErrorHostMemoryAlreadyRegistered);
	struct allocation *allocation =
		memory_allocate(memory, ALLOCATION_REGISTERED, size_bytes, pointer);
	NEED(allocation, cudaErrorMemoryAllocation);
	allocation->flags = flags & 0xff;
	allocation->stack = journal_stack();
	return cudaSuccess;
}

API(cudaHostUnregister, void *pointer)
{
	ENTER();
	struct allocation *allocation = memory_find(memory, (uintptr_t)pointer);
	NEED(allocation && allocation->kind == ALLOCATION_REGISTERED,
	     cudaErrorHostMemoryNotRegistered);
	host_waits_for_all();
	memory_free(memory, allocation);
	return cudaSuccess;
}

API(cudaHostGetFlags, unsigned *flags_out, void *pointer)
{
	ENTER();
	const struct allocation *allocation = memory_find(memory, (uintptr_t)pointer);
	NEED_VALID(flags_out && allocation && allocation_is_on_host(allocation));
	*flags_out = allocation->flags | cudaHostAllocMapped;
	return cudaSuccess;
}

API(cudaHostGetDevicePointer, void **pointer_out, void *pointer)
{
	NEED_VALID(pointer_out);
	PASS(emulated_cudaHostGetFlags(&(unsigned){ 0 }, pointer));
	*pointer_out = pointer;
	return cudaSuccess;
}

API(cudaPointerGetAttributes, struct cudaPointerAttributes *attributes, void *pointer)
{
	ENTER();
	NEED_VALID(attributes);
	const struct allocation *allocation = memory_find(memory, (uintptr_t)pointer);
	bool is_on_host = !allocation || allocation_is_on_host(allocation);
	attributes->type = !allocation				    ? cudaMemoryTypeUnregistered
			   : allocation->kind == ALLOCATION_MANAGED ? cudaMemoryTypeManaged
			   : is_on_host				    ? cudaMemoryTypeHost
								    : cudaMemoryTypeDevice;
	attributes->device = allocation ? 0 : cudaInvalidDeviceId;
	attributes->devicePointer = allocation ? pointer : NULL;
	attributes->hostPointer = is_on_host ? pointer : NULL;
	return cudaSuccess;
}

/* Managed memory never moves here. */
API(cudaMemPrefetchAsync, const void *pointer)
{
	ENTER();
	const struct allocation *allocation = memory_find(memory, (uintptr_t)pointer);
	NEED_VALID(allocation && allocation->kind == ALLOCATION_MANAGED);
	return cudaSuccess;
}
API_ALSO(cudaMemPrefetchAsync_v2, cudaMemPrefetchAsync);
API_ALSO(cudaMemAdvise, cudaMemPrefetchAsync);
API_ALSO(cudaMemAdvise_v2, cudaMemPrefetchAsync);

API(cudaMemGetInfo, size_t *free_out, size_t *total_out)
{
	ENTER();
	if (free_out)
		*free_out = EMULATED_MEMORY_BYTES - MIN(memory->used_bytes, EMULATED_MEMORY_BYTES);
	if (total_out)
		*total_out = EMULATED_MEMORY_BYTES;
	return cudaSuccess;
}

API(cudaGetSymbolAddress, uint64_t *address_out, const void *symbol)
{
	ENTER();
	const struct ptx_variable *variable;
	NEED_VALID(address_out);
	PASS(symbol_find(symbol, &variable));
	*address_out = variable->address;
	return cudaSuccess;
}

API(cudaGetSymbolSize, size_t *size_out, const void *symbol)
{
	ENTER();
	const struct ptx_variable *variable;
	NEED_VALID(size_out);
	PASS(symbol_find(symbol, &variable));
	*size_out = variable->size_bytes;
	return cudaSuccess;
}
