/*
 * What the three versions of the workloads share. Each takes a workload's name and a size, and
 * prints the seconds that the computation took and a checksum.
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TILE = 16, RADIUS = 3, TAPS = 2 * RADIUS + 1, GROUP = 256 };
enum workload { MATMUL, CONVOLUTION, REDUCTION };

struct job {
	enum workload workload;
	int side; /* every workload has side * side inputs */
	size_t bytes;
	float *a, *b, *out;
};

static inline double seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The values are small whole numbers, so every order of adding gives the same sums. */
static inline struct job job_of(int argc, char **argv)
{
	if (argc != 3)
		exit(2);
	struct job job;
	job.workload = argv[1][0] == 'm' ? MATMUL : argv[1][0] == 'c' ? CONVOLUTION : REDUCTION;
	job.side = (int)strtol(argv[2], NULL, 10);
	size_t count = (size_t)job.side * job.side;
	job.bytes = count * sizeof(float);
	job.a = (float *)malloc(3 * job.bytes);
	job.b = job.a + count;
	job.out = job.b + count;
	for (size_t i = 0; i < count; i++) {
		job.a[i] = (float)((i ^ i >> 5) & 3);
		job.b[i] = (float)(i % 3);
		job.out[i] = 0;
	}
	return job;
}

static inline int job_finish(struct job *job, double took_s)
{
	double sum = 0;
	for (size_t i = 0; i < job->bytes / sizeof(float); i++)
		sum += job->out[i] * (double)(i % 7 + 1);
	printf("%.6f %.0f\n", took_s, sum);
	free(job->a);
	return 0;
}
