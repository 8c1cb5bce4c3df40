#include "format/chunk.h"

#include <xxhash.h>

uint32_t chunk_checksum(const void *bytes, size_t size_bytes)
{
	return XXH3_64bits(bytes, size_bytes);
}
