/*
 * Files that measured processes mapped as code. Each is opened when first seen and kept open, so
 * that replacing it later changes nothing. Images live as long as their set. The fields before
 * `module` never change and may be read from any thread.
 */
#pragma once

#include <elf.h>

#include "base/pool.h"
#include "format/writer.h"
#include "unwind/unwind.h"

enum { IMAGE_MAX_BUILD_ID_BYTES = 32 };

struct image {
	uint32_t number; /* from 1, in its set */
	enum module_kind kind;
	const char *path; /* as the process saw it */
	const char *root; /* "", or the prefix under which that process's files were found */
	char build_id[2 * IMAGE_MAX_BUILD_ID_BYTES + 1];
	int64_t size_bytes, modified_ns; /* 0 with a build id */
	int fd;				 /* -1 unless MODULE_ELF; use pread or mmap only */
	const Elf64_Phdr *segments;
	size_t segment_count;
	bool is_wrapper; /* Warpline's own, between a caller and what it calls */
	bool is_agent;	 /* which is such a wrapper where it has only one frame */
	bool is_openmp;	 /* an OpenMP runtime */

	int64_t module; /* cached by the draining thread */
	struct unwind_table *rules;
	bool rules_tried;
};

/* What the kernel or the agent says about a mapped file. Unknown fields are 0. */
struct image_identity {
	const char *path; /* also "[vdso]", and "" or "//anon" for generated code */
	uint64_t inode;
	uint8_t build_id[IMAGE_MAX_BUILD_ID_BYTES];
	size_t build_id_bytes;
	/* Of a run that is over, and may have been elsewhere: a copy to try next, or "". */
	const char *copy_path;
};

struct image_set {
	struct arena arena;
	struct pool keys;
	VEC(struct image *) images;
};

/* A file that cannot be found, or is no longer the one mapped, gives a MODULE_UNREAD image. */
MUST_USE struct err *image_find(struct image_set *set, int pid,
				const struct image_identity *identity, struct image **image_out);

void image_set_deinit(struct image_set *set);

/* The image's address for a byte of its executable mapping. */
uint64_t image_vaddr(const struct image *image, uint64_t file_offset);

/* Loads them on first use; NULL if there are none. For the draining thread. */
const struct unwind_table *image_rules(struct image *image);

/* Interns the image's row with any writer. */
int64_t image_module(const struct image *image, struct writer *writer);
