#include "base/mem.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool has_failed;

static void *checked(void *block)
{
	if (!block)
		has_failed = true;
	return block;
}

bool mem_take_failure(void)
{
	return atomic_exchange(&has_failed, false);
}

void *mem_alloc(size_t count, size_t size_bytes)
{
	return checked(calloc(MAX(count, 1), MAX(size_bytes, 1)));
}

void *mem_resize(void *block, size_t count, size_t size_bytes)
{
	return checked(reallocarray(block, MAX(count, 1), MAX(size_bytes, 1)));
}

char *mem_strdup(const char *text)
{
	return checked(strdup(text));
}

char *mem_vprintf(const char *format, va_list arguments)
{
	char *text = NULL;
	return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *mem_printf(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = mem_vprintf(format, arguments);
	va_end(arguments);
	return text;
}

void mem_free(void *block)
{
	free(block);
}
