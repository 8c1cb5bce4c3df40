/* Long jobs in small: job MODE NUMBER. */
#include "../agent/burn.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

static long number;

static double wall_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#define WORKER(name, step)                                                                         \
	__attribute__((noinline)) static void name(double ms)                                      \
	{                                                                                          \
		for (double end = thread_ms() + ms; thread_ms() < end;)                            \
			for (int i = 0; i < 100000 + (step); i++)                                  \
				KEEP(i);                                                           \
	}
WORKER(early, 1)
WORKER(major, 2)
WORKER(minor, 3)

static void *name_and_work(void *unused)
{
	pthread_setname_np(pthread_self(), "named-early");
	for (double end = wall_ms() + (double)number; wall_ms() < end; usleep(20000))
		early(2);
	for (double end = wall_ms() + (double)number; wall_ms() < end; usleep(20000)) {
		major(9);
		minor(3);
	}
	return unused;
}

/* NUMBER ms of early(), and as many of major() and minor(), three to one. */
static void phases(void)
{
	pthread_t thread;
	CHECK(!pthread_create(&thread, NULL, name_and_work, NULL) && !pthread_join(thread, NULL));
}

/* Works until its input ends, with NUMBER µs of sleep between its steps. */
static void ticks(void)
{
	fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
	puts("ready");
	fflush(stdout);
	for (char byte; read(STDIN_FILENO, &byte, 1) != 0; usleep(number))
		major(2);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void wander(unsigned path, int depth)
{
	if (!depth) {
		usleep(1);
	} else if (path & 1) {
		wander(path >> 1, depth - 1);
		KEEP(1);
	} else {
		wander(path >> 1, depth - 1);
		__asm__ volatile("nop");
	}
}

/* NUMBER short waits, at ever new stacks: many bytes for little CPU time. */
static void chatters(void)
{
	unsigned seed = 1;
	for (long i = 0; i < number; i++, usleep(1000))
		wander(rand_r(&seed), 14);
}

static pthread_barrier_t all_started;

static void *write_once(void *waits)
{
	int fd = open("/dev/null", O_WRONLY);
	CHECK(fd >= 0 && write(fd, "seven b", 7) == 7 && !close(fd));
	if (waits)
		pthread_barrier_wait(&all_started);
	return NULL;
}

/* NUMBER threads at once; each writes 7 bytes, as in the next two. */
static void crowd(void)
{
	pthread_t *threads = calloc(number, sizeof(*threads));
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_barrier_init(&all_started, NULL, number);
	for (long i = 0; i < number; i++)
		CHECK(!pthread_create(&threads[i], &small, write_once, threads));
	for (long i = 0; i < number; i++)
		CHECK(!pthread_join(threads[i], NULL));
	free(threads);
}

static void threads(void)
{
	pthread_t thread;
	for (long i = 0; i < number; i++)
		CHECK(!pthread_create(&thread, NULL, write_once, NULL) &&
		      !pthread_join(thread, NULL));
}

/* The same, but all get one number. It must be the only user of its PID namespace. */
static void namesakes(void)
{
	pthread_t thread;
	for (long i = 0; i < number; i++, usleep(5000)) {
		int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
		CHECK(fd >= 0 && write(fd, "499", 3) == 3 && !close(fd));
		CHECK(!pthread_create(&thread, NULL, write_once, NULL) &&
		      !pthread_join(thread, NULL));
	}
}

static void child(void)
{
	write_once(NULL);
	exit(0);
}

static void processes(void)
{
	for (long i = 0; i < number; i++) {
		pid_t pid = fork();
		if (!pid)
			execl("/proc/self/exe", "job", "child", "0", NULL);
		int status = 1;
		CHECK(pid > 0 && waitpid(pid, &status, 0) == pid && !status);
	}
}

static unsigned char *find_rings(size_t *size_out)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *rest = NULL;
	unsigned char *start = NULL;
	while (!start && fgets(line, sizeof(line), maps))
		if (strstr(line, "SYSV") && strstr(line, "rw-s"))
			start = (unsigned char *)strtoull(line, &rest, 16);
	CHECK(start);
	*size_out = (unsigned char *)strtoull(rest + 1, NULL, 16) - start;
	fclose(maps);
	return start;
}

/* Overwrites the agent's shared memory, all of it and in parts, in ways that NUMBER picks. */
static void scribbles(void)
{
	enum { POOL_BYTES = 64 << 10, USED_BYTES = 96 << 10 };
	size_t size = 0;
	unsigned char *start = find_rings(&size);
	unsigned seed = number;
	static const int fills[] = { 0xff, 0, 1, 0x7f, 0x40 };
	for (int round = 0; round < 12; round++) {
		wander(rand_r(&seed), 8);
		major(3);
		size_t at = rand_r(&seed) % USED_BYTES, length = rand_r(&seed) % 2048;
		if (number % 4 == 0 && round % 6 == 0)
			memset(start, fills[rand_r(&seed) % 5], number % 8 ? POOL_BYTES : size);
		else if (number % 4 == 1)
			memset(start + at, fills[rand_r(&seed) % 5], length);
		for (int i = 0; number % 4 == 2 && i < 400; i++)
			start[POOL_BYTES + rand_r(&seed) % 8192] = rand_r(&seed);
		for (int i = 0; number % 4 == 3 && i < POOL_BYTES; i++)
			start[i] = rand_r(&seed);
		usleep(5000);
	}
}

int main(int count, char **arguments)
{
	static const struct mode modes[] = {
		{ "phases", phases },	    { "ticks", ticks },
		{ "chatters", chatters },   { "crowd", crowd },
		{ "threads", threads },	    { "child", child },
		{ "namesakes", namesakes }, { "processes", processes },
		{ "scribbles", scribbles }, { 0 },
	};
	CHECK(count == 3);
	number = strtol(arguments[2], NULL, 10);
	return run_mode(modes, arguments[1]);
}
