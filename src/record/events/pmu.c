#include "record/events/pmu.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/suggest.h"

enum { LINE_BYTES = 1024 };

/* Reads "A" or "A-B" and the comma after it. False at the end, and for anything else. */
static bool next_range(const char **text, unsigned long limit, unsigned long *first_out,
		       unsigned long *last_out)
{
	char *end = NULL;
	*first_out = *last_out = strtoul(*text, &end, 10);
	if (end == *text)
		return false;
	if (*end == '-')
		*last_out = strtoul(end + 1, &end, 10);
	if (*first_out > *last_out || *last_out >= limit)
		return false;
	*text = end + (*end == ',');
	return true;
}

/* The kernel's syntax, such as "0-3,8". */
static bool pmu_parse_cpus(const char *text, struct perf_cpus *cpus_out)
{
	*cpus_out = (struct perf_cpus){ 0 };
	for (unsigned long cpu, last; next_range(&text, 8 * sizeof(*cpus_out), &cpu, &last);)
		for (; cpu <= last; cpu++)
			CPU_SET_S(cpu, sizeof(*cpus_out), cpus_out->sets);
	return !*text;
}

bool pmu_read(const struct pmu *pmu, const char *subfolder, const char *name, size_t size_bytes,
	      char *line_out)
{
	char path[PATH_MAX];
	return *name && *name != '.' && !strchr(name, '/') &&
	       snprintf(path, sizeof(path), "%s/%s/%s", pmu->folder, subfolder, name) < PATH_MAX &&
	       io_first_line(path, size_bytes, line_out);
}

bool pmu_has_event(const struct pmu *pmu, const char *name)
{
	char line[LINE_BYTES];
	return !strchr(name, '.') && pmu_read(pmu, "events", name, sizeof(line), line);
}

static void list_folder(const char *path, void (*take)(void *context, const char *name),
			void *context)
{
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, NULL, versionsort);
	for (int i = 0; i < count; i++) {
		if (entries[i]->d_name[0] != '.')
			take(context, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

struct listing {
	void (*take)(void *context, const char *name);
	void *context;
};

/* Beside an event lie NAME.scale and NAME.unit. */
static void take_plain(void *context, const char *name)
{
	const struct listing *listing = context;
	if (!strchr(name, '.'))
		listing->take(listing->context, name);
}

void pmu_list(const struct pmu *pmu, const char *subfolder,
	      void (*take)(void *context, const char *name), void *context)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", pmu->folder, subfolder);
	list_folder(path, take_plain, &(struct listing){ take, context });
}

struct loading {
	struct pmus *pmus;
	const char *folder;
	struct err *err;
};

static struct err *load(struct pmus *pmus, const char *folder, const char *name)
{
	struct pmu pmu = { .name = arena_strdup(&pmus->arena, name),
			   .folder = arena_printf(&pmus->arena, "%s/%s", folder, name) };
	if (!pmu.name || !pmu.folder)
		return err_no_memory();
	char line[4096];
	if (!pmu_read(&pmu, ".", "type", sizeof(line), line))
		return NULL;
	pmu.type = strtoul(line, NULL, 10);
	bool names_cores = pmu_read(&pmu, ".", "cpus", sizeof(line), line);
	pmu.is_core = names_cores || strcmp(name, "cpu") == 0;
	pmu.is_shared = !pmu.is_core && pmu_read(&pmu, ".", "cpumask", sizeof(line), line);
	struct perf_cpus cpus;
	if ((names_cores || pmu.is_shared) && pmu_parse_cpus(line, &cpus) &&
	    !(pmu.cpus = arena_copy(&pmus->arena, &cpus, sizeof(cpus))))
		return err_no_memory();
	/* Arm's profiling and tracing units name CPUs too, but follow threads. */
	pmu.is_shared &= strncmp(name, "arm_spe", 7) != 0;
	pmus->core_count += pmu.is_core;
	return vec_push(&pmus->all, pmu);
}

static void take_pmu(void *context, const char *name)
{
	struct loading *loading = context;
	err_keep_first(&loading->err, load(loading->pmus, loading->folder, name));
}

struct err *pmus_load(const char *folder, struct pmus *pmus)
{
	struct loading loading = { pmus, folder, NULL };
	list_folder(folder, take_pmu, &loading);
	VEC_FOR(pmu, &pmus->all)
		if (pmu->is_core && pmus->core_count == 1)
			pmu->cpus = NULL;
	return loading.err;
}

void pmus_deinit(struct pmus *pmus)
{
	arena_deinit(&pmus->arena);
	vec_deinit(&pmus->all);
	pmus->core_count = 0;
}

/* A format such as "config:0-7,32-35" spreads the value over those bits, lowest first. */
static struct err *deposit(const char *term, const char *format, uint64_t value,
			   struct pmu_code *code)
{
	size_t word = strncmp(format, "config:", 7) == 0    ? 0
		      : strncmp(format, "config1:", 8) == 0 ? 1
		      : strncmp(format, "config2:", 8) == 0 ? 2
							    : SIZE_MAX;
	if (word == SIZE_MAX)
		return err_new(ERR_USAGE, "%s lies in a field that this version cannot set", term);
	const char *ranges = strchr(format, ':') + 1;
	unsigned width = 0;
	for (unsigned long bit, last; next_range(&ranges, 64, &bit, &last);) {
		for (; bit <= last; bit++, width++, value >>= 1) {
			code->configs[word] &= ~(UINT64_C(1) << bit);
			code->configs[word] |= (value & 1) << bit;
		}
	}
	return value ? err_new(ERR_USAGE, "%s does not fit in %u bits", term, width) : NULL;
}

struct offering {
	struct suggestions suggestions;
	struct arena arena;
};

static void offer(void *context, const char *name)
{
	struct offering *offering = context;
	const char *copy = arena_strdup(&offering->arena, name);
	if (copy)
		suggestions_offer(&offering->suggestions, copy);
}

static struct err *unknown_term(const struct pmu *pmu, const char *name)
{
	struct offering offering = { .suggestions.typed = name };
	pmu_list(pmu, "format", offer, &offering);
	pmu_list(pmu, "events", offer, &offering);
	struct err *err = err_new(ERR_USAGE, "%s has no event or field \"%s\"%s", pmu->name, name,
				  suggestions_text(&offering.suggestions));
	arena_deinit(&offering.arena);
	return err;
}

static struct err *apply_field(const struct pmu *pmu, const char *term, struct pmu_code *code)
{
	char name[NAME_MAX], format[LINE_BYTES], *end = NULL;
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(term, "="), term);
	const char *text = strchr(term, '=');
	errno = 0;
	uint64_t value = text ? strtoull(++text, &end, 0) : 1;
	if (text && (end == text || *end || *text == '-' || errno))
		return err_new(ERR_USAGE, "%s takes a number, not \"%s\"", name, text);
	if (text && strncmp(name, "config", 6) == 0)
		snprintf(format, sizeof(format), "%s:0-63", name);
	else if (!pmu_read(pmu, "format", name, sizeof(format), format))
		return unknown_term(pmu, name);
	return deposit(term, format, value, code);
}

struct err *pmu_apply(const struct pmu *pmu, const char *term, struct pmu_code *code)
{
	char terms[LINE_BYTES], name[NAME_MAX], line[LINE_BYTES];
	if (strchr(term, '.') || !pmu_read(pmu, "events", term, sizeof(terms), terms))
		return apply_field(pmu, term, code);
	for (char *rest = terms, *field; (field = strsep(&rest, ","));)
		if (!strstr(field, "=?")) /* left for the user to fill in */
			TRY(apply_field(pmu, field, code));
	snprintf(name, sizeof(name), "%s.scale", term);
	if (pmu_read(pmu, "events", name, sizeof(line), line))
		code->scale = strtod(line, NULL);
	snprintf(name, sizeof(name), "%s.unit", term);
	pmu_read(pmu, "events", name, sizeof(code->unit), code->unit);
	return NULL;
}
