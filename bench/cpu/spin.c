/*
 * spin STACK_KB MILLISECONDS: reads the clock in a loop, below that much stack, and prints the
 * nanoseconds that it was paused in a quiet window, and that window's length. A sampler pauses all
 * windows alike and the rest of the machine comes in bursts, so it takes the first quartile.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

/* A shorter gap is the loop itself. A longer one is another task's turn, and is left out. */
enum { PAUSE_MIN_NS = 500, PAUSE_MAX_NS = 500000 };

enum { WINDOW_NS = 20000000, MAX_WINDOWS = 1000 };

static long long watch_window(void)
{
	long long paused_ns = 0, watched_ns = 0, last_ns = clock_read_ns(CLOCK_MONOTONIC);
	while (watched_ns < WINDOW_NS) {
		long long gap_ns = clock_read_ns(CLOCK_MONOTONIC) - last_ns;
		last_ns += gap_ns;
		if (gap_ns > PAUSE_MAX_NS)
			continue;
		watched_ns += gap_ns;
		if (gap_ns >= PAUSE_MIN_NS)
			paused_ns += gap_ns;
	}
	return paused_ns;
}

static int compare(const void *left, const void *right)
{
	return COMPARE(*(const long long *)left, *(const long long *)right);
}

static void spin(long long duration_ns)
{
	static long long paused_ns[MAX_WINDOWS];
	size_t count = MIN(MAX(duration_ns / WINDOW_NS, 1), MAX_WINDOWS);
	for (size_t i = 0; i < count; i++)
		paused_ns[i] = watch_window();
	qsort(paused_ns, count, sizeof(*paused_ns), compare);
	printf("%lld %d\n", paused_ns[count / 4], WINDOW_NS);
}

static __attribute__((noinline)) void descend(long stack_kb, long long duration_ns)
{
	char frame[1000] = { 0 };
	if (stack_kb > 1)
		descend(stack_kb - 1, duration_ns);
	else
		spin(duration_ns);
	/* Keeps the frame, and keeps the call from becoming a jump. */
	__asm__ volatile("" : : "r"(frame) : "memory");
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "usage: spin STACK_KB MILLISECONDS\n");
		return 2;
	}
	descend(strtol(argv[1], NULL, 10), strtoll(argv[2], NULL, 10) * 1000000);
	return 0;
}
