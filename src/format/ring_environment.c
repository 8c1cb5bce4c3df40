#include "format/ring_environment.h"

#include <string.h>

/* Without this, gcc's ASan exits when any library comes before its own. */
#define ASAN_OPTION "verify_asan_link_order=0"

enum variable { SEGMENT, PRELOAD, ASAN, CUDA, NVTX, ITT, OPENCL, OPENACC, VARIABLES };

static const char variable_names[VARIABLES][24] = {
	RING_VARIABLE,	    "LD_PRELOAD",      "ASAN_OPTIONS",	RING_CUDA_VARIABLE,
	RING_NVTX_VARIABLE, RING_ITT_VARIABLE, "OPENCL_LAYERS", "ACC_PROFLIB",
};

static const char *value_of(const char *entry, const char *name)
{
	while (*name && *entry == *name)
		entry++, name++;
	return !*name && *entry == '=' ? entry + 1 : NULL;
}

const char *ring_environment_get(char *const *environment, const char *name)
{
	const char *value = NULL;
	for (; environment && *environment && !value; environment++)
		value = value_of(*environment, name);
	return value;
}

static bool ends_with(const char *text, size_t length, const char *end)
{
	size_t end_length = strlen(end);
	return length >= end_length && memcmp(text + length - end_length, end, end_length) == 0;
}

static bool is_foreign(const char *path)
{
	return path && *path && !ends_with(path, strlen(path), "/" RING_CUDA_LIBRARY) &&
	       !ends_with(path, strlen(path), "/" RING_AGENT_LIBRARY);
}

bool ring_environment_is_taken(char *const *environment, const char *name)
{
	return is_foreign(ring_environment_get(environment, name));
}

static enum variable variable_of(const char *entry)
{
	enum variable variable = 0;
	while (variable < VARIABLES && !value_of(entry, variable_names[variable]))
		variable++;
	return variable;
}

static size_t count_entries(char *const *environment)
{
	size_t count = 0;
	while (environment && environment[count])
		count++;
	return count;
}

size_t ring_environment_bytes(char *const *environment, const struct ring_names *names)
{
	size_t count = count_entries(environment);
	size_t size_bytes = (count + VARIABLES + 1) * sizeof(char *) + 256;
	size_t added_bytes = 64;
	if (names)
		added_bytes +=
			strlen(names->library) * (1 + names->samples_heap) + strlen(names->cuda);
	for (size_t i = 0; i < count; i++)
		if (variable_of(environment[i]) != VARIABLES)
			size_bytes += strlen(environment[i]) + added_bytes;
	return size_bytes + VARIABLES * added_bytes;
}

static char *append(char *text, const char *more, size_t length)
{
	memcpy(text, more, length);
	text[length] = 0;
	return text + length;
}

static char *append_item(const char *list, char *end, char separator, const char *item,
			 size_t length)
{
	if (length && end > list)
		*end++ = separator;
	return append(end, item, length);
}

/* The list is split at one or two separators, and joined with the first. The agent goes last. */
static char *write_libraries(char *list, const char *old, const char *separators,
			     const struct ring_names *names)
{
	char *end = list;
	if (names && names->samples_heap && separators[1] == ' ') { /* before any other allocator */
		end = append(end, names->library,
			     strlen(names->library) - strlen(RING_AGENT_LIBRARY));
		end = append(end, RING_HEAP_LIBRARY, strlen(RING_HEAP_LIBRARY));
	}
	while (*old) {
		size_t length = 0;
		while (old[length] && old[length] != separators[0] && old[length] != separators[1])
			length++;
		if (!ends_with(old, length, "/" RING_AGENT_LIBRARY) &&
		    !ends_with(old, length, "/" RING_HEAP_LIBRARY))
			end = append_item(list, end, *separators, old, length);
		old += length + (old[length] != 0);
	}
	return names ? append_item(list, end, *separators, names->library, strlen(names->library))
		     : end;
}

static char *write_asan_options(char *list, const char *old, const struct ring_names *names)
{
	size_t length = strlen(old), own_length = strlen(ASAN_OPTION);
	char *end = list;
	if (!names || (length >= own_length && memcmp(old, ASAN_OPTION, own_length) == 0))
		return append(end, old, length); /* the user may have asked for it too */
	end = append(end, ASAN_OPTION, own_length);
	return append_item(list, end, ':', old, length);
}

/* Returns the end of the value, which is `text` itself if the variable is to be unset. */
static char *write_value(char *text, enum variable variable, const char *old,
			 const struct ring_names *names)
{
	if (variable == PRELOAD)
		return write_libraries(text, old, ": ", names);
	if (variable == OPENCL || variable == OPENACC)
		return write_libraries(text, old, variable == OPENCL ? ":" : ";",
				       names && names->traces_offload ? names : NULL);
	if (variable == ASAN)
		return write_asan_options(text, old, names);
	const char *value = !names		  ? ""
			    : variable == SEGMENT ? names->segment
			    : variable == CUDA	  ? names->cuda
						  : names->library;
	if (variable != SEGMENT && is_foreign(old))
		value = old;
	return append(text, value, strlen(value));
}

static char **add_entry(char **entries, char **text, enum variable variable, const char *old,
			const struct ring_names *names)
{
	const char *name = variable_names[variable];
	char *value = append(append(*text, name, strlen(name)), "=", 1);
	char *end = write_value(value, variable, old ? old : "", names);
	if (end == value && (!old || *old))
		return entries;
	*entries = *text;
	*text = end + 1;
	return entries + 1;
}

char **ring_environment_edit(char *const *environment, const struct ring_names *names, void *memory)
{
	size_t count = count_entries(environment);
	char **entries = memory, *text = (char *)(entries + count + VARIABLES + 1);
	bool is_set[VARIABLES] = { false };
	for (size_t i = 0; i < count; i++) {
		enum variable variable = variable_of(environment[i]);
		if (variable == VARIABLES) {
			*entries++ = environment[i];
			continue;
		}
		is_set[variable] = true;
		entries = add_entry(entries, &text, variable,
				    value_of(environment[i], variable_names[variable]), names);
	}
	for (enum variable variable = 0; variable < VARIABLES; variable++)
		if (!is_set[variable])
			entries = add_entry(entries, &text, variable, NULL, names);
	*entries = NULL;
	return memory;
}
