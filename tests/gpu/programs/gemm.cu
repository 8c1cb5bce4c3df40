/* Two cuBLAS matrix products, one of floats and one on the tensor cores. Link with -lcublas. */
#include <cstdio>

#include <cublas_v2.h>
#include <cuda_bf16.h>

constexpr int SIDE = 4096, LAUNCHES = 3;

template <class T> __global__ void fill(T *out)
{
	out[blockIdx.x * blockDim.x + threadIdx.x] = 1.0f;
}

template <class T> static bool multiply(cublasHandle_t handle, cudaDataType type)
{
	T *a, *b, *c, first;
	for (T **matrix : { &a, &b, &c }) {
		cudaMalloc(matrix, sizeof(T) * SIDE * SIDE);
		fill<<<SIDE * SIDE / 256, 256>>>(*matrix);
	}
	float one = 1, zero = 0;
	for (int i = 0; i < LAUNCHES; i++)
		cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, a, type,
			     SIDE, b, type, SIDE, &zero, c, type, SIDE, CUBLAS_COMPUTE_32F,
			     CUBLAS_GEMM_DEFAULT);
	return !cudaMemcpy(&first, c, sizeof(first), cudaMemcpyDeviceToHost) &&
	       float(first) == SIDE;
}

int main()
{
	cublasHandle_t handle;
	bool is_right = !cublasCreate(&handle) && multiply<float>(handle, CUDA_R_32F) &&
			multiply<__nv_bfloat16>(handle, CUDA_R_16BF);
	puts(is_right ? "right" : "wrong");
	return !is_right;
}
