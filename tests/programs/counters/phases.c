/* Programs to attach to, and programs that pause their own recording. argv[1] names one. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../cpu/spin.h"
#include "itt.h"

SPINNER(hidden)
SPINNER(shown)
SPINNER(in_old_thread)
SPINNER(in_new_thread)
SPINNER(in_child)

static pthread_barrier_t barrier;

static double wall_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void say(const char *word)
{
	puts(word);
	fflush(stdout);
}

static void *old_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "old");
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	in_old_thread(200);
	return unused;
}

static void *new_thread(void *unused)
{
	in_new_thread(100);
	return unused;
}

/* Works after a first line of input, and ends at the second. */
static void serves(void)
{
	pthread_t threads[2];
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&threads[0], NULL, old_thread, NULL);
	hidden(30);
	pthread_barrier_wait(&barrier);
	say("ready");
	getchar();
	pthread_barrier_wait(&barrier);
	pthread_create(&threads[1], NULL, new_thread, NULL);
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	if (fork() == 0) {
		in_child(100);
		_exit(0);
	}
	wait(NULL);
	say("worked");
	getchar();
	say("done");
}

static void *multiply(void *unused)
{
	for (;;) {
		pthread_t thread;
		pthread_create(&thread, NULL, new_thread, NULL);
		pthread_detach(thread);
		in_old_thread(100);
	}
	return unused;
}

static void *nap(void *unused)
{
	usleep(20000);
	return unused;
}

/* Starts threads all the time. */
static void churns(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, multiply, NULL);
	say("ready");
	for (;; usleep(200))
		if (pthread_create(&thread, NULL, nap, NULL) == 0)
			pthread_detach(thread);
}

static void hides(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	say("ready");
	getchar();
}

static void task(void *domain, const char *name, void (*work)(double), double ms)
{
	itt.task_begin(domain, (struct itt_id){ 0 }, (struct itt_id){ 0 },
		       itt.string_handle_create(name));
	work(ms);
	itt.task_end(domain);
}

/* Prints for how many milliseconds it had measuring on. */
static void pauses(void)
{
	itt_load();
	void *domain = itt.domain_create("phases");
	hidden(20);
	itt.pause();
	double measured_ms = 0;
	for (int round = 0; round < 2; round++) {
		task(domain, "hidden", hidden, 60);
		usleep(60000);
		measured_ms -= wall_ms();
		itt.resume();
		task(domain, "shown", shown, 100);
		itt.pause();
		measured_ms += wall_ms();
	}
	hidden(30);
	printf("%f\n", measured_ms);
}

/* The stretches are shorter than the time between samples. */
static void flickers(void)
{
	itt_load();
	for (int round = 0; round < 5000; round++) {
		itt.resume();
		for (volatile int turn = 0; turn < 20000; turn++)
			continue;
		itt.pause();
		for (volatile int turn = 0; turn < 20000; turn++)
			continue;
	}
}

/* So many page faults, and bytes written one by one, and a block of as many kilobytes. */
static void use(int null_fd, size_t count)
{
	size_t page = getpagesize();
	char *pages = mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);
	madvise(pages, count * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < count; i++)
		pages[i * page] = (char)write(null_fd, "x", 1);
	munmap(pages, count * page);
	void *volatile block = malloc(count * 1000);
	free(block);
}

/* The same code runs on both sides of each edge, within milliseconds. */
static void uses(void)
{
	itt_load();
	int null_fd = open("/dev/null", O_WRONLY);
	for (volatile int round = 0; round < 7; round++) {
		(round % 2 ? itt.resume : itt.pause)();
		use(null_fd, round % 2 ? 200 : 1000);
	}
}

/* The child stops measuring while its parent still wants it. */
static void overlaps(void)
{
	itt_load();
	itt.resume();
	if (fork() == 0) {
		itt.resume();
		itt.pause();
		_exit(0);
	}
	wait(NULL);
	shown(100);
	itt.pause();
	hidden(50);
}

static void tasks(void)
{
	itt_load();
	void *domain = itt.domain_create("caf\xc3\xa9");
	struct itt_id none = { 0 }, first = { { 1 } }, second = { { 2 } };
	void *outer = itt.string_handle_create("outer");
	if (outer != itt.string_handle_create("outer"))
		abort();
	itt.task_begin(domain, none, none, outer);
	task(domain, "inner", shown, 50);
	hidden(50);
	itt.task_end(domain);
	itt.task_begin_overlapped(domain, first, none, itt.string_handle_create("first"));
	itt.task_begin_overlapped(domain, second, none, itt.string_handle_create("second"));
	itt.task_end_overlapped(domain, first);
	itt.task_end_overlapped(domain, second);
}

static void waits_for_input(void)
{
	hidden(30);
	say("ready");
	getchar();
	shown(100);
	say("worked");
	getchar();
	exit(7);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { { "serves", serves },
		       { "churns", churns },
		       { "hides", hides },
		       { "pauses", pauses },
		       { "flickers", flickers },
		       { "overlaps", overlaps },
		       { "tasks", tasks },
		       { "uses", uses },
		       { "waits_for_input", waits_for_input } };
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].play();
			return 0;
		}
	}
	return 2;
}
