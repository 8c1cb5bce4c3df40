#include "remote/bundle.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/ldd.h"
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
	AUTO(vec_deinit) VEC(const char *) paths = { 0 };
	VEC_FOR(file, &bundle->files)
		TRY(vec_push(&paths, file->path));
	AUTO(vec_deinit) struct bytes list = { 0 };
	TRY(err_wrap(ldd_list(paths.items, paths.count, &list),
		     "cannot list Warpline's libraries"));
	for (char *line, *rest = (char *)list.items; (line = strsep(&rest, "\n"));)
		TRY(add_library(bundle, line));
	return NULL;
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
