#include "cli/job_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "cli/output.h"
#include "convert/merge.h"

#define JOB ".job-"
#define OPEN ".open-"
#define DONE ".done-"
#define MERGING ".merging"

#define LOCK_PATIENCE_NS (20 * NS_PER_S)
#define PART_PATIENCE_NS (120 * NS_PER_S)

enum { PAUSE_US = 10000 };

static void folder_release(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

static const char *next_match(DIR *listing, const char *pattern)
{
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0)
			return entry->d_name;
	return NULL;
}

static size_t count_matches(const char *path, const char *pattern)
{
	AUTO(folder_release) DIR *listing = opendir(path);
	size_t count = 0;
	while (next_match(listing, pattern))
		count++;
	return count;
}

static int create_in(const char *folder, const char *name)
{
	AUTO(mem_release) char *path = mem_printf("%s/%s", folder, name);
	return path ? io_open(path, O_WRONLY | O_CREAT | O_EXCL) : -1;
}

/* Leaves whatever a user has put there, and then the folder too. */
static bool remove_folder(const char *path)
{
	static const char *const own[] = {
		"*.wl", OPEN "*", DONE "*", ".clock-*", MERGING, JOB "*"
	};
	for (size_t i = 0; i < COUNT_OF(own); i++) {
		AUTO(folder_release) DIR *listing = opendir(path);
		for (const char *name; (name = next_match(listing, own[i]));)
			unlinkat(dirfd(listing), name, 0);
	}
	return rmdir(path) == 0;
}

static struct err *find(struct job_folder *folder, const char *marker, const char *path)
{
	AUTO(folder_release) DIR *here = path ? NULL : opendir(".");
	const char *name = path ? path : next_match(here, "*.wl");
	while (name && !count_matches(name, marker))
		name = next_match(here, "*.wl");
	return name && !(folder->path = mem_strdup(name)) ? err_no_memory() : NULL;
}

/* Takes the name as a file first, which refuses and numbers as for any recording. */
static struct err *make(struct job_folder *folder, const char *marker, const char *path,
			const char *program)
{
	if (path && count_matches(path, JOB "*") && !remove_folder(path))
		return err_os(errno, "cannot replace the folder %s", path);
	AUTO(output_deinit) struct output output = { .fd = -1 };
	TRY(path ? output_create(&output, path) : output_create_numbered(&output, program));
	fd_release(&output.fd);
	bool is_made = unlink(output.path) == 0 && mkdir(output.path, 0777) == 0;
	AUTO(fd_release) int fd = is_made ? create_in(output.path, marker) : -1;
	if (fd < 0) {
		struct err *err = err_os(errno, "cannot create the folder %s", output.path);
		rmdir(output.path);
		output_undo(&output);
		return err;
	}
	output_commit(&output);
	folder->path = TAKE(output.path);
	return NULL;
}

struct err *job_folder_open(struct job_folder *folder, uint64_t key, const char *path,
			    const char *program)
{
	char marker[32];
	snprintf(marker, sizeof(marker), JOB "%016" PRIx64, key);
	int parent_length = path ? (int)(io_base_name(path) - path) : 0;
	AUTO(mem_release)
	char *lock = mem_printf("%.*s.warpline%s", parent_length, path ? path : "", marker);
	if (!lock)
		return err_no_memory();
	for (int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + LOCK_PATIENCE_NS;;
	     usleep(PAUSE_US)) {
		TRY(find(folder, marker, path));
		if (folder->path)
			return NULL;
		if (mkdir(lock, 0700) == 0)
			break;
		if (errno != EEXIST)
			return err_os(errno, "cannot create %s",
				      path ? path : "a recording in this folder");
		if (clock_read_ns(CLOCK_MONOTONIC) > end_ns)
			return err_new(ERR_OS, "another rank holds %s and does not give it back",
				       lock);
	}
	struct err *err = find(folder, marker, path);
	if (!err && !folder->path)
		err = make(folder, marker, path, program);
	rmdir(lock);
	return err;
}

struct err *job_folder_add_part(struct job_folder *folder, const char *name, int *fd_out)
{
	int fd = -1;
	for (int number = 1; fd < 0; number++) {
		mem_free(folder->part_path);
		folder->part_path = number == 1
					    ? mem_printf("%s/%s.wl", folder->path, name)
					    : mem_printf("%s/%s.%d.wl", folder->path, name, number);
		if (!folder->part_path)
			return err_no_memory();
		fd = io_open(folder->part_path, O_WRONLY | O_CREAT | O_EXCL);
		if (fd < 0 && errno != EEXIST)
			return err_os(errno, "cannot create %s", folder->part_path);
	}
	folder->marker_path =
		mem_printf("%s/" OPEN "%s", folder->path, io_base_name(folder->part_path));
	if (folder->marker_path)
		folder->marker_fd = io_open(folder->marker_path, O_WRONLY | O_CREAT);
	flock(folder->marker_fd, LOCK_EX | LOCK_NB);
	*fd_out = fd;
	return NULL;
}

void job_folder_end_part(struct job_folder *folder, int ranks)
{
	AUTO(mem_release)
	char *done = mem_printf("%s/" DONE "%d-%s", folder->path, ranks,
				io_base_name(folder->part_path));
	/* Closed first, since NFS cannot remove a file that is open. */
	fd_release(&folder->marker_fd);
	if (done && folder->marker_path)
		rename(folder->marker_path, done);
}

bool job_folder_is_mine_to_merge(const struct job_folder *folder, int size)
{
	AUTO(folder_release) DIR *listing = opendir(folder->path);
	int64_t ranks = 0;
	size_t parts = 0;
	for (const char *name; (name = next_match(listing, DONE "*")); parts++)
		ranks += strtol(name + strlen(DONE), NULL, 10);
	if (ranks < size || parts < count_matches(folder->path, "*.wl"))
		return false;
	AUTO(fd_release) int claim = create_in(folder->path, MERGING);
	return claim >= 0;
}

static bool has_live_recorder(const char *path)
{
	AUTO(folder_release) DIR *listing = opendir(path);
	for (const char *name; (name = next_match(listing, OPEN "*"));) {
		AUTO(fd_release) int fd = openat(dirfd(listing), name, O_RDONLY | O_CLOEXEC);
		if (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)
			return true;
	}
	return false;
}

size_t job_folder_await_parts(const struct job_folder *folder)
{
	int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + PART_PATIENCE_NS;
	while (has_live_recorder(folder->path) && clock_read_ns(CLOCK_MONOTONIC) < end_ns)
		usleep(PAUSE_US);
	return count_matches(folder->path, "*.wl");
}

struct err *job_folder_merge(const struct job_folder *folder)
{
	AUTO(mem_release) char *aside = mem_printf("%s.%d.parts", folder->path, getpid());
	AUTO(mem_release) char *merged = mem_printf("%s.%d.whole", folder->path, getpid());
	if (!aside || !merged)
		return err_no_memory();
	TRY(merge_folder(folder->path, merged, &(struct merge_result){ 0 }));
	if (rename(folder->path, aside) != 0 || rename(merged, folder->path) != 0) {
		struct err *err = err_os(errno, "cannot replace the folder %s", folder->path);
		rename(aside, folder->path);
		unlink(merged);
		return err;
	}
	remove_folder(aside);
	return NULL;
}

void job_folder_remove(const struct job_folder *folder)
{
	remove_folder(folder->path);
}

void job_folder_deinit(struct job_folder *folder)
{
	fd_release(&folder->marker_fd);
	mem_free(folder->path);
	mem_free(folder->part_path);
	mem_free(folder->marker_path);
}
