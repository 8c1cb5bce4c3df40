/* Does one thing that the emulator cannot: `refused kernel|call|cublas`. It is built without PTX.
 */
#include <dlfcn.h>

__global__ void nothing()
{
}

int main(int argc, char **argv)
{
	cudaIpcMemHandle_t handle;
	if (argv[1][0] == 'k')
		nothing<<<1, 1>>>();
	if (argv[1][1] == 'a')
		return cudaIpcGetMemHandle(&handle, nullptr);
	void *cublas = dlopen("libcublas.so.13", RTLD_LAZY), *context;
	return cublas ? ((int (*)(void **))dlsym(cublas, "cublasCreate_v2"))(&context) : 77;
}
