/* Calls that block by their nature: sleeps, joins, and waits for children and signals. */
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "agent/waits/files.h"
#include "agent/waits/wait.h"
#include "agent/waits/waits.h"
#include "agent/waits/wrap.h"

/* `after` may look at `result` and change `wait`. */
#define WRAP_WAIT(type, name, why, what, after, parameters, arguments)                             \
	WRAP(type, name, UNPACK parameters)                                                        \
	{                                                                                          \
		struct wait wait = { #name, why, .object = { UNPACK what } };                      \
		wait_begin(&wait);                                                                 \
		type result = REAL(name) arguments;                                                \
		(after);                                                                           \
		wait_end(&wait);                                                                   \
		return result;                                                                     \
	}
#define NOTHING (OBJECT_NONE, 0)

#define WRAP_SLEEP(type, name, parameters, arguments)                                              \
	WRAP_WAIT(type, name, WAIT_SLEEP, NOTHING, (void)0, parameters, arguments)
WRAP_SLEEP(unsigned, sleep, (unsigned seconds), (seconds))
WRAP_SLEEP(int, usleep, (useconds_t time), (time))
WRAP_SLEEP(int, nanosleep, (const void *time, void *rest), (time, rest))
WRAP_SLEEP(int, thrd_sleep, (const void *time, void *rest), (time, rest))
WRAP_SLEEP(int, clock_nanosleep, (clockid_t clock, int flags, const void *time, void *rest),
	   (clock, flags, time, rest))

/* Shells wait for their children in these. */
#define WRAP_SIGNAL_WAIT(name, parameters, arguments)                                              \
	WRAP_WAIT(int, name, WAIT_SLEEP, NOTHING, wait.flags = WAIT_SIGNALLED, parameters,         \
		  arguments)
WRAP_SIGNAL_WAIT(pause, (void), ())
WRAP_SIGNAL_WAIT(sigsuspend, (const void *mask), (mask))
WRAP_SIGNAL_WAIT(sigwait, (const void *set, int *number), (set, number))
WRAP_SIGNAL_WAIT(sigwaitinfo, (const void *set, void *info), (set, info))
WRAP_SIGNAL_WAIT(sigtimedwait, (const void *set, void *info, const void *time), (set, info, time))

#define WRAP_JOIN(name, parameters, arguments)                                                     \
	WRAP_WAIT(int, name, WAIT_JOIN, (OBJECT_THREAD, thread),                                   \
		  wait.flags = result == ETIMEDOUT ? WAIT_TIMED_OUT : 0, parameters, arguments)
WRAP_JOIN(pthread_join, (pthread_t thread, void *value), (thread, value))
WRAP_JOIN(thrd_join, (pthread_t thread, void *value), (thread, value))
WRAP_JOIN(pthread_timedjoin_np, (pthread_t thread, void *value, const void *until),
	  (thread, value, until))
WRAP_JOIN(pthread_clockjoin_np, (pthread_t thread, void *value, clockid_t clock, const void *until),
	  (thread, value, clock, until))

#define WRAP_CHILD_WAIT(name, options, child, parameters, arguments)                               \
	WRAP(int, name, UNPACK parameters)                                                         \
	{                                                                                          \
		if (WNOHANG & (options))                                                           \
			return REAL(name) arguments;                                               \
		struct wait wait = { #name, WAIT_CHILD, .object = { OBJECT_CHILD, 0 } };           \
		wait_begin(&wait);                                                                 \
		int result = REAL(name) arguments;                                                 \
		wait.object.number = result < 0 ? 0 : (child);                                     \
		(result < 0 && errno == ECHILD ? wait_cancel : wait_end)(&wait);                   \
		return result;                                                                     \
	}
WRAP_CHILD_WAIT(wait, 0, result, (int *status), (status))
WRAP_CHILD_WAIT(waitpid, options, result, (pid_t pid, int *status, int options),
		(pid, status, options))
WRAP_CHILD_WAIT(wait3, options, result, (int *status, int options, void *usage),
		(status, options, usage))
WRAP_CHILD_WAIT(wait4, options, result, (pid_t pid, int *status, int options, void *usage),
		(pid, status, options, usage))
WRAP_CHILD_WAIT(waitid, options, info ? info->si_pid : 0,
		(idtype_t type, id_t id, siginfo_t *info, int options), (type, id, info, options))

int waits_run_shell(int (*run)(const char *), const char *command)
{
	waits_creating_process();
	struct wait wait = { "system", WAIT_CHILD, .object = { OBJECT_CHILD, 0 } };
	wait_begin(&wait);
	int status = run(command);
	wait_end(&wait);
	return status;
}

WRAP(int, pclose, FILE *stream)
{
	int fd = stream->_fileno;
	struct wait wait = { "pclose", WAIT_CHILD, .object = { OBJECT_CHILD, 0 } };
	wait_begin(&wait);
	int status = REAL(pclose)(stream);
	wait_end(&wait);
	files_forget(fd);
	return status;
}

/* These may also return at once, or work: only their time off the CPU counts. */
#define WRAP_MEASURED(type, name, why, parameters, arguments)                                      \
	WRAP(type, name, UNPACK parameters)                                                        \
	{                                                                                          \
		struct wait wait = { #name, .cause = (why) };                                      \
		wait_begin(&wait);                                                                 \
		type result = REAL(name) arguments;                                                \
		wait_end_measured(&wait);                                                          \
		return result;                                                                     \
	}
WRAP_MEASURED(int, getaddrinfo, WAIT_NETWORK,
	      (const char *host, const char *service, const void *hints, void *list),
	      (host, service, hints, list))
WRAP_MEASURED(int, msync, WAIT_FILE, (void *start, size_t size, int flags), (start, size, flags))
WRAP_MEASURED(int, semop, WAIT_SEMAPHORE, (int id, void *steps, size_t count), (id, steps, count))
WRAP_MEASURED(ssize_t, msgrcv, WAIT_PIPE, (int id, void *data, size_t size, long type, int flags),
	      (id, data, size, type, flags))

/* Its child runs on the caller's stack, so no frame of the agent's may outlast the call. */
HIDDEN(pid_t, vfork, void);

void *waits_before_vfork(void);
void *waits_before_vfork(void)
{
	waits_creating_process();
	return (void *)REAL(vfork);
}

#ifdef __x86_64__
__asm__(".pushsection .text; .globl vfork; .type vfork, @function; vfork: .cfi_startproc; endbr64;"
	"push %rax; .cfi_adjust_cfa_offset 8; call waits_before_vfork;"
	"pop %rcx; .cfi_adjust_cfa_offset -8; jmp *%rax;"
	".cfi_endproc; .size vfork, . - vfork; .popsection");
#else
__asm__(".pushsection .text; .globl vfork; .type vfork, %function; .p2align 2;"
	"vfork: .cfi_startproc; hint 34; stp x29, x30, [sp, -16]!; .cfi_adjust_cfa_offset 16;"
	".cfi_rel_offset x30, 8; bl waits_before_vfork; ldp x29, x30, [sp], 16;"
	".cfi_adjust_cfa_offset -16; .cfi_restore x30; mov x16, x0; br x16;"
	".cfi_endproc; .size vfork, . - vfork; .popsection");
#endif
