/* Causes a known number of page faults and of sleeps, in known functions, threads and processes. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../cpu/spin.h"

enum { CHUNK_PAGES = 100 };

#define TOUCHER(name)                                                                              \
	__attribute__((noinline)) void *name(void *pages)                                          \
	{                                                                                          \
		size_t page = (size_t)getpagesize(), size = CHUNK_PAGES * page;                    \
		for (size_t done = 0; done < (size_t)pages; done += CHUNK_PAGES) {                 \
			volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,           \
						     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);          \
			for (size_t at = 0; at < size; at += page)                                 \
				memory[at] = 1;                                                    \
			munmap((void *)memory, size);                                              \
		}                                                                                  \
		return NULL;                                                                       \
	}

TOUCHER(most)
TOUCHER(in_thread)
TOUCHER(in_child)
SPINNER(computes)

__attribute__((noinline)) void naps(void)
{
	for (int i = 0; i < 50; i++)
		usleep(1000);
}

/* Touches 5 times argv[1] pages. With a second argument, it first waits for a line. */
int main(int argc, char **argv)
{
	size_t unit = strtoul(argv[1], NULL, 10);
	if (argc > 2) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	most((void *)(3 * unit));
	computes(60);
	pthread_t thread;
	pthread_create(&thread, NULL, in_thread, (void *)unit);
	pthread_join(thread, NULL);
	if (fork() == 0) {
		in_child((void *)unit);
		_exit(0);
	}
	wait(NULL);
	naps();
	return 0;
}
