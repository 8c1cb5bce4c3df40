#include "symbols/guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* A signal handler belongs to the process and takes no context, so these have to be global. */
static struct sigaction previous_action;
static uintptr_t page_bytes;
static _Thread_local volatile sig_atomic_t is_guarded, has_faulted;

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	(void)context;
	int saved_errno = errno;
	char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_bytes;
	if (is_guarded && info->si_code == BUS_ADRERR &&
	    mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) != MAP_FAILED) {
		has_faulted = true;
	} else {
		sigaction(number, &previous_action, NULL);
		raise(number);
	}
	errno = saved_errno;
}

void guard_enter(void)
{
	is_guarded = true;
	has_faulted = false;
}

bool guard_leave(void)
{
	is_guarded = false;
	return !has_faulted;
}

void guard_install(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&lock);
	struct sigaction action;
	if (!sigaction(SIGBUS, NULL, &action) && action.sa_sigaction != on_bus_error) {
		previous_action = action;
		page_bytes = sysconf(_SC_PAGESIZE);
		action = (struct sigaction){ .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };
		sigaction(SIGBUS, &action, NULL);
	}
	pthread_mutex_unlock(&lock);
}
