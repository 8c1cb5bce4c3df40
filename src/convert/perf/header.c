#include "convert/perf/header.h"

#include <inttypes.h>

#include "base/io.h"

enum {
	FILE_HEADER_BYTES = 104,
	MAX_EVENTS = 1 << 16,
	MAX_IDS = 1 << 22,
	MAX_SECTION_BYTES = 64 << 20,
	MAX_TEXT_BYTES = 4096,
	MISC_HAS_BUILD_ID_SIZE = 1 << 15,
	UPDATE_NAME = 2,
};

enum {
	RECORD_ATTR = 64,
	RECORD_BUILD_ID = 67,
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80,
};

enum feature {
	FEATURE_BUILD_IDS = 2,
	FEATURE_HOST,
	FEATURE_RELEASE,
	FEATURE_ARCH = 6,
	FEATURE_CPU_COUNT,
	FEATURE_CPU_MODEL,
	FEATURE_COMMAND = 11,
	FEATURE_EVENTS,
	FEATURE_FOLDER = 24,
};

struct section {
	uint64_t offset, size_bytes;
};

static struct err *keep_text(struct header *header, struct cursor text, const char **text_out)
{
	if (header->arena.total_bytes > MAX_SECTION_BYTES)
		return err_new(ERR_UNSUPPORTED, "its header has more than %d MiB of text",
			       MAX_SECTION_BYTES >> 20);
	*text_out = arena_copy(&header->arena, text.at, MIN(cursor_left(&text), MAX_TEXT_BYTES));
	return *text_out ? NULL : err_no_memory();
}

static struct cursor counted_text(struct cursor *cursor)
{
	struct cursor text = cursor_slice(cursor, cursor_u32(cursor));
	text.end = text.at + strnlen((const char *)text.at, cursor_left(&text));
	return text;
}

static struct err *add_event(struct header *header, struct cursor attr, struct cursor ids)
{
	if (cursor_left(&attr) < PERF_ATTR_SIZE_VER0)
		return err_new(ERR_MALFORMED, "the description of an event is damaged");
	if (header->events.count == MAX_EVENTS ||
	    header->ids.count + cursor_left(&ids) / 8 > MAX_IDS)
		return err_new(ERR_UNSUPPORTED, "it has more than %d events, or %d counters",
			       MAX_EVENTS, MAX_IDS);
	struct header_event event = { 0 };
	cursor_read(&attr, MIN(cursor_left(&attr), sizeof(event.attr)), &event.attr);
	TRY(vec_push(&header->events, event));
	while (cursor_left(&ids) >= sizeof(uint64_t))
		TRY(map_put(&header->ids, cursor_u64(&ids), header->events.count));
	return NULL;
}

static struct err *add_build_id(struct header *header, unsigned misc, struct cursor record)
{
	cursor_u32(&record); /* the pid */
	struct header_build_id id = { 0 };
	cursor_read(&record, sizeof(id.bytes), id.bytes);
	size_t given = cursor_u32(&record) & 0xff;
	id.count = misc & MISC_HAS_BUILD_ID_SIZE ? MIN(given, sizeof(id.bytes)) : sizeof(id.bytes);
	/* Before it gave sizes, perf padded the 16 bytes of MD5 and the 8 of lld with zeroes. */
	static const uint8_t zeroes[sizeof(id.bytes)];
	for (size_t size = 16; size && !(misc & MISC_HAS_BUILD_ID_SIZE); size -= 8)
		if (memcmp(id.bytes + size, zeroes, sizeof(zeroes) - size) == 0)
			id.count = size;
	const char *path = cursor_text(&record);
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER ||
	    pool_memory_bytes(&header->paths) > MAX_SECTION_BYTES)
		return NULL;
	uint32_t number = 0;
	TRY(pool_intern(&header->paths, path, strlen(path), &number));
	TRY(vec_resize(&header->build_ids, pool_count(&header->paths)));
	header->build_ids.items[number - 1] = id;
	return NULL;
}

static struct err *take_build_ids(struct header *header, struct cursor all)
{
	for (struct perf_event_header head; cursor_read(&all, sizeof(head), &head);)
		TRY(add_build_id(header, head.misc, cursor_slice(&all, head.size - sizeof(head))));
	return NULL;
}

static struct err *take_names(struct header *header, struct cursor all)
{
	uint32_t count = cursor_u32(&all), attr_bytes = cursor_u32(&all);
	for (size_t i = 0; i < MIN(count, header->events.count); i++) {
		cursor_take(&all, attr_bytes);
		size_t ids = cursor_u32(&all);
		struct cursor name = counted_text(&all);
		if (cursor_take(&all, ids * sizeof(uint64_t)) && cursor_left(&name))
			TRY(keep_text(header, name, &header->events.items[i].name));
	}
	return NULL;
}

static struct err *take_command(struct header *header, struct cursor words)
{
	AUTO(vec_deinit) struct bytes line = { 0 };
	for (uint32_t left = cursor_u32(&words); left-- && cursor_left(&words);) {
		struct cursor word = counted_text(&words);
		TRY(vec_append(&line, " ", line.count > 0));
		TRY(vec_append(&line, word.at, cursor_left(&word)));
	}
	return keep_text(header, cursor_over(line.items, line.count), &header->command);
}

static struct err *take_feature(struct header *header, uint64_t feature, struct cursor content)
{
	switch (feature) {
	case FEATURE_BUILD_IDS:
		return take_build_ids(header, content);
	case FEATURE_HOST:
		return keep_text(header, counted_text(&content), &header->host);
	case FEATURE_RELEASE:
		return keep_text(header, counted_text(&content), &header->release);
	case FEATURE_ARCH:
		return keep_text(header, counted_text(&content), &header->arch);
	case FEATURE_CPU_MODEL:
		return keep_text(header, counted_text(&content), &header->cpu_model);
	case FEATURE_CPU_COUNT:
		cursor_u32(&content); /* those that could be brought online, too */
		header->cpu_count = cursor_u32(&content);
		return NULL;
	case FEATURE_COMMAND:
		return take_command(header, content);
	case FEATURE_EVENTS:
		return take_names(header, content);
	default:
		return NULL;
	}
}

struct err *header_take_record(struct header *header, const struct perf_event_header *head,
			       struct cursor record)
{
	if (head->type == RECORD_ATTR) {
		struct cursor sizes = record;
		struct cursor attr = cursor_slice(&record, cursor_u64(&sizes) >> 32);
		return add_event(header, attr, record);
	}
	if (head->type == RECORD_BUILD_ID)
		return add_build_id(header, head->misc, record);
	uint64_t kind = cursor_u64(&record);
	if (head->type == RECORD_FEATURE)
		return take_feature(header, kind, record);
	size_t position = map_get(&header->ids, cursor_u64(&record));
	if (head->type == RECORD_EVENT_UPDATE && kind == UPDATE_NAME && position)
		return keep_text(header, record, &header->events.items[position - 1].name);
	return NULL;
}

struct file {
	int fd;
	uint64_t size_bytes;
	uint64_t loaded_bytes;
};

static bool holds(const struct file *file, struct section section)
{
	return section.offset <= file->size_bytes &&
	       section.size_bytes <= file->size_bytes - section.offset;
}

static struct err *load_section(struct file *file, struct section section, struct bytes *content)
{
	if (!holds(file, section))
		return err_new(ERR_MALFORMED, "its header is damaged or cut short");
	/* Sections may overlap, so it is their sum that is limited. */
	if ((file->loaded_bytes += section.size_bytes) > MAX_SECTION_BYTES)
		return err_new(ERR_UNSUPPORTED, "its header is larger than %d MiB",
			       MAX_SECTION_BYTES >> 20);
	TRY(vec_resize(content, section.size_bytes));
	return io_read_at(file->fd, section.offset, section.size_bytes, content->items);
}

static struct err *load_events(struct header *header, struct file *file, struct section section,
			       uint64_t entry_bytes)
{
	AUTO(vec_deinit) struct bytes entries = { 0 };
	AUTO(vec_deinit) struct bytes ids = { 0 };
	TRY(load_section(file, section, &entries));
	for (struct cursor all = cursor_over(entries.items, entries.count); cursor_left(&all);) {
		struct cursor attr = cursor_slice(&all, entry_bytes - sizeof(section));
		cursor_read(&all, sizeof(section), &section);
		TRY(load_section(file, section, &ids));
		TRY(add_event(header, attr, cursor_over(ids.items, ids.count)));
	}
	return NULL;
}

/* After the data comes one section for each bit that is set. */
static struct err *load_features(struct header *header, struct file *file, uint64_t bits)
{
	AUTO(vec_deinit) struct bytes content = { 0 };
	struct section entry = { header->data_offset + header->data_bytes, sizeof(entry) };
	for (; bits; bits &= bits - 1, entry.offset += sizeof(entry)) {
		struct section section = { UINT64_MAX, 0 };
		if (holds(file, entry))
			TRY(io_read_at(file->fd, entry.offset, sizeof(section), &section));
		if ((header->is_cut = !holds(file, section)))
			return NULL;
		unsigned feature = __builtin_ctzll(bits);
		if (feature < FEATURE_BUILD_IDS || feature > FEATURE_EVENTS)
			continue;
		TRY(load_section(file, section, &content));
		TRY(take_feature(header, feature, cursor_over(content.items, content.count)));
	}
	return NULL;
}

struct err *header_load(struct header *header, int fd, uint64_t size_bytes)
{
	struct {
		uint64_t magic, size_bytes, entry_bytes;
		struct section events, data, unused;
		uint64_t features;
	} start;
	if (size_bytes < FILE_HEADER_BYTES)
		return err_new(ERR_MALFORMED, "it is from perf, but is cut short in its header");
	TRY(io_read_at(fd, 0, sizeof(start), &start));
	struct file file = { fd, size_bytes, 0 };
	TRY(load_events(header, &file, start.events, start.entry_bytes));
	if (!header->events.count || start.data.offset > size_bytes)
		return err_new(ERR_MALFORMED, "its header is damaged or cut short");
	header->is_folder = start.features >> FEATURE_FOLDER & 1;
	header->data_offset = start.data.offset;
	/* perf writes the size, and all that follows the data, when it ends. */
	header->is_cut = !start.data.size_bytes || !holds(&file, start.data);
	header->data_bytes =
		header->is_cut ? size_bytes - start.data.offset : start.data.size_bytes;
	return header->is_cut ? NULL : load_features(header, &file, start.features);
}

struct header_build_id header_build_id(const struct header *header, const char *path)
{
	uint32_t number = pool_find(&header->paths, path, strlen(path));
	return number && number <= header->build_ids.count ? header->build_ids.items[number - 1]
							   : (struct header_build_id){ 0 };
}

const char *header_event_name(struct header *header, struct header_event *event)
{
	static const char *const hardware[] = { "cycles",	"instructions", "cache-references",
						"cache-misses", "branches",	"branch-misses" };
	static const char *const software[] = { "cpu-clock",	  "task-clock",
						"page-faults",	  "context-switches",
						"cpu-migrations", "minor-faults",
						"major-faults" };
	if (event->name)
		return event->name;
	uint32_t type = event->attr.type;
	uint64_t config = event->attr.config;
	const char *name =
		type == PERF_TYPE_HARDWARE && config < COUNT_OF(hardware)   ? hardware[config]
		: type == PERF_TYPE_SOFTWARE && config < COUNT_OF(software) ? software[config]
									    : NULL;
	return event->name = name ? arena_printf(&header->arena, "%s%s", name,
						 event->attr.exclude_kernel ? ":u" : "")
				  : arena_printf(&header->arena, "event-%" PRIu32 "-0x%" PRIx64,
						 type, config);
}

void header_deinit(struct header *header)
{
	vec_deinit(&header->events);
	vec_deinit(&header->build_ids);
	map_deinit(&header->ids);
	pool_deinit(&header->paths);
	arena_deinit(&header->arena);
}
