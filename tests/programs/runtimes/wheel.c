/* A library as a Python wheel has it: linked to a copy of libgomp under a name of its own. */
#include <omp.h>

/* Gives 7 only if the region and omp_get_thread_num() go to the same runtime. */
int count_threads(void)
{
	int seen = 0;
#pragma omp parallel num_threads(3) /* line: wheel */
	{
#pragma omp critical
		seen |= 1 << omp_get_thread_num();
#pragma omp barrier
	}
	return seen;
}

/* The loader's lock is held while this runs, so its workers must not need it. */
__attribute__((constructor)) static void on_load(void)
{
#ifdef RUNS_AT_LOAD
	count_threads();
#endif
}
