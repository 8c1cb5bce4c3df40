#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "base/io.h"
#include "base/mem.h"
#include "symbols/guard.h"

enum { COMPRESSION_ZSTD = 2 /* older <elf.h> lack ELFCOMPRESS_ZSTD */ };

void build_id_format(const void *bytes, size_t size_bytes, char text_out[BUILD_ID_TEXT_BYTES])
{
	text_out[0] = 0;
	for (size_t i = 0; i < MIN(size_bytes, (size_t)BUILD_ID_MAX_BYTES); i++)
		snprintf(text_out + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}

static struct err *read_headers(struct elf_file *file)
{
	GElf_Ehdr header;
	if (!file->bytes || !gelf_getehdr(file->elf, &header))
		return err_new(ERR_MALFORMED, "it is not an ELF file");
	if (header.e_ident[EI_DATA] != ELFDATA2LSB)
		return err_new(ERR_UNSUPPORTED, "it is not little-endian");
	file->machine = header.e_machine;
	file->headers_offset = header.e_shoff ? header.e_shoff : file->size_bytes;
	file->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;

	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		TRY(vec_push(&file->segments, segment));

	size_t names = 0;
	elf_getshdrstrndx(file->elf, &names);
	struct elf_section section;
	while ((section.handle = elf_getscn(file->elf, file->sections.count)) &&
	       gelf_getshdr(section.handle, &section.header)) {
		const char *name = elf_strptr(file->elf, names, section.header.sh_name);
		section.name = name ? name : "";
		TRY(vec_push(&file->sections, section));
	}

	const void *id;
	ssize_t id_bytes = dwelf_elf_gnu_build_id(file->elf, &id);
	if (id_bytes > 0)
		build_id_format(id, id_bytes, file->build_id);
	return NULL;
}

struct err *elf_file_open(int fd, size_t copy_limit_bytes, struct elf_file *file_out)
{
	AUTO(fd_release) int owned_fd = fd;
	AUTO(elf_file_close) struct elf_file file = { .fd = fd };
	if (fstat(fd, &file.status) || !S_ISREG(file.status.st_mode))
		return err_new(ERR_MALFORMED, "it is not a regular file");

	file.is_mapped = (size_t)file.status.st_size > copy_limit_bytes;
	guard_install();
	elf_version(EV_CURRENT);
	file.elf = elf_begin(fd, file.is_mapped ? ELF_C_READ_MMAP_PRIVATE : ELF_C_READ, NULL);
	if (!file.elf)
		return err_new(ERR_MALFORMED, "it is not an ELF file");
	owned_fd = -1;
	file.bytes = (uint8_t *)elf_rawfile(file.elf, &file.size_bytes);
	file.heap_bytes = file.is_mapped ? 0 : file.size_bytes;
	TRY(read_headers(&file));
	*file_out = file;
	file = (struct elf_file){ 0 };
	return NULL;
}

struct err *elf_file_open_path(const char *path, struct elf_file *file_out)
{
	struct stat status;
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return err_new(ERR_NOT_FOUND, "%s is not a regular file", path);
	int fd = io_open(path, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
		return err_os(errno, "cannot open %s", path);
	return err_wrap(elf_file_open(fd, 0, file_out), "cannot read %s", path);
}

void elf_file_close(struct elf_file *file)
{
	if (file->elf) {
		elf_end(file->elf);
		close(file->fd);
	}
	VEC_FOR(block, &file->inflated)
		mem_free(*block);
	vec_deinit(&file->inflated);
	vec_deinit(&file->sections);
	vec_deinit(&file->segments);
	*file = (struct elf_file){ 0 };
}

bool elf_file_changed(const struct elf_file *file)
{
	struct stat now;
	return file->elf && (fstat(file->fd, &now) || now.st_size != file->status.st_size ||
			     now.st_mtim.tv_sec != file->status.st_mtim.tv_sec ||
			     now.st_mtim.tv_nsec != file->status.st_mtim.tv_nsec);
}

static void release_pages(void *bytes, size_t size_bytes)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	/* libelf reads a file that it cannot map into the heap, which must be left alone. */
	if (bytes && (uintptr_t)bytes % page_bytes == 0)
		madvise(bytes, size_bytes - size_bytes % page_bytes, MADV_DONTNEED);
}

void elf_file_trim(const struct elf_file *file)
{
	/* The section headers, which follow the sections, may have been edited. */
	if (file->is_mapped)
		release_pages(file->bytes, MIN(file->size_bytes, file->headers_offset));
}

void elf_trim_read_only(Elf *elf)
{
	size_t size_bytes = 0;
	void *bytes = elf_rawfile(elf, &size_bytes);
	release_pages(bytes, size_bytes);
}

const struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
	VEC_FOR(section, &file->sections) {
		bool is_old_compressed = !strncmp(section->name, ".zdebug", 7);
		if (section->header.sh_type != SHT_NOBITS && section->header.sh_size &&
		    (is_old_compressed ? !strcmp(section->name + 2, name + 1)
				       : !strcmp(section->name, name)))
			return section;
	}
	return NULL;
}

struct cursor elf_section_bytes(const struct elf_section *section)
{
	Elf_Data *data = section ? elf_getdata(section->handle, NULL) : NULL;
	return data ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

struct cursor elf_file_bytes_at(const struct elf_file *file, uint64_t vaddr)
{
	VEC_FOR(segment, &file->segments) {
		if (segment->p_type != PT_LOAD || vaddr - segment->p_vaddr >= segment->p_filesz)
			continue;
		struct cursor all = cursor_over(file->bytes, file->size_bytes);
		cursor_take(&all, segment->p_offset);
		struct cursor bytes = cursor_slice(&all, segment->p_filesz);
		cursor_take(&bytes, vaddr - segment->p_vaddr);
		return bytes;
	}
	return cursor_over(NULL, 0);
}

uint64_t elf_file_code_end(const struct elf_file *file, uint64_t vaddr)
{
	VEC_FOR(section, &file->sections) {
		const GElf_Shdr *header = &section->header;
		if (header->sh_flags & SHF_EXECINSTR && vaddr - header->sh_addr < header->sh_size)
			return header->sh_addr + header->sh_size;
	}
	return 0;
}

static bool is_needed(const struct elf_section *section)
{
	static const char *const needed[] = { "info",	     "types",	"abbrev",   "str",
					      "line",	     "ranges",	"rnglists", "addr",
					      "str_offsets", "line_str" };
	const char *name = strstr(section->name, "debug_");
	for (size_t i = 0; name && i < COUNT_OF(needed); i++)
		if (!strcmp(name + strlen("debug_"), needed[i]))
			return true;
	return false;
}

uint64_t elf_file_inflated_bytes(const struct elf_file *file)
{
	uint64_t total = 0;
	VEC_FOR(section, &file->sections) {
		GElf_Chdr header;
		ssize_t size_bytes = 0;
		if (!is_needed(section))
			continue;
		if (gelf_getchdr(section->handle, &header))
			size_bytes = (ssize_t)MIN(header.ch_size, (uint64_t)1 << 40);
		else if (section->name[1] == 'z')
			size_bytes = dwelf_scn_gnu_compressed_size(section->handle);
		total += MAX(size_bytes, 0);
	}
	return total;
}

static bool inflate_bytes(unsigned method, struct cursor from, size_t size_bytes, void *bytes_out)
{
	if (method == COMPRESSION_ZSTD)
		return ZSTD_decompress(bytes_out, size_bytes, from.at, cursor_left(&from)) ==
		       size_bytes;
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
	bool is_whole = state && method == ELFCOMPRESS_ZLIB &&
			libdeflate_zlib_decompress(state, from.at, cursor_left(&from), bytes_out,
						   size_bytes, NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(state);
	return is_whole;
}

static struct err *inflate_section(struct elf_file *file, struct elf_section *section)
{
	GElf_Chdr header;
	Elf_Data *data = elf_getdata(section->handle, NULL);
	if (!data || !gelf_getchdr(section->handle, &header))
		return err_new(ERR_MALFORMED, "its %s is damaged", section->name);
	struct cursor from = cursor_over(data->d_buf, data->d_size);
	cursor_take(&from, file->is_64_bit ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr));

	AUTO(mem_release) void *bytes = mem_alloc(header.ch_size + 1, 1);
	if (!bytes)
		return err_no_memory();
	if (!inflate_bytes(header.ch_type, from, header.ch_size, bytes))
		return err_new(ERR_MALFORMED, "its %s is damaged", section->name);
	TRY(vec_push(&file->inflated, bytes));
	data->d_buf = TAKE(bytes);
	data->d_size = header.ch_size;
	data->d_type = ELF_T_BYTE;
	file->heap_bytes += header.ch_size;
	section->header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	return NULL;
}

struct err *elf_file_prepare_dwarf(struct elf_file *file)
{
	VEC_FOR(section, &file->sections) {
		if (!strstr(section->name, "debug") || section->header.sh_type != SHT_PROGBITS)
			continue;
		if (!is_needed(section))
			section->header.sh_type = SHT_NOBITS;
		else if (section->header.sh_flags & SHF_COMPRESSED)
			TRY(inflate_section(file, section));
		gelf_update_shdr(section->handle, &section->header);
	}
	return NULL;
}
