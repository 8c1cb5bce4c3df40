/* Finds the files that hold a program's debug information. Only a file that matches is taken. */
#pragma once

#include "symbols/elf_file.h"

struct debug_search {
	const char *path;    /* of the program, as its process saw it */
	const char *root;    /* "", or the prefix under which that process's files are */
	const char *folders; /* NULL, or more folders like /usr/lib/debug, separated by colons */
	/* NULL, or files to try first: see download.h. */
	const char *known_file, *known_shared_file;
};

/* By build id, then by debug link. Gives the path, which the caller frees, or NULL. */
MUST_USE char *debug_file_find(const struct debug_search *search, const struct elf_file *program,
			       struct elf_file *file_out);

/* Opens the symbol table that Fedora and its kin leave, compressed, in stripped files. */
bool debug_file_open_embedded(const struct elf_file *program, struct elf_file *file_out);

/* The name of the file that `dwz` moved common parts to, or NULL if there is none. */
const char *debug_file_shared_link(const struct elf_file *debug,
				   char build_id_out[BUILD_ID_TEXT_BYTES]);

/* Opens that file, for the debug file at `debug_path`. */
bool debug_file_find_shared(const struct debug_search *search, const struct elf_file *debug,
			    const char *debug_path, struct elf_file *file_out);
