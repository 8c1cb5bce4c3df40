#include "unwind/table_file.h"

#include <errno.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "unwind/cfi.h"

enum { MAX_SECTION_BYTES = 1 << 30, MAX_COPIED_BYTES = 1 << 20 };

struct file_table {
	struct unwind_table table; /* first, so that each converts to the other */
	int fd;
	uint64_t file_bytes;
	VEC(GElf_Phdr) segments;
	struct bytes header, frames;
	/* The whole file, if it has a section too large to copy. */
	uint8_t *mapping;
};

static void elf_release(Elf **elf)
{
	elf_end(*elf);
}

static void file_table_release(struct file_table **file)
{
	unwind_table_free((struct unwind_table *)*file);
}

static const GElf_Phdr *find_segment(const struct file_table *file, uint64_t vaddr)
{
	VEC_FOR(segment, &file->segments)
		if (segment->p_type == PT_LOAD && vaddr - segment->p_vaddr < segment->p_filesz)
			return segment;
	return NULL;
}

static size_t read_code(const struct unwind_table *table, uint64_t vaddr, size_t size_bytes,
			uint8_t *bytes_out)
{
	const struct file_table *file = (const struct file_table *)table;
	const GElf_Phdr *segment = find_segment(file, vaddr);
	if (!segment)
		return 0;
	uint64_t offset = vaddr - segment->p_vaddr;
	ssize_t got = pread(file->fd, bytes_out, MIN(size_bytes, segment->p_filesz - offset),
			    (off_t)(segment->p_offset + offset));
	return MAX(got, 0);
}

static struct err *load(struct file_table *file, uint64_t file_offset, uint64_t size_bytes,
			struct bytes *copy, const uint8_t **bytes_out, size_t *size_bytes_out)
{
	if (file_offset > file->file_bytes || size_bytes > file->file_bytes - file_offset)
		return err_new(ERR_MALFORMED, "the unwind rules lie past the end of the file");
	if (size_bytes > MAX_SECTION_BYTES)
		return err_new(ERR_UNSUPPORTED, "the unwind rules are larger than 1 GB");
	if (size_bytes <= MAX_COPIED_BYTES) {
		TRY(vec_resize(copy, size_bytes));
		TRY(io_read_at(file->fd, file_offset, size_bytes, copy->items));
	} else if (!file->mapping) {
		void *mapping = mmap(NULL, file->file_bytes, PROT_READ, MAP_PRIVATE, file->fd, 0);
		if (mapping == MAP_FAILED)
			return err_os(errno, "cannot map the unwind rules");
		file->mapping = mapping;
	}
	*bytes_out = size_bytes <= MAX_COPIED_BYTES ? copy->items : file->mapping + file_offset;
	*size_bytes_out = size_bytes;
	return NULL;
}

static struct err *load_segments(Elf *elf, struct file_table *file)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		TRY(vec_push(&file->segments, segment));
		if (segment.p_type != PT_GNU_EH_FRAME)
			continue;
		TRY(load(file, segment.p_offset, segment.p_filesz, &file->header,
			 &file->table.header, &file->table.header_bytes));
		file->table.header_vaddr = segment.p_vaddr;
	}
	return NULL;
}

static bool find_frames_section(Elf *elf, GElf_Shdr *section_out)
{
	size_t names;
	if (elf_getshdrstrndx(elf, &names) != 0)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, section_out) || section_out->sh_type == SHT_NOBITS)
			continue;
		const char *name = elf_strptr(elf, names, section_out->sh_name);
		if (name && strcmp(name, ".eh_frame") == 0)
			return true;
	}
	return false;
}

/* The section has the exact size, but files may be stripped of their section headers. */
static struct err *load_frames(Elf *elf, struct file_table *file)
{
	uint64_t vaddr;
	const GElf_Phdr *segment =
		cfi_frames_vaddr(&file->table, &vaddr) ? find_segment(file, vaddr) : NULL;
	GElf_Shdr section;
	if (find_frames_section(elf, &section) && (!segment || section.sh_addr == vaddr)) {
		vaddr = section.sh_addr;
	} else if (segment) {
		uint64_t offset = vaddr - segment->p_vaddr;
		section.sh_offset = segment->p_offset + offset;
		section.sh_size = segment->p_filesz - offset;
	} else {
		return err_new(ERR_NOT_FOUND, "the file has no unwind rules");
	}
	file->table.frames_vaddr = vaddr;
	return load(file, section.sh_offset, section.sh_size, &file->frames, &file->table.frames,
		    &file->table.frames_bytes);
}

static int compare_entries(const void *left, const void *right)
{
	const struct cfi_index_entry *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

/* Writes the header that the linker would have, as if it lay at the frames' own address. */
static struct err *build_index(struct file_table *file)
{
	struct unwind_table *table = &file->table;
	AUTO(vec_deinit) VEC(struct cfi_index_entry) entries = { 0 };
	uint64_t start;
	for (size_t next = 0, offset; cfi_next_function(table, &next, &start, &offset);) {
		int64_t distance = (int64_t)(start - table->frames_vaddr);
		if (distance == (int32_t)distance)
			TRY(vec_push(&entries, (struct cfi_index_entry){ (int32_t)distance,
									 (int32_t)offset }));
	}
	if (entries.count == 0)
		return err_new(ERR_NOT_FOUND, "the file has no unwind rules");
	vec_sort(&entries, compare_entries);

	const uint8_t encodings[] = { 1, CFI_U64, CFI_U64, CFI_FROM_HEADER | CFI_S32 };
	const uint64_t fields[] = { table->frames_vaddr, entries.count };
	file->header.count = 0;
	TRY(vec_append(&file->header, encodings, sizeof(encodings)));
	TRY(vec_append(&file->header, fields, sizeof(fields)));
	TRY(vec_append(&file->header, entries.items, entries.count * sizeof(*entries.items)));
	table->header = file->header.items;
	table->header_bytes = file->header.count;
	table->header_vaddr = table->frames_vaddr;
	return NULL;
}

struct err *unwind_table_load(int elf_fd, struct unwind_table **table_out)
{
	elf_version(EV_CURRENT);
	AUTO(elf_release) Elf *elf = elf_begin(elf_fd, ELF_C_READ, NULL);
	GElf_Ehdr header;
	struct stat status;
	if (!elf || !gelf_getehdr(elf, &header) || fstat(elf_fd, &status) != 0)
		return err_new(ERR_MALFORMED, "not an ELF file");
	if (header.e_ident[EI_CLASS] != ELFCLASS64)
		return err_new(ERR_NOT_FOUND, "the unwind rules are for 32-bit code");

	AUTO(file_table_release) struct file_table *file = mem_alloc(1, sizeof(*file));
	if (!file)
		return err_no_memory();
	file->fd = elf_fd;
	file->file_bytes = status.st_size;
	file->table.read_code = read_code;
	file->table.entry_vaddr = header.e_entry;
	TRY(load_segments(elf, file));
	TRY(load_frames(elf, file));
	uint64_t vaddr;
	if (!cfi_frames_vaddr(&file->table, &vaddr))
		TRY(build_index(file));
	*table_out = &TAKE(file)->table;
	return NULL;
}

void unwind_table_trim(const struct unwind_table *table)
{
	const struct file_table *file = (const struct file_table *)table;
	if (file && file->mapping)
		madvise(file->mapping, file->file_bytes, MADV_DONTNEED);
}

void unwind_table_free(struct unwind_table *table)
{
	struct file_table *file = (struct file_table *)table;
	if (!file)
		return;
	if (file->mapping)
		munmap(file->mapping, file->file_bytes);
	vec_deinit(&file->segments);
	vec_deinit(&file->header);
	vec_deinit(&file->frames);
	mem_free(file);
}
