#include "remote/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"

enum { MAX_FILE_BYTES = 1 << 30 };

static struct err *add(struct bundle *bundle, const char *folder, const char *name,
		       const char *path)
{
	struct bundle_file file = { arena_printf(&bundle->arena, "%s%s", folder, name),
				    arena_strdup(&bundle->arena, path), 0 };
	if (!file.name || !file.path)
		return err_no_memory();
	VEC_FOR(other, &bundle->files)
		if (strcmp(other->name, file.name) == 0)
			return NULL;
	return vec_push(&bundle->files, file);
}

/* The viewer's server stays behind: recordings are viewed here. */
static struct err *add_parts(struct bundle *bundle, const char *folder)
{
	FTS *walk = fts_open((char *[]){ (char *)folder, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return err_os(errno, "cannot read %s", folder);
	struct err *err = NULL;
	for (FTSENT *entry; !err && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_D && strcmp(entry->fts_name, "view") == 0)
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_F)
			err = add(bundle, "lib/warpline", entry->fts_path + strlen(folder),
				  entry->fts_path);
	}
	fts_close(walk);
	return err;
}

static bool is_glibc(const char *name)
{
	static const char *const starts[] = { "ld-linux",      "libc.so",    "libm.so",
					      "libmvec.so",    "libdl.so",   "librt.so",
					      "libpthread.so", "libutil.so", "libresolv.so" };
	return str_starts_any(io_base_name(name), starts, COUNT_OF(starts));
}

/* Takes ldd's "\tNAME => PATH (0xADDRESS)". */
static struct err *add_library(struct bundle *bundle, char *line)
{
	char *arrow = strstr(line, " => /"), *end = strrchr(line, '(');
	if (*line != '\t' || !arrow || !end || end < arrow + strlen(" => /"))
		return NULL;
	*arrow = end[-1] = 0;
	const char *name = line + 1;
	VEC_FOR(file, &bundle->files)
		if (strcmp(io_base_name(file->name), name) == 0)
			return NULL;
	return is_glibc(name) ? NULL : add(bundle, "lib/", name, arrow + strlen(" => "));
}

static struct err *add_libraries(struct bundle *bundle)
{
	AUTO(vec_deinit) VEC(const char *) words = { 0 };
	TRY(vec_push(&words, "ldd"));
	VEC_FOR(file, &bundle->files)
		TRY(vec_push(&words, file->path));
	TRY(vec_push(&words, NULL));

	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_os(errno, "cannot make a pipe");
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	pid_t pid = 0;
	int number = posix_spawnp(&pid, "ldd", &actions, NULL, (char **)words.items, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	FILE *lines = number ? NULL : fdopen(ends[0], "r");
	if (!lines) {
		close(ends[0]);
		return err_os(number ? number : errno,
			      "cannot run ldd to list Warpline's libraries");
	}
	struct err *err = NULL;
	char *line = NULL;
	for (size_t room = 0; !err && getline(&line, &room, lines) > 0;)
		err = add_library(bundle, line);
	free(line);
	fclose(lines);
	waitpid(pid, NULL, 0);
	return err;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct bundle_file *)a)->name, ((const struct bundle_file *)b)->name);
}

struct err *bundle_gather(struct bundle *bundle, const char *library_folder)
{
	/* ldd must see the real path, from which $ORIGIN leads to the libraries. */
	AUTO(mem_release) char *own_path = realpath("/proc/self/exe", NULL);
	if (!own_path)
		return err_os(errno, "cannot find this program through /proc");
	TRY(add(bundle, "bin/", "warpline", own_path));
	TRY(add_parts(bundle, library_folder));
	TRY(add_libraries(bundle));
	vec_sort(&bundle->files, by_name);

	AUTO(vec_deinit) struct bytes one = { 0 };
	uint64_t seed = 0;
	VEC_FOR(file, &bundle->files) {
		TRY(io_load(file->path, MAX_FILE_BYTES, &one));
		TRY(vec_append(&bundle->content, one.items, one.count));
		file->size_bytes = one.count;
		seed = XXH3_64bits_withSeed(file->name, strlen(file->name), seed + one.count);
	}
	XXH128_hash_t hash =
		XXH3_128bits_withSeed(bundle->content.items, bundle->content.count, seed);
	snprintf(bundle->digest, sizeof(bundle->digest), "%016" PRIx64 "%016" PRIx64, hash.high64,
		 hash.low64);
	return NULL;
}

void bundle_deinit(struct bundle *bundle)
{
	vec_deinit(&bundle->files);
	vec_deinit(&bundle->content);
	arena_deinit(&bundle->arena);
}
