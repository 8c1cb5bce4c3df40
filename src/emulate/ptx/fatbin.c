#include "emulate/ptx/fatbin.h"

#include <elf.h>
#include <lz4.h>
#include <zstd.h>

#include "symbols/fatbin_entry.h"

size_t fatbin_size_bytes(const void *header)
{
	struct cursor cursor = cursor_over(header, FATBIN_HEADER_BYTES);
	if (cursor_u32(&cursor) != (uint32_t)FATBIN_MAGIC)
		return 0;
	cursor_u16(&cursor);
	size_t header_bytes = cursor_u16(&cursor), body_bytes = cursor_u64(&cursor);
	return header_bytes >= FATBIN_HEADER_BYTES && body_bytes <= FATBIN_MAX_BYTES
		       ? header_bytes + body_bytes
		       : 0;
}

static struct err *unpack(const struct fatbin_entry *header, struct cursor payload,
			  struct bytes *content)
{
	bool is_packed = header->flags & (FATBIN_FLAG_LZ4 | FATBIN_FLAG_ZSTD);
	size_t size_bytes = is_packed ? header->unpacked_bytes : cursor_left(&payload);
	if (size_bytes > FATBIN_MAX_BYTES)
		return err_new(ERR_UNSUPPORTED, "its device code is larger than 1 GB");
	if (is_packed && header->packed_bytes > cursor_left(&payload))
		return err_new(ERR_MALFORMED, "its compressed device code is cut short");
	TRY(vec_reserve(content, size_bytes + 1));
	size_t got = size_bytes;
	if (header->flags & FATBIN_FLAG_ZSTD)
		got = ZSTD_decompress(content->items, size_bytes, payload.at, header->packed_bytes);
	else if (header->flags & FATBIN_FLAG_LZ4)
		got = LZ4_decompress_safe((const char *)payload.at, (char *)content->items,
					  (int)header->packed_bytes, (int)size_bytes);
	else
		memcpy(content->items, payload.at, size_bytes);
	if (got > size_bytes)
		return err_new(ERR_MALFORMED, "its compressed device code is damaged");
	content->count = got;
	content->items[got] = 0;
	return NULL;
}

static bool is_better(unsigned offered, unsigned best, unsigned wanted)
{
	return best > wanted ? offered < best : offered <= wanted && offered > best;
}

static struct err *extract(struct cursor fatbin, unsigned kind, unsigned architecture,
			   struct bytes *content)
{
	size_t size_bytes =
		cursor_left(&fatbin) >= FATBIN_HEADER_BYTES ? fatbin_size_bytes(fatbin.at) : 0;
	if (!size_bytes || size_bytes > cursor_left(&fatbin))
		return err_new(ERR_MALFORMED, "its fat binary has a damaged header");
	struct cursor entries = fatbin_take(&fatbin);

	struct fatbin_entry best = { 0 };
	struct cursor best_payload = { 0 };
	while (cursor_left(&entries)) {
		struct fatbin_entry header;
		struct cursor payload = fatbin_take_entry(&entries, &header);
		if (payload.failed)
			return err_new(ERR_MALFORMED, "its fat binary is cut short");
		if (header.kind == kind &&
		    (!best.kind ||
		     is_better(header.architecture, best.architecture, architecture))) {
			best = header;
			best_payload = payload;
		}
	}
	if (!best.kind)
		return err_new(ERR_NOT_FOUND, "it holds no %s",
			       kind == FATBIN_KIND_PTX ? "PTX" : "cubin");
	return unpack(&best, best_payload, content);
}

struct err *fatbin_ptx(struct cursor fatbin, unsigned architecture, struct bytes *text)
{
	TRY(extract(fatbin, FATBIN_KIND_PTX, architecture, text));
	text->count = strlen((const char *)text->items);
	return NULL;
}

struct err *fatbin_cubin(struct cursor fatbin, unsigned architecture, struct bytes *image)
{
	return extract(fatbin, FATBIN_KIND_CUBIN, architecture, image);
}

static struct cursor from(struct cursor whole, uint64_t offset)
{
	cursor_take(&whole, offset);
	return whole;
}

static struct cursor section(struct cursor cubin, const Elf64_Ehdr *elf, size_t index,
			     Elf64_Shdr *header_out)
{
	struct cursor at = from(from(cubin, elf->e_shoff), index * sizeof(*header_out));
	cursor_read(&at, sizeof(*header_out), header_out);
	at = from(cubin, header_out->sh_offset);
	return cursor_slice(&at, header_out->sh_size);
}

unsigned cubin_registers(struct cursor cubin, const char *kernel)
{
	enum { SECTION_INFO = 0x70000000, FORMAT_SIZED = 4, ATTRIBUTE_REGISTERS = 0x2f };
	Elf64_Ehdr elf;
	cursor_read(&(struct cursor){ cubin.at, cubin.end, false }, sizeof(elf), &elf);
	for (size_t i = 0; i < elf.e_shnum; i++) {
		Elf64_Shdr header;
		struct cursor info = section(cubin, &elf, i, &header);
		if (header.sh_type != SECTION_INFO || header.sh_info)
			continue;
		struct cursor symbols = section(cubin, &elf, header.sh_link, &header);
		struct cursor names = section(cubin, &elf, header.sh_link, &header);
		while (cursor_left(&info)) {
			unsigned format = cursor_u8(&info), attribute = cursor_u8(&info);
			unsigned size_bytes = cursor_u16(&info);
			struct cursor value =
				cursor_slice(&info, format == FORMAT_SIZED ? size_bytes : 0);
			if (attribute != ATTRIBUTE_REGISTERS)
				continue;
			struct cursor symbol =
				from(symbols, cursor_u32(&value) * sizeof(Elf64_Sym));
			struct cursor name = from(names, cursor_u32(&symbol));
			if (strcmp(cursor_text(&name), kernel) == 0)
				return cursor_u32(&value) & 0xff;
		}
	}
	return 0;
}
