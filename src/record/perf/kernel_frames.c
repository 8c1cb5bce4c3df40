#include "record/perf/kernel_frames.h"

#include <linux/perf_event.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/io.h"
#include "symbols/extent.h"

#define SYMBOLS_PATH "/proc/kallsyms"

/* An address further than this behind a symbol is in code that has none, such as hidden BPF. */
enum { LINE_BYTES = 1024, NAME_BYTES = 128, MAX_FUNCTION_BYTES = 1 << 17 };

/* Reading the symbols takes longer than a whole short run. */
enum { CHAINS_LEFT_OUT = 10 };

struct wanted {
	uint64_t address;
	uint64_t symbol; /* the last that starts at or before it, but after the one wanted before */
	char name[NAME_BYTES];
};

/* The name of the next code symbol, inside `line`; NULL at the end. */
static const char *next_symbol(FILE *file, char *line, uint64_t *address_out)
{
	while (file && fgets(line, LINE_BYTES, file)) {
		char *end = NULL;
		*address_out = strtoull(line, &end, 16);
		if (end[0] != ' ' || !end[1] || !strchr("tTwW", end[1]) || end[2] != ' ')
			continue;
		end[3 + strcspn(end + 3, ".\t\n")] = 0; /* without ".isra.0" or the module */
		return end + 3;
	}
	return NULL;
}

bool kernel_frames_init(struct kernel_frames *frames)
{
	*frames = (struct kernel_frames){ .symbols_path = SYMBOLS_PATH };
	AUTO(file_release) FILE *file = fopen(SYMBOLS_PATH, "re");
	char line[LINE_BYTES];
	return next_symbol(file, line, &frames->base) && frames->base;
}

bool kernel_frames_init_from(struct kernel_frames *frames, const char *symbols_path,
			     const char *symbol, uint64_t *address_out)
{
	*frames = (struct kernel_frames){ .chains = CHAINS_LEFT_OUT, .symbols_path = symbols_path };
	AUTO(file_release) FILE *file = fopen(symbols_path, "re");
	char line[LINE_BYTES];
	for (const char *name; (name = next_symbol(file, line, address_out)) && *address_out;) {
		frames->base = frames->base ? frames->base : *address_out;
		if (strcmp(name, symbol) == 0)
			return true;
	}
	return false;
}

static int64_t frame_of(struct kernel_frames *frames, struct writer *writer, uint64_t address)
{
	if (!writer_is_current(writer, frames->module)) {
		struct module_row row = { .kind = MODULE_KERNEL,
					  .path = writer_text(writer, MARKER_KERNEL) };
		frames->module = writer_intern(writer, TABLE_MODULES, &row);
	}
	struct frame_row row = { .module = frames->module,
				 .address = (int64_t)(address - frames->base) };
	return writer_intern(writer, TABLE_FRAMES, &row);
}

int64_t kernel_frames_push(struct kernel_frames *frames, struct run *run, int64_t stack,
			   struct cursor chain)
{
	if (frames->chains < CHAINS_LEFT_OUT) {
		frames->chains++;
		return stack;
	}
	/* The first entry only says that the kernel's frames follow. */
	for (size_t i = cursor_left(&chain) / sizeof(uint64_t); i-- > 1;) {
		uint64_t address;
		memcpy(&address, chain.at + i * sizeof(address), sizeof(address));
		if (address >= (uint64_t)PERF_CONTEXT_MAX)
			continue;
		address -= i > 1;
		if (!map_get(&frames->known, address) &&
		    run_check(run, map_put(&frames->known, address, 1)))
			run_check(run, map_put(&frames->addresses, address, 1));
		stack = writer_stack(run->writer, stack, frame_of(frames, run->writer, address));
	}
	return stack;
}

/* The symbols of modules come in no order, so each is offered to the first address after it. */
static struct err *write_locations(struct kernel_frames *frames, struct writer *writer)
{
	AUTO(vec_deinit) VEC(struct wanted) all = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&frames->addresses, &position));)
		TRY(vec_push(&all, (struct wanted){ .address = entry->key }));
	if (!all.count)
		return NULL;
	vec_sort(&all, extent_compare);

	AUTO(file_release) FILE *file = fopen(frames->symbols_path, "re");
	char line[LINE_BYTES];
	uint64_t start = 0;
	for (const char *name; (name = next_symbol(file, line, &start));) {
		/* The kernel's own code comes first, and in order. */
		if (strcmp(name, "_etext") == 0 && all.items[0].address >= frames->base &&
		    all.items[all.count - 1].address < start)
			break;
		size_t at = extent_rank(&all, start - 1);
		if (at < all.count && start > all.items[at].symbol) {
			all.items[at].symbol = start;
			*(char *)mempcpy(all.items[at].name, name, strnlen(name, NAME_BYTES - 1)) =
				0;
		}
	}

	const struct wanted *named = NULL;
	VEC_FOR(wanted, &all) {
		named = wanted->symbol ? wanted : named;
		struct location_row row = { .frame = frame_of(frames, writer, wanted->address) };
		if (named && wanted->address - named->symbol < MAX_FUNCTION_BYTES) {
			struct function_row function = { .name = writer_text(writer, named->name),
							 .module = frames->module };
			row.function = writer_intern(writer, TABLE_FUNCTIONS, &function);
		}
		writer_add(writer, TABLE_LOCATIONS, &row);
	}
	return NULL;
}

static void *name_aside(void *argument)
{
	struct kernel_naming *naming = argument;
	struct kernel_frames frames = { .base = naming->base,
					.addresses = naming->addresses,
					.symbols_path = SYMBOLS_PATH };
	struct writer *writer = NULL;
	sink_fail(naming->sink, writer_new(naming->sink, &writer));
	if (writer)
		sink_fail(naming->sink, write_locations(&frames, writer));
	writer_free(writer);
	map_deinit(&naming->addresses);
	naming->is_done = true;
	return NULL;
}

static void await_names(struct kernel_frames *frames)
{
	if (frames->has_thread)
		pthread_join(frames->thread, NULL);
	frames->has_thread = false;
}

void kernel_frames_tend(struct kernel_frames *frames, struct run *run, int64_t now_ns)
{
	enum { LEAST_S = 2, MOST_S = 30 };
	int64_t since_ns = MAX(frames->named_ns, run->start_ns);
	int64_t pause_ns =
		MIN(MAX(since_ns - run->start_ns, LEAST_S * NS_PER_S), MOST_S * NS_PER_S);
	if (!frames->addresses.count || now_ns - since_ns < pause_ns ||
	    (frames->has_thread && !frames->naming.is_done))
		return;
	await_names(frames);
	frames->named_ns = now_ns;
	frames->naming =
		(struct kernel_naming){ run->sink, frames->base, frames->addresses, false };
	frames->has_thread = !pthread_create(&frames->thread, NULL, name_aside, &frames->naming);
	if (frames->has_thread)
		frames->addresses = (struct map){ 0 };
}

void kernel_frames_finish(struct kernel_frames *frames, struct run *run)
{
	await_names(frames);
	map_deinit(&frames->known);
	run_check(run, write_locations(frames, run->writer));
	map_deinit(&frames->addresses);
}
