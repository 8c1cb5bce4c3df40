/* Programs whose profile is known. The first argument names one. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(sixty)
SPINNER(thirty)
SPINNER(ten)

static char **arguments;

static void split(void)
{
	for (int round = 0; round < 2; round++) {
		sixty(450);
		thirty(225);
		ten(75);
	}
}

static void *worker(void *name)
{
	pthread_setname_np(pthread_self(), name);
	thirty(200);
	return NULL;
}

static void threads(void)
{
	pthread_t first, second;
	pthread_create(&first, NULL, worker, "first");
	pthread_create(&second, NULL, worker, "second");
	pthread_join(first, NULL);
	pthread_join(second, NULL);
}

static void forks(void)
{
	if (fork() == 0) {
		thirty(200);
		_exit(0);
	}
	ten(200);
	wait(NULL);
}

static void *exec_next(void *unused)
{
	ten(200);
	execv(arguments[0], arguments);
	return unused;
}

static void execs(void)
{
	exec_next(NULL);
}

static void execs_in_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, exec_next, NULL);
	pthread_join(thread, NULL);
}

static void plugins(void)
{
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);
		void (*enter)(double) = (void (*)(double))dlsym(library, "enter");
		printf("%p\n", (void *)enter);
		enter(200);
		dlclose(library);
	}
}

static void on_signal(int number)
{
	(void)number;
	thirty(200);
	KEEP_FRAME();
}

static void handles(void)
{
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	KEEP_FRAME();
}

static void reads_clock(void)
{
	struct timespec now;
	for (double end = cpu_ms() + 300; cpu_ms() < end;)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void descend(long levels)
{
	volatile char room[1000];
	room[0] = 1;
	if (levels)
		descend(levels - 1);
	else
		thirty(200);
	room[1] = room[0];
}

static void recurses(void)
{
	descend(strtol(arguments[0], NULL, 10));
	KEEP_FRAME();
}

static void half_in_kernel(void)
{
	static char buffer[1 << 20];
	int fd = open("/dev/urandom", O_RDONLY);
	for (double end = cpu_ms() + 400; cpu_ms() < end;)
		if (read(fd, buffer, sizeof(buffer)) < 0)
			exit(1);
	thirty(400);
}

static void sleeps(void)
{
	thirty(300);
	usleep(300000);
}

static double wall_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Counts only the time that it ran, so that it keeps step with a CPU clock on a busy machine. */
static void run_until(double *ran_ms, double *last_ms, double end_ms)
{
	while (*ran_ms < end_ms) {
		double now_ms = wall_ms();
		*ran_ms = now_ms - *last_ms < 0.1 ? *ran_ms + now_ms - *last_ms : cpu_ms();
		*last_ms = now_ms;
	}
}

#define HALF(name)                                                                                 \
	__attribute__((noinline)) static void name(double *ran_ms, double *last_ms, int round)     \
	{                                                                                          \
		run_until(ran_ms, last_ms, round + (#name[0] == 'f' ? 0.5 : 1));                   \
		KEEP_FRAME();                                                                      \
	}
HALF(first_half)
HALF(second_half)

static void keeps_time(void)
{
	double ran_ms = cpu_ms(), last_ms = wall_ms();
	for (int round = 0; round < 600; round++) {
		first_half(&ran_ms, &last_ms, round);
		second_half(&ran_ms, &last_ms, round);
	}
}

static void once(void)
{
	sixty(200);
}

static void ends(void)
{
	thirty(300);
	if (strcmp(arguments[0], "crash") == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		raise(SIGSEGV);
	}
	if (strcmp(arguments[0], "kill") == 0)
		raise(SIGKILL);
	_exit(7);
}

/* Works until its input ends, so that a test decides when. */
static void obeys(void)
{
	fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
	thirty(arguments[0] ? strtod(arguments[0], NULL) : 100);
	puts("ready");
	fflush(stdout);
	for (char byte; read(STDIN_FILENO, &byte, 1) != 0;)
		thirty(10);
	puts("finished");
}

static volatile sig_atomic_t caught;

static void count_signal(int number)
{
	caught += number == SIGINT;
}

static void counts_interrupts(void)
{
	signal(SIGINT, count_signal);
	obeys();
	printf("%d\n", caught);
}

int main(int argc, char **argv)
{
#define SCENE(name)                                                                                \
	{                                                                                          \
#name, name                                                                        \
	}
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { SCENE(split),	      SCENE(threads),	      SCENE(forks),
		       SCENE(execs),	      SCENE(execs_in_thread), SCENE(plugins),
		       SCENE(handles),	      SCENE(reads_clock),     SCENE(recurses),
		       SCENE(half_in_kernel), SCENE(sleeps),	      SCENE(once),
		       SCENE(ends),	      SCENE(obeys),	      SCENE(counts_interrupts),
		       SCENE(keeps_time) };
	arguments = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].play();
			return 0;
		}
	}
	return 2;
}
