/*
 * The agent's own copies of the string functions that it calls in signal handlers. They are hidden,
 * so only the agent gets them. libc's can be replaced by a sanitizer's, which take locks.
 */
#include "base/macros.h"

void *memcpy(void *restrict to, const void *restrict from, size_t size_bytes);
void *memmove(void *to, const void *from, size_t size_bytes);
void *memset(void *to, int byte, size_t size_bytes);
int memcmp(const void *left, const void *right, size_t size_bytes);
int bcmp(const void *left, const void *right, size_t size_bytes);
void *memchr(const void *bytes, int byte, size_t size_bytes);
size_t strlen(const char *text);

void *memcpy(void *restrict to, const void *restrict from, size_t size_bytes)
{
	size_t i = 0;
	for (; i + 8 <= size_bytes; i += 8)
		__builtin_memcpy((char *)to + i, (const char *)from + i, 8);
	for (; i < size_bytes; i++)
		((char *)to)[i] = ((const char *)from)[i];
	return to;
}

void *memmove(void *to, const void *from, size_t size_bytes)
{
	bool is_forward = (uintptr_t)to < (uintptr_t)from;
	for (size_t i = 0; i < size_bytes; i++) {
		size_t at = is_forward ? i : size_bytes - 1 - i;
		((char *)to)[at] = ((const char *)from)[at];
	}
	return to;
}

void *memset(void *to, int byte, size_t size_bytes)
{
	for (size_t i = 0; i < size_bytes; i++)
		((char *)to)[i] = (char)byte;
	return to;
}

int memcmp(const void *left, const void *right, size_t size_bytes)
{
	const uint8_t *a = left, *b = right;
	for (size_t i = 0; i < size_bytes; i++)
		if (a[i] != b[i])
			return a[i] - b[i];
	return 0;
}

/* What clang makes of a memcmp() that is only compared with 0. */
int bcmp(const void *left, const void *right, size_t size_bytes)
{
	return memcmp(left, right, size_bytes);
}

void *memchr(const void *bytes, int byte, size_t size_bytes)
{
	for (size_t i = 0; i < size_bytes; i++)
		if (((const uint8_t *)bytes)[i] == (uint8_t)byte)
			return (uint8_t *)bytes + i;
	return NULL;
}

size_t strlen(const char *text)
{
	size_t length = 0;
	while (text[length])
		length++;
	return length;
}
