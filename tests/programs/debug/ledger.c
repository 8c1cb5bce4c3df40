/* A small program to debug. Its first argument picks what it does after its sums. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct account {
	const char *name;
	int history[3];
	struct account *next;
};

static int total;
static volatile int spinning = 1;

static int deposit(struct account *account, int day, int amount)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the crash is planted. */
	account->history[day] = amount; // deposits
	total += amount;
	return total;
}

static void *work(void *argument)
{
	return argument; // in a thread
}

static void echo(char **arguments)
{
	char line[64] = "";
	while (*arguments)
		printf("<%s>\n", *arguments++);
	printf("SHELL=%s LINES=%s\n", getenv("SHELL") ?: "none", getenv("LINES") ?: "none");
	fflush(stdout);
	printf("read %s", fgets(line, sizeof(line), stdin) ?: "nothing\n");
	fputs("to standard error\n", stderr);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	struct account spare = { "spare", { 0 }, NULL }, account = { "first", { 0 }, &spare };
	for (int day = 0; day < 3; day++)
		deposit(&account, day, 10 * (day + 1)); // calls
	pthread_t thread;
	if (strcmp(mode, "thread") == 0 &&
	    pthread_create(&thread, NULL, work, &total) == 0) // after
		pthread_join(thread, NULL);
	if (strcmp(mode, "echo") == 0)
		echo(argv + 2);
	if (strcmp(mode, "crash") == 0)
		deposit(spare.next, 0, 1);
	if (strcmp(mode, "spin") == 0) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		printf("ready %d\n", getpid());
		fflush(stdout);
		while (spinning)
			usleep(1000);
	}
	return total == 60 ? 9 : 1;
}
