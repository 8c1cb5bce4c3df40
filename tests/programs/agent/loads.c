/* Loads that are hard on an in-process sampler or on its rings. */
#include "burn.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

static __attribute__((noinline)) void work(void)
{
	burn(300);
}

static __attribute__((noinline)) void recurse(int depth)
{
	char frame[48];
	KEEP(frame);
	if (depth)
		recurse(depth - 1);
	else
		work();
	KEEP(frame);
}

static void deep(void)
{
	recurse(20000);
}

static pthread_barrier_t all_started;

static void *brief(void *unused)
{
	pthread_setname_np(pthread_self(), "brief");
	burn(0.2);
	pthread_barrier_wait(&all_started);
	return unused;
}

static void threads(void)
{
	static pthread_t ids[2000];
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 17);
	pthread_barrier_init(&all_started, NULL, 2000);
	for (int i = 0; i < 2000; i++)
		CHECK(pthread_create(&ids[i], &attributes, brief, NULL) == 0);
	for (int i = 0; i < 2000; i++)
		pthread_join(ids[i], NULL);
}

static void processes(void)
{
	for (int i = 0; i < 10000; i++) {
		if (fork() == 0)
			_exit(0);
		wait(NULL);
	}
}

static __attribute__((noinline)) void read_zeroes(void)
{
	static char buffer[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);
	for (double end = thread_ms() + 300; thread_ms() < end;)
		CHECK(read(fd, buffer, sizeof(buffer)) > 0);
}

static void kernel(void)
{
	read_zeroes();
	work();
}

static void coroutine(void)
{
	ucontext_t outer, inner;
	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	inner.uc_link = &outer;
	makecontext(&inner, work, 0);
	swapcontext(&outer, &inner);
}

/* A loop without rules, whose frame pointer points nowhere. */
static void generated(void)
{
#ifdef __x86_64__
	/* push %rbp; lea 64(%rsp), %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
	static const char code[] = "\x55\x48\x8d\x6c\x24\x40\x48\xff\xcf\x75\xfb\x5d\xc3";
#else
	/* 1: subs x0, x0, 1; b.ne 1b; ret */
	static const uint32_t code[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#endif
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	for (double end = thread_ms() + 300; thread_ms() < end;)
		((void (*)(long))page)(1000000);
}

/* As in older containers, which deny the call that reads memory without a fault. */
static void sandboxed(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }) == 0);
	work();
}

static void killed_child(void)
{
	if (fork() == 0) {
		work();
		raise(SIGKILL);
	}
	wait(NULL);
}

/* Overwrites the start of each part of the agent's shared memory, again and again. */
static void scribble(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *rest;
	unsigned char *start = NULL;
	while (!start && fgets(line, sizeof(line), maps))
		if (strstr(line, "SYSV") && strstr(line, "rw-s"))
			start = (unsigned char *)strtoull(line, &rest, 16);
	CHECK(start);
	unsigned seed = 1;
	for (int round = 0; round < 100; round++) {
		burn(4);
		for (int i = 0; i < 30; i++) {
			int page = rand_r(&seed) % 24,
			    offset = rand_r(&seed) % (i % 2 ? 4096 : 128);
			start[page * 4096 + offset] = rand_r(&seed);
		}
	}
}

/* Kills its parent, the recorder, and carries on. */
static void orphan(void)
{
	pid_t recorder = getppid();
	burn(50);
	kill(recorder, SIGKILL);
	while (getppid() == recorder)
		usleep(1000);
	work();
	CHECK(system("echo \"[$LD_PRELOAD]\"") == 0); /* NOLINT(cert-env33-c) */
}

int main(int count, char **arguments)
{
	static const struct mode modes[] = {
		{ "deep", deep },
		{ "threads", threads },
		{ "processes", processes },
		{ "kernel", kernel },
		{ "coroutine", coroutine },
		{ "generated", generated },
		{ "sandboxed", sandboxed },
		{ "killed_child", killed_child },
		{ "scribble", scribble },
		{ "orphan", orphan },
		{ 0 },
	};
	return run_mode(modes, arguments[count - 1]);
}
