#include "cli/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/io.h"
#include "base/mem.h"
#include "convert/scratch.h"

static const int fatal_signals[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXCPU };
static const char *volatile live_folder;

/* Safe in a signal handler, which readdir() is not. */
static void remove_tree(int parent, const char *name) // NOLINT(misc-no-recursion)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[2048];
	for (long size;
	     fd >= 0 && (size = syscall(SYS_getdents64, fd, entries, sizeof(entries))) > 0;) {
		for (const char *at = entries; at < entries + size;) {
			const struct dirent64 *entry = (const struct dirent64 *)at;
			at += entry->d_reclen;
			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
			    unlinkat(fd, entry->d_name, 0) < 0)
				remove_tree(fd, entry->d_name);
		}
	}
	if (fd >= 0)
		close(fd);
	unlinkat(parent, name, AT_REMOVEDIR);
}

static void end_by_signal(int number)
{
	if (live_folder)
		remove_tree(AT_FDCWD, live_folder);
	signal(number, SIG_DFL);
	raise(number);
}

/* Fails with errno set. */
static bool make_folder(struct staging *staging, const char *parent, size_t length)
{
	AUTO(mem_release) char *folder = mem_printf("%.*s/.warpline-XXXXXX", (int)length, parent);
	if (!folder)
		errno = ENOMEM;
	else if (mkdtemp(folder))
		live_folder = staging->folder = TAKE(folder);
	return staging->folder;
}

struct err *staging_init(struct staging *staging, const char *target)
{
	for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
		if (signal(fatal_signals[i], end_by_signal) == SIG_IGN)
			signal(fatal_signals[i], SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	struct stat status = { .st_mode = S_IFREG };
	bool exists = target && stat(target, &status) == 0;
	if (S_ISDIR(status.st_mode))
		return err_os(EISDIR, "cannot create %s", target);
	if (exists && access(target, W_OK) < 0)
		return err_os(errno, "cannot create %s", target);
	if (target && !(staging->target = realpath(target, NULL)) &&
	    !(staging->target = mem_strdup(target)))
		return err_no_memory();
	const char *name = target ? io_base_name(staging->target) : "export";
	/* A link that leads nowhere yet is written through. */
	bool is_link = target && !exists && lstat(target, &status) == 0;
	if (target && S_ISREG(status.st_mode)) {
		size_t length = name - staging->target;
		staging->is_beside = make_folder(staging, length ? staging->target : ".",
						 length ? length - 1 : 1);
	}
	if (target && !exists && !is_link && !staging->is_beside)
		return err_os(errno, "cannot create %s", target);
	const char *spare = scratch_folder();
	if (!staging->is_beside && !make_folder(staging, spare, strlen(spare)))
		return err_os(errno,
			      "cannot write a temporary file in %s (TMPDIR names another folder)",
			      spare);
	return (staging->path = mem_printf("%s/%s", staging->folder, name)) ? NULL
									    : err_no_memory();
}

static struct err *copy_out(const struct staging *staging)
{
	AUTO(fd_release) int from = io_open(staging->path, O_RDONLY);
	AUTO(fd_release)
	int to = staging->target ? io_open(staging->target, O_WRONLY | O_CREAT | O_TRUNC)
				 : dup(STDOUT_FILENO);
	const char *name = staging->target ? staging->target : "the output";
	char bytes[1 << 16];
	ssize_t size_bytes = -1;
	while (from >= 0 && to >= 0 && (size_bytes = read(from, bytes, sizeof(bytes))) > 0)
		TRY(err_wrap(io_write(to, bytes, size_bytes), "%s", name));
	return size_bytes < 0 ? err_os(errno, "cannot write %s", name) : NULL;
}

struct move {
	const char *from, *to;
	bool is_optional, was_made;
};

/* Makes all the moves or none, with signals held off. */
static struct err *make_moves(struct move *moves, size_t count)
{
	sigset_t all, before;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	struct err *err = NULL;
	for (struct move *move = moves; move < moves + count && !err; move++) {
		move->was_made = rename(move->from, move->to) == 0;
		if (!move->was_made && !(move->is_optional && errno == ENOENT))
			err = err_os(errno, "cannot replace %s",
				     move->is_optional ? move->from : move->to);
	}
	for (size_t i = count; err && i--;)
		if (moves[i].was_made)
			rename(moves[i].to, moves[i].from);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return err;
}

static const char *with_suffix(struct arena *arena, const char *path, const char *suffix)
{
	return arena_printf(arena, "%.*s%s", (int)(strrchr(path, '.') - path), path, suffix);
}

/* The old file goes first and the new one comes last, so that it is never seen with the wrong rest.
 */
static struct err *move_with_companions(const struct staging *staging, const char *const *suffixes)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(vec_deinit) VEC(struct move) moves = { 0 };
	TRY(vec_push(&moves,
		     (struct move){ staging->target, arena_printf(&arena, "%s.old", staging->path),
				    .is_optional = true }));
	for (; *suffixes; suffixes++) {
		const char *from = with_suffix(&arena, staging->path, *suffixes);
		const char *to = with_suffix(&arena, staging->target, *suffixes);
		const char *old = from ? arena_printf(&arena, "%s.old", from) : NULL;
		TRY(vec_push(&moves, (struct move){ to, old, .is_optional = true }));
		TRY(vec_push(&moves, (struct move){ .from = from, .to = to }));
	}
	TRY(vec_push(&moves, (struct move){ .from = staging->path, .to = staging->target }));
	VEC_FOR(move, &moves)
		if (!move->from || !move->to)
			return err_no_memory();
	return make_moves(moves.items, moves.count);
}

struct err *staging_commit(struct staging *staging, const char *const *companions)
{
	if (companions)
		return move_with_companions(staging, companions);
	if (!staging->is_beside)
		return copy_out(staging);
	struct stat old;
	if (stat(staging->target, &old) == 0)
		chmod(staging->path, old.st_mode & ACCESSPERMS);
	if (rename(staging->path, staging->target) == 0)
		return NULL;
	/* A file that is mounted, or another user's in a shared folder, can only be written. */
	return errno == EBUSY || errno == EPERM
		       ? copy_out(staging)
		       : err_os(errno, "cannot create %s", staging->target);
}

void staging_deinit(struct staging *staging)
{
	if (staging->folder)
		remove_tree(AT_FDCWD, staging->folder);
	live_folder = NULL;
	mem_free(staging->target);
	mem_free(staging->folder);
	mem_free(staging->path);
}
