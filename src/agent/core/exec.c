/* All but system() and popen() may run after `vfork`: they change no memory but their stack. */
#include "agent/core/exec.h"

#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/core/lifetime.h"
#include "agent/core/system.h"
#include "agent/core/thread.h"
#include "agent/waits/waits.h"
#include "format/ring_program.h"
#include "format/schema.h"

enum { MAX_STACK_BYTES = 16 * 1024 };

struct launch {
	enum { BY_EXECVE, BY_EXECVPE, BY_FEXECVE, BY_EXECVEAT, BY_SPAWN, BY_SPAWNP } way;
	const char *path;
	char *const *arguments, *const *environment;
	int fd, flags;
	pid_t *pid_out;
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

/* Headers before glibc 2.34 lack it. NOLINTNEXTLINE(readability-redundant-declaration) */
int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
	     int flags);

static void *_Atomic next_execve, *_Atomic next_execvpe, *_Atomic next_fexecve;
static void *_Atomic next_spawn, *_Atomic next_spawnp;

void exec_init(void)
{
	(void)NEXT(execve, next_execve);
	(void)NEXT(execvpe, next_execvpe);
	(void)NEXT(fexecve, next_fexecve);
}

/* Tries the folders of PATH as libc will. */
static enum program_fit fit_in_path(const char *name)
{
	const char *folders = ring_environment_get(environ, "PATH");
	if (!folders)
		folders = "/bin:/usr/bin";
	for (char path[PATH_MAX];; folders++) {
		char *end = path;
		for (; *folders && *folders != ':'; folders++)
			if (end < path + sizeof(path) - 2)
				*end++ = *folders;
		if (end > path)
			*end++ = '/';
		system_append(end, path + sizeof(path), name);
		enum program_fit fit = ring_program_fit(AT_FDCWD, path);
		if (fit != PROGRAM_MISSING || !*folders)
			return fit;
	}
}

static enum program_fit fit_of_file(const struct launch *launch)
{
	/* The kernel's EFAULT is the answer to a bad pointer, not a crash in here. */
	if (!system_is_readable((uintptr_t)launch->path))
		return PROGRAM_MISSING;
	bool is_searched = launch->way == BY_EXECVPE || launch->way == BY_SPAWNP;
	if (is_searched && system_base_name(launch->path) == launch->path)
		return fit_in_path(launch->path);
	if (launch->path[0] || (launch->way != BY_FEXECVE && launch->way != BY_EXECVEAT))
		return ring_program_fit(launch->way == BY_EXECVEAT ? launch->fd : AT_FDCWD,
					launch->path);
	char path[40], *end = system_append(path, path + sizeof(path), "/proc/self/fd/");
	system_append_number(end, path + sizeof(path), (unsigned)launch->fd, 10);
	return ring_program_fit(AT_FDCWD, path);
}

static enum program_fit find_fit(const struct launch *launch)
{
	KEEP_ERRNO;
	const struct ring_control *control = &session.area->control;
	enum program_fit fit = fit_of_file(launch);
	if (!ring_program_takes_variables(fit))
		return fit;
	uid_t user = geteuid();
	if (user != getuid() || getegid() != getgid())
		return PROGRAM_PRIVILEGED;
	if (user != control->owner_uid && user != 0)
		return PROGRAM_OTHER_USER;
	if (syscall(SYS_faccessat, AT_FDCWD, control->names.library, R_OK) != 0)
		return PROGRAM_NO_LIBRARY;
	return fit;
}

static void explain(enum program_fit fit, const char *path)
{
	if (fit < PROGRAM_STATIC ||
	    !ring_program_needs_note(fit, session_samples(), session.area->control.names.cuda[0]))
		return;
	struct program_note note = ring_program_note(fit, session_samples());
	char reason[256], *limit = reason + sizeof(reason);
	char *end =
		system_append(reason, reason + 128, *path ? system_base_name(path) : "a program");
	system_append(end, limit, note.reason);
	session_send_note(NOTE_NOT_MEASURED, note.subject, reason, note.remedy);
}

static int call_libc(const struct launch *launch, char *const *environment)
{
	switch (launch->way) {
	case BY_EXECVE:
		return NEXT(execve, next_execve)(launch->path, launch->arguments, environment);
	case BY_EXECVPE:
		return NEXT(execvpe, next_execvpe)(launch->path, launch->arguments, environment);
	case BY_FEXECVE:
		return NEXT(fexecve, next_fexecve)(launch->fd, launch->arguments, environment);
	case BY_EXECVEAT:
		return (int)syscall(SYS_execveat, launch->fd, launch->path, launch->arguments,
				    environment, launch->flags);
	default:
		return (launch->way == BY_SPAWN ? NEXT(posix_spawn, next_spawn)
						: NEXT(posix_spawnp, next_spawnp))(
			launch->pid_out, launch->path, launch->actions, launch->attributes,
			launch->arguments, environment);
	}
}

static int spawn(struct launch launch, char *const *environment, enum program_fit fit)
{
	pid_t pid, *pid_out = launch.pid_out;
	launch.pid_out = &pid;
	waits_creating_process();
	int error = call_libc(&launch, environment);
	if (error)
		return error;
	KEEP_ERRNO;
	if (pid_out)
		*pid_out = pid;
	if (fit >= PROGRAM_STATIC) {
		explain(fit, launch.path);
		if (session_samples())
			session_send_absent(pid, launch.path, launch.arguments);
	}
	return 0;
}

static int replace_image(const struct launch *launch, char *const *environment,
			 enum program_fit fit)
{
	struct thread *thread = session_owns_memory() ? thread_current : NULL;
	if (fit != PROGRAM_MISSING)
		lifetime_prepare_end();
	if (thread) /* its signal would kill the new program */
		sampler_pause(thread);
	bool is_absent = fit >= PROGRAM_STATIC && session_samples();
	explain(fit, launch->path);
	if (is_absent)
		session_send_absent(system_pid(), launch->path, launch->arguments);

	int result = call_libc(launch, environment);

	KEEP_ERRNO;
	if (thread && is_absent) { /* the recorder has been told that this image is over */
		session_forget_image();
		thread_get();
	} else if (thread) {
		sampler_resume(thread);
	}
	return result;
}

/* A recorder inside the measured program has its own plans for its children. */
static bool is_for_other_recorder(char *const *environment)
{
	const char *name = ring_environment_get(environment, RING_VARIABLE);
	return name && (strlen(name) != strlen(session.name) ||
			memcmp(name, session.name, strlen(name)) != 0);
}

/* What to put into the environment; NULL to take the agent out of it. */
static const struct ring_names *choose_names(const struct launch *launch, enum program_fit *fit_out)
{
	*fit_out = PROGRAM_FITS;
	if (!session_start())
		return NULL;
	*fit_out = find_fit(launch);
	return ring_program_takes_variables(*fit_out) ? &session.area->control.names : NULL;
}

static int start_program(const struct launch *launch)
{
	enum program_fit fit;
	const struct ring_names *names = choose_names(launch, &fit);
	char *const *environment = launch->environment;
	size_t size_bytes = 0;
	void *pages = NULL;
	if (!is_for_other_recorder(environment)) {
		size_bytes = ring_environment_bytes(environment, names);
		void *memory = size_bytes <= MAX_STACK_BYTES ? __builtin_alloca(size_bytes)
							     : (pages = system_map(size_bytes));
		if (memory)
			environment = ring_environment_edit(environment, names, memory);
	}
	int result = launch->way >= BY_SPAWN ? spawn(*launch, environment, fit)
					     : replace_image(launch, environment, fit);
	KEEP_ERRNO;
	system_unmap(pages, size_bytes);
	return result;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
	return start_program(
		&(struct launch){ BY_EXECVE, path, arguments, .environment = environment });
}

EXPORT int execv(const char *path, char *const arguments[])
{
	return start_program(
		&(struct launch){ BY_EXECVE, path, arguments, .environment = environ });
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
	return start_program(
		&(struct launch){ BY_EXECVPE, name, arguments, .environment = environment });
}

EXPORT int execvp(const char *name, char *const arguments[])
{
	return start_program(
		&(struct launch){ BY_EXECVPE, name, arguments, .environment = environ });
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
	return start_program(&(struct launch){ BY_FEXECVE, "", arguments, environment, .fd = fd });
}

EXPORT int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
		    int flags)
{
	return start_program(
		&(struct launch){ BY_EXECVEAT, path, arguments, environment, fd, .flags = flags });
}

/* NOLINTBEGIN(clang-analyzer-valist.Uninitialized): it loses track of a list behind a pointer */
static int start_listed(struct launch launch, bool lists_environment, const char *first,
			va_list *list)
{
	va_list copy;
	va_copy(copy, *list);
	size_t count = 0;
	for (const char *argument = first; argument; argument = va_arg(copy, const char *))
		count++;
	va_end(copy);

	const char **arguments = __builtin_alloca((count + 1) * sizeof(*arguments));
	arguments[0] = first;
	for (size_t i = 1; i <= count; i++)
		arguments[i] = va_arg(*list, const char *);
	launch.arguments = (char *const *)arguments;
	launch.environment = lists_environment ? va_arg(*list, char *const *) : environ;
	return start_program(&launch);
}

/* NOLINTEND(clang-analyzer-valist.Uninitialized) */

#define DEFINE_LISTED(name, how, lists_environment)                                                \
	EXPORT int name(const char *path, const char *first, ...)                                  \
	{                                                                                          \
		va_list list;                                                                      \
		va_start(list, first);                                                             \
		struct launch launch = { .way = (how), .path = path };                             \
		int result = start_listed(launch, (lists_environment), first, &list);              \
		va_end(list);                                                                      \
		return result;                                                                     \
	}
DEFINE_LISTED(execl, BY_EXECVE, false)
DEFINE_LISTED(execle, BY_EXECVE, true)
DEFINE_LISTED(execlp, BY_EXECVPE, false)

#define DEFINE_SPAWN(name, how)                                                                    \
	EXPORT int name(pid_t *pid_out, const char *path,                                          \
			const posix_spawn_file_actions_t *actions,                                 \
			const posix_spawnattr_t *attributes, char *const arguments[],              \
			char *const environment[])                                                 \
	{                                                                                          \
		return start_program(&(struct launch){ (how), path, arguments, environment,        \
						       .pid_out = pid_out, actions, attributes }); \
	}
DEFINE_SPAWN(posix_spawn, BY_SPAWN)
DEFINE_SPAWN(posix_spawnp, BY_SPAWNP)

static bool is_same_environment(char *const *left, char *const *right)
{
	if (!left || !right)
		return false;
	for (; *left && *right; left++, right++)
		if (*left != *right && strcmp(*left, *right) != 0)
			return false;
	return !*left && !*right;
}

/* Of two edited environments. The old one's shared entries may have been freed, and are not read.
 */
static bool has_same_entries(char *const *fresh, char *const *old, size_t size_bytes)
{
	for (size_t i = 0; fresh[i] || old[i]; i++) {
		uintptr_t offset = (uintptr_t)fresh[i] - (uintptr_t)fresh;
		if (!fresh[i] || !old[i])
			return false;
		if (offset >= size_bytes ? fresh[i] != old[i]
					 : (uintptr_t)old[i] - (uintptr_t)old != offset ||
						   strcmp(fresh[i], old[i]) != 0)
			return false;
	}
	return true;
}

/*
 * The environment for a shell that libc starts by itself, from `environ`; NULL if that will do.
 * Other threads may be reading it long after, so like libc's own it is never freed, only reused.
 */
static char **shell_environment(void)
{
	static char **_Atomic last;
	KEEP_ERRNO;
	enum program_fit fit;
	const struct ring_names *names =
		choose_names(&(struct launch){ .way = BY_SPAWN, .path = _PATH_BSHELL }, &fit);
	explain(fit, _PATH_BSHELL);
	size_t size_bytes = ring_environment_bytes(environ, names);
	void *memory = is_for_other_recorder(environ) ? NULL : system_map(size_bytes);
	if (!memory)
		return NULL;
	char **edited = ring_environment_edit(environ, names, memory), **old = atomic_load(&last);
	bool is_needed = !is_same_environment(edited, environ);
	if (is_needed && !(old && has_same_entries(edited, old, size_bytes))) {
		atomic_store(&last, edited);
		return edited;
	}
	system_unmap(memory, size_bytes);
	return is_needed ? old : NULL;
}

struct swap {
	char **original, **edited;
};

static struct swap swap_begin(void)
{
	struct swap swap = { environ, shell_environment() };
	if (swap.edited)
		environ = swap.edited;
	return swap;
}

static void swap_end(struct swap swap)
{
	if (environ == swap.edited)
		environ = swap.original;
}

EXPORT int system(const char *command)
{
	static void *_Atomic next;
	struct swap swap = swap_begin();
	if (!swap.edited)
		return waits_run_shell(NEXT(system, next), command);
	int status = waits_run_shell(NEXT(system, next), command);
	swap_end(swap);
	return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
	static void *_Atomic next;
	struct swap swap = swap_begin();
	waits_creating_process();
	if (!swap.edited)
		return NEXT(popen, next)(command, mode);
	FILE *pipe = NEXT(popen, next)(command, mode);
	swap_end(swap);
	return pipe;
}
