#include "debug/job/words.h"

#include <stdio.h>
#include <stdlib.h>

#include "debug/job/link.h"

enum { MAX_WORDS = 1 << 20 };

struct err *words_send(int fd, char *const *words)
{
	size_t count = 0;
	while (words && words[count])
		count++;
	char text[24];
	snprintf(text, sizeof(text), "%zu", count);
	TRY(link_put_text(fd, text));
	for (size_t i = 0; i < count; i++)
		TRY(link_put_text(fd, words[i]));
	return NULL;
}

struct err *words_receive(int fd, struct arena *arena, char ***words_out)
{
	char *text = NULL;
	TRY(link_get_text(fd, arena, &text));
	size_t count = strtoul(text, NULL, 10);
	if (count > MAX_WORDS)
		return err_new(ERR_MALFORMED, "the link carries nonsense");
	char **words = arena_alloc(arena, count + 1, sizeof(*words));
	if (!words)
		return err_no_memory();
	for (size_t i = 0; i < count; i++)
		TRY(link_get_text(fd, arena, &words[i]));
	*words_out = words;
	return NULL;
}

struct err *words_expect(int fd, size_t count, struct arena *arena, char ***words_out)
{
	TRY(words_receive(fd, arena, words_out));
	size_t found = 0;
	while ((*words_out)[found])
		found++;
	return found == count ? NULL : err_new(ERR_MALFORMED, "the hosts have different Warplines");
}
