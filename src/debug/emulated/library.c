/*
 * gdb must not know the emulator's own names: `break launch` or `print line` would find them beside
 * the user's, and `step` would go in. So the program gets a copy that has only what it exports.
 */
#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "debug/emulated/sitting.h"
#include "record/emulated/emulated.h"

enum { MAX_LIBRARY_BYTES = 1 << 28 };

static void hide_symbols(struct bytes *image)
{
	struct cursor file = cursor_over(image->items, image->count);
	Elf64_Ehdr head;
	cursor_read(&file, sizeof(head), &head);
	file = cursor_over(image->items, image->count);
	cursor_take(&file, head.e_shoff);
	Elf64_Shdr section;
	for (size_t i = 0; i < head.e_shnum && cursor_read(&file, sizeof(section), &section); i++)
		if (!(section.sh_flags & SHF_ALLOC) && i != head.e_shstrndx)
			memset(image->items + head.e_shoff + i * sizeof(section), 0,
			       sizeof(section));
}

struct err *library_prepare(struct emulated *self, const char *folder, struct arena *arena,
			    char **path_out)
{
	AUTO(fd_release) int fd = -1;
	AUTO(vec_deinit) struct bytes image = { 0 };
	const char *path = NULL;
	TRY(emulated_find_library(arena, folder, &fd, &path));
	TRY(io_load(path, MAX_LIBRARY_BYTES, &image));
	hide_symbols(&image);
	if ((self->library_fd = memfd_create("warpline-emulator", MFD_CLOEXEC)) < 0)
		return err_os(errno, "cannot make a copy of the emulator");
	TRY(io_write(self->library_fd, image.items, image.count));
	*path_out = arena_printf(arena, "/proc/%d/fd/%d", getpid(), self->library_fd);
	return *path_out ? NULL : err_no_memory();
}
