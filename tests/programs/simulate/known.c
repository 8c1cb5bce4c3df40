/*
 * Code whose counts follow from its text.
 *
 *   known walk BYTES PASSES   reads one word of each 64-byte line, first from one caller, then
 *                             three times as often from another
 *   known family              counts down in a thread, a forked child and a new program
 */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

extern char **environ;

/* Three instructions a line, of which one loads and one branches. */
KEPT void walk(const char *at, const char *end)
{
#ifdef __aarch64__
	__asm__ volatile("1: ldr x9, [%0], #64; cmp %0, %1; b.ne 1b"
			 : "+r"(at)
			 : "r"(end)
			 : "x9", "cc");
#else
	long left = at - end;
	__asm__ volatile("1: mov (%1,%0), %%rax; add $64, %0; jnz 1b"
			 : "+r"(left)
			 : "r"(end)
			 : "rax", "cc");
#endif
}

KEPT void repeat(const char *memory, long bytes, long passes)
{
	while (passes--)
		walk(memory, memory + bytes);
	__asm__ volatile("");
}

KEPT void once(const char *memory, long bytes, long passes)
{
	repeat(memory, bytes, passes);
	__asm__ volatile("");
}

KEPT void thrice(const char *memory, long bytes, long passes)
{
	repeat(memory, bytes, 3 * passes);
	__asm__ volatile("");
}

static char lines[64 * 100000];

KEPT void *walk_lines(void *count)
{
	walk(lines, lines + 64 * (long)count);
	return NULL;
}

static int family(char *self)
{
	walk_lines((void *)1);
	pthread_t thread;
	pthread_create(&thread, NULL, walk_lines, (void *)10);
	pthread_join(thread, NULL);
	if (fork() == 0)
		_exit(walk_lines((void *)100) != NULL);
	wait(NULL);
	char *arguments[] = { self, "child", NULL };
	if (fork() == 0) {
		walk_lines((void *)1000);
		execv("/no/such/program", arguments);
		execv(self, arguments);
	}
	wait(NULL);
	pid_t pid;
	posix_spawn(&pid, self, NULL, NULL, arguments, environ);
	wait(NULL);
	puts("out");
	fputs("err\n", stderr);
	return 3;
}

int main(int argc, char **argv)
{
	if (argc == 2)
		return strcmp(argv[1], "family") == 0 ? family(argv[0])
						      : walk_lines((void *)10000) != NULL;
	long bytes = atol(argv[2]), passes = atol(argv[3]);
	char *memory = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	once(memory, bytes, passes);
	thrice(memory, bytes, passes);
	return 0;
}
