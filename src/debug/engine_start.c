/*
 * Starting the engine. Its standard streams are the link, and its shell is sh, so it starts the
 * program through a wrapper that puts the user's streams and environment back.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "debug/engine.h"
#include "debug/terminal.h"

enum { FIRST_SPARE_FD = 100 };

/*
 * PoCL then keeps the source of kernels, and runs their work-items in turn on the calling thread.
 * Its other method, "repl", has plainer variables, but stops only in each group's first item.
 */
static const char *const pocl_settings[] = { "OCL_ICD_VENDORS=pocl.icd", "POCL_DEVICES=basic",
					     "POCL_EXTRA_BUILD_FLAGS=-g -cl-opt-disable",
					     "POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES=1",
					     "POCL_WORK_GROUP_METHOD=loops" };

struct start {
	struct arena arena;
	VEC(char *) words;
	VEC(char *) environment;
	int streams[3];
};

static void start_deinit(struct start *start)
{
	for (int i = 0; i < 3; i++)
		fd_release(&start->streams[i]);
	vec_deinit(&start->words);
	vec_deinit(&start->environment);
	arena_deinit(&start->arena);
}

static struct err *add(struct start *start, const char *first, const char *second)
{
	if (!first)
		return err_no_memory();
	TRY(vec_push(&start->words, (char *)first));
	return second ? vec_push(&start->words, (char *)second) : NULL;
}

static void put_quoted(FILE *out, const char *prefix, const char *text)
{
	fprintf(out, " '%s", prefix);
	for (; *text; text++)
		fprintf(out, *text == '\'' ? "'\\''" : "%c", *text);
	fputc('\'', out);
}

/* Each change is "=NAME=VALUE", "<LIBRARY" to preload, or "-NAME". */
static struct err *add_wrapper(struct start *start, const struct debug_options *options, int link)
{
	static const char *const touched[] = { "SHELL", "LINES", "COLUMNS" };
	AUTO(mem_release) char *self = realpath("/proc/self/exe", NULL);
	struct stat status;
	char *text = NULL;
	size_t length = 0, preloads = 0;
	FILE *out = self && !fstat(link, &status) ? open_memstream(&text, &length) : NULL;
	if (!out)
		return err_os(errno, "cannot prepare gdb's start");
	fputs("set exec-wrapper", out);
	put_quoted(out, "", self);
	fprintf(out, " debug " ENGINE_BECOME " %d %d %d %llu %d", start->streams[0],
		start->streams[1], start->streams[2], (unsigned long long)status.st_ino,
		options->takes_terminal);
	for (size_t i = 0; i < COUNT_OF(touched); i++) {
		const char *value = getenv(touched[i]);
		const char *change = arena_printf(&start->arena, "%s%s%s", touched[i],
						  value ? "=" : "", value ?: "");
		put_quoted(out, value ? "=" : "-", change ?: "");
	}
	for (size_t i = 0; options->steps_opencl && i < COUNT_OF(pocl_settings); i++)
		put_quoted(out, "=", pocl_settings[i]);
	for (char *const *entry = options->environment; entry && *entry; entry++)
		put_quoted(out, "=", *entry);
	while (options->preloads && options->preloads[preloads])
		preloads++;
	while (preloads--)
		put_quoted(out, "<", options->preloads[preloads]);
	fputs(" --", out);
	const char *command = fclose(out) ? NULL : arena_strdup(&start->arena, text);
	free(text);
	return command ? add(start, "-ex", command) : err_no_memory();
}

static struct err *compose(struct start *start, const struct debug_options *options,
			   const char *path, int link)
{
	static const char *const settings[] = { "set pagination off", "set width 0",
						"set confirm off", "set print thread-events off",
						"set print inferior-events off" };
	TRY(add(start, path, "--quiet"));
	TRY(add(start, "--interpreter=mi3", options->skips_init_files ? "--nx" : NULL));
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		TRY(add(start, "-iex", settings[i]));
	TRY(add_wrapper(start, options, link));
	if (options->folder)
		TRY(add(start, "--cd", options->folder));
	if (options->arguments && options->arguments[0]) {
		AUTO(mem_release) char *found = NULL;
		TRY(engine_find_program(options, &found));
		AUTO(mem_release) char *here = *found == '/' ? NULL : get_current_dir_name();
		TRY(add(start, "--args", NULL));
		TRY(add(start,
			arena_printf(&start->arena, "%s%s%s", here ?: "", here ? "/" : "",
				     found + (here && str_starts(found, "./") ? 2 : 0)),
			NULL));
		for (char *const *word = options->arguments + 1; *word; word++)
			TRY(add(start, *word, NULL));
	}
	TRY(vec_push(&start->words, NULL));
	for (char **entry = environ; *entry; entry++)
		if (!str_starts(*entry, "SHELL="))
			TRY(vec_push(&start->environment, *entry));
	TRY(vec_push(&start->environment, "SHELL=/bin/sh"));
	return vec_push(&start->environment, NULL);
}

struct err *engine_start(const struct debug_options *options, const char *path, int fd,
			 int *pid_out)
{
	AUTO(start_deinit) struct start start = { .streams = { -1, -1, -1 } };
	if (options->folder && access(options->folder, X_OK))
		return err_os(errno, "cannot start in %s", options->folder);
	for (int i = 0; i < 3; i++)
		if ((start.streams[i] =
			     fcntl(options->streams[i], F_DUPFD_CLOEXEC, FIRST_SPARE_FD)) < 0)
			return err_os(errno, "cannot hand the program its standard streams");
	TRY(compose(&start, options, path, fd));

	sigset_t none;
	sigemptyset(&none);
	int pid = fork();
	if (pid < 0)
		return err_os(errno, "cannot start %s", path);
	if (!pid) {
		setpgid(0, 0);
		sigprocmask(SIG_SETMASK, &none, NULL);
		for (int i = 0; i < 3; i++) {
			dup2(fd, i);
			fcntl(start.streams[i], F_SETFD, 0);
		}
		execve(path, start.words.items, start.environment.items);
		dprintf(STDERR_FILENO, "cannot run %s: %m\n", path);
		_exit(EXIT_FAILURE);
	}
	*pid_out = pid;
	return NULL;
}

static struct err *preload(const char *library)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	AUTO(mem_release) char *all = mem_printf("%s%s%s", library, *others ? ":" : "", others);
	return all && !setenv("LD_PRELOAD", all, 1) ? NULL : err_no_memory();
}

struct err *engine_become(char **words)
{
	unsigned long long numbers[5];
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		if (!*words)
			return err_new(ERR_USAGE, ENGINE_BECOME " is for the debugger's own use");
		numbers[i] = strtoull(*words++, NULL, 10);
	}
	if (numbers[4])
		terminal_set_foreground((int)numbers[0], getpgrp());
	/* A stream that is no longer the link was redirected, as in `run < input`. */
	for (int i = 0; i < 3; i++) {
		struct stat status;
		if (fstat(i, &status) == 0 && S_ISSOCK(status.st_mode) &&
		    status.st_ino == numbers[3])
			dup2((int)numbers[i], i);
		close((int)numbers[i]);
	}
	for (; *words && strcmp(*words, "--") != 0; words++) {
		if (**words == '<')
			TRY(preload(*words + 1));
		else if (**words == '=')
			putenv(*words + 1);
		else if (**words)
			unsetenv(*words + 1);
	}
	if (!*words || !words[1])
		return err_new(ERR_USAGE, ENGINE_BECOME " is for the debugger's own use");
	execv(words[1], words + 1);
	return err_os(errno, "cannot run %s", words[1]);
}
