#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *mem_alloc(size_t count, size_t size_bytes)
{
	return calloc(MAX(count, 1), MAX(size_bytes, 1));
}

void *mem_resize(void *block, size_t count, size_t size_bytes)
{
	return reallocarray(block, MAX(count, 1), MAX(size_bytes, 1));
}

char *mem_strdup(const char *text)
{
	return strdup(text);
}

char *mem_printf(const char *format, ...)
{
	char *text = NULL;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return length < 0 ? NULL : text;
}

void mem_free(void *block)
{
	free(block);
}
