#include "agent/python/frames.h"

#include <string.h>

#include "agent/core/system.h"
#include "agent/python/code.h"

enum { FIRST_FRAMES = 128, MAX_FRAMES = 1 << 21, PAGES = 32, FRAME_BYTES = 72 };
enum { OWNED_BY_GENERATOR = 1, OWNED_BY_C_STACK = 3 };

struct reader {
	const struct interpreter *interpreter;
	const struct python_layout *layout;
	bool is_wary;
	uint64_t readable_pages[PAGES];
	uint64_t last_code, last_key; /* spares a recursion the hashing */
};

static bool can_read(struct reader *reader, uint64_t address, size_t size_bytes)
{
	if (!reader->is_wary)
		return true;
	if (address % sizeof(uint64_t))
		return false;
	const uint64_t ends[] = { address, address + size_bytes - 1 };
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		uint64_t page = ends[i] | (SYSTEM_LEAST_PAGE_BYTES - 1);
		uint64_t *known = &reader->readable_pages[page / SYSTEM_LEAST_PAGE_BYTES % PAGES];
		if (*known != page && !system_is_readable(ends[i]))
			return false;
		*known = page;
	}
	return true;
}

/* An allocator puts a pointer or 0 where a freed object had its count of references. */
static bool is_live_code(struct reader *reader, uint64_t code)
{
	return code && can_read(reader, code, reader->layout->code_instructions) &&
	       python_word(code + PYTHON_TYPE) == reader->interpreter->code_type &&
	       python_word(code) - 1 < UINT64_C(1) << 33;
}

static bool grow(struct python_frames *frames)
{
	size_t capacity = MAX(frames->capacity * 4, FIRST_FRAMES);
	struct python_frame *items =
		capacity <= MAX_FRAMES ? system_map(capacity * sizeof(*items)) : NULL;
	if (!items)
		return false;
	if (frames->items)
		memcpy(items, frames->items, frames->count * sizeof(*items));
	python_frames_deinit(frames);
	frames->items = items;
	frames->capacity = capacity;
	return true;
}

/* Leaves out a frame that has yet to start or has ended, as CPython's own tracebacks do. */
static void add_frame(struct python_frames *frames, struct reader *reader, uint64_t frame)
{
	const struct python_layout *layout = reader->layout;
	uint64_t code = python_word(frame + layout->frame_code);
	if (code != reader->last_code && !is_live_code(reader, code))
		return;
	int64_t instruction = (int64_t)(python_word(frame + layout->frame_instruction) - code -
					layout->code_instructions) /
			      2;
	if (python_byte(frame + layout->frame_owner) == OWNED_BY_GENERATOR)
		instruction = MAX(instruction, 0);
	else if (instruction < python_int(code + layout->code_first_traceable))
		return;
	if (instruction >= (int64_t)python_word(code + PYTHON_SIZE))
		return;
	if (frames->count == frames->capacity && !grow(frames)) {
		frames->is_cut = true;
		return;
	}
	if (code != reader->last_code)
		reader->last_key = python_code_key(layout, code);
	reader->last_code = code;
	uint64_t word = python_tagged(hash_u64(reader->last_key + instruction));
	frames->items[frames->count++] = (struct python_frame){ word, code, 0, instruction };
	frames->hash = (frames->hash ^ word) * UINT64_C(0x9e3779b97f4a7c15) + frames->count;
}

static void anchor_last(struct python_frames *frames, uint64_t address)
{
	if (frames->count && !frames->items[frames->count - 1].anchor)
		frames->items[frames->count - 1].anchor = address;
}

/*
 * While the interpreter enters or leaves a function, the first frame may be freed or not yet set,
 * and lead anywhere. Without a signal, a sound first frame vouches for the rest.
 */
static void read_chain(struct python_frames *frames, struct reader *reader, uint64_t record,
		       bool is_interrupted)
{
	const struct python_layout *layout = reader->layout;
	uint64_t frame = python_word(record + layout->current_frame), landmark = 0;
	for (size_t steps = 1; frame && frame != landmark && !frames->is_cut; steps++) {
		if (!can_read(reader, frame, FRAME_BYTES))
			return;
		if (!(steps & (steps - 1))) /* so that a circle is noticed */
			landmark = frame;
		if (python_byte(frame + layout->frame_owner) == OWNED_BY_C_STACK)
			anchor_last(frames, frame);
		else
			add_frame(frames, reader, frame);
		if (layout->frame_is_entry && python_byte(frame + layout->frame_is_entry) &&
		    record) {
			anchor_last(frames, record);
			record = python_word(record + layout->record_previous);
			record = can_read(reader, record, layout->record_previous + 8) ? record : 0;
		}
		reader->is_wary = is_interrupted || !frames->count;
		frame = python_word(frame + layout->frame_previous);
	}
}

void python_frames_read(struct python_frames *frames, const struct interpreter *interpreter,
			bool is_interrupted)
{
	frames->count = frames->hash = 0;
	frames->is_cut = false;
	uint64_t state = interpreter && !interpreter->is_finalizing()
				 ? (uintptr_t)interpreter->own_thread_state()
				 : 0;
	frames->interpreter = state ? interpreter : NULL;
	if (!state)
		return;
	const struct python_layout *layout = interpreter->layout;
	struct reader reader = { interpreter, layout, .is_wary = true, .last_code = UINT64_MAX };
	uint64_t record =
		layout->thread_record ? python_word(state + layout->thread_record) : state;
	/* Finalising frees the states of other threads, so what was just read may be anything. */
	atomic_thread_fence(memory_order_acquire);
	if (record && !interpreter->is_finalizing())
		read_chain(frames, &reader, record, is_interrupted);
}

void python_frames_deinit(struct python_frames *frames)
{
	system_unmap(frames->items, frames->capacity * sizeof(*frames->items));
}

bool python_frames_send(struct python_frames *frames, size_t index, struct ring_writer *writer)
{
	const struct python_frame *frame = &frames->items[index];
	uint32_t slot = python_frames_slot(frame->word);
	if (frames->sent[slot] != frame->word &&
	    !python_code_send(frames->interpreter->layout, frame->code, frame->instruction, slot,
			      writer))
		return false;
	frames->sent[slot] = frame->word;
	return true;
}
