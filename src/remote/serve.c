/* The far end: answers one request at a time. */
#include <errno.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "remote/child.h"
#include "remote/remote.h"

static struct err *enter(struct link *link, struct frame request)
{
	const char *seconds = frame_word(&request), *folder = NULL;
	link->patience_ns = seconds ? strtoll(seconds, NULL, 10) * NS_PER_S : 0;
	AUTO(mem_release) char *home = getcwd(NULL, 0);
	while ((folder = frame_word(&request)) && chdir(folder) < 0)
		if (!request.size_bytes)
			return err_os(errno, "cannot enter %s", folder);
	AUTO(mem_release) char *here = getcwd(NULL, 0);
	if (!folder || !here)
		return err_os(errno, "cannot find the current folder");
	setenv("PWD", here, true);

	AUTO(vec_deinit) struct bytes words = { 0 };
	TRY(frame_add_word(&words, folder));
	TRY(frame_add_word(&words, here));
	TRY(frame_add_word(&words, access(".", W_OK) == 0 || !home ? here : home));
	return link_send(link, FRAME_DONE, words.items, words.count);
}

static const char *find_newest(glob_t *found)
{
	glob("*.wl", GLOB_PERIOD, NULL, found);
	const char *newest = NULL;
	int64_t newest_ns = INT64_MIN;
	for (size_t i = 0; i < found->gl_pathc; i++) {
		struct stat status;
		if (stat(found->gl_pathv[i], &status) == 0 &&
		    clock_timespec_ns(status.st_mtim) >= newest_ns) {
			newest_ns = clock_timespec_ns(status.st_mtim);
			newest = found->gl_pathv[i];
		}
	}
	return newest;
}

static struct err *list(struct link *link, const char *path)
{
	AUTO(globfree) glob_t here = { 0 };
	if (!*path && !(path = find_newest(&here)))
		return err_new(ERR_NOT_FOUND, "%s has no recording (*.wl)", getenv("PWD"));
	struct stat status;
	if (stat(path, &status) < 0)
		return err_os(errno, "cannot open %s", path);
	AUTO(vec_deinit) struct bytes words = { 0 };
	TRY(frame_add_word(&words, path));
	TRY(frame_add_word(&words, S_ISDIR(status.st_mode) ? "folder" : "file"));

	AUTO(globfree) glob_t parts = { 0 };
	AUTO(fd_release) int back_fd = io_open(".", O_PATH);
	if (S_ISDIR(status.st_mode) &&
	    (chdir(path) < 0 || (glob("*.wl", 0, NULL, &parts), fchdir(back_fd)) < 0))
		return err_os(errno, "cannot open %s", path);
	for (size_t i = 0; i < parts.gl_pathc; i++)
		TRY(frame_add_word(&words, parts.gl_pathv[i]));
	return link_send(link, FRAME_DONE, words.items, words.count);
}

static struct err *fetch(struct link *link, const char *path)
{
	AUTO(fd_release) int fd = io_open(path, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
		return err_os(errno, "cannot open %s", path);
	char piece[LINK_PIECE_BYTES];
	for (ssize_t got; (got = read(fd, piece, sizeof(piece)));) {
		if (got < 0)
			return err_os(errno, "cannot read the file");
		TRY(link_send(link, FRAME_OUTPUT, piece, got));
		while (link_is_full(link)) {
			TRY(link_wait(link, true, NULL, 0));
			while (link_next(link, &(struct frame){ 0 }))
				continue;
		}
	}
	return link_send(link, FRAME_DONE, NULL, 0);
}

static struct err *answer(struct link *link, struct frame request)
{
	if (request.kind == FRAME_ENTER)
		return enter(link, request);
	if (request.kind == FRAME_RUN)
		return child_run(link, request);
	const char *path = frame_word(&request);
	if (request.kind == FRAME_LIST && path)
		return list(link, path);
	if (request.kind == FRAME_FETCH && path)
		return fetch(link, path);
	if (request.kind == FRAME_REMOVE && path)
		return unlink(path) < 0 ? err_os(errno, "cannot remove %s", path)
					: link_send(link, FRAME_DONE, NULL, 0);
	return NULL; /* meant for a command that has ended meanwhile */
}

struct err *remote_serve(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	TRY(io_write(STDOUT_FILENO, LINK_GREETING "\n", sizeof(LINK_GREETING)));
	AUTO(link_deinit) struct link link;
	link_init(&link, STDIN_FILENO, STDOUT_FILENO);
	link.beats = true;
	for (;;) {
		for (struct frame request; link_next(&link, &request);) {
			AUTO(err_release) struct err *err = answer(&link, request);
			bool is_absent = err_code(err) == ERR_NOT_FOUND || err_errno(err) == ENOENT;
			if (err)
				TRY(link_send(&link, is_absent ? FRAME_ABSENT : FRAME_FAILED,
					      err_message(err), strlen(err_message(err))));
		}
		/* Once the link is gone there is nobody to tell. */
		AUTO(err_release) struct err *end = link_wait(&link, true, NULL, 0);
		if (end)
			return NULL;
	}
}
