/* Spends its time in short calls, so that samples land in prologues, epilogues and PLT stubs. */
#include <pthread.h>
#include <stdlib.h>

#include "../cpu/spin.h"

static volatile long kept;

__attribute__((noinline)) void inner(void)
{
	kept = labs(kept);
}

__attribute__((noinline)) void middle(int depth)
{
	if (depth)
		middle(depth - 1);
	else
		inner();
	KEEP_FRAME();
}

__attribute__((noinline)) void *outer(void *unused)
{
	for (double end = cpu_ms() + 900; cpu_ms() < end;)
		for (int i = 0; i < 1000; i++)
			middle(2);
	return unused;
}

int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, outer, NULL);
	pthread_join(thread, NULL);
	outer(NULL);
	return 7;
}
