/* What the front end and a keeper tell each other: lists of words, which need not be UTF-8. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

/* `words` ends with NULL, or is NULL. */
MUST_USE struct err *words_send(int fd, char *const *words);

/* The list ends with NULL. */
MUST_USE struct err *words_receive(int fd, struct arena *arena, char ***words_out);

/* The same, for a list that must have exactly `count` words. */
MUST_USE struct err *words_expect(int fd, size_t count, struct arena *arena, char ***words_out);

/* The first list that a keeper gets. Three follow: environment, preloads and source maps. */
enum {
	SETTING_GDB,
	SETTING_SKIPS_INIT_FILES,
	SETTING_STEPS_OPENCL,
	SETTING_HEAP_GUARD,
	SETTING_LIBRARY_FOLDER,
	SETTINGS
};

/* Its answer; a text is empty if there is nothing to say. The program's arguments follow. */
enum { ANSWER_HOST, ANSWER_PROBLEM, ANSWER_REMARK, ANSWERS };
