/* The same algorithms in scalar C: a loop for a block's threads, and blocks on all cores. */
#include "workload.h"

static void matmul(const struct job *job, int top, int first)
{
	float left[TILE][TILE], right[TILE][TILE], sums[TILE][TILE] = { 0 };
	int side = job->side;
	for (int start = 0; start < side; start += TILE) {
		for (int y = 0; y < TILE; y++) {
			for (int x = 0; x < TILE; x++) {
				left[y][x] = job->a[(top + y) * side + start + x];
				right[y][x] = job->b[(start + y) * side + first + x];
			}
		}
		for (int y = 0; y < TILE; y++)
			for (int x = 0; x < TILE; x++)
				for (int k = 0; k < TILE; k++)
					sums[y][x] += left[y][k] * right[k][x];
	}
	for (int y = 0; y < TILE; y++)
		memcpy(&job->out[(top + y) * side + first], sums[y], sizeof(sums[y]));
}

static int clamp(int index, int side)
{
	return index < 0 ? 0 : index < side ? index : side - 1;
}

static void convolution(const struct job *job, int top, int first)
{
	int side = job->side;
	for (int row = top; row < top + TILE; row++) {
		for (int column = first; column < first + TILE; column++) {
			float sum = 0;
			for (int y = 0; y < TAPS; y++)
				for (int x = 0; x < TAPS; x++)
					sum += job->a[clamp(row + y - RADIUS, side) * side +
						      clamp(column + x - RADIUS, side)] *
					       job->b[y * TAPS + x];
			job->out[row * side + column] = sum;
		}
	}
}

static void reduction(const struct job *job, int block)
{
	float sums[GROUP];
	for (int thread = 0; thread < GROUP; thread++)
		sums[thread] = job->a[block * GROUP + thread];
	for (int half = GROUP / 2; half; half /= 2)
		for (int thread = 0; thread < half; thread++)
			sums[thread] += sums[thread + half];
	job->out[block] = sums[0];
}

int main(int argc, char **argv)
{
	struct job job = job_of(argc, argv);
	int tiles = job.side / TILE;
	double start = seconds();
#pragma omp parallel for
	for (int block = 0; block < tiles * tiles; block++) {
		if (job.workload == MATMUL)
			matmul(&job, block / tiles * TILE, block % tiles * TILE);
		else if (job.workload == CONVOLUTION)
			convolution(&job, block / tiles * TILE, block % tiles * TILE);
		else
			reduction(&job, block);
	}
	return job_finish(&job, seconds() - start);
}
