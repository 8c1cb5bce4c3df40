/* One process with one planted fault, which its argument names. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t both;
static volatile sig_atomic_t signals;
void *kept;

static void *take_both(void *is_reversed)
{
	pthread_mutex_t *first = is_reversed ? &right : &left,
			*second = is_reversed ? &left : &right;
	pthread_mutex_lock(first);
	pthread_barrier_wait(&both);
	if (is_reversed)
		dprintf(STDOUT_FILENO, "%d\n", getpid());
	pthread_mutex_lock(second); // stuck
	return NULL;
}

static void *read_table(void *unused)
{
	pthread_rwlock_rdlock(&table); // reader
	return unused;
}

static void count_signal(int number)
{
	signals += number == SIGUSR1 || number == SIGINT;
}

/* NOLINTBEGIN(clang-analyzer-*): the faults are planted. */
static void lose(void)
{
	for (int i = 0; i < 3; i++) {
		void **outer = malloc(24); // outer
		*outer = malloc(100);	   // inner
	}
}

int main(int argc, char **argv)
{
	const char *fault = argc > 1 ? argv[1] : "";
	const char *markup = "<b>&";
	short grid[3][4] = { { 1, 2, 3, 4 }, { 5, 0, 7, 8 }, { 9, 10, -11, 12 } };
	int *numbers = malloc(10 * sizeof(*numbers)); // allocates
	pthread_t threads[2];
	for (int i = 0; i < 10; i++)
		numbers[i] = i * i; // fills
	kept = calloc(1, sizeof(void *));
	*(char **)kept = strdup(markup) + 1;
	if (strcmp(fault, "locks") == 0) {
		pthread_barrier_init(&both, NULL, 2);
		for (size_t i = 0; i < 2; i++)
			pthread_create(&threads[i], NULL, take_both, (void *)i);
		pthread_join(threads[0], NULL); // joins
	}
	if (strcmp(fault, "join") == 0) {
		pthread_rwlock_wrlock(&table);
		pthread_create(threads, NULL, read_table, NULL);
		pthread_join(threads[0], NULL);
	}
	if (strcmp(fault, "crash") == 0)
		*(volatile int *)(size_t)numbers[0] = grid[0][0]; // crashes
	if (strcmp(fault, "overrun") == 0)
		numbers[10] = 1; // overruns
	if (strcmp(fault, "underrun") == 0)
		numbers[-1] = 1; // underruns
	if (strcmp(fault, "leak") == 0)
		lose();
	free(numbers); // frees
	if (strcmp(fault, "stale") == 0)
		printf("%d\n", numbers[2]); // stale
	if (strcmp(fault, "twice") == 0)
		free(numbers); // again
	signal(SIGUSR1, count_signal);
	raise(SIGUSR1);
	signal(SIGINT, count_signal);
	if (strcmp(fault, "status") == 0)
		raise(SIGINT);
	printf("%d signals\n", signals);
	if (strcmp(fault, "real-time") == 0)
		raise(SIGRTMIN + 1);
	return strcmp(fault, "status") == 0 ? 3 : 0;
}
/* NOLINTEND(clang-analyzer-*) */
