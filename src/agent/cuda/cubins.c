#include "agent/cuda/cubins.h"

#include <elf.h>

#include "agent/cuda/session.h"
#include "base/cursor.h"

enum { PIECE_BYTES = 16384 };

static struct cursor part(struct cursor file, uint64_t file_offset, uint64_t size_bytes)
{
	cursor_take(&file, file_offset);
	return cursor_slice(&file, size_bytes);
}

static void send_part(struct cursor file, struct cursor bytes)
{
	while (cursor_left(&bytes)) {
		struct cuda_cubin piece = { cursor_left(&file), bytes.at - file.at };
		size_t size_bytes = MIN(cursor_left(&bytes), PIECE_BYTES);
		session_send(CUDA_MESSAGE_CUBIN, &piece, sizeof(piece),
			     cursor_take(&bytes, size_bytes), size_bytes);
	}
}

/* Reads the next section's header, and gives its name; NULL after the last. */
static const char *next_section(struct cursor *headers, struct cursor names, Elf64_Shdr *header_out)
{
	if (!cursor_read(headers, sizeof(*header_out), header_out))
		return NULL;
	cursor_take(&names, header_out->sh_name);
	return cursor_text(&names);
}

static bool is_wanted(const Elf64_Shdr *section, const char *name)
{
	return section->sh_type == SHT_SYMTAB || section->sh_type == SHT_STRTAB ||
	       strstr(name, ".debug_line") || !strcmp(name, ".note.nv.tkinfo");
}

void cubins_send(const void *cubin, size_t size_bytes)
{
	struct cursor file = cursor_over(cubin, size_bytes), start = file;
	Elf64_Ehdr header;
	cursor_read(&start, sizeof(header), &header);
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || size_bytes > CUDA_MAX_CUBIN_BYTES)
		return;
	struct cursor headers = part(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
	Elf64_Shdr section;
	struct cursor at = part(headers, header.e_shstrndx * sizeof(section), sizeof(section));
	cursor_read(&at, sizeof(section), &section);
	struct cursor names = part(file, section.sh_offset, section.sh_size);

	const char *name;
	at = headers;
	do
		name = next_section(&at, names, &section);
	while (name && strcmp(name, ".debug_line") != 0);
	if (!name)
		return;

	send_part(file, part(file, 0, sizeof(header)));
	send_part(file, headers);
	for (at = headers; (name = next_section(&at, names, &section));) {
		if (is_wanted(&section, name))
			send_part(file, part(file, section.sh_offset, section.sh_size));
	}
	struct cuda_cubin end = { size_bytes, 0 };
	session_send(CUDA_MESSAGE_CUBIN, &end, sizeof(end), "", 0);
}
