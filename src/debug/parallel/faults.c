#include "debug/parallel/faults.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "debug/parallel/draft.h"
#include "present/text.h"

enum { MOST_SITES = 10, MOST_FRAMES = 6 };

struct heap {
	struct heap_probe probe;
	struct places places;
	FILE *out;
};

static void heap_deinit(struct heap *heap)
{
	map_deinit(&heap->places.known);
}

static struct err *put_stack(struct heap *heap, const struct probe_stack *stack)
{
	struct debug_frames frames;
	TRY(places_resolve(&heap->places, stack, MOST_FRAMES, &frames));
	frames_put(heap->out, "    ", &frames);
	return NULL;
}

static struct err *put_site(struct heap *heap, const char *title, uint32_t index)
{
	struct probe_site site;
	TRY(peek_memory(heap->places.target, heap->probe.sites.address + index * sizeof(site),
			sizeof(site), &site));
	fprintf(heap->out, "  %s\n", title);
	return put_stack(heap, &site.stack);
}

static struct err *put_history(struct heap *heap, const struct probe_block *block)
{
	TRY(put_site(heap, "allocated by", block->site));
	return block->freeing_site ? put_site(heap, "freed by", block->freeing_site - 1) : NULL;
}

/* Returns the fault's name. */
static const char *put_position(FILE *out, const struct probe_block *block, int64_t offset)
{
	bool is_past = offset >= (int64_t)block->size_bytes;
	int64_t distance = is_past ? offset - (int64_t)block->size_bytes : llabs(offset);
	if (is_past && !distance)
		fputs("just past the end of", out);
	else
		fprintf(out, "%s %s %s", text_count(distance).text,
			text_plural(distance, "byte", "bytes"),
			is_past	     ? "past the end of"
			: offset < 0 ? "before"
				     : "into");
	fprintf(out, " a %sblock of %s bytes", block->freeing_site ? "freed " : "",
		text_count((int64_t)block->size_bytes).text);
	return block->freeing_site ? FAULT_FREED : is_past ? FAULT_OVERRUN : FAULT_UNDERRUN;
}

static struct err *explain_access(struct heap *heap, const char **name_out)
{
	enum { KERNEL_FAULT = 128 };
	struct target *target = heap->places.target;
	int64_t address = 0, code = 0;
	struct LIST(struct probe_block) blocks;
	TRY(peek_number(target, "$_siginfo._sifields._sigfault.si_addr", &address));
	TRY(PEEK_TABLE(target, &heap->probe.guarded, PROBE_GUARDED_BLOCKS, heap->places.arena,
		       &blocks));
	uint64_t page_bytes = heap->probe.page_bytes;
	for (const struct probe_block *block = blocks.items; block < blocks.items + blocks.count;
	     block++) {
		uint64_t mapped_bytes =
			align_up(block->lead_bytes + block->size_bytes, page_bytes) + page_bytes;
		if (!block->address ||
		    address - (block->address - block->lead_bytes) >= mapped_bytes)
			continue;
		fputs("An access ", heap->out);
		*name_out = put_position(heap->out, block, address - (int64_t)block->address);
		fputc('\n', heap->out);
		return put_history(heap, block);
	}
	TRY(peek_number(target, "$_siginfo.si_code", &code));
	if (code == KERNEL_FAULT)
		fputs("Segmentation fault: a wild pointer, or code that needs --memory=aligned",
		      heap->out);
	return NULL;
}

static int compare_sites(const void *left, const void *right)
{
	const struct probe_site *a = left, *b = right;
	return COMPARE(b->bytes, a->bytes) ?: COMPARE(b->blocks, a->blocks);
}

static void put_amount(FILE *out, uint64_t bytes, uint64_t blocks)
{
	fprintf(out, "%s bytes in %s %s", text_count((int64_t)bytes).text,
		text_count((int64_t)blocks).text, text_plural((int64_t)blocks, "block", "blocks"));
}

static struct err *put_sites(struct heap *heap, bool only_leaks)
{
	struct LIST(struct probe_site) sites;
	TRY(PEEK_TABLE(heap->places.target, &heap->probe.sites, PROBE_OWN_SITES, heap->places.arena,
		       &sites));
	uint64_t bytes = 0, blocks = 0;
	size_t count = 0;
	for (struct probe_site *site = sites.items; site < sites.items + sites.count; site++) {
		if (only_leaks) {
			site->bytes = site->leaked_bytes;
			site->blocks = site->leaked_blocks;
		}
		bytes += site->bytes;
		blocks += site->blocks;
		count += site->blocks != 0;
	}
	qsort(sites.items, sites.count, sizeof(*sites.items), compare_sites);
	put_amount(heap->out, bytes, blocks);
	fputs(only_leaks ? " can no longer be reached\n" : " of the program's own\n", heap->out);
	for (size_t i = 0; i < MIN(count, MOST_SITES); i++) {
		fputs("  ", heap->out);
		put_amount(heap->out, sites.items[i].bytes, sites.items[i].blocks);
		fputs(", allocated by\n", heap->out);
		TRY(put_stack(heap, &sites.items[i].stack));
	}
	if (count > MOST_SITES)
		fprintf(heap->out, "  and %zu more stacks\n", count - MOST_SITES);
	return NULL;
}

static struct err *explain_heap(struct heap *heap, const char *signal, const char **name_out)
{
	const struct probe_block *block = &heap->probe.faulty;
	switch (heap->probe.fault) {
	case PROBE_OVERWRITTEN:
		fputs("An earlier write, ", heap->out);
		*name_out = put_position(heap->out, block, heap->probe.fault_offset);
		fprintf(heap->out, "%s\n",
			heap->probe.fault_offset < 0 ? "; --memory=before stops at the write itself"
						     : "");
		return put_history(heap, block);
	case PROBE_FREED_TWICE:
		*name_out = FAULT_FREED_TWICE;
		fprintf(heap->out, "A block of %s bytes that is no longer allocated\n",
			text_count((int64_t)block->size_bytes).text);
		return put_history(heap, block);
	case PROBE_LEAKED:
		*name_out = FAULT_LEAK;
		return put_sites(heap, true);
	default:
		return strcmp(signal, "SIGSEGV") == 0 ? explain_access(heap, name_out) : NULL;
	}
}

static const char *explain_alarm(FILE *out, struct probe *probe)
{
	probe->error[sizeof(probe->error) - 1] = 0;
	switch (probe->alarm) {
	case PROBE_ABORT:
		fprintf(out, "The program ends the job with code %" PRId64, probe->code);
		return FAULT_ABORT;
	case PROBE_MPI_ERROR:
		for (char *rest = probe->error, *line; (line = strsep(&rest, "\n"));) {
			text_put(out, line);
			fputs(rest && *rest ? "\n  " : "", out);
		}
		return FAULT_MPI_ERROR;
	case PROBE_EARLY_EXIT:
		fputs("The launcher would now end the job", out);
		return FAULT_EARLY_EXIT;
	default:
		return NULL;
	}
}

struct err *faults_explain(struct target *target, struct arena *arena, struct debug_stop *stop)
{
	if (stop->kind != STOP_SIGNAL || !stop->name || stop->focus.is_set ||
	    !strstr("SIGSEGV SIGABRT SIGTRAP", stop->name))
		return NULL;
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	AUTO(heap_deinit)
	struct heap heap = { .places = { target, .arena = arena }, .out = draft.out };
	struct probe probe;
	const char *name = peek_probe(target, &probe) ? explain_alarm(draft.out, &probe) : NULL;
	if (!name && peek_heap_probe(target, &heap.probe))
		TRY(explain_heap(&heap, stop->name, &name));
	if (ftell(draft.out) > 0)
		TRY(draft_keep(&draft, arena, &stop->text));
	if (!name)
		return NULL;
	unsigned level = 0;
	stop->kind = STOP_FAULT;
	stop->name = name;
	TRY(select_own_frame(target, arena, &stop->frame, &level));
	if (strcmp(name, FAULT_LEAK) == 0)
		stop->frame = (struct debug_frame){ .function = "exit" };
	if (stop->frame.level || !stop->frame.line)
		stop->arguments.count = 0;
	return NULL;
}

struct err *faults_put_heap(FILE *out, struct target *target)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(heap_deinit) struct heap heap = { .places = { target, .arena = &arena }, .out = out };
	if (!peek_heap_probe(target, &heap.probe))
		return err_new(ERR_NOT_FOUND,
			       "the heap is watched only with --memory, and only in a "
			       "program that is linked dynamically");
	TRY(put_sites(&heap, false));
	fprintf(out, "Libraries hold %s more.\n",
		text_size((int64_t)heap.probe.library_bytes).text);
	if (heap.probe.guarded.dropped)
		fprintf(out,
			"%s blocks found no guard page; they are checked when they are freed.\n",
			text_count((int64_t)heap.probe.guarded.dropped).text);
	return NULL;
}
