/*
 * Makes one recording of the files of a parallel job. Chunks are checked and copied, never decoded,
 * so it runs at the speed of the disk in a few megabytes, and the result reads exactly as the
 * folder does.
 */
#pragma once

#include "format/folder.h"

struct merge_result {
	size_t files;
	size_t faulty_files; /* empty, cut short or unreadable; the recording names them */
	uint64_t size_bytes;
};

/* Writes the files to `fd`, which it takes over, even on failure. `path` is for messages. */
MUST_USE struct err *merge_files(const struct file_list *inputs, int fd, const char *path,
				 struct merge_result *result_out);

/*
 * The same for the *.wl files of a folder. `path` appears only once it is whole, and replaces any
 * file of that name. The folder is left as it is.
 */
MUST_USE struct err *merge_folder(const char *folder, const char *path,
				  struct merge_result *result_out);
