#include "record/languages/jit_name.h"

#include <stdlib.h>
#include <string.h>

#include "base/str.h"

static const char *after_prefix(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (str_starts(text, *prefixes))
			return text + strlen(*prefixes);
	return NULL;
}

/* Where ":NUMBER" starts, if the text up to `end` ends in that; else NULL. */
static const char *number_before(const char *text, const char *end)
{
	const char *colon = end ? memrchr(text, ':', end - text) : NULL;
	return colon && colon + 1 < end && colon + 1 + strspn(colon + 1, "0123456789") == end
		       ? colon
		       : NULL;
}

/* A mark before the name tells the tier. Names ("get size") and paths may both have spaces. */
static bool parse_v8(const char *entry, struct jit_name *name_out)
{
	static const char *const kinds[] = {
		"JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:", NULL
	};
	const char *name = after_prefix(entry, kinds);
	if (!name)
		return false;
	name += strspn(name, "*~^+'");
	/* Node 18 gives no column after the line. */
	const char *last = number_before(name, strchr(name, 0));
	const char *line = number_before(name, last) ?: last;
	if (!line)
		return false;
	const char *space = strstr(name, " file://");
	space = space ? space : strstr(name, " /");
	space = space && space < line ? space : memrchr(name, ' ', line - name);
	if (!space)
		return false;
	const char *path = after_prefix(space + 1, (const char *const[]){ "file://", "", NULL });
	bool has_name = space > name;
	name = has_name ? name : "(anonymous)";
	*name_out = (struct jit_name){ name, path, has_name ? (size_t)(space - name) : strlen(name),
				       line > path ? line - path : 0, strtoul(line + 1, NULL, 10) };
	return true;
}

static bool parse_java(const char *entry, struct jit_name *name_out)
{
	const char *space = entry + strcspn(entry, " (");
	if (*space != ' ' || strchr(entry, 0)[-1] != ')')
		return false;
	size_t length = strcspn(space + 1, " (");
	if (space[1 + length] != '(' || !memchr(space + 1, '.', length))
		return false;
	*name_out = (struct jit_name){ .name = space + 1, .name_bytes = length };
	return true;
}

struct jit_name jit_name_parse(const char *entry)
{
	struct jit_name name = { .name = entry, .name_bytes = strlen(entry) };
	if (!parse_v8(entry, &name))
		parse_java(entry, &name);
	return name;
}
