/*
 * Stands for a CUDA program and its driver: it loads the injected library as cuInit() does, and
 * plays the tape that TAPE names. An argument names a libcupti that the program brings itself.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tape.h"

static FILE *tape;
static void (*play)(const struct tape_entry *entry, void *payload);

static void *play_rest(void *unused);

static void act(const char *word)
{
	if (!strcmp(word, "_exit")) {
		_exit(7);
	} else if (!strcmp(word, "kill")) {
		raise(SIGKILL);
	} else if (!strcmp(word, "crash")) {
		raise(SIGSEGV);
	} else if (!strcmp(word, "exec")) {
		execlp("sh", "sh", "-c", "exit 7", NULL);
	} else if (!strcmp(word, "fork")) {
		fflush(tape);
		if (!fork())
			exit(0);
		wait(NULL);
	} else if (!strcmp(word, "thread")) {
		pthread_t thread;
		pthread_create(&thread, NULL, play_rest, NULL);
		pthread_join(thread, NULL);
	}
}

static __attribute__((noinline)) void *play_rest(void *unused)
{
	struct tape_entry entry;
	for (void *payload; (payload = tape_read(tape, &entry)); free(payload)) {
		if (play)
			play(&entry, payload);
		if (entry.kind == TAPE_ACTION)
			act(payload);
	}
	return unused;
}

int main(int argc, char **argv)
{
	tape = tape_open();
	if (!tape || (argc > 1 && !dlopen(argv[1], RTLD_NOW)))
		return 99;
	const char *injection = getenv("CUDA_INJECTION64_PATH");
	void *library = injection ? dlopen(injection, RTLD_NOW) : NULL;
	int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
	if (initialize)
		initialize();
	void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
	play = cupti ? dlsym(cupti, "stand_in_play") : NULL;
	play_rest(NULL);
	puts("played");
	return 0;
}
