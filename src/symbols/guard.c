#include "symbols/guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A signal handler belongs to the process and takes no context, so these have to be global. */
static const int numbers[] = { SIGBUS, SIGSEGV, SIGABRT };
static struct sigaction previous_actions[COUNT_OF(numbers)];
static uintptr_t page_bytes;
static _Thread_local volatile sig_atomic_t is_guarded, has_faulted;
static _Thread_local sigjmp_buf *volatile current_rescue;

void guard_out_of_memory(void)
{
	if (current_rescue)
		siglongjmp(*current_rescue, 1);
	abort();
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)context;
	int saved_errno = errno;
	char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_bytes;
	if (number != SIGBUS && current_rescue && errno == ENOMEM && (number == SIGABRT || !page))
		guard_out_of_memory();
	if (number == SIGBUS && is_guarded && info->si_code == BUS_ADRERR &&
	    mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) != MAP_FAILED) {
		has_faulted = true;
	} else {
		for (size_t i = 0; i < COUNT_OF(numbers); i++)
			if (numbers[i] == number)
				sigaction(number, &previous_actions[i], NULL);
		if (number != SIGSEGV || info->si_code <= 0) /* else it comes again by itself */
			raise(number);
	}
	errno = saved_errno;
}

void guard_enter(void)
{
	is_guarded = true;
	has_faulted = false;
}

void guard_set_rescue(sigjmp_buf *rescue)
{
	errno = 0;
	current_rescue = rescue;
}

bool guard_leave(void)
{
	current_rescue = NULL;
	is_guarded = false;
	return !has_faulted;
}

void guard_install(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&lock);
	if (!page_bytes)
		page_bytes = sysconf(_SC_PAGESIZE);
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		struct sigaction action;
		if (sigaction(numbers[i], NULL, &action) || action.sa_sigaction == on_fault ||
		    (numbers[i] != SIGBUS && action.sa_handler == SIG_IGN))
			continue;
		previous_actions[i] = action;
		action = (struct sigaction){ .sa_sigaction = on_fault,
					     .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK };
		sigaction(numbers[i], &action, NULL);
	}
	pthread_mutex_unlock(&lock);
}
