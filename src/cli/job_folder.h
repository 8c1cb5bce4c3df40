/*
 * The folder that the nodes of a job write their files to. It has the name of the recording, which
 * takes its place in the end. Hidden files in it tell the nodes of each other.
 */
#pragma once

#include "base/err.h"
#include "record/mpi/job.h"

/* Start with `marker_fd` at -1. */
struct job_folder {
	char *path, *lock_path;
	char *part_path, *marker_path; /* this process's file, and the sign that it is open */
	int marker_fd;
};

/*
 * Finds or makes the folder of the job: at `path`, where it replaces only a recording, or if that
 * is NULL at NAME.N.wl, after `program`. A recording of this job that lacks this rank becomes a
 * folder again. Many hosts may call this at once.
 */
MUST_USE struct err *job_folder_open(struct job_folder *folder, const struct job *job,
				     const char *path, const char *program);

/* Creates NAME.wl, or NAME.N.wl if that is taken. The caller closes it. */
MUST_USE struct err *job_folder_add_part(struct job_folder *folder, const char *name, int *fd_out);

/* Both of those, for a folder that another node may be about to leave. */
MUST_USE struct err *job_folder_join(struct job_folder *folder, const struct job *job,
				     const char *path, const char *program, const char *name,
				     int *fd_out);

/* Marks the part as written, or removes it. */
void job_folder_end_part(struct job_folder *folder);
void job_folder_drop_part(struct job_folder *folder);

/*
 * Merges the folder if all its parts are written, and removes it if it has none. Nobody can tell
 * whether more ranks will come: they may have another -o, or be unmeasured.
 */
MUST_USE struct err *job_folder_leave(const struct job_folder *folder, bool *has_merged_out);

/* Waits a while for the parts whose recorders still live. Returns how many parts there are. */
size_t job_folder_await_parts(const struct job_folder *folder);

/* Puts one recording in the folder's place. After a failure, the folder is still there. */
MUST_USE struct err *job_folder_merge(const struct job_folder *folder);

void job_folder_remove(const struct job_folder *folder);
void job_folder_deinit(struct job_folder *folder);
