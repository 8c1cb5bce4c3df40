/* launch_ptx FILE KERNEL [BLOCKS THREADS]: runs KERNEL(in, out) through the driver, needing no
 * toolkit. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 256 };

static void *driver;

#define CALL(name, ...) ((int (*)(void *, ...))dlsym(driver, #name))(__VA_ARGS__)

static int launch(void *kernel, unsigned blocks, unsigned threads, void **arguments)
{
	int (*go)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
		  void *, void **, void **) = dlsym(driver, "cuLaunchKernel");
	int status = go(kernel, blocks, 1, 1, threads, 1, 1, 16, NULL, arguments, NULL);
	return status ? status : CALL(cuCtxSynchronize, NULL);
}

int main(int argc, char **argv)
{
	static char text[1 << 20];
	FILE *file = argc > 2 ? fopen(argv[1], "r") : NULL;
	if (!file || !fread(text, 1, sizeof(text) - 1, file) || fclose(file) ||
	    !(driver = dlopen("libcuda.so.1", RTLD_NOW)))
		exit(2);
	unsigned blocks = argc > 4 ? strtoul(argv[3], NULL, 10) : 4;
	unsigned threads = argc > 4 ? strtoul(argv[4], NULL, 10) : 64;
	void *context = NULL, *module = NULL, *kernel = NULL;
	float numbers[COUNT], *in = NULL, *out = NULL;
	for (int i = 0; i < COUNT; i++)
		numbers[i] = (float)i;
	CALL(cuInit, NULL);
	CALL(cuDevicePrimaryCtxRetain, &context, 0);
	CALL(cuCtxSetCurrent, context);
	CALL(cuModuleLoadData, &module, text);
	CALL(cuModuleGetFunction, &kernel, module, argv[2]);
	CALL(cuMemAlloc_v2, &in, sizeof(numbers));
	CALL(cuMemAlloc_v2, &out, sizeof(numbers) - sizeof(float) * (argv[2][0] == 'o'));
	CALL(cuMemcpyHtoD_v2, in, numbers, sizeof(numbers));
	int status = launch(kernel, blocks, threads, (void *[]){ &in, &out }); // launches
	CALL(cuMemcpyDtoH_v2, numbers, out, 4 * sizeof(float));		       // copies back
	printf("status %d, out[3] = %g\n", status, numbers[3]);
	return status != 0;
}
