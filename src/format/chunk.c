#include "format/chunk.h"

#include <string.h>
#include <xxhash.h>

uint32_t chunk_checksum(const void *bytes, size_t size_bytes)
{
	return XXH3_64bits(bytes, size_bytes);
}

struct file_header chunk_file_header(void)
{
	struct file_header header = { .version = FORMAT_VERSION };
	memcpy(header.magic, FILE_MAGIC, sizeof(header.magic));
	return header;
}

struct chunk_header chunk_index_header(const struct chunk_header *index, size_t count)
{
	struct chunk_header header = { CHUNK_INDEX, .rows = count,
				       .data_bytes = count * sizeof(header) };
	header.data_checksum = chunk_checksum(index, header.data_bytes);
	header.checksum = chunk_header_checksum(&header);
	return header;
}

struct file_trailer chunk_file_trailer(uint64_t index_offset)
{
	struct file_trailer trailer = { .index_offset = index_offset };
	memcpy(trailer.magic, TRAILER_MAGIC, sizeof(trailer.magic));
	return trailer;
}
