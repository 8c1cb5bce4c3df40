#include "record/languages/perf_map.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "record/languages/jit_name.h"

enum {
	CHUNK_BYTES = 64 * 1024, /* a longer line is skipped */
	MAX_FILE_BYTES = 1 << 30,
	MAX_UNNAMED = 1 << 18,
	TAIL_BYTES = 64,
	/* Draining a round of samples takes less, so each round sees all that came before it. */
	FRESH_US = 500,
	CLOCK_SLACK_MS = 50, /* files' times come from a coarser clock */
};

struct perf_map {
	struct process *process; /* held */
	int folder_fd;		 /* its /tmp, which stays reachable after it has ended */
	char name[32];
	uid_t owner;
	int64_t read_ns;

	int64_t offset;
	char tail[TAIL_BYTES]; /* what came before `offset`, to notice a file that is written anew
				*/
	struct pool names;
	struct address_space code; /* a mapping's `bias` is the number of its name */
	struct map unnamed;	   /* addresses whose frames wait for a name, to their image */
	bool has_news;
};

/* A process in a container calls itself by the last of its ids. */
static void identify(struct perf_map *map)
{
	int pid = map->process->pid;
	char path[48];
	snprintf(path, sizeof(path), "/proc/%d/root/tmp", pid);
	if ((map->folder_fd = io_open(path, O_PATH | O_DIRECTORY)) < 0)
		map->folder_fd = io_open("/tmp", O_PATH | O_DIRECTORY);
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	AUTO(vec_deinit) struct bytes status = { 0 };
	AUTO(err_release) struct err *gone = io_load(path, 1 << 20, &status);
	char *ids = gone ? NULL : strstr((char *)status.items, "\nNSpid:");
	char *users = gone ? NULL : strstr((char *)status.items, "\nUid:");
	for (ids = ids ? ids + strlen("\nNSpid:") : NULL; ids && *ids == '\t';)
		pid = (int)strtol(ids, &ids, 10);
	map->owner = users ? strtoul(users + strlen("\nUid:"), NULL, 10) : geteuid();
	snprintf(map->name, sizeof(map->name), "perf-%d.map", pid);
}

/* A line is "START SIZE NAME", with numbers in hexadecimal. Any other is skipped. */
static struct err *add_entry(struct perf_map *map, char *line)
{
	char *after_start, *name;
	uint64_t start = strtoull(line, &after_start, 16);
	uint64_t end = start + strtoull(after_start, &name, 16);
	if (!isxdigit((uint8_t)*line) || name == after_start || !isblank((uint8_t)*name) ||
	    end <= start)
		return NULL;
	name += strspn(name, " \t");
	size_t length = strcspn(name, "\r");
	if (!length)
		return NULL;
	uint32_t number;
	TRY(pool_intern(&map->names, name, length, &number));
	map->has_news = true;
	return address_space_overlay(&map->code, &(struct mapping){ start, end, number, NULL });
}

static struct err *read_lines(struct perf_map *map, int fd, bool is_last)
{
	AUTO(mem_release) char *text = mem_resize(NULL, CHUNK_BYTES + 1, 1);
	if (!text)
		return err_no_memory();
	for (ssize_t size; map->offset < MAX_FILE_BYTES &&
			   (size = pread(fd, text, CHUNK_BYTES, map->offset)) > 0;) {
		char *line = text;
		for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
			*end = 0;
			TRY(add_entry(map, line));
		}
		map->offset += line == text && size == CHUNK_BYTES ? size : line - text;
		if (size < CHUNK_BYTES) { /* the rest of a line may be yet to come */
			text[size] = 0;
			return is_last ? add_entry(map, line) : NULL;
		}
	}
	return NULL;
}

static void read_tail(int fd, int64_t offset, char *tail_out)
{
	memset(tail_out, 0, TAIL_BYTES);
	size_t size_bytes = MIN(offset, TAIL_BYTES);
	err_free(io_read_at(fd, offset - size_bytes, size_bytes, tail_out));
}

/* A file from before the process began was left by another with the same id. */
static bool is_its_own(const struct run *run, const struct perf_map *map, const struct stat *status)
{
	int64_t age_ns = clock_read_ns(CLOCK_REALTIME) - clock_timespec_ns(status->st_mtim);
	return S_ISREG(status->st_mode) &&
	       (status->st_uid == map->owner || status->st_uid == geteuid()) &&
	       (run->is_past ||
		age_ns < run_now_ns(run) - map->process->start_ns + CLOCK_SLACK_MS * NS_PER_MS);
}

static struct err *follow(const struct run *run, struct perf_map *map, bool is_last)
{
	struct stat status;
	if (fstatat(map->folder_fd, map->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !is_its_own(run, map, &status))
		return NULL;
	AUTO(fd_release)
	int fd = openat(map->folder_fd, map->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	char tail[TAIL_BYTES];
	read_tail(fd, map->offset, tail);
	if (memcmp(tail, map->tail, TAIL_BYTES) != 0)
		map->offset = 0;
	if (status.st_size > map->offset)
		TRY(read_lines(map, fd, is_last));
	read_tail(fd, map->offset, map->tail);
	return NULL;
}

static struct err *find_map(struct run *run, struct process *process, struct perf_map **map_out)
{
	if ((*map_out = map_get_pointer(&run->perf_maps, (uintptr_t)process)))
		return NULL;
	AUTO(mem_release) struct perf_map *map = mem_alloc(1, sizeof(*map));
	if (!map)
		return err_no_memory();
	TRY(map_put_pointer(&run->perf_maps, (uintptr_t)process, map));
	map->process = process_hold(process);
	identify(map);
	*map_out = TAKE(map);
	return NULL;
}

/* The function at an address, with its file and line; all 0 if there is none. */
static struct location_row locate(struct writer *writer, const struct perf_map *map, int64_t module,
				  uint64_t address)
{
	const struct mapping *entry = address_space_find(&map->code, address);
	if (!entry)
		return (struct location_row){ 0 };
	const char *symbol = pool_get(&map->names, entry->bias);
	struct jit_name parts = jit_name_parse(symbol);
	struct function_row row = { .module = module, .line = parts.line };
	row.name = writer_text_bytes(writer, parts.name, parts.name_bytes);
	row.symbol = strlen(symbol) != parts.name_bytes ? writer_text(writer, symbol) : 0;
	row.file = parts.file_bytes ? writer_text_bytes(writer, parts.file, parts.file_bytes) : 0;
	return (struct location_row){ .function = writer_intern(writer, TABLE_FUNCTIONS, &row),
				      .file = row.file,
				      .line = row.line };
}

/* All processes share the module, so the `line` of a frame without a name holds the pid. */
static struct frame_row unnamed_frame(const struct perf_map *map, int64_t module, uint64_t address)
{
	return (struct frame_row){ module, (int64_t)address, 0, map->process->pid };
}

void perf_maps_name(struct run *run, struct process *process, const struct image *image,
		    struct frame_row *frame)
{
	struct perf_map *map = NULL;
	if (!run_check(run, find_map(run, process, &map)) || !map)
		return;
	if (run_now_ns(run) - map->read_ns > FRESH_US * NS_PER_US) {
		run_check(run, follow(run, map, false));
		map->read_ns = run_now_ns(run);
	}
	struct location_row place = locate(run->writer, map, frame->module, frame->address);
	if (place.function) {
		*frame = (struct frame_row){ frame->module, 0, place.function, place.line };
		return;
	}
	*frame = unnamed_frame(map, frame->module, frame->address);
	if (map->unnamed.count < MAX_UNNAMED)
		run_check(run, map_put_pointer(&map->unnamed, frame->address, image));
}

static struct err *name_late(struct writer *writer, struct perf_map *map)
{
	AUTO(vec_deinit) VEC(uint64_t) named = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&map->unnamed, &position));) {
		int64_t module = image_module((const struct image *)entry->value, writer);
		struct location_row row = locate(writer, map, module, entry->key);
		if (!row.function)
			continue;
		struct frame_row frame = unnamed_frame(map, module, entry->key);
		row.frame = writer_intern(writer, TABLE_FRAMES, &frame);
		writer_add(writer, TABLE_LOCATIONS, &row);
		TRY(vec_push(&named, entry->key));
	}
	VEC_FOR(address, &named)
		map_remove(&map->unnamed, *address);
	return NULL;
}

static void free_map(struct perf_map *map)
{
	process_drop(map->process);
	fd_release(&map->folder_fd);
	pool_deinit(&map->names);
	vec_deinit(&map->code);
	map_deinit(&map->unnamed);
	mem_free(map);
}

void perf_maps_settle(struct run *run, bool is_last)
{
	struct map living = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&run->perf_maps, &position));) {
		struct perf_map *map = (struct perf_map *)entry->value;
		bool has_ended = is_last || map->process->has_ended;
		run_check(run, follow(run, map, has_ended));
		if (map->has_news)
			run_check(run, name_late(run->writer, map));
		map->has_news = false;
		if (has_ended || !run_check(run, map_put_pointer(&living, entry->key, map)))
			free_map(map);
	}
	map_deinit(&run->perf_maps);
	run->perf_maps = living;
}
