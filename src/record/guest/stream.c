#include "record/guest/stream.h"

#include "base/clock.h"
#include "base/mem.h"
#include "record/languages/python.h"

struct stream {
	struct address_space space;
	/* The frames lie at the end, so that they read innermost first and grow towards the start.
	 */
	VEC(uint64_t) frames;
	size_t depth;
	struct map stacks;	 /* the writer's ids, by slot */
	struct map python_words; /* for run_stack(), by the word that names their slot */
	int64_t carried_ns;
};

struct stream *stream_new(void)
{
	return mem_alloc(1, sizeof(struct stream));
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	vec_deinit(&stream->space);
	vec_deinit(&stream->frames);
	map_deinit(&stream->stacks);
	map_deinit(&stream->python_words);
	mem_free(stream);
}

static uint32_t slot_of(uint32_t number)
{
	return number & ((1 << MESSAGE_SLOT_BITS) - 1);
}

int64_t stream_stack(const struct stream *stream, uint32_t number)
{
	return (int64_t)map_get(&stream->stacks, slot_of(number));
}

static int compare_mappings(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

/* Drops all of each mapping that the new one touches, as the agent has done. */
static struct err *replace_mappings(struct address_space *space, const struct mapping *mapping)
{
	const struct mapping *old = address_space_find(space, mapping->start);
	if (old && memcmp(old, mapping, sizeof(*old)) == 0)
		return NULL;
	size_t kept = 0;
	VEC_FOR(other, space)
		if (other->end <= mapping->start || other->start >= mapping->end)
			space->items[kept++] = *other;
	space->count = kept;
	TRY(vec_push(space, *mapping));
	vec_sort(space, compare_mappings);
	return NULL;
}

static bool add_mapping(struct stream *stream, struct guest *guest, struct cursor payload)
{
	struct message_mapping message;
	cursor_read(&payload, sizeof(message), &message);
	struct image_identity identity = { cursor_text(&payload), message.inode,
					   .build_id_bytes = message.build_id_bytes };
	if (payload.failed || message.build_id_bytes > sizeof(identity.build_id) ||
	    message.start >= message.end)
		return false;
	memcpy(identity.build_id, message.build_id, message.build_id_bytes);

	/* Going through the guest's space lists each module as loaded once, not once a thread. */
	run_map(guest->run, guest->process, &guest->space, message.start, message.end,
		message.file_offset, &identity);
	const struct mapping *mapping = address_space_find(&guest->space, message.start);
	if (mapping)
		run_check(guest->run, replace_mappings(&stream->space, mapping));
	return true;
}

static uint64_t *frames_end(const struct stream *stream)
{
	return stream->frames.items + stream->frames.count;
}

static bool add_frames(struct stream *stream, struct run *run, struct cursor payload)
{
	uint64_t kept = cursor_u64(&payload);
	size_t depth = kept + cursor_left(&payload) / sizeof(uint64_t), room = stream->frames.count;
	if (payload.failed || kept > stream->depth || depth > MESSAGE_MAX_FRAMES || depth == 0) {
		stream->depth = 0;
		return false;
	}
	if (depth > room) {
		if (!run_check(run, vec_resize(&stream->frames, MAX(depth, 2 * room))))
			return true;
		memmove(frames_end(stream) - kept, stream->frames.items + room - kept,
			kept * sizeof(uint64_t));
	}
	for (size_t i = kept; i < depth; i++) {
		uint64_t word = cursor_u64(&payload);
		*(frames_end(stream) - 1 - i) =
			python_is_frame(word) ? map_get(&stream->python_words, word) : word;
	}
	stream->depth = depth;
	return true;
}

static bool add_python_frame(struct stream *stream, struct guest *guest, struct cursor payload)
{
	uint32_t slot = 0;
	uint64_t word = python_describe(guest->run, guest->process, &guest->space, payload, &slot);
	if (word)
		run_check(guest->run, map_put(&stream->python_words, python_tagged(slot), word));
	return word;
}

static int64_t intern(const struct stream *stream, struct guest *guest, struct raw_stack stack)
{
	stack.process = guest->process;
	stack.pcs = frames_end(stream) - stream->depth;
	stack.count = stream->depth;
	return run_stack(guest->run, &stream->space, &stack);
}

static bool add_stack(struct stream *stream, struct guest *guest, struct cursor payload)
{
	struct message_stack message;
	if (!cursor_read(&payload, sizeof(message), &message) || !stream->depth ||
	    message.end > UNWIND_BAD_FRAME)
		return false;
	int64_t id = intern(stream, guest, (struct raw_stack){ .end = message.end });
	run_check(guest->run, map_put(&stream->stacks, slot_of(message.number), id));
	return true;
}

/* Weights are whole microseconds, which compress; the rest goes to the thread's next sample. */
static int64_t account(struct stream *stream, struct guest *guest, int64_t cpu_ns)
{
	stream->carried_ns += cpu_ns;
	int64_t weight_ns = stream->carried_ns - stream->carried_ns % NS_PER_US;
	stream->carried_ns -= weight_ns;
	guest->accounted_ns += weight_ns;
	return weight_ns;
}

static bool is_affordable(const struct guest *guest, int64_t cpu_ns)
{
	return guest_is_plausible(cpu_ns) && guest_is_plausible(guest->accounted_ns + cpu_ns);
}

static bool add_sample(struct stream *stream, struct guest *guest, int tid, struct cursor payload)
{
	struct message_sample sample;
	if (!cursor_read(&payload, sizeof(sample), &sample) || !stream->depth ||
	    sample.end > UNWIND_BAD_FRAME || !guest_is_plausible(sample.time_ns) ||
	    !is_affordable(guest, sample.user_ns) || !is_affordable(guest, sample.kernel_ns))
		return false;
	struct run *run = guest->run;
	if (sample.user_ns) {
		struct raw_stack stack = { .end = sample.end, .is_sampled = true };
		run_sample(run, guest->process, tid, sample.time_ns, intern(stream, guest, stack),
			   account(stream, guest, sample.user_ns));
	}
	if (sample.kernel_ns) {
		struct raw_stack stack = { .end = sample.end, .leaf = MARKER_KERNEL };
		run_sample(run, guest->process, tid, sample.time_ns, intern(stream, guest, stack),
			   account(stream, guest, sample.kernel_ns));
		guest->has_kernel_samples = true;
	}
	guest->sampled_at_ns = MAX(guest->sampled_at_ns, sample.time_ns);
	return true;
}

static bool add_unsampled(struct stream *stream, struct guest *guest, int tid,
			  struct cursor payload)
{
	struct message_unsampled tail;
	if (!cursor_read(&payload, sizeof(tail), &tail) || !guest_is_plausible(tail.time_ns) ||
	    !is_affordable(guest, tail.cpu_ns))
		return false;
	run_marker_sample(guest->run, guest->process, tid, tail.time_ns, MARKER_NOT_SAMPLED,
			  account(stream, guest, tail.cpu_ns));
	return true;
}

static bool name_thread(struct guest *guest, int tid, struct cursor payload)
{
	const char *name = cursor_text(&payload);
	if (!payload.failed)
		run_name_thread(guest->run, guest->process, tid, name);
	return !payload.failed;
}

bool stream_deliver(struct stream *stream, struct guest *guest, int tid, uint32_t type,
		    struct cursor payload)
{
	switch (type) {
	case MESSAGE_MAPPING:
		return add_mapping(stream, guest, payload);
	case MESSAGE_FRAMES:
		return add_frames(stream, guest->run, payload);
	case MESSAGE_PYTHON_FRAME:
		return add_python_frame(stream, guest, payload);
	case MESSAGE_STACK:
		return add_stack(stream, guest, payload);
	case MESSAGE_SAMPLE:
		return add_sample(stream, guest, tid, payload);
	case MESSAGE_UNSAMPLED:
		return add_unsampled(stream, guest, tid, payload);
	case MESSAGE_THREAD_NAME:
		return name_thread(guest, tid, payload);
	default:
		return false;
	}
}
