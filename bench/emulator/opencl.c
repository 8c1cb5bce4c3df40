/* The workloads in OpenCL, for Oclgrind. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "workload.h"

#define TEXT(...) #__VA_ARGS__

/* clang-format off */
static const char *source = TEXT(
	kernel void matmul(global float *a, int side) {
		global float *b = a + side * side, *out = b + side * side;
		local float left[TILE][TILE], right[TILE][TILE];
		int x = get_local_id(0), y = get_local_id(1);
		int column = get_global_id(0), row = get_global_id(1);
		float sum = 0;
		for (int start = 0; start < side; start += TILE) {
			left[y][x] = a[row * side + start + x];
			right[y][x] = b[(start + y) * side + column];
			barrier(CLK_LOCAL_MEM_FENCE);
			for (int k = 0; k < TILE; k++)
				sum += left[y][k] * right[k][x];
			barrier(CLK_LOCAL_MEM_FENCE);
		}
		out[row * side + column] = sum;
	}
	kernel void convolution(global float *a, int side) {
		global float *b = a + side * side, *out = b + side * side;
		int column = get_global_id(0), row = get_global_id(1);
		float sum = 0;
		for (int y = 0; y < TAPS; y++)
			for (int x = 0; x < TAPS; x++)
				sum += a[clamp(row + y - RADIUS, 0, side - 1) * side +
					 clamp(column + x - RADIUS, 0, side - 1)] * b[y * TAPS + x];
		out[row * side + column] = sum;
	}
	kernel void reduction(global float *a, int side) {
		local float sums[GROUP];
		int thread = get_local_id(0);
		sums[thread] = a[get_global_id(0)];
		barrier(CLK_LOCAL_MEM_FENCE);
		for (int part = GROUP / 2; part; part /= 2) {
			if (thread < part)
				sums[thread] += sums[thread + part];
			barrier(CLK_LOCAL_MEM_FENCE);
		}
		if (thread == 0)
			a[2 * side * side + get_group_id(0)] = sums[0];
	});
/* clang-format on */

int main(int argc, char **argv)
{
	struct job job = job_of(argc, argv);
	char options[96];
	snprintf(options, sizeof(options), "-DTILE=%d -DRADIUS=%d -DTAPS=%d -DGROUP=%d", TILE,
		 RADIUS, TAPS, GROUP);
	cl_platform_id platform = NULL;
	cl_device_id device = NULL;
	clGetPlatformIDs(1, &platform, NULL);
	clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	clBuildProgram(program, 1, &device, options, NULL, NULL);
	cl_kernel kernel = clCreateKernel(program, argv[1], NULL);
	cl_mem all = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 3 * job.bytes, job.a, NULL);
	clSetKernelArg(kernel, 0, sizeof(all), &all);
	clSetKernelArg(kernel, 1, sizeof(job.side), &job.side);

	size_t side = job.side, is_line = job.workload == REDUCTION;
	size_t sizes[] = { is_line ? side * side : side, side },
	       group[] = { is_line ? GROUP : TILE, TILE };
	double start = seconds();
	cl_int status = clEnqueueNDRangeKernel(queue, kernel, 2 - is_line, NULL, sizes, group, 0,
					       NULL, NULL);
	clFinish(queue);
	double took_s = seconds() - start;
	clEnqueueReadBuffer(queue, all, CL_TRUE, 2 * job.bytes, job.bytes, job.out, 0, NULL, NULL);
	return job_finish(&job, took_s) || status;
}
