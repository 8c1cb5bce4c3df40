/* A program that uses MPI only if it is there; with STUBS, a library that pretends to be one. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

#ifdef STUBS
int MPI_Init(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	while (clock() < CLOCKS_PER_SEC / 10)
		for (volatile int i = 0; i < 100000; i++)
			continue;
	return 42;
}

#ifdef PROFILING
int PMPI_Init(int *argc, char ***argv) __attribute__((alias("MPI_Init")));

int PMPI_Send(void)
{
	return 0;
}
#endif
#else
int MPI_Init(int *argc, char ***argv) __attribute__((weak));

int main(int argc, char **argv)
{
	if (MPI_Init)
		printf("MPI_Init gave %d\n", MPI_Init(&argc, &argv));
	else
		puts(dlsym(dlopen(NULL, RTLD_NOW), "MPI_Send") ? "half an MPI" : "no MPI");
	return 0;
}
#endif
