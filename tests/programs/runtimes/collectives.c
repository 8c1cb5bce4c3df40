/* A library that calls NCCL, as PyTorch's does. */
#include <stddef.h>

int ncclAllReduce(const void *, void *, size_t, int, int, void *, void *);
int ncclAllGather(const void *, void *, size_t, int, void *, void *);
int ncclBcast(void *, size_t, int, int, void *, void *);
int ncclSend(const void *, size_t, int, int, void *, void *);
int ncclGroupEnd(void);

enum { INT64 = 4, FLOAT32 = 7, BFLOAT16 = 9 };

int train(void)
{
	int ranks = 4, stream = 40, result = 0;
	for (int i = 0; i < 3; i++)
		ncclAllReduce(NULL, NULL, 1000, FLOAT32, 0, &ranks, &stream); /* line: reduce */
	ncclAllGather(NULL, NULL, 50, BFLOAT16, &ranks, &stream);
	ncclBcast(&result, 7, INT64, 2, &ranks, &stream);
	ncclSend(NULL, 5, FLOAT32, 1, &ranks, &stream);
	ncclGroupEnd();
	return result + 100 * ncclAllReduce(NULL, NULL, 9, FLOAT32, 0, NULL, &stream);
}
