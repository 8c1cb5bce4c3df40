#include "convert/perf/fields.h"

/* Newer than some of the kernel's headers that this is built with. */
enum { FORMAT_LOST = 1 << 4, BRANCH_HW_INDEX = 1 << 17, BRANCH_COUNTERS = 1 << 19 };

#define TRAILING                                                                                   \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static size_t bytes_of(uint64_t bits)
{
	return __builtin_popcountll(bits) * sizeof(uint64_t);
}

static uint64_t word_if(struct cursor *record, uint64_t is_present)
{
	return is_present ? cursor_u64(record) : 0;
}

static struct cursor array_of(struct cursor *record, uint64_t count, size_t item_bytes)
{
	return cursor_slice(record, MIN(count, UINT32_MAX) * item_bytes);
}

/* perf sees to it that the id has the same place for all events. */
static struct header_event *find_event(const struct header *header, bool is_sample,
				       struct cursor record)
{
	if (header->events.count <= 1)
		return header->events.count ? header->events.items : NULL;
	const struct perf_event_attr *attr = &header->events.items->attr;
	uint64_t bits = attr->sample_type;
	if (!(bits & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
	    (!is_sample && !attr->sample_id_all))
		return header->events.items;
	uint64_t between = bits & PERF_SAMPLE_IDENTIFIER ? 0
			   : is_sample ? bits & (PERF_SAMPLE_IP | PERF_SAMPLE_TID |
						 PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
				       : bits & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
	cursor_take(&record, is_sample
				     ? bytes_of(between)
				     : cursor_left(&record) - bytes_of(between) - sizeof(uint64_t));
	uint64_t id = cursor_u64(&record);
	size_t position = map_get(&header->ids, id);
	/* The records that perf makes up itself have no id. */
	return position ? &header->events.items[position - 1] : id ? NULL : header->events.items;
}

static void read_task_and_time(struct cursor *record, uint64_t bits, struct fields *fields)
{
	if (bits & PERF_SAMPLE_TID) {
		fields->pid = (int32_t)cursor_u32(record);
		fields->tid = (int32_t)cursor_u32(record);
	}
	fields->time_ns = word_if(record, bits & PERF_SAMPLE_TIME);
}

void fields_read(const struct header *header, uint32_t type, struct cursor *record,
		 struct fields *fields_out)
{
	struct header_event *event = find_event(header, type == PERF_RECORD_SAMPLE, *record);
	*fields_out = (struct fields){ event, .pid = -1, .tid = -1 };
	if (!event)
		return;
	uint64_t bits = event->attr.sample_type;
	if (type == PERF_RECORD_SAMPLE) {
		word_if(record, bits & PERF_SAMPLE_IDENTIFIER);
		fields_out->ip = word_if(record, bits & PERF_SAMPLE_IP);
		read_task_and_time(record, bits, fields_out);
		cursor_take(record, bytes_of(bits & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
						     PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)));
		fields_out->period = bits & PERF_SAMPLE_PERIOD ? cursor_u64(record)
				     : event->attr.freq	       ? 1
							       : event->attr.sample_period;
	} else if (event->attr.sample_id_all) {
		struct cursor end = *record;
		*record = cursor_slice(&end, cursor_left(&end) - bytes_of(bits & TRAILING));
		read_task_and_time(&end, bits, fields_out);
	}
}

static struct cursor read_counts(struct cursor *sample, uint64_t format)
{
	const uint8_t *start = sample->at;
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(sample) : 1;
	cursor_take(sample, bytes_of(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
					       PERF_FORMAT_TOTAL_TIME_RUNNING)));
	array_of(sample, count,
		 sizeof(uint64_t) + bytes_of(format & (PERF_FORMAT_ID | FORMAT_LOST)));
	return cursor_over(start, sample->at - start);
}

void fields_read_rest(struct cursor *sample, struct fields *fields)
{
	const struct perf_event_attr *attr = &fields->event->attr;
	uint64_t bits = attr->sample_type;
	fields->counts = bits & PERF_SAMPLE_READ ? read_counts(sample, attr->read_format)
						 : cursor_over(NULL, 0);
	fields->chain = array_of(sample, word_if(sample, bits & PERF_SAMPLE_CALLCHAIN), 8);
	if (bits & PERF_SAMPLE_RAW)
		cursor_take(sample, cursor_u32(sample));
	uint64_t branches = word_if(sample, bits & PERF_SAMPLE_BRANCH_STACK);
	uint64_t options = bits & PERF_SAMPLE_BRANCH_STACK ? attr->branch_sample_type : 0;
	word_if(sample, options & BRANCH_HW_INDEX);
	fields->branches = array_of(sample, branches, sizeof(struct perf_branch_entry));
	array_of(sample, options & BRANCH_COUNTERS ? branches : 0, sizeof(uint64_t));
	fields->abi = word_if(sample, bits & PERF_SAMPLE_REGS_USER);
	fields->registers =
		cursor_slice(sample, fields->abi ? bytes_of(attr->sample_regs_user) : 0);
	fields->room_bytes = word_if(sample, bits & PERF_SAMPLE_STACK_USER);
	struct cursor room = cursor_slice(sample, fields->room_bytes);
	uint64_t filled_bytes = word_if(sample, fields->room_bytes);
	fields->stack = cursor_over(room.at, MIN(filled_bytes, cursor_left(&room)));
}
