/* Uses 200 ms in work(), on a thread of its own. */
#include "burn.h"

#include <pthread.h>

static __attribute__((noinline)) void *work(void *unused)
{
	burn(200);
	return unused;
}

int main(void)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
	pthread_join(thread, NULL);
	puts("done");
	return 0;
}
