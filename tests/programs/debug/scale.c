/* Runs one OpenCL kernel to debug, with its source in a string. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

static const char *source = "kernel void scale(global float *values, float factor)\n"
			    "{\n"
			    "	int id = get_global_id(0);\n"
			    "	float before = values[id];\n"
			    "	float after = before * factor;\n"
			    "	values[id] = after;\n"
			    "}\n";

int main(void)
{
	float values[8] = { 0, 10, 20, 30, 40, 50, 60, 70 }, factor = 1.5f;
	size_t count = 8, group = 4;
	cl_platform_id platform = NULL;
	cl_device_id device = NULL;
	if (clGetPlatformIDs(1, &platform, NULL) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
		return 1;
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
	cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(values), values, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	clBuildProgram(program, 1, &device, "", NULL, NULL);
	cl_kernel kernel = clCreateKernel(program, "scale", NULL);
	clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
	clSetKernelArg(kernel, 1, sizeof(factor), &factor);
	clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &group, 0, NULL, NULL);
	clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof(values), values, 0, NULL, NULL);
	printf("last %g\n", values[7]);
	return 0;
}
