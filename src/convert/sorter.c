#include "convert/sorter.h"

#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "convert/scratch.h"

enum { DEFAULT_MEMORY_BYTES = 16 << 20, TRANSFER_BYTES = 1 << 18 };

struct record_head {
	struct sort_key key;
	uint64_t size_bytes; /* with this head */
};

struct sorter_run {
	uint64_t file_offset, end_offset;
	struct bytes buffer;
	size_t at;
};

static size_t memory_of(const struct sorter *sorter)
{
	return sorter->memory_bytes ? sorter->memory_bytes : DEFAULT_MEMORY_BYTES;
}

static inline int compare_entries(const void *left, const void *right)
{
	const struct sorter_entry *a = left, *b = right;
	if (a->key.major != b->key.major)
		return COMPARE(a->key.major, b->key.major);
	return a->key.minor != b->key.minor ? COMPARE(a->key.minor, b->key.minor)
					    : COMPARE(a->position, b->position);
}

/* Merges runs of doubling length. Traces come partly in order, and then most merges are copies. */
static struct err *sort_entries(struct sorter *sorter)
{
	size_t count = sorter->entries.count;
	AUTO(mem_release)
	struct sorter_entry *spare = mem_resize(NULL, count / 2 + 1, sizeof(*spare));
	if (!spare)
		return err_no_memory();
	struct sorter_entry *items = sorter->entries.items;
	for (size_t width = 1; width < count; width *= 2) {
		for (size_t middle = width; middle < count; middle += 2 * width) {
			if (compare_entries(&items[middle - 1], &items[middle]) < 0)
				continue;
			/* From the back, so that only the second run, never the longer, is set
			 * aside. */
			size_t right = MIN(width, count - middle), left = middle,
			       first = middle - width;
			memcpy(spare, items + middle, right * sizeof(*spare));
			for (size_t to = middle + right; right;)
				items[--to] = left > first && compare_entries(&items[left - 1],
									      &spare[right - 1]) > 0
						      ? items[--left]
						      : spare[--right];
		}
	}
	return NULL;
}

static struct err *spill(struct sorter *sorter)
{
	if (!sorter->has_spill)
		TRY(scratch_open(&sorter->spill_fd));
	sorter->has_spill = true;
	TRY(sort_entries(sorter));
	AUTO(vec_deinit) struct bytes pending = { 0 };
	VEC_FOR(entry, &sorter->entries) {
		const struct record_head *head = (void *)(sorter->records.items + entry->position);
		TRY(vec_append(&pending, head, head->size_bytes));
		if (pending.count < TRANSFER_BYTES &&
		    entry + 1 < sorter->entries.items + sorter->entries.count)
			continue;
		TRY(scratch_write(sorter->spill_fd, pending.items, pending.count));
		pending.count = 0;
	}
	size_t runs = sorter->runs.count;
	struct sorter_run run = { .file_offset =
					  runs ? sorter->runs.items[runs - 1].end_offset : 0 };
	run.end_offset = run.file_offset + sorter->records.count;
	sorter->records.count = sorter->entries.count = 0;
	return vec_push(&sorter->runs, run);
}

struct err *sorter_add(struct sorter *sorter, struct sort_key key, size_t size_bytes,
		       void **record_out)
{
	struct bytes *records = &sorter->records;
	struct record_head head = { key, sizeof(head) + align_up(size_bytes, 8) };
	if (records->count && records->count + head.size_bytes > memory_of(sorter))
		TRY(spill(sorter));
	TRY(vec_reserve(records, records->count + head.size_bytes));
	TRY(vec_push(&sorter->entries, (struct sorter_entry){ key, records->count }));
	uint8_t *at = records->items + records->count;
	memset(at + head.size_bytes - 8, 0, 8);
	memcpy(at, &head, sizeof(head));
	records->count += head.size_bytes;
	sorter->count++;
	*record_out = at + sizeof(head);
	return NULL;
}

static struct record_head *head_of(const struct sorter_run *run)
{
	return (struct record_head *)(run->buffer.items + run->at);
}

/* Makes at least `size_bytes` follow the run's position. All runs share half the memory. */
static struct err *buffer_run(const struct sorter *sorter, struct sorter_run *run,
			      size_t size_bytes)
{
	size_t left = run->buffer.count - run->at;
	if (left >= size_bytes)
		return NULL;
	size_t share = MIN(memory_of(sorter) / 2 / sorter->runs.count, TRANSFER_BYTES);
	size_t more = MIN(MAX(share, size_bytes) - left, run->end_offset - run->file_offset);
	TRY(vec_reserve(&run->buffer, left + more));
	memmove(run->buffer.items, run->buffer.items + run->at, left);
	TRY(err_wrap(io_read_at(sorter->spill_fd, run->file_offset, more, run->buffer.items + left),
		     "a temporary file"));
	run->file_offset += more;
	run->buffer.count = left + more;
	run->at = 0;
	return NULL;
}

static struct err *load_record(const struct sorter *sorter, struct sorter_entry *entry)
{
	struct sorter_run *run = &sorter->runs.items[entry->position];
	TRY(buffer_run(sorter, run, sizeof(struct record_head)));
	entry->key = head_of(run)->key;
	return buffer_run(sorter, run, head_of(run)->size_bytes);
}

static struct err *start_reading(struct sorter *sorter)
{
	sorter->is_reading = true;
	if (sorter->has_spill) {
		TRY(spill(sorter));
		vec_deinit(&sorter->records);
		vec_deinit(&sorter->entries);
	}
	for (size_t i = 0; i < sorter->runs.count; i++) {
		struct sorter_entry entry = { .position = i };
		TRY(load_record(sorter, &entry));
		TRY(vec_push(&sorter->entries, entry));
	}
	return sort_entries(sorter);
}

/* Steps over the record at the top of the heap. */
static struct err *advance_merge(struct sorter *sorter)
{
	struct sorter_entry *heap = sorter->entries.items, moved = heap[0];
	struct sorter_run *run = &sorter->runs.items[moved.position];
	run->at += head_of(run)->size_bytes;
	if (run->at == run->buffer.count && run->file_offset == run->end_offset)
		moved = heap[--sorter->entries.count];
	else
		TRY(load_record(sorter, &moved));

	size_t at = 0, count = sorter->entries.count;
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && compare_entries(&heap[child + 1], &heap[child]) < 0;
		if (compare_entries(&moved, &heap[child]) < 0)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
	return NULL;
}

struct err *sorter_next(struct sorter *sorter, const void **record_out)
{
	if (!sorter->is_reading)
		TRY(start_reading(sorter));
	else if (!sorter->has_spill)
		sorter->next_entry++;
	else if (sorter->entries.count)
		TRY(advance_merge(sorter));

	if (sorter->next_entry >= sorter->entries.count) {
		*record_out = NULL;
		return NULL;
	}
	uint64_t position = sorter->entries.items[sorter->next_entry].position;
	*record_out =
		1 + (sorter->has_spill ? head_of(&sorter->runs.items[position])
				       : (struct record_head *)(sorter->records.items + position));
	return NULL;
}

void sorter_deinit(struct sorter *sorter)
{
	VEC_FOR(run, &sorter->runs)
		vec_deinit(&run->buffer);
	vec_deinit(&sorter->runs);
	vec_deinit(&sorter->records);
	vec_deinit(&sorter->entries);
	if (sorter->has_spill)
		close(sorter->spill_fd);
	*sorter = (struct sorter){ 0 };
}
