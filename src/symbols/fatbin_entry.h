/* The pieces of device code in a CUDA fat binary. */
#pragma once

#include "base/cursor.h"

enum { FATBIN_KIND_PTX = 1, FATBIN_KIND_CUBIN = 2 };
enum { FATBIN_FLAG_DEBUG = 0x2, FATBIN_FLAG_LZ4 = 0x2000, FATBIN_FLAG_ZSTD = 0x8000 };

struct fatbin_entry {
	uint16_t kind, version;
	uint32_t header_bytes;
	uint64_t padded_bytes;
	uint32_t packed_bytes, options_offset;
	uint16_t minor, major;
	uint32_t architecture, name_offset, name_bytes;
	uint64_t flags, reserved, unpacked_bytes;
};

/* Steps over one fat binary, and returns its entries. */
static inline struct cursor fatbin_take(struct cursor *binaries)
{
	struct cursor header = *binaries;
	cursor_take(&header, sizeof(uint32_t) + sizeof(uint16_t));
	cursor_take(binaries, cursor_u16(&header));
	return cursor_slice(binaries, cursor_u64(&header));
}

/* Steps over one entry, and returns its payload. */
static inline struct cursor fatbin_take_entry(struct cursor *entries,
					      struct fatbin_entry *entry_out)
{
	cursor_read(entries, sizeof(*entry_out), entry_out);
	cursor_take(entries, (size_t)entry_out->header_bytes - sizeof(*entry_out));
	return cursor_slice(entries, entry_out->padded_bytes);
}
