/* Address spaces, and the step from run-time addresses to stacks and samples in the recording. */
#include "base/clock.h"
#include "base/search.h"
#include "format/keys.h"
#include "format/ring_python.h"
#include "record/languages/perf_map.h"
#include "record/languages/python.h"
#include "record/openmp/splicer.h"
#include "record/run.h"
#include "record/waits/waits.h"

/* The first mapping that ends after `address`. */
static size_t position_of(const struct address_space *space, uint64_t address)
{
	return SEARCH(space->count, i, space->items[i].end <= address);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t at = position_of(space, address);
	return at < space->count && space->items[at].start <= address ? &space->items[at] : NULL;
}

struct err *address_space_overlay(struct address_space *space, const struct mapping *mapping)
{
	TRY(vec_reserve(space, space->count + 2));
	size_t first = position_of(space, mapping->start), end = first;
	while (end < space->count && space->items[end].start < mapping->end)
		end++;

	struct mapping pieces[3];
	size_t count = 0;
	if (first < end && space->items[first].start < mapping->start) {
		pieces[count] = space->items[first];
		pieces[count++].end = mapping->start;
	}
	pieces[count++] = *mapping;
	if (first < end && space->items[end - 1].end > mapping->end) {
		pieces[count] = space->items[end - 1];
		pieces[count++].start = mapping->end;
	}
	memmove(space->items + first + count, space->items + end,
		(space->count - end) * sizeof(*pieces));
	memcpy(space->items + first, pieces, count * sizeof(*pieces));
	space->count = space->count - (end - first) + count;
	return NULL;
}

static int64_t module_id(struct run *run, struct image *image)
{
	if (!writer_is_current(run->writer, image->module))
		image->module = image_module(image, run->writer);
	return image->module;
}

static bool holds_image(const struct address_space *space, const struct image *image)
{
	VEC_FOR(mapping, space)
		if (mapping->image == image)
			return true;
	return false;
}

void run_map(struct run *run, struct process *process, struct address_space *space, uint64_t start,
	     uint64_t end, uint64_t file_offset, const struct image_identity *identity)
{
	struct image *image = NULL;
	if (start >= end ||
	    !run_check(run, image_find(&run->images, process->pid, identity, &image)))
		return;

	struct mapping mapping = { .start = start, .end = end, .image = image };
	if (image->kind != MODULE_ANONYMOUS) {
		mapping.bias = start - image_vaddr(image, file_offset);
		if (!holds_image(space, image)) {
			struct fact_row row = { .process = run_process_id(run, process) };
			row.module = module_id(run, image);
			row.key = writer_text(run->writer, FACT_LOADED);
			writer_add(run->writer, TABLE_FACTS, &row);
			if (image->is_openmp)
				splicer_start(run);
		}
	}
	run_check(run, address_space_overlay(space, &mapping));
}

static const char *cut_marker(enum unwind_end end)
{
	switch (end) {
	case UNWIND_COMPLETE:
		return NULL;
	case UNWIND_TOO_DEEP:
		return MARKER_CUT_TOO_DEEP;
	case UNWIND_NO_RULES:
		return MARKER_CUT_NO_RULES;
	default:
		return MARKER_CUT_BAD_FRAME;
	}
}

static bool is_wrapper(const struct mapping *mapping, const struct raw_stack *stack, size_t at)
{
	uint64_t size_bytes = mapping->end - mapping->start;
	return mapping->image->is_wrapper ||
	       (mapping->image->is_agent && stack->pcs[at - 1] - mapping->start >= size_bytes &&
		(at + 1 == stack->count || stack->pcs[at + 1] - mapping->start >= size_bytes));
}

static bool lies_in_openmp(const struct address_space *space, uint64_t pc)
{
	const struct mapping *mapping = address_space_find(space, pc);
	return mapping && mapping->image->is_openmp;
}

/* libgomp's entries end in tail calls, so only the agent's frame tells the splicer which it was. */
static bool borders_openmp(const struct address_space *space, const struct raw_stack *stack,
			   size_t at)
{
	return lies_in_openmp(space, stack->pcs[at - 1]) ||
	       (at + 1 < stack->count && lies_in_openmp(space, stack->pcs[at + 1]));
}

int64_t run_stack(struct run *run, const struct address_space *space, const struct raw_stack *stack)
{
	struct writer *writer = run->writer;
	const char *cut = cut_marker(stack->end);
	int64_t id = cut ? writer_stack(writer, 0, writer_marker_frame(writer, cut)) : 0;

	const struct mapping *mapping = NULL;
	for (size_t i = stack->count; i-- > 0;) {
		uint64_t pc = stack->pcs[i];
		if (python_is_frame(pc)) {
			id = writer_stack(writer, id, python_frame_id(run, pc));
			continue;
		}
		if (!mapping || pc < mapping->start || pc >= mapping->end)
			mapping = address_space_find(space, pc);
		if (mapping && i > 0 && is_wrapper(mapping, stack, i) &&
		    !(mapping->image->is_agent && borders_openmp(space, stack, i)))
			continue;
		struct frame_row frame = { .address = (int64_t)pc };
		if (mapping) {
			frame.module = module_id(run, mapping->image);
			frame.address = (int64_t)(pc - mapping->bias);
			symbolizer_request(run->symbolizer, mapping->image, frame.address,
					   i == 0 && stack->is_sampled);
			if (mapping->image->kind == MODULE_ANONYMOUS && stack->process)
				perf_maps_name(run, stack->process, mapping->image, &frame);
		}
		id = writer_stack(writer, id, writer_intern(writer, TABLE_FRAMES, &frame));
	}
	return stack->leaf ? writer_stack(writer, id, writer_marker_frame(writer, stack->leaf))
			   : id;
}

void run_sample(struct run *run, struct process *process, int tid, int64_t time_ns, int64_t stack,
		int64_t weight_ns)
{
	/* A sample's time is only good to microseconds, and finer digits would not compress. */
	struct sample_row row = {
		.time_ns = time_ns - time_ns % NS_PER_US,
		.track = run_track(run, process,
				   (struct track_row){ .kind = TRACK_THREAD, .tid = tid }),
		.stack = stack,
		.weight_ns = weight_ns,
	};
	if (run->splicer)
		splicer_add_sample(run->splicer, tid, &row);
	else
		writer_add(run->writer, TABLE_SAMPLES, &row);
	waits_sample(run->waits, process, tid, time_ns, weight_ns);
	run->sampled_ns = (int64_t)((uint64_t)run->sampled_ns + weight_ns);
}

void run_marker_sample(struct run *run, struct process *process, int tid, int64_t time_ns,
		       const char *marker, int64_t weight_ns)
{
	if (weight_ns <= 0)
		return;
	int64_t stack = writer_stack(run->writer, 0, writer_marker_frame(run->writer, marker));
	run_sample(run, process, tid, time_ns, stack, weight_ns);
}
