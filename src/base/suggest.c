#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { COMPARED_BYTES = 80 };

/* The edit distance between the starts of two texts, ignoring case. */
static unsigned distance(const char *a, const char *b)
{
	size_t a_length = strnlen(a, COMPARED_BYTES), b_length = strnlen(b, COMPARED_BYTES);
	unsigned row[COMPARED_BYTES + 1];
	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 0; i < a_length; i++) {
		unsigned diagonal = row[0]++;
		for (size_t j = 0; j < b_length; j++) {
			unsigned replaced = diagonal + (tolower((unsigned char)a[i]) !=
							tolower((unsigned char)b[j]));
			diagonal = row[j + 1];
			row[j + 1] = MIN(replaced, MIN(row[j], row[j + 1]) + 1);
		}
	}
	return row[b_length];
}

void suggestions_offer(struct suggestions *suggestions, const char *name)
{
	for (size_t i = 0; i < suggestions->count; i++)
		if (strcmp(suggestions->names[i], name) == 0)
			return;
	unsigned cost =
		strcasestr(name, suggestions->typed) ? 1 : distance(suggestions->typed, name);
	size_t at = suggestions->count;
	for (; at > 0 && suggestions->distances[at - 1] > cost; at--) {
		if (at < SUGGESTIONS_MAX) {
			suggestions->names[at] = suggestions->names[at - 1];
			suggestions->distances[at] = suggestions->distances[at - 1];
		}
	}
	if (at == SUGGESTIONS_MAX)
		return;
	suggestions->names[at] = name;
	suggestions->distances[at] = cost;
	suggestions->count = MIN(suggestions->count + 1, SUGGESTIONS_MAX);
}

const char *suggestions_text(struct suggestions *suggestions)
{
	size_t length = 0;
	suggestions->text[0] = 0;
	for (size_t i = 0; i < suggestions->count; i++)
		length += snprintf(suggestions->text + length, sizeof(suggestions->text) - length,
				   "%s%.*s", i ? ", " : "; nearest: ", COMPARED_BYTES,
				   suggestions->names[i]);
	return suggestions->text;
}
