/* A tiled convolution to debug. "fault" makes one thread store wildly; "hang" never ends. */
#include <cstdio>
#include <cstring>

constexpr int TILE = 8, SIDE = 32;

enum Border { CLAMP, WRAP };

struct Window {
	int width, height;
	Border border;
	float2 scale;
};

__constant__ float weights[9] = { 0.1f, 0.2f, 0.1f, 0.2f, 0.8f, 0.2f, 0.1f, 0.2f, 0.1f };
__device__ int passes = 7;

__device__ __noinline__ int clamp_to(int value, int limit)
{
	int low = value < 0 ? 0 : value; // in clamp_to
	return low < limit ? low : limit - 1;
}

__global__ void convolve(const float *in, float *out, Window window)
{
	__shared__ float tile[TILE + 2][TILE + 2];
	int x = blockIdx.x * TILE + threadIdx.x;
	int y = blockIdx.y * TILE + threadIdx.y;
	for (int i = threadIdx.y * TILE + threadIdx.x; i < 100; i += TILE * TILE) {
		int row = clamp_to(blockIdx.y * TILE + i / 10 - 1, window.height); // calls
		int column = clamp_to(blockIdx.x * TILE + i % 10 - 1, window.width);
		tile[i / 10][i % 10] = in[row * window.width + column];
	}
	__syncthreads();
	float rows[3] = { 0, 0, 0 }; // after the barrier
	for (int dy = 0; dy < 3; dy++)
		for (int dx = 0; dx < 3; dx++)
			rows[dy] += weights[dy * 3 + dx] * tile[threadIdx.y + dy][threadIdx.x + dx];
	float sum = rows[0] + rows[1] + rows[2]; // sums
	double scaled = sum * window.scale.x;
	out[y * window.width + x] = scaled; // stores
}

__global__ void stray(float *out, float *wild)
{
	int index = blockIdx.x * blockDim.x + threadIdx.x;
	float *place = index == 101 ? wild : out + index;
	*place = index; // faults
}

__global__ void spin(volatile float *flag)
{
	while (*flag >= 0) // spins
		continue;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	float image[SIDE * SIDE], *in, *out;
	for (int i = 0; i < SIDE * SIDE; i++)
		image[i] = i * 0.25f;
	cudaMalloc(&in, sizeof(image));
	cudaMalloc(&out, sizeof(image));
	cudaMemcpy(in, image, sizeof(image), cudaMemcpyHostToDevice);
	Window window = { SIDE, SIDE, CLAMP, { 0.5f, 2 } }; // before the launch
	convolve<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(in, out, window);
	if (strcmp(mode, "fault") == 0)
		stray<<<4, 64>>>(out, (float *)0x10);
	if (strcmp(mode, "hang") == 0)
		spin<<<1, 32>>>(in);
	cudaError_t status = cudaMemcpy(image, out, sizeof(image), cudaMemcpyDeviceToHost);
	printf("%s %g\n", cudaGetErrorName(status), image[SIDE + 1]); // after the launch
	return status != cudaSuccess;
}
