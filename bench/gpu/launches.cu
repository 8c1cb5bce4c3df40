/* Launches empty kernels as fast as it can, and prints the nanoseconds that each took. */
#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void empty()
{
}

__attribute__((noinline)) static bool launch(int count)
{
	for (int i = 0; i < count; i++)
		empty<<<1, 1>>>();
	return cudaDeviceSynchronize() == cudaSuccess;
}

int main(int argc, char **argv)
{
	int count = argc > 1 ? atoi(argv[1]) : 100000;
	if (!launch(1000)) {
		fprintf(stderr, "launches: %s\n", cudaGetErrorString(cudaGetLastError()));
		return 1;
	}
	auto start = std::chrono::steady_clock::now();
	if (!launch(count))
		return 1;
	std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
	printf("%.1f\n", took.count() / count);
	return 0;
}
