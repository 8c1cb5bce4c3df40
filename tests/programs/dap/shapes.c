/* Something of each kind for an editor to look at. "crash" faults; "wait" never ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct shape {
	const char *name;
	int sides[3];
	struct shape *next;
};

int squares[1000];
volatile int ticks;

static int perimeter(const struct shape *shape)
{
	int sum = 0; /* sums */
	for (int i = 0; i < 3; i++)
		sum += shape->sides[i]; /* adds */
	return sum;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	struct shape small = { "small", { 3, 4, 5 }, NULL };
	struct shape large = { "large", { 30, 40, 50 }, &small };
	for (int i = 0; i < 1000; i++)
		squares[i] = i * i;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	printf("%s|%s\n", mode, getenv("GREETING") ? getenv("GREETING") : "");
	int total = perimeter(&large); /* calls */
	total += perimeter(&small);    /* calls again */
	if (strcmp(mode, "crash") == 0)
		small.next->sides[0] = total; /* NOLINT: crashes */
	while (strcmp(mode, "wait") == 0 && usleep(1000) == 0)
		ticks++; /* ticks */
	fprintf(stderr, "total %d\n", total);
	return 3;
}
