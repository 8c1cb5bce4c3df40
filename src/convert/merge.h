/*
 * Makes one recording of the files of a parallel job. Chunks are checked and copied, never decoded,
 * so it runs at the speed of the disk in a few megabytes, and the result reads exactly as the
 * folder does.
 */
#pragma once

#include "convert/team.h"
#include "format/folder.h"
#include "format/sink.h"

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

/*
 * The same by a team, each member of which copies a share of the files to its place in the result.
 * All call it with one list, and the `path` of an empty file that they all can reach. If one fails,
 * all do. `failure`, which it consumes, is a member's own from before; NULL if it is ready.
 */
MUST_USE struct err *merge_together(const struct team *team, struct err *failure,
				    const struct file_list *inputs, const char *path,
				    struct merge_result *result_out);

/* Appends what `reader` holds as one run of a repeated recording. Sets the mark's size itself. */
MUST_USE struct err *merge_add_run(struct sink *sink, struct reader *reader, struct run_mark mark);
