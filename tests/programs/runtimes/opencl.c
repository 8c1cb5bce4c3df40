/*
 * OpenCL programs whose answer is known. All that they print is what the driver told them, so it
 * must not change under a profiler. With LOOKS_UP, they open the loader themselves.
 */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef LOOKS_UP
#define CL(name) ((__typeof__(&(name)))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))
#else
#define CL(name) name
#endif

#define CHECK(call) check((call), __LINE__)

enum { ITEMS = 1 << 16, BYTES = ITEMS * sizeof(float) };

static const char *source = "kernel void brew(global float *values, int turns) {"
			    "	float value = values[get_global_id(0)];"
			    "	for (int i = 0; i < turns; i++) value = value * 0.5f + 1;"
			    "	values[get_global_id(0)] = value; }";

static cl_device_id device;
static cl_context context;
static cl_kernel kernel;
static cl_mem buffer;
static float values[ITEMS];
static const size_t global = ITEMS, local = 64;

static void check(cl_int status, int line)
{
	if (status != CL_SUCCESS) {
		fprintf(stderr, "line %d: error %d\n", line, status);
		exit(1);
	}
}

static void prepare(int turns)
{
	cl_platform_id platform;
	cl_int status;
	CHECK(CL(clGetPlatformIDs)(1, &platform, NULL));
	CHECK(CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, &status);
	CHECK(status);
	cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
	CHECK(CL(clBuildProgram)(program, 0, NULL, "", NULL, NULL));
	kernel = CL(clCreateKernel)(program, "brew", NULL);
	buffer = CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
	CHECK(CL(clSetKernelArg)(kernel, 0, sizeof(cl_mem), &buffer));
	CHECK(CL(clSetKernelArg)(kernel, 1, sizeof(turns), &turns));
}

static void describe(cl_command_queue queue, cl_event event)
{
	cl_command_queue_properties flags = 0;
	cl_queue_properties list[8] = { 0 };
	size_t size = 0;
	cl_ulong ticks;
	CHECK(CL(clGetCommandQueueInfo)(queue, CL_QUEUE_PROPERTIES, sizeof(flags), &flags, NULL));
	cl_int status = CL(clGetCommandQueueInfo)(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof(list),
						  list, &size);
	printf("flags %lu, list %d %zu %lu, times %d\n", flags, status, size, list[1],
	       CL(clGetEventProfilingInfo)(event, CL_PROFILING_COMMAND_END, sizeof(ticks), &ticks,
					   NULL));
}

/* Never asks for profiling, and mostly for no event. */
static void plain(int launches)
{
	cl_command_queue queue = CL(clCreateCommandQueue)(context, device, 0, NULL);
	const float one = 1;
	cl_event event;
	CHECK(CL(clEnqueueFillBuffer)(queue, buffer, &one, sizeof(one), 0, BYTES, 0, NULL, NULL));
	CHECK(CL(clEnqueueWriteBuffer)(queue, buffer, CL_TRUE, 0, BYTES / 2, values, 0, NULL,
				       &event));
	for (int i = 0; i < launches; i++) {
		/* next line: launch */
		CHECK(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, 0, &global, &local, 0, 0, 0));
	}
	CHECK(CL(clFinish)(queue));
	CHECK(CL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, BYTES, values, 0, NULL, NULL));
	float *mapped = CL(clEnqueueMapBuffer)(queue, buffer, CL_TRUE, CL_MAP_READ, 0, BYTES, 0,
					       NULL, NULL, NULL);
	printf("values %.3f %.3f\n", values[0], mapped[ITEMS - 1]);
	CHECK(CL(clEnqueueUnmapMemObject)(queue, buffer, mapped, 0, NULL, NULL));
	printf("past the end: %d\n", CL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, BYTES, BYTES,
							     values, 0, NULL, NULL));
	CHECK(CL(clFinish)(queue));
	describe(queue, event);
	CHECK(CL(clReleaseCommandQueue)(queue));
}

/* Prints each kernel's time as the device gives it. */
static void timed(int launches)
{
	const cl_queue_properties list[] = { CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0 };
	cl_command_queue queue =
		CL(clCreateCommandQueueWithProperties)(context, device, list, NULL);
	for (int i = 0; i < launches; i++) {
		cl_event event;
		cl_ulong start, end;
		CHECK(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &global, NULL, 0, NULL,
						 &event));
		CHECK(CL(clWaitForEvents)(1, &event));
		CHECK(CL(clGetEventProfilingInfo)(event, CL_PROFILING_COMMAND_START, sizeof(start),
						  &start, NULL));
		CHECK(CL(clGetEventProfilingInfo)(event, CL_PROFILING_COMMAND_END, sizeof(end),
						  &end, NULL));
		CHECK(CL(clReleaseEvent)(event));
		printf("%lu\n", end - start);
		usleep(5000);
	}
}

static cl_command_queue second;
static atomic_int stage;

static void CL_CALLBACK on_read(cl_event event, cl_int status, void *data)
{
	(void)event, (void)status, (void)data;
	atomic_store(&stage, 2);
}

static void CL_CALLBACK on_brewed(cl_event event, cl_int status, void *data)
{
	(void)event, (void)status, (void)data;
	cl_event read;
	CHECK(CL(clEnqueueReadBuffer)(second, buffer, CL_FALSE, 0, 1000, values, 0, NULL, &read));
	CHECK(CL(clSetEventCallback)(read, CL_COMPLETE, on_read, NULL));
	CHECK(CL(clFlush)(second));
}

/* The first command ends last, a callback queues more, and no call waits for that. */
static void tangled(int unused)
{
	(void)unused;
	const cl_queue_properties list[] = { CL_QUEUE_PROPERTIES,
					     CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0 };
	cl_command_queue first =
		CL(clCreateCommandQueueWithProperties)(context, device, list, NULL);
	second = CL(clCreateCommandQueueWithProperties)(context, device, NULL, NULL);
	cl_mem other = CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
	cl_event gate = CL(clCreateUserEvent)(context, NULL), written[2], brewed;
	CHECK(CL(clEnqueueWriteBuffer)(first, buffer, CL_FALSE, 0, 3000, values, 1, &gate,
				       &written[0]));
	CHECK(CL(clEnqueueWriteBuffer)(first, other, CL_FALSE, 0, 2000, values, 0, NULL,
				       &written[1]));
	CHECK(CL(clEnqueueNDRangeKernel)(second, kernel, 1, NULL, &global, &local, 2, written,
					 &brewed));
	CHECK(CL(clSetEventCallback)(brewed, CL_COMPLETE, on_brewed, NULL));
	CHECK(CL(clFlush)(first));
	CHECK(CL(clFlush)(second));
	usleep(20000);
	CHECK(CL(clSetUserEventStatus)(gate, CL_COMPLETE));
	while (atomic_load(&stage) != 2)
		usleep(1000);
	describe(first, written[0]);
	describe(second, brewed);
}

/* Ends while a kernel still waits. */
static void abandoned(int unused)
{
	(void)unused;
	cl_command_queue queue = CL(clCreateCommandQueue)(context, device, 0, NULL);
	cl_event gate = CL(clCreateUserEvent)(context, NULL);
	CHECK(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &global, &local, 1, &gate, NULL));
	_exit(0);
}

/* Prints the time of one launch of a tiny kernel. With OWN_EVENTS set, it profiles them itself. */
static void flood(int launches)
{
	CHECK(launches > 0 ? CL_SUCCESS : CL_INVALID_VALUE);
	cl_event event, *own = getenv("OWN_EVENTS") ? &event : NULL;
	cl_command_queue queue = CL(clCreateCommandQueue)(
		context, device, own ? CL_QUEUE_PROFILING_ENABLE : 0, NULL);
	struct timespec start = { 0 }, end;
	for (int i = -1; i < launches; i++) {
		CHECK(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &local, &local, 0, NULL,
						 own));
		if (own)
			CHECK(CL(clReleaseEvent)(event));
		if (i < 0 || i % 100 == 99)
			CHECK(CL(clFinish)(queue));
		if (i < 0)
			clock_gettime(CLOCK_MONOTONIC, &start);
	}
	CHECK(CL(clFinish)(queue));
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld\n",
	       ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / launches);
}

/* Takes a scene, its number, and the turns of the kernel's loop. */
int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(int);
	} scenes[] = { { "plain", plain },
		       { "timed", timed },
		       { "tangled", tangled },
		       { "abandoned", abandoned },
		       { "flood", flood } };
	for (size_t i = 0; argc == 4 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			prepare((int)strtol(argv[3], NULL, 10));
			scenes[i].run((int)strtol(argv[2], NULL, 10));
			return 0;
		}
	}
	return 2;
}
