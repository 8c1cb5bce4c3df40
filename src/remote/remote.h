/*
 * Warpline on another host, through one session of the user's own ssh. A shell there starts a copy
 * of this Warpline, which serves requests on its standard streams and ends with the session. So no
 * port is opened, a password is asked for once, and no argument passes through a shell.
 *
 * From remote_open() to remote_close() the calling process does not die of signals: they go to the
 * command that runs, and otherwise fail the call and are kept in `signal`.
 */
#pragma once

#include <signal.h>

#include "base/arena.h"
#include "remote/link.h"

/* Makes Warpline the far end. It is not for users. */
#define REMOTE_SERVE_OPTION "--serve-session"

struct remote_options {
	const char *place; /* [USER@]HOST[:FOLDER] */
	const char *library_folder;
	int64_t patience_s; /* silence that counts as a lost connection */
	PRINTF_LIKE(1) void (*say)(const char *format, ...);
};

/* Starts zeroed. */
struct remote {
	const char *host;
	const char *folder;	/* where commands run, absolute */
	const char *scratch;	/* that, or another if it cannot be written to */
	const char *source_map; /* "THERE=HERE" if `folder` stands for the current one, else NULL */
	int signal;

	struct link link;
	int ssh_pid, socket_fd, signal_fd;
	bool is_open, is_broken;
	sigset_t mask;
	struct arena arena;
};

/* Connects, and copies Warpline if it is not there. Call remote_close() even if it fails. */
MUST_USE struct err *remote_open(struct remote *remote, const struct remote_options *options);
void remote_close(struct remote *remote);

/*
 * Runs Warpline there with `arguments`, which end with NULL, joined to this process's standard
 * streams, terminal and signals. The status is as waitpid gives it.
 */
MUST_USE struct err *remote_run(struct remote *remote, const char *const *arguments,
				int *status_out);

struct remote_files {
	const char *path; /* of the recording */
	bool is_folder;
	VEC(const char *) names; /* of a folder's files */
};

/*
 * Looks at a recording there, or for a NULL `path` at the newest in the folder. Texts last as long
 * as `remote`. Fails with ERR_NOT_FOUND if there is none.
 */
MUST_USE struct err *remote_list(struct remote *remote, const char *path,
				 struct remote_files *files);

MUST_USE struct err *remote_fetch(struct remote *remote, const char *path, int fd);
MUST_USE struct err *remote_remove(struct remote *remote, const char *path);

/* The far end: serves standard input and output until the session ends. */
MUST_USE struct err *remote_serve(void);
