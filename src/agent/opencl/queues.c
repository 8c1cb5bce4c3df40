/* The calls about queues and events. Profiling is turned on for every queue, and hidden again. */
#include <string.h>

#include "agent/opencl/commands.h"

enum { MAX_LISTED = 64 };

static uint32_t position_of(const void *item, const void *list, cl_uint count)
{
	for (uint32_t i = 0; i < MIN(count, MAX_LISTED); i++)
		if (((const void *const *)list)[i] == item)
			return i;
	return 0;
}

#define DEVICE_INFO(cl, device, which, value)                                                      \
	CL(cl, clGetDeviceInfo, device, which, sizeof(value), &(value), NULL)

/* A part of a device goes by the whole. Positions are the same in every process of a host. */
static void describe_device(const struct agent_api *agent, cl_device_id device, struct queue *queue)
{
	const struct binding *cl = queue->cl;
	for (cl_device_id parent = NULL;
	     !DEVICE_INFO(cl, device, CL_DEVICE_PARENT_DEVICE, parent) && parent;)
		device = TAKE(parent);
	cl_platform_id platform = NULL, platforms[MAX_LISTED];
	cl_device_id devices[MAX_LISTED];
	cl_uint count = 0;
	DEVICE_INFO(cl, device, CL_DEVICE_PLATFORM, platform);
	if (!CL(cl, clGetPlatformIDs, MAX_LISTED, platforms, &count))
		queue->platform = position_of(platform, platforms, count);
	if (!CL(cl, clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, MAX_LISTED, devices, &count))
		queue->position = position_of(device, devices, count);

	struct {
		struct opencl_device head;
		char name[256];
	} facts = { { .platform = queue->platform, .position = queue->position }, "" };
	cl_device_type type = 0;
	DEVICE_INFO(cl, device, CL_DEVICE_TYPE, type);
	DEVICE_INFO(cl, device, CL_DEVICE_NAME, facts.name);
	DEVICE_INFO(cl, device, CL_DEVICE_GLOBAL_MEM_SIZE, facts.head.memory_bytes);
	DEVICE_INFO(cl, device, CL_DEVICE_MAX_COMPUTE_UNITS, facts.head.compute_units);
	facts.head.type = type & CL_DEVICE_TYPE_GPU   ? OPENCL_GPU
			  : type & CL_DEVICE_TYPE_CPU ? OPENCL_CPU
						      : OPENCL_ACCELERATOR;
	void *message = agent->reserve(OPENCL_DEVICE, sizeof(facts));
	if (message) {
		memcpy(message, &facts, sizeof(facts));
		agent->commit();
	}
}

/* Also forgets an earlier queue at the address of one that is not followed. */
static cl_command_queue adopt(cl_command_queue handle, cl_device_id device, struct queue *model,
			      cl_command_queue_properties flags)
{
	KEEP_ERRNO;
	const struct agent_api *agent = opencl_agent();
	if (!handle)
		return NULL;
	model->is_out_of_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
	model->hides_profiling = !(flags & CL_QUEUE_PROFILING_ENABLE);
	if (model->cl && agent)
		describe_device(agent, device, model);
	queue_add(handle, model);
	return handle;
}

/* Where a driver refuses to profile, the second call gives the program its own error or queue. */
ENTRY(cl_command_queue, clCreateCommandQueue,
      (cl_context context, cl_device_id device, cl_command_queue_properties flags,
       cl_int *status_out),
      (context, device, flags, status_out))
{
	struct queue model = { .cl = cl };
	cl_command_queue queue = NULL;
	if (opencl_agent() && queues_have_room())
		queue = CL(cl, clCreateCommandQueue, context, device,
			   flags | CL_QUEUE_PROFILING_ENABLE, status_out);
	if (!queue) {
		model.cl = NULL;
		queue = CL(cl, clCreateCommandQueue, context, device, flags, status_out);
	}
	return adopt(queue, device, &model, flags);
}

/* Keeps the program's list in `model`, and makes one that turns profiling on. False if too long. */
static bool add_profiling(const cl_queue_properties *given, struct queue *model,
			  cl_queue_properties *list_out, cl_command_queue_properties *flags_out)
{
	size_t count = 0, flags_at = SIZE_MAX;
	for (; given && given[count]; count += 2) {
		if (count + 2 >= QUEUE_MAX_PROPERTIES)
			return false;
		flags_at = given[count] == CL_QUEUE_PROPERTIES ? count : flags_at;
		list_out[count] = model->properties[count] = given[count];
		list_out[count + 1] = model->properties[count + 1] = given[count + 1];
	}
	model->property_count = given ? count + 1 : 0;
	flags_at = MIN(flags_at, count);
	*flags_out = list_out[flags_at + 1];
	list_out[flags_at] = CL_QUEUE_PROPERTIES;
	list_out[flags_at + 1] |= CL_QUEUE_PROFILING_ENABLE;
	return !(*flags_out & CL_QUEUE_ON_DEVICE);
}

ENTRY(cl_command_queue, clCreateCommandQueueWithProperties,
      (cl_context context, cl_device_id device, const cl_queue_properties *given,
       cl_int *status_out),
      (context, device, given, status_out))
{
	struct queue model = { .cl = cl };
	cl_queue_properties list[QUEUE_MAX_PROPERTIES + 2] = { 0 };
	cl_command_queue_properties flags = 0;
	cl_command_queue queue = NULL;
	if (opencl_agent() && queues_have_room() && add_profiling(given, &model, list, &flags))
		queue = CL(cl, clCreateCommandQueueWithProperties, context, device, list,
			   status_out);
	if (!queue) {
		model.cl = NULL;
		queue = CL(cl, clCreateCommandQueueWithProperties, context, device, given,
			   status_out);
	}
	return adopt(queue, device, &model, flags);
}

ENTRY(cl_int, clGetCommandQueueInfo,
      (cl_command_queue handle, cl_command_queue_info which, size_t size_bytes, void *value_out,
       size_t *size_out),
      (handle, which, size_bytes, value_out, size_out))
{
	const struct queue *queue = queue_find(handle);
	if (!queue || !queue->hides_profiling)
		return CL(cl, clGetCommandQueueInfo, handle, which, size_bytes, value_out,
			  size_out);
	if (which != CL_QUEUE_PROPERTIES_ARRAY) {
		cl_int status = CL(cl, clGetCommandQueueInfo, handle, which, size_bytes, value_out,
				   size_out);
		if (status == CL_SUCCESS && which == CL_QUEUE_PROPERTIES && value_out)
			*(cl_command_queue_properties *)value_out &= ~CL_QUEUE_PROFILING_ENABLE;
		return status;
	}
	size_t own_bytes = 0;
	cl_int status = CL(cl, clGetCommandQueueInfo, handle, which, 0, NULL, &own_bytes);
	own_bytes = queue->property_count * sizeof(*queue->properties);
	if (status != CL_SUCCESS || (value_out && size_bytes < own_bytes))
		return status != CL_SUCCESS ? status : CL_INVALID_VALUE;
	if (value_out)
		memcpy(value_out, queue->properties, own_bytes);
	if (size_out)
		*size_out = own_bytes;
	return CL_SUCCESS;
}

static struct queue *queue_of_event(const struct binding *cl, cl_event event)
{
	cl_command_queue handle = NULL;
	if (event)
		CL(cl, clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue),
		   &handle, NULL);
	return queue_find(handle);
}

ENTRY(cl_int, clGetEventProfilingInfo,
      (cl_event event, cl_profiling_info which, size_t size_bytes, void *value_out,
       size_t *size_out),
      (event, which, size_bytes, value_out, size_out))
{
	const struct queue *queue = queue_of_event(cl, event);
	if (queue && queue->hides_profiling)
		return CL_PROFILING_INFO_NOT_AVAILABLE;
	return CL(cl, clGetEventProfilingInfo, event, which, size_bytes, value_out, size_out);
}

ENTRY(cl_int, clReleaseEvent, (cl_event event), (event))
{
	event_forget(event);
	return CL(cl, clReleaseEvent, event);
}

/* The agent's events would keep the queue and the context alive. */
ENTRY(cl_int, clReleaseCommandQueue, (cl_command_queue handle), (handle))
{
	struct queue *queue = queue_find(handle);
	if (queue)
		queue_collect(queue);
	return CL(cl, clReleaseCommandQueue, handle);
}

ENTRY(cl_int, clReleaseContext, (cl_context context), (context))
{
	queue_collect(NULL);
	return CL(cl, clReleaseContext, context);
}

ENTRY(cl_int, clFinish, (cl_command_queue handle), (handle))
{
	struct queue *queue = queue_find(handle);
	struct call call = { .message.kind = SPAN_SYNC, .function = "clFinish" };
	call_begin(&call);
	call_awaits_queue(&call, queue);
	cl_int status = CL(cl, clFinish, handle);
	call_end(&call);
	if (queue)
		queue_collect(queue);
	return status;
}

ENTRY(cl_int, clWaitForEvents, (cl_uint count, const cl_event *events), (count, events))
{
	struct call call = { .message.kind = SPAN_SYNC, .function = "clWaitForEvents" };
	call_begin(&call);
	call_awaits_events(&call, count, events);
	cl_int status = CL(cl, clWaitForEvents, count, events);
	call_end(&call);
	queue_collect(NULL);
	return status;
}
