#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <libdeflate.h>
#include <limits.h>
#include <lzma.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/mem.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

enum { MAX_EMBEDDED_BYTES = 64 << 20 };

struct hunt {
	const char *build_id; /* "" if the CRC has to decide */
	const char *link;     /* the debug link, or NULL */
	uint32_t crc;
	const struct elf_file *program;
	char folder[PATH_MAX]; /* the program's */
	char path[PATH_MAX];   /* the last that was tried */
	struct elf_file *file_out;
};

static uint32_t file_crc(const struct elf_file *file)
{
	const size_t step_bytes = 16 << 20;
	uint32_t crc = 0;
	for (size_t at = 0; at < file->size_bytes; at += step_bytes) {
		crc = libdeflate_crc32(crc, file->bytes + at,
				       MIN(step_bytes, file->size_bytes - at));
		elf_file_trim(file);
	}
	return crc;
}

static bool matches(const struct hunt *hunt, const struct elf_file *file)
{
	if (file->status.st_ino == hunt->program->status.st_ino &&
	    file->status.st_dev == hunt->program->status.st_dev)
		return false;
	/* Equal build ids prove as much as the CRC, without reading the whole file. */
	if (hunt->build_id[0] && file->build_id[0])
		return !strcmp(hunt->build_id, file->build_id);
	return hunt->link && file_crc(file) == hunt->crc;
}

static PRINTF_LIKE(2) bool try_path(struct hunt *hunt, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(hunt->path, sizeof(hunt->path), format, arguments);
	va_end(arguments);
	if (length >= (int)sizeof(hunt->path))
		return false;

	struct elf_file file = { 0 };
	AUTO(err_release) struct err *err = elf_file_open_path(hunt->path, &file);
	if (err || !matches(hunt, &file)) {
		elf_file_close(&file);
		return false;
	}
	*hunt->file_out = file;
	return true;
}

static bool try_folder(struct hunt *hunt, const char *root, const char *folder, int length)
{
	const char *id = hunt->build_id;
	if (id[0] &&
	    try_path(hunt, "%s%.*s/.build-id/%.2s/%s.debug", root, length, folder, id, id + 2))
		return true;
	return hunt->link &&
	       (try_path(hunt, "%s%.*s%s/%s", root, length, folder, hunt->folder, hunt->link) ||
		try_path(hunt, "%s%.*s/%s", root, length, folder, hunt->link));
}

static bool try_folders(struct hunt *hunt, const struct debug_search *search)
{
	for (const char *at = search->folders; at && *at; at += strspn(at, ":")) {
		int length = (int)strcspn(at, ":");
		if (length && try_folder(hunt, "", at, length))
			return true;
		at += length;
	}
	int length = strlen(SYSTEM_FOLDER);
	return (search->root[0] && try_folder(hunt, search->root, SYSTEM_FOLDER, length)) ||
	       try_folder(hunt, "", SYSTEM_FOLDER, length);
}

static void set_folder(struct hunt *hunt, const char *path)
{
	int length = (int)(io_base_name(path) - path);
	snprintf(hunt->folder, sizeof(hunt->folder), "%.*s", length ? length - 1 : 1,
		 length ? path : ".");
}

char *debug_file_find(const struct debug_search *search, const struct elf_file *program,
		      struct elf_file *file_out)
{
	struct hunt hunt = { .build_id = program->build_id,
			     .program = program,
			     .file_out = file_out };
	hunt.link = dwelf_elf_gnu_debuglink(program->elf, &hunt.crc);
	set_folder(&hunt, search->path);

	const char *root = search->root;
	bool is_found =
		(search->known_file && try_path(&hunt, "%s", search->known_file)) ||
		(hunt.link && (try_path(&hunt, "%s%s/%s", root, hunt.folder, hunt.link) ||
			       try_path(&hunt, "%s%s/.debug/%s", root, hunt.folder, hunt.link))) ||
		try_folders(&hunt, search);
	return is_found ? mem_strdup(hunt.path) : NULL;
}

bool debug_file_open_embedded(const struct elf_file *program, struct elf_file *file_out)
{
	struct cursor packed = elf_section_bytes(elf_file_section(program, ".gnu_debugdata"));
	/* Only the pages that get written cost memory. */
	AUTO(mem_release)
	uint8_t *bytes = cursor_left(&packed) ? mem_resize(NULL, MAX_EMBEDDED_BYTES, 1) : NULL;
	uint64_t memory_limit = UINT64_MAX;
	size_t read_bytes = 0, size_bytes = 0;
	if (!bytes || lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.at, &read_bytes,
						cursor_left(&packed), bytes, &size_bytes,
						MAX_EMBEDDED_BYTES) != LZMA_OK)
		return false;
	int fd = memfd_create("symbols", MFD_CLOEXEC);
	AUTO(err_release) struct err *err = io_write(fd, bytes, size_bytes);
	if (err)
		fd_release(&fd);
	else
		err = elf_file_open(fd, 0, file_out);
	return !err;
}

const char *debug_file_shared_link(const struct elf_file *debug,
				   char build_id_out[BUILD_ID_TEXT_BYTES])
{
	struct cursor link = elf_section_bytes(elf_file_section(debug, ".gnu_debugaltlink"));
	const char *name = cursor_text(&link);
	build_id_format(link.at, cursor_left(&link), build_id_out);
	return build_id_out[0] ? name : NULL;
}

bool debug_file_find_shared(const struct debug_search *search, const struct elf_file *debug,
			    const char *debug_path, struct elf_file *file_out)
{
	char build_id[BUILD_ID_TEXT_BYTES];
	const char *name = debug_file_shared_link(debug, build_id);
	if (!name)
		return false;
	struct hunt hunt = { .build_id = build_id, .program = debug, .file_out = file_out };
	/* A relative name starts at the file itself, not at its link in a build-id folder. */
	set_folder(&hunt, realpath(debug_path, hunt.path) ? hunt.path : debug_path);
	return (search->known_shared_file && try_path(&hunt, "%s", search->known_shared_file)) ||
	       (name[0] == '/' ? try_path(&hunt, "%s%s", search->root, name)
			       : try_path(&hunt, "%s/%s", hunt.folder, name)) ||
	       try_folders(&hunt, search);
}
