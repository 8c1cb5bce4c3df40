#include "symbols/download.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "symbols/debug_file.h"
#include "symbols/guard.h"

struct download {
	pthread_mutex_t lock;
	pthread_cond_t ended;
	bool has_ended;	    /* under the lock; after that the thread writes nothing more */
	atomic_int holders; /* the thread and the caller */
	atomic_bool is_cancelled;
	char build_id[BUILD_ID_TEXT_BYTES];
	char *path, *shared_path;
	char problem[128];
	struct download_result result;
};

#define LIBRARY_FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

/* The progress callback of older libraries has no context of its own. */
static _Thread_local const struct download *running;

bool download_is_enabled(void)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	return urls && urls[strspn(urls, " ")];
}

static void drop(struct download *download)
{
	/* Pairs with the other holder's decrement: the last one sees all that both wrote. */
	if (atomic_fetch_sub(&download->holders, 1) > 1)
		return;
	pthread_cond_destroy(&download->ended);
	mem_free(download->path);
	mem_free(download->shared_path);
	mem_free(download);
}

static int on_progress(debuginfod_client *client, long done, long total)
{
	(void)client, (void)done, (void)total;
	return atomic_load(&running->is_cancelled); /* pairs with download_cancel() */
}

static bool needs_shared_file(const char *path, char build_id_out[BUILD_ID_TEXT_BYTES])
{
	struct elf_file file = { 0 };
	guard_enter();
	AUTO(err_release) struct err *err = elf_file_open_path(path, &file);
	bool has_link = !err && debug_file_shared_link(&file, build_id_out);
	elf_file_close(&file);
	return guard_leave() && has_link;
}

static void fetch(struct download *download)
{
	void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY | RTLD_NODELETE);
	debuginfod_client *client = library ? LIBRARY_FUNCTION(library, debuginfod_begin)() : NULL;
	if (!client) {
		download->result.problem = DEBUGINFOD_SONAME " is not installed";
		return;
	}
	LIBRARY_FUNCTION(library, debuginfod_set_progressfn)(client, on_progress);
	__auto_type find = LIBRARY_FUNCTION(library, debuginfod_find_debuginfo);

	int fd = find(client, (const uint8_t *)download->build_id, 0, &download->path);
	if (fd < 0 && fd != -ENOENT)
		download->result.problem =
			strerror_r(-fd, download->problem, sizeof(download->problem));
	fd_release(&fd);
	char shared_id[BUILD_ID_TEXT_BYTES];
	if (download->path && needs_shared_file(download->path, shared_id))
		fd = find(client, (const uint8_t *)shared_id, 0, &download->shared_path);
	fd_release(&fd);
	LIBRARY_FUNCTION(library, debuginfod_end)(client);
	download->result.path = download->path;
	download->result.shared_path = download->shared_path;
}

static void *run(void *context)
{
	struct download *download = context;
	running = download;
	fetch(download);
	pthread_mutex_lock(&download->lock);
	download->has_ended = true;
	pthread_cond_signal(&download->ended);
	pthread_mutex_unlock(&download->lock);
	drop(download);
	return NULL;
}

struct err *download_start(const char *build_id, struct download **download_out)
{
	struct download *download = mem_alloc(1, sizeof(*download));
	if (!download)
		return err_no_memory();
	snprintf(download->build_id, sizeof(download->build_id), "%s", build_id);
	atomic_init(&download->holders, 2);
	pthread_mutex_init(&download->lock, NULL);
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&download->ended, &attributes);

	pthread_t thread;
	int failure = pthread_create(&thread, NULL, run, download);
	if (failure) {
		mem_free(download);
		return err_os(failure, "cannot start a thread");
	}
	pthread_detach(thread);
	*download_out = download;
	return NULL;
}

const struct download_result *download_wait(struct download *download, int64_t deadline_ns)
{
	struct timespec deadline = { deadline_ns / NS_PER_S, deadline_ns % NS_PER_S };
	pthread_mutex_lock(&download->lock);
	while (!download->has_ended &&
	       !pthread_cond_timedwait(&download->ended, &download->lock, &deadline))
		continue;
	bool has_ended = download->has_ended;
	pthread_mutex_unlock(&download->lock);
	return has_ended ? &download->result : NULL;
}

void download_cancel(struct download *download)
{
	atomic_store(&download->is_cancelled, true); /* pairs with on_progress() */
}

void download_free(struct download *download)
{
	if (!download)
		return;
	download_cancel(download);
	drop(download);
}
