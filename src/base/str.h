/* Tests on the start and the end of a text, which is never NULL. Needs libc alone. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool str_starts(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool str_starts_any(const char *text, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (str_starts(text, prefixes[i]))
			return true;
	return false;
}

/* The rest of `text` after `prefix`, or NULL if it starts otherwise. */
static inline const char *str_after(const char *text, const char *prefix)
{
	return str_starts(text, prefix) ? text + strlen(prefix) : NULL;
}

static inline bool str_ends(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}
