/* Uses signals in ways that an in-process sampler could disturb, and checks that none does. */
#include "burn.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>

static volatile sig_atomic_t caught;
static char *signal_stack;
static size_t signal_stack_bytes;

static __attribute__((noinline)) void *work(void *unused)
{
	burn(300);
	return unused;
}

static void in_thread(void *(*routine)(void *))
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, routine, NULL) == 0);
	pthread_join(thread, NULL);
}

static void count(int number)
{
	(void)number;
	caught++;
}

static void block_all(void)
{
	sigset_t all, pending;
	memset(&all, 0xff, sizeof(all));
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	in_thread(work);
	burn(20);
	sigemptyset(&pending);
	sigpending(&pending);
	CHECK(sigisemptyset(&pending));
}

static void reset_all(void)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	work(NULL);
}

static void catch_all(void)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, count);
	work(NULL);
	CHECK(caught == 0);
}

static void use_sigprof(void)
{
	signal(SIGPROF, count);
	setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 20000 }, { 0, 20000 } }, NULL);
	work(NULL);
	CHECK(caught >= 2 && caught <= 40);
}

static void on_own_stack(int number)
{
	char here[1536];
	KEEP(here);
	CHECK(here > signal_stack && here < signal_stack + signal_stack_bytes);
	burn(50);
	count(number);
}

static void use_signal_stack(size_t size_bytes)
{
	stack_t old;
	CHECK(sigaltstack(NULL, &old) == 0 && old.ss_flags == SS_DISABLE);
	signal_stack = malloc(signal_stack_bytes = size_bytes);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = on_own_stack, .sa_flags = SA_ONSTACK }, NULL);
	CHECK(sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = size_bytes }, NULL) == 0);
	thread_ms(); /* binding it would take more stack than there is */
	raise(SIGUSR1);
	work(NULL);
	CHECK(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, &old) == 0);
	CHECK(caught == 1 && old.ss_sp == signal_stack);
	CHECK(sigaltstack(NULL, &old) == 0 && old.ss_flags == SS_DISABLE);
}

static void large_signal_stack(void)
{
	use_signal_stack(1 << 16);
}

static void small_signal_stack(void)
{
	use_signal_stack(8192);
}

static void unusable_signal_stack(void)
{
	stack_t tiny = { .ss_sp = malloc(2048), .ss_size = 2048 }, old;
	bool is_allowed = sigaltstack(&tiny, NULL) == 0;
	work(NULL);
	CHECK(!is_allowed || (sigaltstack(NULL, &old) == 0 && old.ss_sp == tiny.ss_sp));
}

static void *fill_stack(void *unused)
{
	pthread_attr_t attributes;
	char *bottom;
	size_t size_bytes;
	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, (void **)&bottom, &size_bytes);
	thread_ms();
	KEEP(__builtin_alloca((char *)&bottom - bottom - 700));
	work(unused);
	KEEP(unused);
	return NULL;
}

static void nearly_full_stack(void)
{
	in_thread(fill_stack);
}

/* glibc signals every thread to change its user. */
static void change_user(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	for (int i = 0; i < 20; i++) {
		CHECK(setuid(getuid()) == 0);
		usleep(1000);
	}
	pthread_join(thread, NULL);
}

static void *wait_forever(void *unused)
{
	work(unused);
	for (;;)
		pause();
}

static void cancel(void)
{
	pthread_t thread;
	void *result;
	pthread_create(&thread, NULL, wait_forever, NULL);
	pthread_cancel(thread);
	CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static int c11_work(void *unused)
{
	work(unused);
	return 7;
}

static void c11_thread(void)
{
	thrd_t thread;
	int result;
	CHECK(thrd_create(&thread, c11_work, NULL) == thrd_success);
	CHECK(thrd_join(thread, &result) == thrd_success && result == 7);
}

static void ignore(union sigval unused)
{
	(void)unused;
}

/* Here glibc starts the first thread by itself. */
static void timer_thread(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD, .sigev_notify_function = ignore };
	timer_t timer;
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	work(NULL);
}

static void short_sleeps(void)
{
	errno = ENOTTY;
	work(NULL);
	CHECK(errno == ENOTTY);
	for (double end = thread_ms() + 100; thread_ms() < end;) {
		CHECK(nanosleep(&(struct timespec){ .tv_nsec = 1000 }, NULL) == 0);
		CHECK(poll(NULL, 0, 0) == 0);
	}
}

/* Plays an older kernel, whose timers could fire inside a call: signal 33 comes in mid-sleep. */
static void early_timer(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = 33 };
	event._sigev_un._tid = getpid();
	const struct itimerspec soon = { .it_value.tv_nsec = 5000000 };
	int timer;
	personality(UNAME26);
	CHECK(syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0);
	syscall(SYS_timer_settime, timer, 0, &soon, NULL);
	CHECK(poll(NULL, 0, 30) == 0);
	syscall(SYS_timer_settime, timer, 0, &soon, NULL);
	CHECK(usleep(30000) == 0);

	signal(SIGALRM, count);
	ualarm(20000, 20000);
	CHECK(poll(NULL, 0, 5000) == -1 && errno == EINTR);
	ualarm(0, 0);
}

/* Many samples fall just as a handler returns to the call that its signal has ended. */
static void interruptions(void)
{
	sigset_t alarm, none;
	sigemptyset(&none);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	signal(SIGALRM, count);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	for (double end = thread_ms() + 300; thread_ms() < end;) {
		raise(SIGALRM);
		CHECK(ppoll(NULL, 0, &(struct timespec){ .tv_sec = 1 }, &none) == -1);
	}
}

int main(int argument_count, char **arguments)
{
	static const struct mode modes[] = {
		{ "block_all", block_all },
		{ "reset_all", reset_all },
		{ "catch_all", catch_all },
		{ "sigprof", use_sigprof },
		{ "large_signal_stack", large_signal_stack },
		{ "small_signal_stack", small_signal_stack },
		{ "unusable_signal_stack", unusable_signal_stack },
		{ "nearly_full_stack", nearly_full_stack },
		{ "change_user", change_user },
		{ "cancel", cancel },
		{ "interruptions", interruptions },
		{ "c11_thread", c11_thread },
		{ "timer_thread", timer_thread },
		{ "short_sleeps", short_sleeps },
		{ "early_timer", early_timer },
		{ 0 },
	};
	return run_mode(modes, arguments[argument_count - 1]);
}
