// One 128-bit store a thread, which -G splits in four.
__global__ void store(uint4 *out)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
	out[i] = make_uint4(i, i + 1, i + 2, i + 3);
}

int main()
{
	uint4 *out = nullptr;
	cudaMalloc(&out, 1024 * sizeof(*out));
	store<<<8, 128>>>(out);
	return cudaDeviceSynchronize() != cudaSuccess;
}
