/* An MPI job with the planted faults that its argument names. */
#include <math.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CELLS = 10, LARGE = 1 << 18 };

static const char *fault = "";
static int rank, size;

static int is(const char *name)
{
	return strstr(fault, name) != NULL;
}

static double relax(double *cells, int count)
{
	double sum = 0;
	for (int i = 0; i < count; i++)
		sum += cells[i]; // reads
	return sum;
}

/* The last rank and rank 1 each want the other to speak first. */
static void deadlock(void)
{
	int token = 0, other = rank == 1 ? size - 1 : 1;
	MPI_Status status;
	if (rank == 0)
		MPI_Send(&token, 1, MPI_INT, 1, 99, MPI_COMM_WORLD); // stray
	if (rank == 1 || rank == size - 1)
		MPI_Recv(&token, 1, MPI_INT, other, 7, MPI_COMM_WORLD, &status); // stuck
}

static void ring(void)
{
	static double large[LARGE];
	MPI_Send(large, LARGE, MPI_DOUBLE, (rank + 1) % size, 3, MPI_COMM_WORLD); // circle
}

/* Rank 0 has one receive met, one send buffered, and one receive that nobody answers. */
static void requests(void)
{
	int tokens[3] = { 0 };
	MPI_Request pending[3];
	if (rank == 1)
		MPI_Send(tokens, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
	if (rank != 0)
		return;
	MPI_Irecv(tokens, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, pending);
	MPI_Isend(tokens + 1, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, pending + 1);
	MPI_Irecv(tokens + 2, 1, MPI_INT, 2, 3, MPI_COMM_WORLD, pending + 2); // unanswered
	MPI_Waitall(3, pending, (MPI_Status[3]){ 0 });
}

static void halves(void)
{
	MPI_Comm half;
	int one = 1, sum;
	MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
	if (rank == 1)
		MPI_Barrier(half);
	else
		MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, half);
}

/* Ranks 0 and 1 listen to anyone of their pair, and the others are free to go on. */
static void wildcards(void)
{
	MPI_Comm pair;
	int token;
	MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
	if (rank < 2)
		MPI_Recv(&token, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &(MPI_Status){ 0 });
	pause();
}

static void *send_late(void *token)
{
	pause();
	MPI_Send(token, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
	return NULL;
}

/* Rank 1 waits for a message that a thread of rank 0 has yet to send. */
static void threaded(void)
{
	static int tokens[2];
	if (rank == 0)
		pthread_create(&(pthread_t){ 0 }, NULL, send_late, tokens);
	MPI_Recv(tokens + 1, 1, MPI_INT, !rank, 7, MPI_COMM_WORLD, &(MPI_Status){ 0 });
}

/* Page faults keep rank 0 inside sends that end without a receive. */
static void eager(void)
{
	enum { PAGES = 2000, PAGE_BYTES = 4096, BYTES = PAGES * PAGE_BYTES };
	char *pages = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MPI_Datatype firsts;
	MPI_Type_vector(PAGES, 1, PAGE_BYTES, MPI_CHAR, &firsts);
	MPI_Type_commit(&firsts);
	while (rank == 0 && !madvise(pages, BYTES, MADV_DONTNEED))
		MPI_Send(pages, 1, firsts, 1, 1, MPI_COMM_WORLD);
	MPI_Recv(&(int){ 0 }, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, &(MPI_Status){ 0 });
}

int main(int argc, char **argv)
{
	fault = argc > 1 ? argv[1] : "";
	if (is("threaded"))
		MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){ 0 });
	else
		MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	int is_odd_one = rank == size - 3, first = 100 * rank;
	double step = is("diverge") && is_odd_one ? 0.5 : 0.125;
	double *cells = malloc(CELLS * sizeof(*cells)); // allocates
	for (int i = 0; i < CELLS; i++)
		cells[i] = is("diverge") && is_odd_one && i == 4 ? NAN : i * step;
	double sum = relax(cells, CELLS + (is("overrun") && is_odd_one));
	if (is("deadlock")) // filled
		deadlock();
	if (is("crash") && is_odd_one)
		sum = relax(NULL, CELLS); // crashes
	if (is("ring"))
		ring();
	if (is("requests"))
		requests();
	if (is("halves"))
		halves();
	if (is("wildcards"))
		wildcards();
	if (is("threaded"))
		threaded();
	if (is("eager"))
		eager();
	while (is("slow") && is_odd_one)
		usleep(1000);
	if (is("abort") && is_odd_one)
		MPI_Abort(MPI_COMM_WORLD, 9); // aborts
	if (is("error") && is_odd_one)
		MPI_Send(&first, 1, MPI_INT, size, 0, MPI_COMM_WORLD); // nobody
	if (is("exit") && is_odd_one)
		exit(0); // leaves
	if (is("killed") && is_odd_one)
		raise(SIGKILL);
	if (is("engine") && is_odd_one)
		kill(getppid(), SIGKILL);
	MPI_Barrier(MPI_COMM_WORLD); // meets
	if (rank == 0)
		printf("sum %g of %d ranks, %s\n", sum, size, argv[argc - 1]);
	if (!is("leak") || !is_odd_one)
		free(cells);
	MPI_Finalize();
	return 0;
}
