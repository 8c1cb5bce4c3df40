/* Ways of waiting and of using descriptors that are easy to get wrong: `edges NAME`. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "timed.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static sem_t turns[2];
static sigjmp_buf escape;
static int null_fd;
static volatile long handled;

static pthread_t start(void *(*routine)(void *), void *argument)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
	return thread;
}

KEPT void *take_backwards(void *unused)
{
	pthread_mutex_lock(&second);
	pthread_barrier_wait(&both);
	CHECK(pthread_mutex_lock(&first) == 0);
	return unused;
}

KEPT void deadlock(void)
{
	pthread_barrier_init(&both, NULL, 2);
	start(take_backwards, NULL);
	pthread_mutex_lock(&first);
	pthread_barrier_wait(&both);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200000 }, NULL);
	CHECK(pthread_mutex_lock(&second) == 0);
}

static void unlock(void *mutex)
{
	puts("cleaned up");
	pthread_mutex_unlock(mutex);
}

KEPT void *await_cancel(void *unused)
{
	pthread_mutex_lock(&first);
	pthread_cleanup_push(unlock, &first);
	while (!unused)
		pthread_cond_wait(&never, &first);
	pthread_cleanup_pop(0);
	return unused;
}

static void leap(int number)
{
	siglongjmp(escape, number);
}

KEPT void leave_sleep(void)
{
	signal(SIGALRM, leap);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 50000 }, NULL);
	TIMED(if (!sigsetjmp(escape, 1)) sleep(10));
}

static void *abandon_mutex(void *mutex)
{
	pthread_mutex_lock(mutex);
	return NULL;
}

static void check_results(void)
{
	pthread_mutexattr_t attributes;
	pthread_mutex_t mutex;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
	pthread_mutex_init(&mutex, &attributes);
	CHECK(pthread_mutex_lock(&mutex) == 0);
	CHECK(pthread_mutex_lock(&mutex) == EDEADLK);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	static pthread_mutex_t robust;
	pthread_mutex_init(&robust, &attributes);
	pthread_join(start(abandon_mutex, &robust), NULL);
	CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD);

	char byte;
	CHECK(read(-1, &byte, 1) == -1 && errno == EBADF);
	errno = EDOM;
	CHECK(write(null_fd, "x", 1) == 1 && usleep(1) == 0 && errno == EDOM);
}

static void interruptions(void)
{
	void *result;
	pthread_t thread = start(await_cancel, NULL);
	usleep(30000);
	pthread_cancel(thread);
	CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
	check_results();
	leave_sleep();
	BURN_US(200000);
}

static void write_byte(int number)
{
	handled += write(null_fd, &number, 1);
}

/* The handler writes while the program does, on a stack with a guard page and little room. */
static void signals(void)
{
	size_t page = sysconf(_SC_PAGESIZE), size = sysconf(_SC_MINSIGSTKSZ) + 4096;
	char *memory =
		mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(memory, page, PROT_NONE);
	sigaltstack(&(stack_t){ .ss_sp = memory + page, .ss_size = size }, NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = write_byte, .sa_flags = SA_ONSTACK },
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	long written = 0;
	while (handled < 300)
		written += write(null_fd, "x", 1);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("written %ld\n", written);
}

enum { ROUNDS = 60000 };

KEPT void *take_turns(void *side)
{
	long long waited_ns = 0;
	for (int i = 0; i < ROUNDS; i++) {
		long long start_ns = read_ns(CLOCK_MONOTONIC);
		sem_wait(&turns[side != NULL]);
		waited_ns += read_ns(CLOCK_MONOTONIC) - start_ns;
		sem_post(&turns[side == NULL]);
	}
	printf("%s %lld\n", side ? "other" : "first", waited_ns);
	return NULL;
}

static void flood(void)
{
	sem_init(&turns[0], 0, 1);
	sem_init(&turns[1], 0, 0);
	pthread_t thread = start(take_turns, &turns);
	take_turns(NULL);
	pthread_join(thread, NULL);
}

static void *write_and_stay(void *file)
{
	for (int i = 0; i < 5000; i++)
		CHECK(write(fileno(file), "abc", 3) == 3);
	sem_post(&turns[0]);
	for (;;)
		BURN_US(1000);
}

/* One descriptor is three files in turn, and stdio's last bytes are written only in exit(). */
static void files(void)
{
	char block[1000] = { 0 };
	FILE *file = fopen("a é.txt", "w");
	for (int i = 0; i < 100; i++)
		fwrite(block, sizeof(block), 1, file);
	fclose(file);
	int fd = open("b", O_WRONLY | O_CREAT, 0666);
	CHECK(write(fd, block, 7) == 7);
	dup2(open("a é.txt", O_RDONLY), fd);
	while (read(fd, block, sizeof(block)) > 0)
		;
	sem_init(&turns[0], 0, 0);
	start(write_and_stay, fopen("c", "w"));
	sem_wait(&turns[0]);
	fputs("left over", fopen("d", "w"));
}

/* The filter kills for a call that only the agent would make, to learn what the pipe is. */
static void sandbox(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_readlinkat, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps }) == 0);
	CHECK(write(STDOUT_FILENO, "alive", 5) == 5);
}

static void memory(void)
{
	size_t size = 100 << 20;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(pages, size, MADV_NOHUGEPAGE);
	memset(pages, 1, size);
	usleep(250000);
	munmap(pages, size);
	usleep(250000);
}

static void *volatile kept;

KEPT void keep_large(void)
{
	for (int i = 0; i < 20; i++)
		kept = calloc(1, 1 << 20);
}

KEPT void *drop_small(void *unused)
{
	for (int i = 0; i < 500000; i++) {
		void *volatile block = malloc(200);
		free(block);
	}
	return unused;
}

static void heap(void)
{
	keep_large();
	pthread_join(start(drop_small, NULL), NULL);
}

static void write_once(int unused)
{
	CHECK(write(null_fd, &unused, 1) == 1);
}

static void in_coroutine(void)
{
	write_once(0);
}

static void *in_small_thread(void *unused)
{
	volatile char used[5000];
	used[0] = 0;
	write_once(used[0]);
	return unused;
}

/* Stacks that are local arrays, with other data right below them. */
static void small_stacks(void)
{
	struct {
		char below[16384], stack[8192];
	} areas[2];
	memset(areas, 'x', sizeof(areas));
	write_once(0); /* the loader's resolver needs room too */
	static ucontext_t caller, coroutine;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = areas[0].stack, .ss_size = 8192 };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, in_coroutine, 0);
	swapcontext(&caller, &coroutine);

	if (sigaltstack(&(stack_t){ .ss_sp = areas[1].stack, .ss_size = 8192 }, NULL) == 0) {
		struct sigaction action = { .sa_handler = write_once, .sa_flags = SA_ONSTACK };
		sigaction(SIGUSR1, &action, NULL);
		raise(SIGUSR1);
		sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
	}
	for (size_t i = 0; i < sizeof(areas->below); i++)
		CHECK(areas[0].below[i] == 'x' && areas[1].below[i] == 'x');

	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 16384);
	pthread_setattr_default_np(&small);
	pthread_join(start(in_small_thread, NULL), NULL);
}

static void work_in_handler(int unused)
{
	(void)unused;
	BURN_US(80000);
}

static void busy_handler(void)
{
	signal(SIGALRM, work_in_handler);
	long long start_ns = read_ns(CLOCK_MONOTONIC);
	ualarm(50000, 0);
	sleep(2);
	printf("outside %lld\n", read_ns(CLOCK_MONOTONIC) - start_ns - 80000000);
}

static void *refused_times(void *unused)
{
	struct timespec bad = { 0, -1 };
	pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
	printf("rwlock %d\n", pthread_rwlock_timedrdlock(&lock, &bad));
	printf("mutex %d\n", pthread_mutex_clocklock(&first, CLOCK_THREAD_CPUTIME_ID, &bad));
	return unused;
}

static void odd_calls(void)
{
	pthread_join(start(refused_times, NULL), NULL);

	DIR *folder = opendir(".");
	fsync(dirfd(folder));
	closedir(folder);
	CHECK(write(open("after_folder", O_WRONLY | O_CREAT, 0666), "ab", 2) == 2);

	/* Only the third set is ready, and the first ends where the memory does. */
	size_t page = getpagesize();
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(pages + page, page, PROT_NONE);
	int pair[2];
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	fd_set urgent;
	FD_ZERO(&urgent);
	FD_SET(pair[1], &urgent);
	if (send(pair[0], "x", 1, MSG_OOB) == 1) /* from Linux 5.15 */
		printf("select %d\n",
		       select(65536, (fd_set *)(pages + page) - 1, NULL, &urgent, NULL));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = { { "deadlock", deadlock },
		       { "interruptions", interruptions },
		       { "signals", signals },
		       { "flood", flood },
		       { "files", files },
		       { "memory", memory },
		       { "heap", heap },
		       { "sandbox", sandbox },
		       { "small_stacks", small_stacks },
		       { "busy_handler", busy_handler },
		       { "odd_calls", odd_calls } };
	null_fd = open("/dev/null", O_WRONLY);
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].run();
	return 0;
}
