#include "record/events/names.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/suggest.h"
#include "record/events/tracefs.h"
#include "record/events/vendor_names.h"

#define HARDWARE_SET "cycles,instructions,cache-misses,branch-misses"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct {
	const char *names[2];
	uint32_t type, config;
} generic[] = {
	{ { "cycles", "cpu-cycles" }, HARDWARE(CPU_CYCLES) },
	{ { "instructions" }, HARDWARE(INSTRUCTIONS) },
	{ { "cache-references" }, HARDWARE(CACHE_REFERENCES) },
	{ { "cache-misses" }, HARDWARE(CACHE_MISSES) },
	{ { "branches", "branch-instructions" }, HARDWARE(BRANCH_INSTRUCTIONS) },
	{ { "branch-misses" }, HARDWARE(BRANCH_MISSES) },
	{ { "bus-cycles" }, HARDWARE(BUS_CYCLES) },
	{ { "stalled-cycles-frontend", "idle-cycles-frontend" },
	  HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ { "stalled-cycles-backend", "idle-cycles-backend" }, HARDWARE(STALLED_CYCLES_BACKEND) },
	{ { "ref-cycles" }, HARDWARE(REF_CPU_CYCLES) },
	{ { "cpu-clock" }, SOFTWARE(CPU_CLOCK) },
	{ { "task-clock" }, SOFTWARE(TASK_CLOCK) },
	{ { "page-faults", "faults" }, SOFTWARE(PAGE_FAULTS) },
	{ { "context-switches", "cs" }, SOFTWARE(CONTEXT_SWITCHES) },
	{ { "cpu-migrations", "migrations" }, SOFTWARE(CPU_MIGRATIONS) },
	{ { "minor-faults" }, SOFTWARE(PAGE_FAULTS_MIN) },
	{ { "major-faults" }, SOFTWARE(PAGE_FAULTS_MAJ) },
	{ { "alignment-faults" }, SOFTWARE(ALIGNMENT_FAULTS) },
	{ { "emulation-faults" }, SOFTWARE(EMULATION_FAULTS) },
};

/* By perf_event's numbers for them. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const accesses[][2] = { { "loads", "load-misses" },
					   { "stores", "store-misses" },
					   { "prefetches", "prefetch-misses" } };
enum { CACHE_EVENTS = COUNT_OF(caches) * 6, CACHE_NAME_BYTES = 32 };

static uint64_t cache_event(unsigned number, char *name_out)
{
	unsigned cache = number / 6, access = number % 6 / 2, misses = number % 2;
	snprintf(name_out, CACHE_NAME_BYTES, "%s-%s", caches[cache], accesses[access][misses]);
	return cache | access << 8 | misses << 16;
}

/* A generic, cache or raw event. */
static bool find_plain(const char *name, struct event_part *part_out)
{
	for (size_t i = 0; i < 2 * COUNT_OF(generic); i++) {
		const char *known = generic[i / 2].names[i % 2];
		*part_out =
			(struct event_part){ generic[i / 2].type, { generic[i / 2].config }, NULL };
		if (known && strcmp(known, name) == 0)
			return true;
	}
	for (unsigned i = 0; i < CACHE_EVENTS; i++) {
		char known[CACHE_NAME_BYTES];
		*part_out =
			(struct event_part){ PERF_TYPE_HW_CACHE, { cache_event(i, known) }, NULL };
		if (strcasecmp(known, name) == 0)
			return true;
	}
	const char *digits = *name != 'r' ? "" : name + (strncmp(name, "r0x", 3) == 0 ? 3 : 1);
	*part_out = (struct event_part){ PERF_TYPE_RAW, { strtoull(digits, NULL, 16) }, NULL };
	return *digits && strlen(digits) <= 16 && !digits[strspn(digits, "0123456789abcdefABCDEF")];
}

struct err *event_list_prepare(struct event_list *list)
{
	if (list->has_pmus)
		return NULL;
	list->has_pmus = true;
	return pmus_load(list->pmu_folder ? list->pmu_folder : PMU_FOLDER, &list->pmus);
}

void event_list_deinit(struct event_list *list)
{
	pmus_deinit(&list->pmus);
	list->has_pmus = false;
	vec_deinit(list);
}

struct naming {
	void (*take)(void *context, const char *name, const char *kind);
	void *context;
	const struct pmu *pmu;
};

static void name_kernel_event(void *context, const char *name)
{
	const struct naming *naming = context;
	char text[EVENT_MAX_NAME_BYTES];
	snprintf(text, sizeof(text), "%s/%s/", naming->pmu->name, name);
	naming->take(naming->context, text, "kernel");
}

static void name_vendor_event(void *context, const char *name)
{
	const struct naming *naming = context;
	naming->take(naming->context, name, "vendor");
}

struct err *event_list_names(struct event_list *list,
			     void (*take)(void *context, const char *name, const char *kind),
			     void *context)
{
	TRY(event_list_prepare(list));
	for (size_t i = 0; i < COUNT_OF(generic); i++)
		take(context, generic[i].names[0],
		     generic[i].type == PERF_TYPE_SOFTWARE ? "software" : "hardware");
	for (unsigned i = 0; i < CACHE_EVENTS; i++) {
		char name[CACHE_NAME_BYTES];
		cache_event(i, name);
		take(context, name, "cache");
	}
	VEC_FOR(pmu, &list->pmus.all)
		pmu_list(pmu, "events", name_kernel_event, &(struct naming){ take, context, pmu });
	vendor_names_list(name_vendor_event, &(struct naming){ take, context, NULL });
	return NULL;
}

/* One event while it is read. */
struct reading {
	struct event_list *list;
	struct event event;
	VEC(struct event_part) parts;
};

static void reading_deinit(struct reading *reading)
{
	vec_deinit(&reading->parts);
}

static bool is_modifiers(const char *text)
{
	return *text && !text[strspn(text, "ukhpPGHID")];
}

static struct err *apply_modifiers(struct event *event, const char *text)
{
	if (*text && !is_modifiers(text))
		return err_new(ERR_USAGE, "\"%s\" is not made of the modifiers u k h p P G H I D",
			       text);
	for (; *text; text++) {
		event->has_modes |= strchr("ukh", *text) != NULL;
		event->in_user |= *text == 'u';
		event->in_kernel |= *text == 'k';
		event->in_hypervisor |= *text == 'h';
		event->in_guest |= *text == 'G';
		event->in_host |= *text == 'H';
		event->excludes_idle |= *text == 'I';
		event->is_pinned |= *text == 'D';
		if (*text == 'p' && (event->precision = MAX(event->precision, 0) + 1) > 3)
			return err_new(ERR_USAGE, "p can be given at most three times");
	}
	return NULL;
}

/* With several kinds of core, the kernel must be told which one a generic event is for. */
static struct event_part on_core(const struct pmus *pmus, const struct pmu *pmu,
				 struct event_part part)
{
	part.pmu = pmu;
	if (part.type == PERF_TYPE_RAW)
		part.type = pmu->type;
	else if (pmus->core_count > 1)
		part.configs[0] |= (uint64_t)pmu->type << 32;
	return part;
}

static struct err *add_plain(struct reading *reading, struct event_part part)
{
	const struct pmus *pmus = &reading->list->pmus;
	if (part.type == PERF_TYPE_SOFTWARE || pmus->core_count < 2)
		return vec_push(&reading->parts, part);
	VEC_FOR(pmu, &pmus->all)
		if (pmu->is_core)
			TRY(vec_push(&reading->parts, on_core(pmus, pmu, part)));
	return NULL;
}

/* Sets `*is_own_out` if the term is one that any event takes. */
static struct err *apply_own_term(struct reading *reading, const char *term, bool *is_own_out)
{
	struct event *event = &reading->event;
	bool is_name = strncmp(term, "name=", 5) == 0, is_period = strncmp(term, "period=", 7) == 0;
	*is_own_out = is_name || is_period || strncmp(term, "freq=", 5) == 0;
	if (!*is_own_out)
		return NULL;
	const char *text = strchr(term, '=') + 1;
	if (is_name) {
		event->name = arena_strdup(&reading->list->pmus.arena, text);
		return !event->name ? err_no_memory()
		       : *text	    ? NULL
				    : err_new(ERR_USAGE, "its name is empty");
	}
	char *end = NULL;
	int64_t number = strtoll(text, &end, 0);
	if (*end || number <= 0 || number == INT64_MAX)
		return err_new(ERR_USAGE, "%s needs a number above 0", term);
	*(is_period ? &event->period : &event->frequency) = number;
	return NULL;
}

/* Without a PMU, only the terms that any event takes are allowed. */
static struct err *add_with_terms(struct reading *reading, const struct pmu *pmu, const char *terms)
{
	struct pmu_code code = { 0 };
	struct event_part plain;
	bool is_plain = false;
	char copy[EVENT_MAX_NAME_BYTES];
	snprintf(copy, sizeof(copy), "%s", terms);
	for (char *rest = *copy ? copy : NULL, *term; (term = strsep(&rest, ","));) {
		bool is_own = false;
		struct event_part found;
		TRY(apply_own_term(reading, term, &is_own));
		if (is_own)
			continue;
		if (!pmu)
			return err_new(ERR_USAGE, "its terms are period=, freq= and name=, not %s",
				       term);
		if (pmu->is_core && !pmu_has_event(pmu, term) && find_plain(term, &found) &&
		    found.type != PERF_TYPE_SOFTWARE) {
			plain = on_core(&reading->list->pmus, pmu, found);
			code.configs[0] = plain.configs[0];
			is_plain = true;
		} else {
			TRY(pmu_apply(pmu, term, &code));
		}
	}
	if (!pmu)
		return NULL;
	struct event_part part = { .type = is_plain ? plain.type : pmu->type, .pmu = pmu };
	memcpy(part.configs, code.configs, sizeof(part.configs));
	reading->event.scale = code.scale ? code.scale : 1;
	if (!(reading->event.unit = arena_strdup(&reading->list->pmus.arena, code.unit)))
		return err_no_memory();
	return vec_push(&reading->parts, part);
}

/* "uncore_imc" and "imc" stand for uncore_imc_0, uncore_imc_1 and so on. */
static bool is_named(const struct pmu *pmu, const char *name)
{
	const char *own = pmu->name;
	if (strncmp(own, "uncore_", 7) == 0 && strncmp(name, "uncore_", 7) != 0)
		own += 7;
	size_t length = strlen(name);
	if (strncmp(own, name, length) != 0)
		return false;
	own += length;
	return !*own || (own[0] == '_' && own[1] && !own[1 + strspn(own + 1, "0123456789")]);
}

static struct err *add_tracepoint(struct reading *reading, const char *text)
{
	char group[EVENT_MAX_NAME_BYTES];
	size_t length = strcspn(text, ":");
	if (!text[length] || text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_:")])
		return NULL;
	snprintf(group, sizeof(group), "%.*s", (int)length, text);
	AUTO(fd_release) int root = tracefs_open();
	uint64_t id = root < 0 ? 0 : tracefs_event_id(root, group, text + length + 1);
	reading->event.is_tracepoint_denied = root < 0;
	return id ? vec_push(&reading->parts,
			     (struct event_part){ PERF_TYPE_TRACEPOINT, { id }, NULL })
		  : NULL;
}

/* Leaves `*problem_out` alone unless libpfm4 knows the event, but not what follows it. */
static struct err *add_vendor(struct reading *reading, const char *text, const char **problem_out)
{
	struct vendor_event found;
	const char *problem = vendor_names_encode(text, &found);
	if (problem) {
		*problem_out = *problem ? problem : *problem_out;
		return NULL;
	}
	struct event *event = &reading->event;
	if (found.excludes_user || found.excludes_kernel)
		TRY(apply_modifiers(event, found.excludes_user ? "k" : "u"));
	if (found.precision)
		event->precision = (int)found.precision;
	struct event_part part = { .type = found.type };
	memcpy(part.configs, found.configs, sizeof(part.configs));
	if (part.type == PERF_TYPE_HARDWARE || part.type == PERF_TYPE_HW_CACHE)
		return add_plain(reading, part);
	VEC_FOR(pmu, &reading->list->pmus.all)
		if (pmu->type == part.type)
			part.pmu = pmu;
	return vec_push(&reading->parts, part);
}

/* Adds no part if the name is unknown. */
static struct err *add_named(struct reading *reading, const char *name, const char **problem_out)
{
	struct event_part part;
	if (find_plain(name, &part))
		return add_plain(reading, part);
	VEC_FOR(pmu, &reading->list->pmus.all)
		if (pmu_has_event(pmu, name))
			TRY(add_with_terms(reading, pmu, name));
	if (!reading->parts.count)
		TRY(add_tracepoint(reading, name));
	return reading->parts.count ? NULL : add_vendor(reading, name, problem_out);
}

struct offering {
	struct suggestions suggestions;
	struct arena *arena;
};

static void offer(void *context, const char *name, const char *kind)
{
	struct offering *offering = context;
	const char *copy = arena_strdup(offering->arena, name);
	(void)kind;
	if (copy)
		suggestions_offer(&offering->suggestions, copy);
}

static struct err *unknown(struct reading *reading, const char *name, bool has_terms)
{
	struct event_list *list = reading->list;
	struct offering offering = { .suggestions.typed = name, .arena = &list->pmus.arena };
	TRY(event_list_names(list, offer, &offering));
	VEC_FOR(pmu, &list->pmus.all)
		if (has_terms)
			suggestions_offer(&offering.suggestions, pmu->name);
	return err_new(ERR_USAGE,
		       "this machine knows no such %s%s%s (`warpline stat --list` has all)",
		       has_terms ? "event or PMU" : "event",
		       reading->event.is_tracepoint_denied ? ", and tracepoints need root" : "",
		       suggestions_text(&offering.suggestions));
}

/* NAME[:MODIFIERS], or NAME/TERMS/[MODIFIERS] where NAME is a PMU or an event. */
static struct err *read_event(struct reading *reading, char *name)
{
	char *terms = strchr(name, '/'), *modifiers = strrchr(name, terms ? '/' : ':');
	const char *problem = NULL;
	if (terms && modifiers == terms)
		return err_new(ERR_USAGE, "the slash that ends its terms is missing");
	if (terms) {
		*terms++ = *modifiers++ = 0;
		VEC_FOR(pmu, &reading->list->pmus.all)
			if (is_named(pmu, name))
				TRY(add_with_terms(reading, pmu, terms));
		if (reading->parts.count)
			return apply_modifiers(&reading->event, modifiers + (*modifiers == ':'));
		modifiers += *modifiers == ':';
	} else if (modifiers && is_modifiers(modifiers + 1)) {
		/* A vendor's unit mask may be a single capital letter. */
		if (modifiers[1] < 'a' && modifiers[1] != 'P')
			TRY(add_vendor(reading, name, &problem));
		if (reading->parts.count)
			return NULL;
		*modifiers++ = 0;
	} else {
		modifiers = "";
	}
	TRY(add_named(reading, name, &problem));
	char *colon = reading->parts.count ? NULL : strchr(name, ':');
	AUTO(mem_release)
	char *first = colon ? mem_printf("%.*s", (int)(colon - name), name) : NULL;
	if (first && find_plain(first, &(struct event_part){ 0 }))
		TRY(apply_modifiers(&reading->event, colon + 1));
	if (!reading->parts.count)
		return problem ? err_new(ERR_USAGE, "%s; the modifiers are u k h p P G H I D",
					 problem)
			       : unknown(reading, name, terms);
	TRY(add_with_terms(reading, NULL, terms ? terms : ""));
	return apply_modifiers(&reading->event, modifiers);
}

static struct err *add_one(struct event_list *list, const char *text, unsigned group,
			   const char *group_modifiers)
{
	if (!*text)
		return err_new(ERR_USAGE, "the name of an event is empty");
	char copy[EVENT_MAX_NAME_BYTES];
	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return err_new(ERR_USAGE, "an event's name may have %zu bytes", sizeof(copy) - 1);
	struct arena *arena = &list->pmus.arena;
	AUTO(reading_deinit) struct reading reading = { .list = list };
	struct event *event = &reading.event;
	*event = (struct event){ .name = arena_printf(arena, "%s%s%s", text,
						      *group_modifiers ? ":" : "", group_modifiers),
				 .group = group,
				 .precision = EVENT_ANY_PRECISION,
				 .scale = 1,
				 .unit = "" };
	if (!event->name)
		return err_no_memory();
	TRY(err_wrap(read_event(&reading, copy), "event \"%s\"", text));
	TRY(apply_modifiers(event, group_modifiers));
	VEC_FOR(other, list)
		if (strcmp(other->name, event->name) == 0 && other->group == group)
			return NULL;
	if (list->count == EVENTS_MAX)
		return err_new(ERR_USAGE, "at most %d events can be named", EVENTS_MAX);
	event->part_count = reading.parts.count;
	event->parts =
		arena_copy(arena, reading.parts.items, reading.parts.count * sizeof(*event->parts));
	return event->parts ? vec_push(list, *event) : err_no_memory();
}

/* Cuts off the text up to the next comma outside slashes and braces; NULL after the last. */
static char *next_item(char **rest)
{
	char *item = *rest, *at = item;
	for (bool in_terms = false, in_group = false; at && *at; at++) {
		in_terms ^= *at == '/';
		in_group = *at == '{' || (in_group && *at != '}');
		if (*at == ',' && !in_terms && !in_group)
			break;
	}
	*rest = at && *at ? at + 1 : NULL;
	if (at)
		*at = 0;
	return item ? item + strspn(item, " ") : NULL;
}

static struct err *add_item(struct event_list *list, char *item)
{
	char set[] = HARDWARE_SET, *members = item;
	const char *modifiers = "";
	unsigned group = 0;
	if (*item == '{') {
		char *end = strchr(item, '}');
		if (!end)
			return err_new(ERR_USAGE, "the group \"%s\" lacks its closing brace", item);
		*end++ = 0;
		modifiers = end + (*end == ':');
		members++;
		group = ++list->last_group;
	} else if (strcmp(item, "hardware") == 0 || strncmp(item, "hardware:", 9) == 0) {
		modifiers = item + 8 + (item[8] == ':');
		members = set;
	}
	for (char *member; (member = next_item(&members));)
		TRY(add_one(list, member, group, modifiers));
	return NULL;
}

struct err *event_list_add(struct event_list *list, const char *text)
{
	TRY(event_list_prepare(list));
	AUTO(mem_release) char *copy = mem_strdup(text);
	if (!copy)
		return err_no_memory();
	for (char *rest = copy, *item; (item = next_item(&rest));)
		TRY(add_item(list, item));
	return NULL;
}
