/* File I/O that retries interrupted and partial transfers. */
#pragma once

#include <stdio.h>

#include "base/vec.h"

/* open(2) with O_CLOEXEC; new files get mode 0666 less the umask. Sets errno on failure. */
int io_open(const char *path, int flags);

/* For AUTO: closes a descriptor that is not negative, or a stream that is not NULL. */
void fd_release(int *fd);
void file_release(FILE **file);

/* Fails with ERR_MALFORMED if the file ends first. */
MUST_USE struct err *io_read_at(int fd, uint64_t file_offset, size_t size_bytes, void *bytes_out);

MUST_USE struct err *io_write(int fd, const void *bytes, size_t size_bytes);

/*
 * Reads to the end, which also suits /proc and /sys, and replaces `content`. A zero byte follows
 * the content and is not counted. Errors name the path.
 */
MUST_USE struct err *io_load(const char *path, size_t limit_bytes, struct bytes *content);

/* The first line of a small file, cut to fit. False if the file cannot be read. */
bool io_first_line(const char *path, size_t size_bytes, char *line_out);

/* False also if either is missing. */
bool io_is_same_file(const char *path, const char *other);

/* The part of `path` after its last slash. */
const char *io_base_name(const char *path);
