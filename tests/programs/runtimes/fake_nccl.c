/* Stands in for libnccl: a communicator is its number of ranks, and calls give their peer. */
#include <stddef.h>

int ncclCommCount(const int *communicator, int *count_out)
{
	*count_out = *communicator;
	return 0;
}

int ncclCommUserRank(const int *communicator, int *rank_out)
{
	*rank_out = *communicator - 1;
	return 0;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int operation,
		  int *communicator, void *stream)
{
	(void)from, (void)to, (void)count, (void)type, (void)stream;
	return communicator && operation < 5 ? 0 : 4;
}

int ncclAllGather(const void *from, void *to, size_t count, int type, int *communicator,
		  void *stream)
{
	(void)from, (void)to, (void)count, (void)type, (void)communicator, (void)stream;
	return 0;
}

int ncclBroadcast(const void *from, int *to, size_t count, int type, int root, int *communicator,
		  const int *stream)
{
	(void)from, (void)count, (void)type, (void)communicator;
	*to = root + *stream;
	return 0;
}

int ncclBcast(int *buffer, size_t count, int type, int root, int *communicator, const int *stream)
{
	return ncclBroadcast(buffer, buffer, count, type, root, communicator, stream);
}

int ncclSend(const void *from, size_t count, int type, int peer, int *communicator, void *stream)
{
	(void)from, (void)count, (void)type, (void)peer, (void)communicator, (void)stream;
	return 0;
}

int ncclGroupEnd(void)
{
	return 0;
}
