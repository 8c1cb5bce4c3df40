/* Copies and fills. */
#include <string.h>

#include "emulate/check/checker.h"
#include "emulate/cuda/defects.h"
#include "emulate/cuda/journal.h"
#include "emulate/cuda/work.h"
#include "format/cuda_messages.h"

struct side {
	char *host;
	struct allocation *allocation; /* NULL for the program's own memory */
};

static bool is_empty(struct cudaExtent extent)
{
	return !extent.width || !extent.height || !extent.depth;
}

static cudaError_t find_side(struct box box, struct cudaExtent extent, const char *verb,
			     struct side *side_out)
{
	struct memory *memory = &emulator.machine.memory;
	unsigned __int128 span = (unsigned __int128)(extent.depth - 1) * box.slice_bytes +
				 (unsigned __int128)(extent.height - 1) * box.pitch_bytes +
				 extent.width;
	struct allocation *allocation = memory_before(memory, box.address);
	if (allocation && box.address - allocation->address >= allocation->size_bytes)
		allocation = NULL;
	*side_out = (struct side){ (char *)box.address, allocation };
	if (!allocation && !memory_is_device_address(memory, box.address))
		return box.address ? cudaSuccess : cudaErrorInvalidValue;
	if (allocation && !allocation->is_freed &&
	    span <= allocation->address + allocation->size_bytes - box.address) {
		side_out->host = allocation_at(allocation, box.address);
		return cudaSuccess;
	}
	if (emulator.checker)
		defects_add_on_host(allocation && allocation->is_freed ? "use_after_free"
								       : "out_of_bounds",
				    verb, box.address, MIN(span, UINT32_MAX), "the call fails");
	return cudaErrorInvalidValue;
}

static enum cuda_memory memory_of(const struct side *side)
{
	const struct allocation *allocation = side->allocation;
	if (!allocation)
		return CUDA_MEMORY_PAGEABLE;
	if (allocation_is_on_host(allocation))
		return allocation->kind == ALLOCATION_MANAGED ? CUDA_MEMORY_MANAGED
							      : CUDA_MEMORY_PINNED;
	return allocation->flags & ALLOCATION_OF_ARRAY ? CUDA_MEMORY_ARRAY : CUDA_MEMORY_DEVICE;
}

static bool is_on_host(const struct side *side)
{
	return !side->allocation || side->allocation->kind >= ALLOCATION_PINNED;
}

static void fill(char *to, size_t bytes, const struct work *work)
{
	if (work->value_bytes == 1 || !work->value)
		memset(to, (int)work->value, bytes);
	else
		for (size_t at = 0; at < bytes; at += work->value_bytes)
			memcpy(to + at, &work->value, work->value_bytes);
}

/* A graph's memory has its address before it is allocated, so only running work can be too early.
 */
static void check_life(const struct side *side, const struct work *work, const struct box *box,
		       const char *verb)
{
	if (emulator.checker && side->allocation && side->allocation->is_dormant)
		defects_add_at(work->stack, "use_after_free", verb, box->address, 0, NULL);
}

static void check_row(const struct work *work, const struct side *to, size_t there,
		      const struct side *from, size_t here)
{
	size_t bytes = work->extent.width;
	if (from->allocation)
		jobs_note_transfer(queued_jobs, from->allocation, work->from.address + here, bytes,
				   NULL);
	if (!to->allocation)
		return;
	struct fresh_bytes fresh = { from->host + here, bytes };
	if (work->type == cudaGraphNodeTypeMemset)
		fresh = (struct fresh_bytes){ (const char *)&work->value, work->value_bytes };
	jobs_note_transfer(queued_jobs, to->allocation, work->to.address + there, bytes, &fresh);
	checker_copied(to->allocation, work->to.address + there,
		       memory_of(from) == CUDA_MEMORY_ARRAY ? NULL : from->allocation,
		       work->from.address + here, bytes);
}

cudaError_t transfer_run(const struct work *work, struct queue *queue)
{
	struct cudaExtent extent = work->extent;
	bool is_fill = work->type == cudaGraphNodeTypeMemset;
	struct side to, from = { 0 };
	if (is_empty(extent))
		return cudaSuccess;
	PASS(find_side(work->to, extent, "writes", &to));
	if (!is_fill)
		PASS(find_side(work->from, extent, "reads", &from));
	check_life(&to, work, &work->to, "writes");
	check_life(&from, work, &work->from, "reads");
	queue_begin_job(queue, work->stack, "queues a copy from it",
			is_fill ? "queues a fill of it" : "queues a copy to it");
	for (size_t z = 0; z < extent.depth; z++) {
		for (size_t y = 0; y < extent.height; y++) {
			size_t there = z * work->to.slice_bytes + y * work->to.pitch_bytes;
			size_t here = z * work->from.slice_bytes + y * work->from.pitch_bytes;
			if (emulator.checker)
				check_row(work, &to, there, &from, here);
			if (is_fill)
				fill(to.host + there, extent.width, work);
			else
				memmove(to.host + there, from.host + here, extent.width);
		}
	}
	/* A copy to pageable memory, or within the host's, is over when its call returns. */
	queue_end_job(queue, !to.allocation || (!is_fill && is_on_host(&to) && is_on_host(&from)));
	struct journal_transfer message = { extent.width * extent.height * extent.depth,
					    work->stack,
					    queue->stream,
					    is_fill,
					    memory_of(&from),
					    memory_of(&to) };
	journal_start(JOURNAL_TRANSFER);
	journal_put(&message, sizeof(message));
	return cudaSuccess;
}

/* The host does not wait for work that stays within the device's memory. */
cudaError_t transfer_now(struct work *work)
{
	const struct memory *memory = &emulator.machine.memory;
	bool stays = memory_is_device_address(memory, work->to.address) &&
		     (work->type == cudaGraphNodeTypeMemset ||
		      memory_is_device_address(memory, work->from.address));
	PASS(work_submit(work, NULL));
	return stays ? cudaSuccess : stream_wait(NULL);
}

static cudaError_t of_boxes(struct box to, struct box from, struct cudaExtent extent,
			    enum cudaMemcpyKind kind, struct work *work)
{
	NEED((unsigned)kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
	*work = (struct work){
		.type = cudaGraphNodeTypeMemcpy, .to = to, .from = from, .extent = extent
	};
	if (is_empty(extent))
		return cudaSuccess;
	NEED(extent.height * extent.depth == 1 ||
		     extent.width <= MIN(to.pitch_bytes, from.pitch_bytes),
	     cudaErrorInvalidPitchValue);
	struct side target, source;
	PASS(find_side(to, extent, "writes", &target));
	PASS(find_side(from, extent, "reads", &source));
	bool is_within = kind == cudaMemcpyDeviceToDevice;
	bool is_astray = (!target.allocation && (is_within || kind == cudaMemcpyHostToDevice)) ||
			 (!source.allocation && (is_within || kind == cudaMemcpyDeviceToHost));
	if (is_astray && emulator.checker)
		defects_add_on_host(
			"failed_call", "copies", 0, 0,
			"nothing is copied, as the direction does not fit the pointers");
	NEED_VALID(!is_astray);
	return cudaSuccess;
}

static struct box box_at(const void *pointer, size_t pitch_bytes)
{
	return (struct box){ (uintptr_t)pointer, pitch_bytes, 0 };
}

cudaError_t work_of_copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
			 struct work *work)
{
	return of_boxes(box_at(to, 0), box_at(from, 0), (struct cudaExtent){ bytes, 1, 1 }, kind,
			work);
}

/* The position's x and the extent's width are in bytes. */
static cudaError_t box_in_array(const struct array *array, struct cudaPos at,
				struct cudaExtent extent, struct box *box_out)
{
	NEED(handle_is(array, HANDLE_ARRAY), cudaErrorInvalidResourceHandle);
	size_t pitch_bytes = array->extent.width * array->texel_bytes,
	       height = MAX(array->extent.height, 1);
	NEED_VALID(at.x + extent.width <= pitch_bytes && at.y + extent.height <= height &&
		   at.z + extent.depth <= MAX(array->extent.depth, 1));
	*box_out = (struct box){ array->address + (at.z * height + at.y) * pitch_bytes + at.x,
				 pitch_bytes, pitch_bytes * height };
	return cudaSuccess;
}

static cudaError_t box_of(struct copy_side side, struct cudaExtent extent, struct box *box_out)
{
	NEED_VALID(!side.array != !side.pointer.ptr);
	if (side.array)
		return box_in_array(side.array, side.at, extent, box_out);
	size_t pitch_bytes = side.pointer.pitch, slice_bytes = pitch_bytes * side.pointer.ysize;
	*box_out = (struct box){ (uintptr_t)side.pointer.ptr + side.at.z * slice_bytes +
					 side.at.y * pitch_bytes + side.at.x,
				 pitch_bytes, slice_bytes };
	return cudaSuccess;
}

cudaError_t work_of_sides(struct copy_side to, struct copy_side from, struct cudaExtent extent,
			  enum cudaMemcpyKind kind, struct work *work)
{
	struct box target, source;
	PASS(box_of(to, extent, &target));
	PASS(box_of(from, extent, &source));
	return of_boxes(target, source, extent, kind, work);
}

cudaError_t work_of_copy_3d(const struct cudaMemcpy3DParms *with, struct work *work)
{
	NEED_VALID(with);
	const struct array *target = (struct array *)with->dstArray,
			   *source = (struct array *)with->srcArray;
	NEED((!target || handle_is(target, HANDLE_ARRAY)) &&
		     (!source || handle_is(source, HANDLE_ARRAY)),
	     cudaErrorInvalidResourceHandle);
	struct cudaExtent extent = with->extent;
	extent.width *= target ? target->texel_bytes : source ? source->texel_bytes : 1;
	struct copy_side to = { target, with->dstPtr, with->dstPos },
			 from = { source, with->srcPtr, with->srcPos };
	to.at.x *= target ? target->texel_bytes : 1;
	from.at.x *= source ? source->texel_bytes : 1;
	return work_of_sides(to, from, extent, with->kind, work);
}

static cudaError_t of_fill(struct box to, struct cudaExtent extent, uint32_t value,
			   uint32_t value_bytes, struct work *work)
{
	*work = (struct work){ .type = cudaGraphNodeTypeMemset,
			       .to = to,
			       .extent = extent,
			       .value = value,
			       .value_bytes = value_bytes };
	struct side side;
	if (is_empty(extent))
		return cudaSuccess;
	PASS(find_side(to, extent, "writes", &side));
	NEED_VALID(side.allocation && (extent.height == 1 || extent.width <= to.pitch_bytes));
	return cudaSuccess;
}

cudaError_t work_of_fill(const struct cudaMemsetParams *with, struct work *work)
{
	NEED_VALID(with &&
		   (with->elementSize == 1 || with->elementSize == 2 || with->elementSize == 4));
	return of_fill(box_at(with->dst, with->pitch),
		       (struct cudaExtent){ with->width * with->elementSize, with->height, 1 },
		       with->value, with->elementSize, work);
}

static cudaError_t of_symbol(const void *symbol, size_t offset, const void *other, size_t bytes,
			     enum cudaMemcpyKind kind, bool is_target, struct work *work)
{
	const struct ptx_variable *variable;
	PASS(symbol_find(symbol, &variable));
	NEED(kind >= cudaMemcpyDeviceToDevice ||
		     kind == (is_target ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost),
	     cudaErrorInvalidMemcpyDirection);
	void *own = (void *)(variable->address + offset);
	return work_of_copy(is_target ? own : (void *)other, is_target ? other : own, bytes, kind,
			    work);
}

/* With a pitch of 0, the bytes run on from one row of the array into the next. */
static cudaError_t of_array(const struct array *array, size_t x, size_t y, const void *other,
			    size_t pitch_bytes, struct cudaExtent extent, enum cudaMemcpyKind kind,
			    bool is_target, struct work *work)
{
	struct box own, plain = box_at(other, pitch_bytes);
	PASS(box_in_array(array, (struct cudaPos){ x, y, 0 },
			  pitch_bytes ? extent : (struct cudaExtent){ 0 }, &own));
	return of_boxes(is_target ? own : plain, is_target ? plain : own, extent, kind, work);
}

/* Defines the function and its twin that takes a stream. `make` fills in `work`. */
#define TRANSFER(name, make, ...)                                                                  \
	API(name##Async, __VA_ARGS__, cudaStream_t stream)                                         \
	{                                                                                          \
		ENTER();                                                                           \
		struct work work = { 0 };                                                          \
		PASS(make);                                                                        \
		return work_submit(&work, stream);                                                 \
	}                                                                                          \
	API(name, __VA_ARGS__)                                                                     \
	{                                                                                          \
		PASS(stream_prepare_wait(NULL));                                                   \
		LOCK();                                                                            \
		struct work work = { 0 };                                                          \
		PASS(make);                                                                        \
		return transfer_now(&work);                                                        \
	}

#define ROWS(width, height) ((struct cudaExtent){ width, height, 1 })

TRANSFER(cudaMemcpy, work_of_copy(to, from, bytes, kind, &work), void *to, const void *from,
	 size_t bytes, enum cudaMemcpyKind kind)
TRANSFER(cudaMemcpyPeer,
	 to_device || from_device ? cudaErrorInvalidDevice
				  : work_of_copy(to, from, bytes, cudaMemcpyDefault, &work),
	 void *to, int to_device, const void *from, int from_device, size_t bytes)
TRANSFER(cudaMemcpy2D,
	 of_boxes(box_at(to, to_pitch), box_at(from, from_pitch), ROWS(width, height), kind, &work),
	 void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
	 size_t height, enum cudaMemcpyKind kind)
TRANSFER(cudaMemcpy3D, work_of_copy_3d(with, &work), const struct cudaMemcpy3DParms *with)
TRANSFER(cudaMemcpyToSymbol, of_symbol(symbol, offset, from, bytes, kind, true, &work),
	 const void *symbol, const void *from, size_t bytes, size_t offset,
	 enum cudaMemcpyKind kind)
TRANSFER(cudaMemcpyFromSymbol, of_symbol(symbol, offset, to, bytes, kind, false, &work), void *to,
	 const void *symbol, size_t bytes, size_t offset, enum cudaMemcpyKind kind)
TRANSFER(cudaMemcpyToArray, of_array(array, x, y, from, 0, ROWS(bytes, 1), kind, true, &work),
	 const struct array *array, size_t x, size_t y, const void *from, size_t bytes,
	 enum cudaMemcpyKind kind)
TRANSFER(cudaMemcpyFromArray, of_array(array, x, y, to, 0, ROWS(bytes, 1), kind, false, &work),
	 void *to, const struct array *array, size_t x, size_t y, size_t bytes,
	 enum cudaMemcpyKind kind)
TRANSFER(cudaMemcpy2DToArray,
	 of_array(array, x, y, from, pitch, ROWS(width, height), kind, true, &work),
	 const struct array *array, size_t x, size_t y, const void *from, size_t pitch,
	 size_t width, size_t height, enum cudaMemcpyKind kind)
TRANSFER(cudaMemcpy2DFromArray,
	 of_array(array, x, y, to, pitch, ROWS(width, height), kind, false, &work), void *to,
	 size_t pitch, const struct array *array, size_t x, size_t y, size_t width, size_t height,
	 enum cudaMemcpyKind kind)
TRANSFER(cudaMemset, of_fill(box_at(to, 0), ROWS(bytes, 1), value, 1, &work), void *to, int value,
	 size_t bytes)
TRANSFER(cudaMemset2D, of_fill(box_at(to, pitch), ROWS(width, height), value, 1, &work), void *to,
	 size_t pitch, int value, size_t width, size_t height)
TRANSFER(cudaMemset3D,
	 of_fill((struct box){ (uintptr_t)to.ptr, to.pitch, to.pitch *to.ysize }, extent, value, 1,
		 &work),
	 struct cudaPitchedPtr to, int value, struct cudaExtent extent)
