/* The calls that queue work, and the other slow ones. */
#include "agent/opencl/commands.h"

enum { MAX_NAME_BYTES = 1024 };

#define WAITS cl_uint wait_count, const cl_event *waits, cl_event *event

/* What follows `arguments` initialises the call. */
#define ENQUEUE(name, parameters, arguments, ...)                                                  \
	ENTRY(cl_int, name, (cl_command_queue queue, LIST parameters, WAITS),                      \
	      (queue, LIST arguments, wait_count, waits, event))                                   \
	{                                                                                          \
		struct call call = { .function = #name, __VA_ARGS__ };                             \
		event = command_begin(&call, queue, event);                                        \
		cl_int status = CL(cl, name, queue, LIST arguments, wait_count, waits, event);     \
		command_end(&call, status, wait_count, waits);                                     \
		return status;                                                                     \
	}

#define TRANSFER(kind_, name, size, blocks, moves)                                                 \
	.work = (name), .message = { .kind = SPAN_TRANSFER,                                        \
				     .work_kind = (kind_),                                         \
				     .bytes = (size),                                              \
				     .is_blocking = (blocks) != CL_FALSE,                          \
				     .moves_bytes = (moves) }
#define COPY(way, size, blocks)                                                                    \
	.direction = (way), TRANSFER(SPAN_COPY, "Copy " way, size, blocks, true)
#define FILL(size) TRANSFER(SPAN_MEMSET, "Fill", size, CL_FALSE, true)
/* How much these move, if anything, is the driver's secret. */
#define MAPPING(name, size, blocks) TRANSFER(SPAN_COPY, name, size, blocks, false)

static uint64_t box_bytes(const size_t *box)
{
	return box ? box[0] * box[1] * box[2] : 0;
}

static uint64_t image_bytes(const struct binding *cl, cl_mem image, const size_t *box)
{
	size_t element_bytes = 0;
	if (image)
		CL(cl, clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE, sizeof(element_bytes),
		   &element_bytes, NULL);
	return box_bytes(box) * element_bytes;
}

ENQUEUE(clEnqueueReadBuffer,
	(cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *host),
	(buffer, blocks, offset, size, host), COPY("DtoH", size, blocks))
ENQUEUE(clEnqueueWriteBuffer,
	(cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void *host),
	(buffer, blocks, offset, size, host), COPY("HtoD", size, blocks))
ENQUEUE(clEnqueueCopyBuffer,
	(cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t size),
	(from, to, from_offset, to_offset, size), COPY("DtoD", size, CL_FALSE))
ENQUEUE(clEnqueueFillBuffer,
	(cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset, size_t size),
	(buffer, pattern, pattern_size, offset, size), FILL(size))

#define BOXES const size_t *first, const size_t *second, const size_t *box
#define PITCHES size_t first_row, size_t first_slice, size_t second_row, size_t second_slice
#define RECTANGLE first, second, box, first_row, first_slice, second_row, second_slice

ENQUEUE(clEnqueueReadBufferRect, (cl_mem buffer, cl_bool blocks, BOXES, PITCHES, void *host),
	(buffer, blocks, RECTANGLE, host), COPY("DtoH", box_bytes(box), blocks))
ENQUEUE(clEnqueueWriteBufferRect, (cl_mem buffer, cl_bool blocks, BOXES, PITCHES, const void *host),
	(buffer, blocks, RECTANGLE, host), COPY("HtoD", box_bytes(box), blocks))
ENQUEUE(clEnqueueCopyBufferRect, (cl_mem from, cl_mem to, BOXES, PITCHES), (from, to, RECTANGLE),
	COPY("DtoD", box_bytes(box), CL_FALSE))

#define BOX const size_t *origin, const size_t *box

ENQUEUE(clEnqueueReadImage,
	(cl_mem image, cl_bool blocks, BOX, size_t row, size_t slice, void *host),
	(image, blocks, origin, box, row, slice, host),
	COPY("DtoH", image_bytes(cl, image, box), blocks))
ENQUEUE(clEnqueueWriteImage,
	(cl_mem image, cl_bool blocks, BOX, size_t row, size_t slice, const void *host),
	(image, blocks, origin, box, row, slice, host),
	COPY("HtoD", image_bytes(cl, image, box), blocks))
ENQUEUE(clEnqueueCopyImage, (cl_mem from, cl_mem to, BOXES), (from, to, first, second, box),
	COPY("DtoD", image_bytes(cl, from, box), CL_FALSE))
ENQUEUE(clEnqueueFillImage, (cl_mem image, const void *colour, BOX), (image, colour, origin, box),
	FILL(image_bytes(cl, image, box)))
ENQUEUE(clEnqueueCopyImageToBuffer, (cl_mem image, cl_mem buffer, BOX, size_t offset),
	(image, buffer, origin, box, offset), COPY("DtoD", image_bytes(cl, image, box), CL_FALSE))
ENQUEUE(clEnqueueCopyBufferToImage, (cl_mem buffer, cl_mem image, size_t offset, BOX),
	(buffer, image, offset, origin, box), COPY("DtoD", image_bytes(cl, image, box), CL_FALSE))

ENQUEUE(clEnqueueUnmapMemObject, (cl_mem memory, void *host), (memory, host),
	MAPPING("Unmap", 0, CL_FALSE))
ENQUEUE(clEnqueueMigrateMemObjects,
	(cl_uint count, const cl_mem *memories, cl_mem_migration_flags flags),
	(count, memories, flags), TRANSFER(SPAN_MIGRATION, "Migrate", 0, CL_FALSE, false))
ENQUEUE(clEnqueueSVMMemcpy, (cl_bool blocks, void *to, const void *from, size_t size),
	(blocks, to, from, size), TRANSFER(SPAN_COPY, "Copy", size, blocks, true))
ENQUEUE(clEnqueueSVMMemFill, (void *to, const void *pattern, size_t pattern_size, size_t size),
	(to, pattern, pattern_size, size), FILL(size))
ENQUEUE(clEnqueueSVMMap, (cl_bool blocks, cl_map_flags flags, void *memory, size_t size),
	(blocks, flags, memory, size), MAPPING("Map", size, blocks))
ENQUEUE(clEnqueueSVMUnmap, (void *memory), (memory), MAPPING("Unmap", 0, CL_FALSE))

#define MAP(name, parameters, arguments, size)                                                     \
	ENTRY(void *, name,                                                                        \
	      (cl_command_queue queue, cl_mem memory, cl_bool blocks, cl_map_flags flags,          \
	       LIST parameters, WAITS, cl_int * status_out),                                       \
	      (queue, memory, blocks, flags, LIST arguments, wait_count, waits, event,             \
	       status_out))                                                                        \
	{                                                                                          \
		struct call call = { .function = #name, MAPPING("Map", size, blocks) };            \
		event = command_begin(&call, queue, event);                                        \
		void *host = CL(cl, name, queue, memory, blocks, flags, LIST arguments,            \
				wait_count, waits, event, status_out);                             \
		command_end(&call, host ? CL_SUCCESS : CL_MAP_FAILURE, wait_count, waits);         \
		return host;                                                                       \
	}

MAP(clEnqueueMapBuffer, (size_t offset, size_t size), (offset, size), size)
MAP(clEnqueueMapImage, (BOX, size_t *row_out, size_t *slice_out), (origin, box, row_out, slice_out),
    image_bytes(cl, memory, box))

static cl_int end_launch(const struct binding *cl, struct call *call, cl_kernel kernel,
			 cl_int status, cl_uint wait_count, const cl_event *waits)
{
	char name[MAX_NAME_BYTES];
	if (!call->agent)
		return status;
	call->message.end_ns = call->agent->now_ns();
	call->message.kind = SPAN_LAUNCH;
	call->message.work_kind = SPAN_KERNEL;
	if (status == CL_SUCCESS)
		call->work = CL(cl, clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, sizeof(name),
				name, NULL)
				     ? "[unnamed kernel]"
				     : name;
	command_end(call, status, wait_count, waits);
	call->work = NULL;
	return status;
}

ENTRY(cl_int, clEnqueueNDRangeKernel,
      (cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offsets,
       const size_t *global, const size_t *local, WAITS),
      (queue, kernel, dimensions, offsets, global, local, wait_count, waits, event))
{
	struct call call = { .function = "clEnqueueNDRangeKernel" };
	event = command_begin(&call, queue, event);
	cl_int status = CL(cl, clEnqueueNDRangeKernel, queue, kernel, dimensions, offsets, global,
			   local, wait_count, waits, event);
	for (cl_uint i = 0; status == CL_SUCCESS && global && i < COUNT_OF(call.message.global);
	     i++) {
		call.message.global[i] = i < dimensions ? global[i] : 1;
		call.message.local[i] = !local ? 0 : i < dimensions ? local[i] : 1;
	}
	return end_launch(cl, &call, kernel, status, wait_count, waits);
}

ENTRY(cl_int, clEnqueueTask, (cl_command_queue queue, cl_kernel kernel, WAITS),
      (queue, kernel, wait_count, waits, event))
{
	struct call call = { .function = "clEnqueueTask",
			     .message = { .global = { 1, 1, 1 }, .local = { 1, 1, 1 } } };
	event = command_begin(&call, queue, event);
	return end_launch(cl, &call, kernel,
			  CL(cl, clEnqueueTask, queue, kernel, wait_count, waits, event),
			  wait_count, waits);
}

#define TIMED(type, name, kind_, size, parameters, arguments)                                      \
	ENTRY(type, name, parameters, arguments)                                                   \
	{                                                                                          \
		struct call call = { .function = #name, .message.kind = (kind_) };                 \
		call_begin(&call);                                                                 \
		type result = CL(cl, name, LIST arguments);                                        \
		call.message.bytes = result ? (size) : 0;                                          \
		call_end(&call);                                                                   \
		return result;                                                                     \
	}

typedef void(CL_CALLBACK *on_error)(const char *, const void *, size_t, void *);
typedef void(CL_CALLBACK *on_built)(cl_program, void *);

#define DEVICES cl_uint count, const cl_device_id *devices

TIMED(cl_context, clCreateContext, SPAN_CALL, 0,
      (const cl_context_properties *list, DEVICES, on_error notify, void *data, cl_int *status_out),
      (list, count, devices, notify, data, status_out))
TIMED(cl_context, clCreateContextFromType, SPAN_CALL, 0,
      (const cl_context_properties *list, cl_device_type kind, on_error notify, void *data,
       cl_int *status_out),
      (list, kind, notify, data, status_out))
TIMED(cl_int, clBuildProgram, SPAN_CALL, 0,
      (cl_program program, DEVICES, const char *options, on_built notify, void *data),
      (program, count, devices, options, notify, data))
TIMED(cl_int, clCompileProgram, SPAN_CALL, 0,
      (cl_program program, DEVICES, const char *options, cl_uint header_count,
       const cl_program *headers, const char **names, on_built notify, void *data),
      (program, count, devices, options, header_count, headers, names, notify, data))
TIMED(cl_program, clLinkProgram, SPAN_CALL, 0,
      (cl_context context, DEVICES, const char *options, cl_uint input_count,
       const cl_program *inputs, on_built notify, void *data, cl_int *status_out),
      (context, count, devices, options, input_count, inputs, notify, data, status_out))
TIMED(cl_mem, clCreateBuffer, SPAN_ALLOCATION, size,
      (cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status_out),
      (context, flags, size, host, status_out))
