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
#include "format/trim.h"
#include "record/mpi/tickets.h"

#define JOB ".job-"
#define OPEN ".open-"
#define DONE ".done-"
#define JOINING ".joining-"
#define MERGING ".merging"
#define EARLIER "+earlier.wl" /* what was merged before a late rank came */

#define PATIENCE_NS (120 * NS_PER_S)

enum { PAUSE_US = 10000, JOIN_ATTEMPTS = 100 };

/* What a process asks for. */
struct job_claim {
	const struct job *job;
	const char *path, *program;
	char marker[32];
};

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

static bool mark(const char *folder, const char *name)
{
	AUTO(mem_release) char *path = mem_printf("%s/%s", folder, name);
	AUTO(fd_release) int fd = path ? io_open(path, O_WRONLY | O_CREAT) : -1;
	return fd >= 0;
}

static void unmark(const char *folder, const char *name)
{
	AUTO(mem_release) char *path = mem_printf("%s/%s", folder, name);
	if (path)
		unlink(path);
}

/* Leaves whatever a user has put there, and then the folder too. */
static bool remove_folder(const char *path)
{
	static const char *const own[] = { "*.wl",     OPEN "*",
					   DONE "*",   JOINING "*",
					   ".clock-*", MERGING,
					   JOB "*",    ("*.wl" TRIM_DRAFT_SUFFIX) };
	for (size_t i = 0; i < COUNT_OF(own); i++) {
		AUTO(folder_release) DIR *listing = opendir(path);
		for (const char *name; (name = next_match(listing, own[i]));)
			unlinkat(dirfd(listing), name, 0);
	}
	return rmdir(path) == 0;
}

/* Through a link, it is the target that is a folder for a while. */
static struct err *set_path(struct job_folder *folder, const char *path)
{
	struct stat status;
	char target[PATH_MAX];
	bool is_link = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
	folder->path = mem_strdup(is_link && realpath(path, target) ? target : path);
	return folder->path ? NULL : err_no_memory();
}

static bool is_open_to(const char *path, const struct job_claim *claim)
{
	return count_matches(path, claim->marker) && !count_matches(path, MERGING);
}

static bool was_merged_without(const char *path, const struct job_claim *claim)
{
	return tickets_await(path, claim->job);
}

/* Leaves the folder's path NULL if nothing fits. */
static struct err *find(struct job_folder *folder, const struct job_claim *claim,
			bool (*fits)(const char *, const struct job_claim *))
{
	AUTO(folder_release) DIR *here = claim->path ? NULL : opendir(".");
	const char *name = claim->path ? claim->path : next_match(here, "*.wl");
	while (name && !fits(name, claim))
		name = next_match(here, "*.wl");
	return name ? set_path(folder, name) : NULL;
}

/* Takes the name as a file first, which refuses and numbers as for any recording. */
static struct err *make(struct job_folder *folder, const struct job_claim *claim)
{
	const char *path = claim->path;
	if (path && count_matches(path, JOB "*") && !remove_folder(path))
		return err_os(errno, "cannot replace the folder %s", path);
	AUTO(output_deinit) struct output output = { .fd = -1 };
	TRY(path ? output_create(&output, path) : output_create_numbered(&output, claim->program));
	fd_release(&output.fd);
	if (unlink(output.path) != 0 || mkdir(output.path, 0777) != 0 ||
	    !mark(output.path, claim->marker)) {
		struct err *err = err_os(errno, "cannot create the folder %s", output.path);
		rmdir(output.path);
		output_undo(&output);
		return err;
	}
	output_commit(&output);
	folder->path = TAKE(output.path);
	return NULL;
}

/* Turns the recording back into a folder, of which it is a part. */
static struct err *reopen(const struct job_folder *folder, const struct job_claim *claim)
{
	const char *path = folder->path;
	AUTO(mem_release) char *aside = mem_printf("%s.%d.whole", path, getpid());
	AUTO(mem_release) char *part = mem_printf("%s/" EARLIER, path);
	if (!aside || !part)
		return err_no_memory();
	if (rename(path, aside) == 0 && mkdir(path, 0777) == 0 && rename(aside, part) == 0 &&
	    mark(path, DONE EARLIER) && mark(path, claim->marker))
		return NULL;
	struct err *err = err_os(errno, "cannot add to %s", path);
	rmdir(path);
	rename(aside, path);
	return err;
}

static struct err *open_locked(struct job_folder *folder, const struct job_claim *claim)
{
	TRY(find(folder, claim, is_open_to));
	if (folder->path)
		return NULL;
	TRY(find(folder, claim, was_merged_without));
	return folder->path ? reopen(folder, claim) : make(folder, claim);
}

struct err *job_folder_open(struct job_folder *folder, const struct job *job, const char *path,
			    const char *program)
{
	struct job_claim claim = { job, path, program, "" };
	snprintf(claim.marker, sizeof(claim.marker), JOB "%016" PRIx64, job->key);
	const char *name = path ? io_base_name(path) : NULL;
	mem_free(TAKE(folder->path));
	mem_free(folder->lock_path);
	folder->lock_path = mem_printf("%.*s.warpline-%016" PRIx64, (int)(path ? name - path : 0),
				       path ? path : "", job_mix_key(job->key, name));
	if (!folder->lock_path)
		return err_no_memory();
	for (int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + PATIENCE_NS;; usleep(PAUSE_US)) {
		TRY(find(folder, &claim, is_open_to));
		if (folder->path)
			return NULL;
		if (mkdir(folder->lock_path, 0700) == 0)
			break;
		if (errno != EEXIST)
			return err_os(errno, "cannot create %s",
				      path ? path : "a recording in this folder");
		if (clock_read_ns(CLOCK_MONOTONIC) > end_ns)
			return err_new(ERR_OS, "another rank holds %s and does not give it back",
				       folder->lock_path);
	}
	struct err *err = open_locked(folder, &claim);
	rmdir(folder->lock_path);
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

/* Whoever joins and whoever merges each leave a mark before they look for the other's. */
struct err *job_folder_join(struct job_folder *folder, const struct job *job, const char *path,
			    const char *program, const char *name, int *fd_out)
{
	AUTO(mem_release) char *joining = mem_printf(JOINING "%s.%d", name, getpid());
	if (!joining)
		return err_no_memory();
	for (int attempt = 0; attempt < JOIN_ATTEMPTS; attempt++) {
		TRY(job_folder_open(folder, job, path, program));
		bool is_in = mark(folder->path, joining) && !count_matches(folder->path, MERGING) &&
			     count_matches(folder->path, JOINING "*");
		struct err *err = is_in ? job_folder_add_part(folder, name, fd_out) : NULL;
		unmark(folder->path, joining);
		if (is_in)
			return err;
	}
	return err_new(ERR_OS, "cannot add a file to the folder %s", folder->path);
}

void job_folder_end_part(struct job_folder *folder)
{
	AUTO(mem_release)
	char *done = mem_printf("%s/" DONE "%s", folder->path, io_base_name(folder->part_path));
	/* Closed first, since NFS cannot remove a file that is open. */
	fd_release(&folder->marker_fd);
	if (done && folder->marker_path)
		rename(folder->marker_path, done);
}

void job_folder_drop_part(struct job_folder *folder)
{
	fd_release(&folder->marker_fd);
	unlink(folder->part_path);
	if (folder->marker_path)
		unlink(folder->marker_path);
}

static bool are_all_done(const char *path)
{
	size_t done = count_matches(path, DONE "*");
	return count_matches(path, JOB "*") && done >= count_matches(path, "*.wl");
}

struct err *job_folder_leave(const struct job_folder *folder, bool *has_merged_out)
{
	for (int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + PATIENCE_NS;; usleep(PAUSE_US)) {
		if (!are_all_done(folder->path) || clock_read_ns(CLOCK_MONOTONIC) > end_ns)
			return NULL;
		if (mkdir(folder->lock_path, 0700) == 0)
			break;
		if (errno != EEXIST)
			return err_os(errno, "cannot replace the folder %s", folder->path);
	}
	struct err *err = NULL;
	if (mark(folder->path, MERGING) && !count_matches(folder->path, JOINING "*") &&
	    are_all_done(folder->path)) {
		if ((*has_merged_out = count_matches(folder->path, "*.wl")))
			err = job_folder_merge(folder);
		else
			remove_folder(folder->path);
	}
	unmark(folder->path, MERGING);
	rmdir(folder->lock_path);
	return err;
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
	int64_t end_ns = clock_read_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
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
	mem_free(folder->lock_path);
	mem_free(folder->part_path);
	mem_free(folder->marker_path);
}
