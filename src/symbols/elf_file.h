/*
 * An open ELF file. It is either copied, and then later changes to it do no harm, or mapped, and
 * then it must be read under a guard (guard.h) and checked with elf_file_changed() afterwards.
 * A zeroed struct is a closed file, in which nothing is found.
 */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/vec.h"

enum { BUILD_ID_MAX_BYTES = 32, BUILD_ID_TEXT_BYTES = 2 * BUILD_ID_MAX_BYTES + 1 };

struct elf_section {
	const char *name;
	Elf_Scn *handle;
	GElf_Shdr header;
};

struct elf_file {
	Elf *elf;
	int fd;
	bool is_mapped;
	bool is_64_bit;
	unsigned machine;
	struct stat status;
	uint8_t *bytes;
	size_t size_bytes;
	size_t heap_bytes;
	size_t headers_offset; /* of the sections */
	char build_id[BUILD_ID_TEXT_BYTES];
	VEC(struct elf_section) sections; /* by their index */
	VEC(GElf_Phdr) segments;
	VEC(void *) inflated;
};

/* Takes over `fd`, even on failure. Copies a file of up to `copy_limit_bytes`. */
MUST_USE struct err *elf_file_open(int fd, size_t copy_limit_bytes, struct elf_file *file_out);

/* Maps a regular file; never blocks on any other kind. */
MUST_USE struct err *elf_file_open_path(const char *path, struct elf_file *file_out);

void elf_file_close(struct elf_file *file);
bool elf_file_changed(const struct elf_file *file);

/* Gives back the mapped pages that have been read. */
void elf_file_trim(const struct elf_file *file);

/* The same for a file that libdw opened by itself. */
void elf_trim_read_only(Elf *elf);

/* NULL unless the section exists and has contents. ".debug_x" also finds ".zdebug_x". */
const struct elf_section *elf_file_section(const struct elf_file *file, const char *name);

/* Empty for NULL. */
struct cursor elf_section_bytes(const struct elf_section *section);

/* The bytes from an address to the end of the segment that holds it; empty if there is none. */
struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t vaddr);

/* The end of the executable section that holds the address, or 0. */
uint64_t elf_file_code_end(const struct elf_file *file, uint64_t vaddr);

/* The size, once inflated, of the compressed sections that elf_file_prepare_dwarf() would read. */
uint64_t elf_file_inflated_bytes(const struct elf_file *file);

/*
 * Left alone, libdw inflates every debug section, slowly, and follows links without checking them.
 * This inflates those that lookups need and hides the others from it.
 */
MUST_USE struct err *elf_file_prepare_dwarf(struct elf_file *file);

/* Lower-case hexadecimal, cut to BUILD_ID_MAX_BYTES. */
void build_id_format(const void *bytes, size_t size_bytes, char text_out[BUILD_ID_TEXT_BYTES]);
