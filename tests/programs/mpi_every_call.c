/*
 * Uses each family of MPI calls on three or more ranks, and writes what it did to expected.RANK:
 * a line "NAME BYTES" for each call. A message's size tells it from the others on its channel.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MANY = 150, THREADS = 3, THREAD_ROUNDS = 40, FRUITLESS_POLLS = 20000 };

#define WORLD MPI_COMM_WORLD
#define CALL(name, bytes, ...)                                                                     \
	(fprintf(expected, "MPI_" #name " %ld\n", (long)(bytes)), MPI_##name(__VA_ARGS__))

static FILE *expected;
static int rank, size, next, previous;
static int out[1 << 16], in[1 << 16];

static void blocking(void)
{
	static char attached[1 << 16];
	MPI_Buffer_attach(attached, sizeof(attached));
	CALL(Bsend, 40, out, 10, MPI_INT, next, 1, WORLD);
	CALL(Recv, 40, in, 1000, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
	MPI_Datatype strided;
	MPI_Type_vector(3, 2, 5, MPI_DOUBLE, &strided);
	MPI_Type_commit(&strided);
	MPI_Status status;
	if (rank == 0)
		CALL(Ssend, 96, out, 2, strided, 1, 2, WORLD); /* planted: the first send */
	if (rank == 1 &&
	    (CALL(Recv, 96, in, 99, MPI_DOUBLE, 0, 2, WORLD, &status), status.MPI_TAG != 2))
		abort();
	MPI_Type_free(&strided);
	CALL(Send, 0, out, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD);
	CALL(Recv, 0, in, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
	CALL(Sendrecv, 4 * (rank + previous), out, rank, MPI_INT, next, 3, in, 100, MPI_INT,
	     previous, 3, WORLD, &status);
	CALL(Sendrecv_replace, 56, in, 7, MPI_INT, next, 4, previous, 4, WORLD, MPI_STATUS_IGNORE);
	void *detached;
	int detached_bytes;
	CALL(Buffer_detach, 0, &detached, &detached_bytes);
}

static void non_blocking(void)
{
	static MPI_Request requests[2 * MANY];
	for (int i = 0; i < MANY; i++)
		CALL(Irecv, 4 * i, in + MANY * i, MANY, MPI_INT, i % 2 ? MPI_ANY_SOURCE : previous,
		     5, WORLD, &requests[i]);
	for (int i = 0; i < MANY; i++)
		CALL(Isend, 4 * i, out, i, MPI_INT, next, 5, WORLD, &requests[MANY + i]);
	for (int i = 9; i >= 0; i--)
		CALL(Wait, 0, &requests[i], MPI_STATUS_IGNORE);
	int index, count, indices[10], flag = 0;
	CALL(Waitany, 0, 20, requests, &index, MPI_STATUS_IGNORE);
	CALL(Waitsome, 0, 10, requests + 20, &count, indices, MPI_STATUSES_IGNORE);
	while (!flag)
		CALL(Testany, 0, 10, requests + 30, &index, &flag, MPI_STATUS_IGNORE);
	for (count = 0; !count;)
		CALL(Testsome, 0, 10, requests + 40, &count, indices, MPI_STATUSES_IGNORE);
	for (flag = 0; !flag;)
		CALL(Testall, 0, 10, requests + 50, &flag, MPI_STATUSES_IGNORE);
	CALL(Waitall, 0, 2 * MANY, requests, MPI_STATUSES_IGNORE);

	CALL(Irecv, 0, in, 9, MPI_INT, previous, 6, WORLD, requests);
	for (int i = 0; i < FRUITLESS_POLLS; i++) {
		CALL(Test, 0, requests, &flag, MPI_STATUS_IGNORE);
		CALL(Iprobe, 0, previous, 6, WORLD, &flag, MPI_STATUS_IGNORE);
	}
	CALL(Cancel, 0, requests);
	CALL(Wait, 0, requests, MPI_STATUS_IGNORE);

	CALL(Isend, 44, out, 11, MPI_INT, next, 7, WORLD, requests);
	CALL(Request_free, 0, requests);
	CALL(Probe, 0, previous, 7, WORLD, MPI_STATUS_IGNORE);
	CALL(Recv, 44, in, 11, MPI_INT, previous, 7, WORLD, MPI_STATUS_IGNORE);
}

static void persistent_and_matched(void)
{
	MPI_Request requests[2];
	CALL(Recv_init, 0, in, 100, MPI_INT, MPI_ANY_SOURCE, 8, WORLD, &requests[0]);
	CALL(Send_init, 0, out, 12, MPI_INT, next, 8, WORLD, &requests[1]);
	for (int i = 0; i < 3; i++) {
		CALL(Startall, 96, 2, requests);
		CALL(Waitall, 0, 2, requests, MPI_STATUSES_IGNORE);
	}
	CALL(Start, 48, &requests[0]);
	CALL(Start, 48, &requests[1]);
	for (int i = 0; i < 4; i++)
		CALL(Wait, 0, &requests[i % 2], MPI_STATUS_IGNORE);
	CALL(Request_free, 0, &requests[0]);
	CALL(Request_free, 0, &requests[1]);

	MPI_Message first, second;
	CALL(Issend, 52, out, 13, MPI_INT, next, 9, WORLD, &requests[0]);
	CALL(Isend, 56, out, 14, MPI_INT, next, 9, WORLD, &requests[1]);
	CALL(Mprobe, 0, MPI_ANY_SOURCE, 9, WORLD, &first, MPI_STATUS_IGNORE);
	for (int flag = 0; !flag;)
		CALL(Improbe, 0, previous, 9, WORLD, &flag, &second, MPI_STATUS_IGNORE);
	MPI_Request request;
	CALL(Imrecv, 56, in, 100, MPI_INT, &second, &request);
	CALL(Mrecv, 52, in + 100, 100, MPI_INT, &first, MPI_STATUS_IGNORE);
	CALL(Wait, 0, &request, MPI_STATUS_IGNORE);
	CALL(Waitall, 0, 2, requests, MPI_STATUSES_IGNORE);
}

/* Arguments that do not count on a rank are nonsense there. */
static void collectives(void)
{
	int counts[64], own[64], places[64], sum = 0;
	MPI_Datatype types[64], none = MPI_DATATYPE_NULL;
	for (int i = 0; i < size; i++) {
		sum += counts[i] = i + 1;
		own[i] = rank + 1;
		places[i] = 512 * i;
		types[i] = MPI_SHORT;
	}
	int is_root = rank == 1;
	CALL(Barrier, 0, WORLD);
	CALL(Bcast, 400, out, 100, MPI_INT, 1, WORLD);
	CALL(Reduce, 12, out, in, 3, MPI_INT, MPI_SUM, 1, WORLD);
	CALL(Allreduce, 32, MPI_IN_PLACE, in, 4, MPI_LONG, MPI_MAX, WORLD);
	CALL(Scan, 20, out, in, 5, MPI_INT, MPI_SUM, WORLD);
	CALL(Exscan, 20, out, in, 5, MPI_INT, MPI_SUM, WORLD);
	CALL(Gather, 24, is_root ? MPI_IN_PLACE : out, is_root ? 99 : 6, is_root ? none : MPI_INT,
	     in, 6, is_root ? MPI_INT : none, 1, WORLD);
	CALL(Gatherv, 4 * (rank + 1), out, rank + 1, MPI_INT, in, is_root ? counts : NULL, places,
	     MPI_INT, 1, WORLD);
	CALL(Allgather, 28, out, 7, MPI_INT, in, 7, MPI_INT, WORLD);
	CALL(Allgatherv, 4 * (rank + 1), MPI_IN_PLACE, 99, none, in, counts, places, MPI_INT,
	     WORLD);
	CALL(Scatter, is_root ? 8 * size : 8, out, 2, is_root ? MPI_INT : none, in, 2, MPI_INT, 1,
	     WORLD);
	CALL(Scatterv, 4 * (is_root ? sum : rank + 1), out, is_root ? counts : NULL, places,
	     MPI_INT, in, rank + 1, MPI_INT, 1, WORLD);
	CALL(Alltoall, 12 * size, out, 3, MPI_INT, in, 3, MPI_INT, WORLD);
	CALL(Alltoallv, 4 * sum, out, counts, places, MPI_INT, in, own, places, MPI_INT, WORLD);
	CALL(Alltoallw, 2 * sum, out, counts, places, types, in, own, places, types, WORLD);
	CALL(Reduce_scatter, 4 * sum, out, in, counts, MPI_INT, MPI_SUM, WORLD);
	CALL(Reduce_scatter_block, 8 * size, out, in, 2, MPI_INT, MPI_SUM, WORLD);

	MPI_Request requests[3];
	CALL(Ibarrier, 0, WORLD, &requests[0]);
	CALL(Iallreduce, 36, out, in, 9, MPI_INT, MPI_SUM, WORLD, &requests[1]);
	CALL(Ialltoallv, 4 * sum, out, counts, places, MPI_INT, in + 16, own, places, MPI_INT,
	     WORLD, &requests[2]);
	CALL(Waitall, 0, 3, requests, MPI_STATUSES_IGNORE);
#if MPI_VERSION >= 4
	CALL(Allreduce_init, 0, out, in, 2, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
	for (int i = 0; i < 2; i++) {
		CALL(Start, 8, requests);
		CALL(Wait, 0, requests, MPI_STATUS_IGNORE);
	}
	CALL(Request_free, 0, requests);
	CALL(Isendrecv, 24, out, 3, MPI_INT, next, 10, in, 3, MPI_INT, previous, 10, WORLD,
	     requests);
	CALL(Wait, 0, requests, MPI_STATUS_IGNORE);
	MPI_Count large_counts[64];
	MPI_Aint large_places[64];
	for (int i = 0; i < size; i++) {
		large_counts[i] = 2;
		large_places[i] = 2L * i;
	}
	fprintf(expected, "MPI_Alltoallv %d\n", 8 * size);
	MPI_Alltoallv_c(out, large_counts, large_places, MPI_INT, in, large_counts, large_places,
			MPI_INT, WORLD);
#endif
}

static void communicators(void)
{
	MPI_Comm reversed, half, across, merged, ring, copy;
	CALL(Comm_split, 0, WORLD, 0, -rank, &reversed);
	CALL(Sendrecv, 120, out, 15, MPI_INT, size - 1 - next, 1, in, 15, MPI_INT, MPI_ANY_SOURCE,
	     1, reversed, MPI_STATUS_IGNORE);
	CALL(Comm_split, 0, WORLD, rank % 2, rank, &half);
	CALL(Allreduce, 4, out, in, 1, MPI_INT, MPI_SUM, half);
	CALL(Intercomm_create, 0, half, 0, WORLD, 1 - rank % 2, 77, &across);
	if (rank < 2)
		CALL(Sendrecv, 128, out, 16, MPI_INT, 0, 1, in, 16, MPI_INT, 0, 1, across,
		     MPI_STATUS_IGNORE);
	int root = rank % 2 ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT;
	CALL(Bcast, root == MPI_PROC_NULL ? 0 : 68, out, 17, MPI_INT, root, across);
	CALL(Intercomm_merge, 0, across, rank % 2, &merged);
	CALL(Barrier, 0, merged);
	CALL(Cart_create, 0, WORLD, 1, &size, &(int){ 1 }, 0, &ring);
	CALL(Neighbor_alltoall, 16, out, 2, MPI_INT, in, 2, MPI_INT, ring);
	CALL(Neighbor_allgather, 8, out, 2, MPI_INT, in, 2, MPI_INT, ring);
	MPI_Request request;
	CALL(Comm_idup, 0, reversed, &copy, &request);
	CALL(Wait, 0, &request, MPI_STATUS_IGNORE);
	CALL(Irecv, 72, in, 18, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &request);
	CALL(Send, 72, out, 18, MPI_INT, size - 1 - next, 1, copy);
	CALL(Wait, 0, &request, MPI_STATUS_IGNORE);
	CALL(Barrier, 0, MPI_COMM_SELF);
	MPI_Comm *all[] = { &reversed, &half, &across, &merged, &ring, &copy };
	for (int i = 0; i < 6; i++)
		CALL(Comm_free, 0, all[i]);
}

static void one_sided(void)
{
	MPI_Win window;
	int *base;
	CALL(Win_allocate, 0, 4096, 4, MPI_INFO_NULL, WORLD, &base, &window);
	CALL(Win_fence, 0, 0, window);
	CALL(Put, 80, out, 20, MPI_INT, next, 0, 20, MPI_INT, window);
	CALL(Get, 84, in, 21, MPI_INT, next, 100, 21, MPI_INT, window);
	CALL(Accumulate, 88, out, 22, MPI_INT, next, 200, 22, MPI_INT, MPI_SUM, window);
	CALL(Win_fence, 0, MPI_MODE_NOSUCCEED, window);
	CALL(Win_lock, 0, MPI_LOCK_SHARED, next, 0, window);
	MPI_Request request;
	CALL(Rget, 92, in, 23, MPI_INT, next, 0, 23, MPI_INT, window, &request);
	CALL(Wait, 0, &request, MPI_STATUS_IGNORE);
	CALL(Fetch_and_op, 4, out, in, MPI_INT, next, 300, MPI_SUM, window);
	CALL(Get_accumulate, 8, out, 2, MPI_INT, in + 1, 2, MPI_INT, next, 400, 2, MPI_INT, MPI_SUM,
	     window);
	CALL(Win_flush, 0, next, window);
	CALL(Win_unlock, 0, next, window);
	CALL(Win_free, 0, &window);
}

static void files(void)
{
	MPI_File file;
	MPI_Request request;
	CALL(File_open, 0, WORLD, "data",
	     MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
	CALL(File_write_at_all, 1000, file, 1000L * rank, out, 250, MPI_INT, MPI_STATUS_IGNORE);
	CALL(File_iwrite_at, 100, file, 1000L * rank, out, 25, MPI_INT, &request);
	CALL(Wait, 0, &request, MPI_STATUS_IGNORE);
	CALL(File_sync, 0, file);
	CALL(Barrier, 0, WORLD);
	CALL(File_read_at, 200, file, 1000L * size - 200, in, 250, MPI_INT, MPI_STATUS_IGNORE);
	CALL(File_close, 0, &file);
}

static void *exchange(void *argument)
{
	int tag = 100 + (int)(long)argument, buffer[THREAD_ROUNDS];
	for (int i = 0; i < THREAD_ROUNDS; i++) {
		MPI_Request requests[2];
		CALL(Irecv, 4 * i, buffer, THREAD_ROUNDS, MPI_INT, previous, tag, WORLD,
		     &requests[0]);
		CALL(Isend, 4 * i, out, i, MPI_INT, next, tag, WORLD, &requests[1]);
		if (i % 10 == 0)
			CALL(Waitall, 0, 2, requests, MPI_STATUSES_IGNORE);
		else
			CALL(Request_free, 0, &requests[1]),
				CALL(Wait, 0, requests, MPI_STATUS_IGNORE);
	}
	return NULL;
}

static void *begin_receive(void *request)
{
	CALL(Irecv, 76, in, 19, MPI_INT, previous, 99, WORLD, request);
	return NULL;
}

static void threads(void)
{
	pthread_t ids[THREADS];
	for (long i = 0; i < THREADS; i++)
		pthread_create(&ids[i], NULL, exchange, (void *)i);
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
	MPI_Request request;
	pthread_create(ids, NULL, begin_receive, &request);
	pthread_join(ids[0], NULL);
	CALL(Send, 76, out, 19, MPI_INT, next, 99, WORLD);
	CALL(Wait, 0, &request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
	int level;
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	next = (rank + 1) % size;
	previous = (rank + size - 1) % size;
	char path[32];
	snprintf(path, sizeof(path), "expected.%d", rank);
	expected = fopen(path, "w");
	fprintf(expected, "MPI_Init_thread 0\nMPI_Finalize 0\n");
	blocking();
	non_blocking();
	persistent_and_matched();
	collectives();
	communicators();
	one_sided();
	files();
	threads();
	fclose(expected);
	return MPI_Finalize();
}
