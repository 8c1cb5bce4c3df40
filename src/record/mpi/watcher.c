#include "record/mpi/watcher.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "record/launch.h"

enum { ATTEMPTS = 2000, RETRY_US = 5000 };

/* An abstract name, which vanishes with its socket. Sharing a recorder needs these namespaces. */
static struct sockaddr_un address_of(uint64_t key)
{
	static const char *const namespaces[] = { "/proc/self/ns/ipc", "/proc/self/ns/pid" };
	struct utsname system = { 0 };
	uname(&system);
	key = job_mix_key(key + geteuid(), system.nodename);
	for (size_t i = 0; i < COUNT_OF(namespaces); i++) {
		struct stat status = { 0 };
		stat(namespaces[i], &status);
		key = hash_u64(key + status.st_ino);
	}
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "warpline-%" PRIx64, key);
	return address;
}

/*
 * The launcher learns of a rank's death when its descriptors close, so the recorder holds none of
 * them but standard error, for which the launcher then waits at the end of the job.
 */
static void leave_rank(int listening_fd)
{
	setsid();
	cpu_set_t all[8];
	memset(all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), all);
	DIR *folder = opendir("/proc/self/fd");
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO && fd != listening_fd && fd != dirfd(folder))
			close(fd);
	}
	if (folder)
		closedir(folder);
	AUTO(fd_release) int null = io_open("/dev/null", O_RDWR);
	for (int fd = 0; fd < STDERR_FILENO; fd++)
		if (fd != listening_fd)
			dup2(null, fd);
}

static struct err *start_recorder(const struct watcher_options *options, int listening_fd)
{
	int pid = listen(listening_fd, SOMAXCONN) == 0 ? fork() : -1;
	if (pid < 0)
		return err_os(errno, "cannot start the node's recorder");
	if (pid == 0) {
		leave_rank(listening_fd);
		options->be_recorder(listening_fd, options->context);
		exit(0);
	}
	return NULL;
}

/* Leaves `*fd_out` at -1 if the recorder is just coming or going. */
static struct err *reach_recorder(const struct watcher_options *options, int *fd_out)
{
	struct sockaddr_un address = address_of(options->node_key);
	AUTO(fd_release) int listening = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(listening, (struct sockaddr *)&address, sizeof(address)) == 0)
		TRY(start_recorder(options, listening));
	else if (errno != EADDRINUSE)
		return err_os(errno, "cannot make a socket for the node's recorder");
	fd_release(&listening);

	*fd_out = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connect(*fd_out, (struct sockaddr *)&address, sizeof(address)) != 0 ||
	    !wire_peer(*fd_out))
		fd_release(fd_out);
	return NULL;
}

static void read_farewell(const struct bytes *body, struct wire_farewell *farewell)
{
	struct cursor cursor = cursor_over(body->items, body->count);
	cursor_read(&cursor, sizeof(*farewell), farewell);
	farewell->complaint[sizeof(farewell->complaint) - 1] = 0;
	farewell->path[sizeof(farewell->path) - 1] = 0;
}

static struct err *join(const struct watcher_options *options, int *fd, struct bytes *welcome)
{
	struct wire_join request = { .rank = options->job.rank };
	char folder[32] = "";
	if (*options->program != '/')
		snprintf(folder, sizeof(folder), "/proc/%d/cwd/", getpid());
	snprintf(request.program, sizeof(request.program), "%s%s", folder, options->program);
	for (int attempt = 0, silences = 0; attempt < ATTEMPTS && silences < 5; attempt++) {
		fd_release(fd);
		TRY(reach_recorder(options, fd));
		if (*fd < 0) {
			usleep(RETRY_US);
			continue;
		}
		err_free(wire_send(*fd, WIRE_JOIN, &request, sizeof(request), environ));
		enum wire_type answer = wire_receive(*fd, welcome);
		if (answer == WIRE_WELCOME)
			return NULL;
		if (answer == WIRE_FAREWELL) {
			struct wire_farewell farewell;
			read_farewell(welcome, &farewell);
			return err_new(ERR_OS, "%s", farewell.complaint);
		}
		silences++;
	}
	return err_new(ERR_OS, "the node's recorder does not answer");
}

/* The program runs on whatever becomes of the recorder, so failures to reach that do not count. */
static struct err *watch(const struct watcher_options *options, int fd, char *const *environment,
			 struct watcher_result *result)
{
	int64_t offset_ns = clock_namespace_offset_ns();
	AUTO(launch_deinit) struct launch launch;
	TRY(launch_prepare(&launch));
	struct wire_started started = { .time_ns = clock_read_ns(CLOCK_MONOTONIC) - offset_ns };
	TRY(launch_start(&launch, options->program, options->arguments, environment));
	started.pid = launch.pid;
	err_free(wire_send(fd, WIRE_STARTED, &started, sizeof(started), NULL));

	struct rusage usage = { 0 };
	result->status = launch_await(&launch, &usage);
	result->has_run = true;
	struct wire_ended ended = { launch.ended_ns - offset_ns, clock_timeval_ns(usage.ru_utime),
				    clock_timeval_ns(usage.ru_stime), result->status };
	err_free(wire_send(fd, WIRE_ENDED, &ended, sizeof(ended), NULL));
	return NULL;
}

struct err *watcher_run(const struct watcher_options *options, struct watcher_result *result)
{
	*result = (struct watcher_result){ 0 };
	AUTO(fd_release) int fd = -1;
	AUTO(vec_deinit) struct bytes body = { 0 };
	TRY(join(options, &fd, &body));
	AUTO(vec_deinit) struct wire_texts environment = { 0 };
	struct cursor cursor = cursor_over(body.items, body.count);
	TRY(wire_read_texts(&cursor, &environment));
	result->was_welcome = true;
	TRY(watch(options, fd, environment.items, result));
	if (wire_receive(fd, &body) == WIRE_FAREWELL)
		read_farewell(&body, &result->farewell);
	return NULL;
}
