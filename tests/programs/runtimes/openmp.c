/*
 * OpenMP programs whose answer is known. Each measures its own truth, and prints it as JSON. A
 * comment marks each line that a report has to name.
 */
#include <omp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
#define MS INT64_C(1000000)

enum { MAX_THREADS = 256 };

static int64_t read_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static int64_t now_ns(void)
{
	return read_ns(CLOCK_MONOTONIC);
}

/* All on one line, so that the time is that line's. */
#define BURN(ns)                                                                                   \
	for (int64_t end_ns = read_ns(CLOCK_THREAD_CPUTIME_ID) + (ns);                             \
	     read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)                                           \
		for (volatile int turn = 0; turn < 120000; turn++)

static NOINLINE void work(int64_t ns)
{
	BURN(ns);
}

static int64_t arrivals[MAX_THREADS];

/* The mean time for which a thread waited for the last one. */
static int64_t mean_wait_ns(void)
{
	int threads = omp_get_max_threads();
	int64_t last_ns = 0, sum_ns = 0;
	for (int i = 0; i < threads; i++)
		last_ns = arrivals[i] > last_ns ? arrivals[i] : last_ns;
	for (int i = 0; i < threads; i++)
		sum_ns += last_ns - arrivals[i];
	return sum_ns / threads;
}

static NOINLINE void prepare(int64_t ns)
{
	BURN(ns); /* line: serial */
}

static NOINLINE int64_t solve(int64_t ns)
{
	int threads = omp_get_max_threads();
#pragma omp parallel for schedule(static) /* line: imbalance */
	for (int i = 0; i < threads; i++) {
		work(i == threads - 1 ? 5 * ns : ns);
		arrivals[i] = now_ns();
	}
	return mean_wait_ns();
}

static void planted(int64_t scale)
{
	/* LLVM's runtime starts up at its first call. That is no part of the first region. */
	if (omp_get_max_threads() < 1)
		return;
	int64_t start_ns = now_ns(), imbalance_ns = 0, parallel_ns = 0;
	for (int round = 0; round < 4; round++) {
		int64_t before_ns = now_ns();
		imbalance_ns += solve(10 * MS * scale);
		parallel_ns += now_ns() - before_ns;
		if (round == 1)
			prepare(300 * MS * scale);
	}
	printf("{\"imbalance_ns\": %ld, \"parallel_ns\": %ld, \"serial_ns\": %ld, "
	       "\"serial_cpu_ns\": %ld}\n",
	       imbalance_ns, parallel_ns, now_ns() - start_ns - parallel_ns, 300 * MS * scale);
}

static void waits(int64_t scale)
{
	int64_t barrier_ns = 0, critical_ns = 0, lock_ns = 0;
	omp_lock_t lock;
	omp_init_lock(&lock);
#pragma omp parallel reduction(+ : critical_ns, lock_ns) /* line: waits */
	{
		work(omp_get_thread_num() ? MS : 60 * MS * scale);
		arrivals[omp_get_thread_num()] = now_ns();
#pragma omp barrier /* line: barrier */
		if (omp_get_thread_num() == 0)
			barrier_ns = mean_wait_ns();
		int64_t start_ns = now_ns();
#pragma omp critical /* line: critical */
		{
			critical_ns += now_ns() - start_ns;
			work(60 * MS * scale);
		}
#pragma omp barrier
		start_ns = now_ns();
		omp_set_lock(&lock); /* line: lock */
		lock_ns += now_ns() - start_ns;
		work(40 * MS * scale);
		omp_unset_lock(&lock);
	}
	printf("{\"barrier_ns\": %ld, \"critical_ns\": %ld, \"lock_ns\": %ld}\n", barrier_ns,
	       critical_ns, lock_ns);
}

static long fibonacci(int n) /* NOLINT(misc-no-recursion) */
{
	long a = 0, b = 0;
	if (n < 2)
		return n;
#pragma omp task shared(a) /* line: left */
	a = fibonacci(n - 1);
#pragma omp task shared(b) /* line: right */
	b = fibonacci(n - 2);
#pragma omp taskwait
	return a + b;
}

/* Every way in which libgomp hands a task its data. */
static long task_data(int count)
{
	struct {
		_Alignas(64) long values[100];
	} aligned = { { [99] = 1000 } };
	long varying[3] = { 1, 2, 30000 }, sum = 0, reduced = 0, last = 0;
#pragma omp task firstprivate(aligned) shared(sum) depend(out : sum)
	sum += aligned.values[99] + (uintptr_t)&aligned % 64;
#pragma omp task firstprivate(varying) shared(sum) depend(inout : sum) if (0)
	sum += varying[2];
#pragma omp taskloop num_tasks(7) reduction(+ : reduced)
	for (int i = 0; i < count; i++)
		reduced += i;
#pragma omp taskloop num_tasks(3) firstprivate(varying) lastprivate(last)
	for (unsigned long long i = 0; i < (unsigned long long)count; i++)
		last = varying[1] * (long)i;
	omp_event_handle_t event = 0;
#pragma omp task detach(event) shared(sum) depend(inout : sum)
	{
		sum += 500000;
		omp_fulfill_event(event);
	}
#pragma omp taskwait
	return sum + reduced + last;
}

static void tasks(int64_t n)
{
	long result = 0, data = 0, reduced = 0;
	int64_t long_ns = 0;
#pragma omp parallel /* line: tasks */
#pragma omp single nowait
	{
		for (int i = 0; i < 4; i++) {
#pragma omp task shared(long_ns) untied /* line: long */
			{
				int64_t start_ns = now_ns();
				work(20 * MS);
				__atomic_fetch_add(&long_ns, now_ns() - start_ns, __ATOMIC_RELAXED);
			}
		}
		data = task_data(100);
		result = fibonacci((int)n);
	}
#pragma omp parallel reduction(task, + : reduced) num_threads(2)
#pragma omp task in_reduction(+ : reduced)
	reduced += 21;
	printf("{\"result\": %ld, \"data\": %ld, \"reduced\": %ld, \"long_ns\": %ld}\n", result,
	       data, reduced, long_ns);
}

static NOINLINE void spread(int64_t ns)
{
#pragma omp parallel num_threads(2)
	work(ns);
	__asm__ volatile("");
}

static NOINLINE void first_caller(int64_t ns)
{
	spread(ns);
	__asm__ volatile("nop");
}

static NOINLINE void second_caller(int64_t ns)
{
	spread(ns);
	__asm__ volatile("nop; nop");
}

static void callers(int64_t rounds)
{
	for (int i = 0; i < rounds; i++) {
		first_caller(30 * MS);
		second_caller(10 * MS);
	}
}

static void nested(int64_t ms)
{
	omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
	first_caller(ms * MS);
}

static void tiny(int64_t count)
{
	static int values[MAX_THREADS * 16];
	int64_t start_ns = now_ns();
	for (int i = 0; i < count / 2; i++) {
#pragma omp parallel /* line: tiny */
		values[omp_get_thread_num() * 16]++;
#pragma omp parallel
		values[omp_get_thread_num() * 16]++;
	}
	printf("{\"count\": %d, \"wall_ns\": %ld}\n", values[0], now_ns() - start_ns);
}

static void swarm(int64_t count)
{
	static volatile int sink;
	int64_t start_ns = now_ns();
#pragma omp parallel
#pragma omp single
	for (int i = 0; i < count; i++) {
#pragma omp task
		(void)sink;
	}
	printf("{\"wall_ns\": %ld}\n", now_ns() - start_ns);
}

/* One thread sleeps while the other waits: at a barrier, at the region's end, and after it. */
static void naps(int64_t ms)
{
	const struct timespec nap = { .tv_nsec = ms * MS };
#pragma omp parallel
	for (int i = 0; i < 2; i++) {
#pragma omp barrier
		if (omp_get_thread_num() == 1)
			nanosleep(&nap, NULL);
	}
	nanosleep(&nap, NULL);
}

static void killed(int64_t ms)
{
#pragma omp parallel /* line: killed */
	{
		work(ms * MS);
#pragma omp barrier
		raise(SIGKILL);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(int64_t);
	} scenes[] = { { "planted", planted }, { "waits", waits },   { "tasks", tasks },
		       { "callers", callers }, { "nested", nested }, { "tiny", tiny },
		       { "swarm", swarm },     { "naps", naps },     { "killed", killed } };
	for (size_t i = 0; argc == 3 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].run(strtol(argv[2], NULL, 10));
			return 0;
		}
	}
	return 2;
}
