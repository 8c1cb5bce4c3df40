/*
 * Reads the files of one parallel job as one recording. Each file is a part; segments are numbered
 * anew, so that no two files share one. A file that is empty or unreadable is a part with a fault
 * and no chunks.
 */
#pragma once

#include "format/reader.h"

/* A zeroed struct is an empty list. */
struct file_list {
	VEC(const char *) paths;
	struct arena arena;
};

/* Adds the file, or a folder's *.wl files in natural order. Fails if a folder has none. */
MUST_USE struct err *file_list_add(struct file_list *list, const char *path);
void file_list_deinit(struct file_list *list);

/* Opens these files. The reader holds one descriptor, and one for each that grows. */
MUST_USE struct err *folder_open(const char *const *paths, size_t count, struct reader *reader_out);

/* Opens a recording or a folder of them. `run` is as for reader_open_run(). Messages are whole,
 * and name `path`. */
MUST_USE struct err *folder_or_file_open(const char *path, size_t run, struct reader *reader_out);
