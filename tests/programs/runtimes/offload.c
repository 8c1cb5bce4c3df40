/* One program for OpenACC and for OpenMP's target constructs, whichever it is compiled with. */
#include <stdio.h>
#ifdef _OPENACC
#include <openacc.h>
#else
#include <omp.h>
#endif

enum { COUNT = 1 << 20, ROUNDS = 5 };

static float input[COUNT], output[COUNT];

int main(void)
{
	float *in = input, *out = output;
	for (int i = 0; i < COUNT; i++)
		in[i] = (float)(i % 7);
#ifdef _OPENACC
#pragma acc enter data copyin(in[:COUNT]) /* line: acc enter data */
	for (int round = 0; round < ROUNDS; round++) {
#pragma acc parallel loop present(in[:COUNT]) copy(out[:COUNT]) /* line: acc compute */
		for (int i = 0; i < COUNT; i++)
			out[i] += in[i] * in[i];
	}
#pragma acc update self(in[:COUNT / 2])	  /* line: acc update */
#pragma acc exit data delete (in[:COUNT]) /* line: acc exit data */
	int devices = acc_get_num_devices(acc_device_not_host);
#else
#pragma omp target enter data map(to : in[:COUNT])		  /* line: omp target enter data */
	for (int round = 0; round < ROUNDS; round++) {
#pragma omp target teams distribute parallel for map(out[:COUNT]) /* line: omp target */
		for (int i = 0; i < COUNT; i++)
			out[i] += in[i] * in[i];
	}
#pragma omp target update from(in[:COUNT / 2])			  /* line: omp target update */
#pragma omp target exit data map(delete : in[:COUNT])		  /* line: omp target exit data */
	int devices = omp_get_num_devices();
#endif
	printf("{\"result\": %.0f, \"devices\": %d}\n", out[6], devices);
	return 0;
}
