#include "format/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/map.h"

static int is_recording_name(const struct dirent *entry)
{
	return fnmatch("*.wl", entry->d_name, FNM_PERIOD) == 0;
}

static bool is_folder(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static struct err *add_path(struct file_list *list, const char *path)
{
	return path ? vec_push(&list->paths, path) : err_no_memory();
}

struct err *file_list_add(struct file_list *list, const char *path)
{
	if (!is_folder(path))
		return add_path(list, arena_strdup(&list->arena, path));
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_recording_name, versionsort);
	if (count < 0)
		return err_os(errno, "cannot list %s", path);
	struct err *err = NULL;
	for (int i = 0; i < count; i++) {
		if (!err)
			err = add_path(list, arena_printf(&list->arena, "%s/%s", path,
							  entries[i]->d_name));
		free(entries[i]);
	}
	free((void *)entries);
	return count ? err
		     : err_new(ERR_NOT_FOUND, "%s is a folder without recordings (*.wl)", path);
}

void file_list_deinit(struct file_list *list)
{
	vec_deinit(&list->paths);
	arena_deinit(&list->arena);
}

static struct err *add_part(struct reader *folder, const char *path, const char *name,
			    const char *fault)
{
	if (folder->parts.count == READER_MAX_PARTS)
		return err_new(ERR_UNSUPPORTED, "a recording may be made of at most %d files",
			       READER_MAX_PARTS);
	struct reader_part part = {
		.name = arena_strdup(&folder->arena, *name ? name : io_base_name(path)),
		.fault = arena_strdup(&folder->arena, fault),
		.path = path,
	};
	folder->is_complete &= !*fault;
	return part.name && part.fault ? vec_push(&folder->parts, part) : err_no_memory();
}

/* Takes the file's descriptor, while there are enough left. */
static void hold_growing(struct reader *folder, struct reader *file)
{
	enum { SPARE_FDS = 64 };
	struct reader_part *part = &folder->parts.items[folder->parts.count - 1];
	folder->is_growing = part->is_growing = true;
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	if ((rlim_t)file->fd + SPARE_FDS >= limit.rlim_cur) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	if ((rlim_t)file->fd + SPARE_FDS < limit.rlim_cur) {
		part->held_fd = file->fd;
		file->fd = -1;
	}
}

static struct err *add_file(struct reader *folder, const char *path, uint32_t *segments)
{
	if (!(path = arena_strdup(&folder->arena, path)))
		return err_no_memory();
	AUTO(reader_close) struct reader file = { .fd = -1 };
	AUTO(err_release) struct err *fault = reader_open_path(path, 0, &(bool){ false }, &file);
	if (fault)
		return err_code(fault) == ERR_NO_MEMORY
			       ? TAKE(fault)
			       : add_part(folder, path, "", err_message(fault));
	if (file.runs.count > 1)
		return err_new(ERR_UNSUPPORTED, "%s holds several runs, and so is no part of a job",
			       path);

	AUTO(map_deinit) struct map numbers = { 0 };
	VEC_FOR(chunk, &file.chunks) {
		if (!map_get(&numbers, chunk->header.segment))
			TRY(map_put(&numbers, chunk->header.segment, ++*segments));
		chunk->header.segment = map_get(&numbers, chunk->header.segment);
		chunk->part += folder->parts.count;
		TRY(vec_push(&folder->chunks, *chunk));
	}
	VEC_FOR(part, &file.parts)
		TRY(add_part(folder, path, part->name, part->fault));
	if (file.is_growing)
		hold_growing(folder, &file);
	return NULL;
}

struct err *folder_open(const char *const *paths, size_t count, struct reader *reader_out)
{
	AUTO(reader_close) struct reader folder = { .fd = -1, .is_complete = true };
	uint32_t segments = 0;
	for (size_t i = 0; i < count; i++)
		TRY(add_file(&folder, paths[i], &segments));
	*reader_out = folder;
	folder = (struct reader){ .fd = -1 };
	return NULL;
}

struct err *folder_or_file_open(const char *path, size_t run, struct reader *reader_out)
{
	if (!is_folder(path)) {
		bool is_absent = false;
		AUTO(err_release)
		struct err *err = reader_open_path(path, run, &is_absent, reader_out);
		if (is_absent && err_code(err) == ERR_OS)
			return err_os(err_errno(err), "cannot open %s", path);
		if (!err || err_code(err) == ERR_NO_MEMORY)
			return TAKE(err);
		return err_new(err_code(err), "%s %s", path, err_message(err));
	}
	if (run > 1)
		return err_new(ERR_NOT_FOUND, "%s is a folder, which holds only one run", path);
	AUTO(file_list_deinit) struct file_list list = { 0 };
	TRY(file_list_add(&list, path));
	AUTO(reader_close) struct reader folder = { .fd = -1 };
	TRY(folder_open(list.paths.items, list.paths.count, &folder));
	if (!folder.chunks.count && !folder.is_complete && !folder.is_growing)
		return err_new(ERR_MALFORMED, "%s holds nothing to read: %s %s", path,
			       folder.parts.items->name,
			       *folder.parts.items->fault ? folder.parts.items->fault : "is empty");
	*reader_out = folder;
	folder = (struct reader){ .fd = -1 };
	return NULL;
}
