// Launches 3 kernels while measuring is paused, 5 while it is on, and 7 while it is paused again.
#include <cuda_profiler_api.h>
#include <unistd.h>

__global__ void before()
{
}
__global__ void inside()
{
}
__global__ void after()
{
}

int main()
{
	for (int i = 0; i < 3; i++)
		before<<<1, 1>>>();
	cudaDeviceSynchronize();
	cudaProfilerStart();
	for (int i = 0; i < 5; i++)
		inside<<<1, 1>>>();
	cudaDeviceSynchronize();
	cudaProfilerStop();
	for (int i = 0; i < 7; i++)
		after<<<1, 1>>>();
	usleep(200000);
	return cudaDeviceSynchronize() != cudaSuccess;
}
