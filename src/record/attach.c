#include "record/attach.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/keys.h"
#include "record/waits/waits.h"

enum { PATH_BYTES = 64, MAX_TEXT_BYTES = 16 << 20, MAX_ROUNDS = 8 };

static void folder_release(DIR **folder)
{
	if (*folder)
		closedir(*folder);
}

struct err *attach_list_threads(int pid, struct task_ids *tids)
{
	char path[PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	AUTO(folder_release) DIR *folder = opendir(path);
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		int tid = (int)strtol(entry->d_name, NULL, 10);
		if (tid > 0)
			TRY(vec_push(tids, tid));
	}
	return NULL;
}

/* Empty if it cannot be read. */
static void load(int pid, const char *name, struct bytes *content)
{
	char path[PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	AUTO(err_release) struct err *err = io_load(path, MAX_TEXT_BYTES, content);
	if (err)
		vec_deinit(content);
}

/* What follows "\nKEY:\t" in a status file; "" if nothing does. */
static const char *status_field(const struct bytes *status, const char *key)
{
	const char *line = status->items ? strstr((const char *)status->items, key) : NULL;
	return line ? line + strlen(key) : "";
}

bool attach_is_alive(int pid)
{
	AUTO(vec_deinit) struct bytes status = { 0 };
	load(pid, "status", &status);
	char state = *status_field(&status, "\nState:\t");
	return state && ((state != 'Z' && state != 'X') ||
			 strtol(status_field(&status, "\nThreads:\t"), NULL, 10) > 1);
}

bool attach_has_ended(const struct attach_target *target)
{
	for (size_t i = 0; i < target->pid_count; i++)
		if (attach_is_alive(target->pids[i]))
			return false;
	return target->pid_count > 0;
}

/* 0, or why not. */
static int try_open(int tid, int cpu)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1,
					.exclude_kernel = 1,
					.exclude_hv = 1 };
	AUTO(fd_release) int fd = perf_open(&attr, tid, cpu, -1);
	return fd < 0 ? errno : 0;
}

static struct err *check_process(int pid)
{
	AUTO(vec_deinit) struct bytes status = { 0 };
	load(pid, "status", &status);
	if (!attach_is_alive(pid))
		return err_new(ERR_NOT_FOUND, "%s %d%s; `ps -e` lists those that run",
			       status.count ? "process" : "there is no process", pid,
			       status.count ? " has ended" : "");
	long leader = strtol(status_field(&status, "\nTgid:\t"), NULL, 10);
	if (leader != pid)
		return err_new(ERR_NOT_FOUND, "%d is a thread; attach to its process with -p %ld",
			       pid, leader);
	if (pid == getpid())
		return err_new(ERR_UNSUPPORTED, "process %d is this Warpline; name another", pid);

	int number = try_open(0, -1);
	if (number) {
		AUTO(err_release) struct err *refusal = perf_refusal(number);
		return err_new(ERR_UNSUPPORTED,
			       "cannot attach to process %d: %s; %s, or start the program under "
			       "Warpline",
			       pid, err_message(refusal), perf_events_remedy(refusal));
	}
	AUTO(vec_deinit) struct task_ids tids = { 0 };
	TRY(attach_list_threads(pid, &tids));
	number = tids.count ? try_open(tids.items[tids.count - 1], -1) : 0;
	if (number != EACCES && number != EPERM)
		return NULL;
	unsigned long owner = strtoul(status_field(&status, "\nUid:\t"), NULL, 10);
	if (owner != getuid())
		return err_new(ERR_UNSUPPORTED,
			       "no permission to attach to process %d, which belongs to user %lu; "
			       "run Warpline as that user, or with sudo",
			       pid, owner);
	return err_new(ERR_UNSUPPORTED,
		       "no permission to attach to process %d, which has more privilege or is not "
		       "dumpable; run Warpline with sudo",
		       pid);
}

struct err *attach_check(const struct attach_target *target)
{
	for (size_t i = 0; i < target->pid_count; i++)
		TRY(check_process(target->pids[i]));
	int number = target->is_system ? try_open(-1, sched_getcpu()) : 0;
	if (!number)
		return NULL;
	if (!try_open(0, -1))
		return err_new(ERR_UNSUPPORTED,
			       "no permission to measure the whole system; use sudo, or "
			       "`sysctl kernel.perf_event_paranoid=0`");
	AUTO(err_release) struct err *refusal = perf_refusal(number);
	return err_new(ERR_UNSUPPORTED, "cannot measure the whole system: %s; %s",
		       err_message(refusal), perf_events_remedy(refusal));
}

struct err *attach_each_thread(const struct attach_target *target,
			       struct err *(*add)(void *context, int tid), void *context,
			       bool *had_births_out)
{
	AUTO(map_deinit) struct map added = { 0 };
	size_t rounds = had_births_out ? MAX_ROUNDS : 1;
	/* By the last round, any thread's parent has long had the events to hand on. */
	for (size_t round = 0, before = SIZE_MAX; round < rounds && before != added.count;
	     round++) {
		before = added.count;
		AUTO(vec_deinit) struct task_ids tids = { 0 };
		for (size_t i = 0; i < target->pid_count; i++)
			TRY(attach_list_threads(target->pids[i], &tids));
		VEC_FOR(tid, &tids) {
			if (map_get(&added, *tid))
				continue;
			TRY(map_put(&added, *tid, 1));
			if (round)
				*had_births_out = true;
			AUTO(err_release) struct err *err = add(context, *tid);
			if (err_errno(err) == EMFILE)
				return err_new(
					ERR_UNSUPPORTED,
					"%zu threads need more descriptors than `ulimit -Hn` "
					"allows; raise it",
					tids.count);
			/* A thread that is ending refuses in several ways. */
			if (err && err_errno(err) != ESRCH && attach_is_alive(*tid))
				return err_wrap(TAKE(err), "cannot attach to thread %d", *tid);
		}
	}
	return NULL;
}

struct task_name attach_thread_name(int pid, int tid)
{
	struct task_name name = { "" };
	char path[PATH_BYTES];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/comm", pid, tid);
	io_first_line(path, sizeof(name.text), name.text);
	return name;
}

char **attach_texts(struct arena *arena, int pid, const char *name)
{
	AUTO(vec_deinit) struct bytes content = { 0 };
	load(pid, name, &content);
	size_t count = 1;
	VEC_FOR(byte, &content)
		count += !*byte;
	char *copy = arena_copy(arena, content.count ? (void *)content.items : "", content.count);
	char **texts = arena_alloc(arena, count + 1, sizeof(*texts));
	if (!copy || !texts)
		return NULL;
	count = 0;
	for (char *at = copy; at < copy + content.count; at += strlen(at) + 1)
		texts[count++] = at;
	return texts;
}

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". False if there is none. */
static bool read_mappings(struct run *run, struct process *process, int tid)
{
	char path[PATH_BYTES], line[PATH_MAX + 128];
	snprintf(path, sizeof(path), "/proc/%d/maps", tid);
	AUTO(file_release) FILE *file = fopen(path, "re");
	bool has_any = false;
	for (; file && fgets(line, sizeof(line), file); has_any = true) {
		line[strcspn(line, "\n")] = 0;
		char *at = line;
		uint64_t start = strtoull(at, &at, 16), end = *at ? strtoull(at + 1, &at, 16) : 0;
		if (strlen(at) < 6 || at[3] != 'x')
			continue;
		uint64_t offset = strtoull(at + 5, &at, 16);
		at += *at ? 1 + strcspn(at + 1, " ") : 0;
		struct image_identity identity = { .inode = strtoull(at, &at, 10) };
		identity.path = at + strspn(at, " ");
		if (strcmp(identity.path, "[vsyscall]") != 0)
			run_map(run, process, &process->space, start, end, offset, &identity);
	}
	return has_any;
}

struct process *attach_describe(struct run *run, int pid, int64_t time_ns)
{
	struct process *process = run_exec(run, pid, attach_thread_name(pid, pid).text, time_ns);
	if (!process)
		return NULL;
	waits_adopt_process(run->waits, process);
	AUTO(vec_deinit) struct bytes command = { 0 };
	load(pid, "cmdline", &command);
	for (size_t i = 0; i + 1 < command.count; i++)
		command.items[i] = command.items[i] ? command.items[i] : ' ';
	if (command.count)
		writer_fact(run->writer, run_process_id(run, process), FACT_COMMAND,
			    (const char *)command.items, 0);

	/* Once the first thread has ended, only the others still show the mappings. */
	AUTO(vec_deinit) struct task_ids tids = { 0 };
	if (!read_mappings(run, process, pid) && run_check(run, attach_list_threads(pid, &tids)) &&
	    tids.count > 1)
		read_mappings(run, process, tids.items[1]);
	return process;
}
