#include "record/emulated/journal.h"

#include "base/mem.h"
#include "symbols/demangle.h"

static struct err *take_begin(struct journal_reader *reader, struct emulated_process *process,
			      struct cursor *payload)
{
	int pid = (int)cursor_u32(payload);
	reader->result->processes++;
	if (reader->writer)
		rows_begin_process(reader, process, pid, cursor_text(payload));
	return NULL;
}

static struct err *take_stack(struct journal_reader *reader, struct emulated_process *process,
			      struct cursor *payload)
{
	struct host_stack *stack = arena_alloc(&reader->arena, 1, sizeof(*stack));
	struct journal_stack head;
	cursor_read(payload, sizeof(head), &head);
	if (!stack)
		return err_no_memory();
	stack->frames = *payload;
	return map_put_pointer(&process->stacks, head.number, stack);
}

/* NULL for "", and after running out of memory. */
static const char *kept(struct journal_reader *reader, const char *text, bool is_symbol)
{
	AUTO(mem_release) char *plain = is_symbol ? demangle(text) : NULL;
	return *text ? arena_strdup(&reader->result->defects.arena, plain ? plain : text) : NULL;
}

static struct err *host_place(struct journal_reader *reader, const struct emulated_process *process,
			      uint32_t number, struct defect_place *place_out)
{
	struct host_stack *stack = map_get_pointer(&process->stacks, number);
	if (!stack)
		return NULL;
	TRY(host_stack_resolve(&reader->files, stack));
	const struct host_frame *frame = host_stack_own_frame(stack);
	if (frame)
		*place_out = (struct defect_place){ kept(reader, frame->function, false),
						    kept(reader, frame->file, false), frame->line };
	return NULL;
}

static struct err *take_defect(struct journal_reader *reader, struct emulated_process *process,
			       struct cursor *payload)
{
	struct journal_defect head;
	const char *texts[JOURNAL_TEXT_COUNT];
	cursor_read(payload, sizeof(head), &head);
	for (size_t i = 0; i < JOURNAL_TEXT_COUNT; i++)
		texts[i] = cursor_text(payload);
	struct defect defect = { .kind = kept(reader, texts[JOURNAL_KIND], false),
				 .detail = kept(reader, texts[JOURNAL_DETAIL], false),
				 .kernel = kept(reader, texts[JOURNAL_KERNEL_SYMBOL], true),
				 .count = head.count,
				 .space = kept(reader, texts[JOURNAL_SPACE], false),
				 .address = head.address,
				 .access_bytes = head.access_bytes,
				 .region = kept(reader, texts[JOURNAL_REGION], false),
				 .region_name = kept(reader, texts[JOURNAL_REGION_SYMBOL], true),
				 .region_start = head.region_start,
				 .region_bytes = head.region_bytes };
	if (payload->failed || !defect.kind)
		return payload->failed || !*texts[JOURNAL_KIND] ? NULL : err_no_memory();
	for (size_t i = 0; i < COUNT_OF(defect.actors); i++) {
		const char **own = texts + i * JOURNAL_ACTOR_TEXTS;
		const struct journal_actor *from = &head.actors[i];
		struct defect_actor *actor = &defect.actors[i];
		*actor = (struct defect_actor){ kept(reader, own[JOURNAL_VERB], false),
						{ kept(reader, own[JOURNAL_FUNCTION_SYMBOL], true),
						  kept(reader, own[JOURNAL_FILE], false),
						  from->line },
						from->ptx_line,
						.is_on_host = from->stack,
						.has_ids = !from->stack };
		memcpy(actor->block, from->block, sizeof(actor->block));
		memcpy(actor->thread, from->thread, sizeof(actor->thread));
		TRY(host_place(reader, process, from->stack, &actor->place));
	}
	TRY(host_place(reader, process, head.allocated_stack, &defect.allocated));
	TRY(host_place(reader, process, head.freed_stack, &defect.freed));
	TRY(vec_push(&reader->result->defects.found, defect));
	return map_put(&process->defects, head.number, reader->result->defects.found.count);
}

static struct err *take_repeats(struct journal_reader *reader, struct emulated_process *process,
				struct cursor *payload)
{
	struct journal_repeats repeats;
	cursor_read(payload, sizeof(repeats), &repeats);
	uint64_t position = map_get(&process->defects, repeats.defect);
	if (position)
		reader->result->defects.found.items[position - 1].count = repeats.count;
	return NULL;
}

static struct err *take_message(struct journal_reader *reader, const struct journal_head *head,
				struct cursor *payload)
{
	static const struct {
		journal_taker *take;
		bool writes_rows;
	} takers[] = {
		[JOURNAL_BEGIN] = { take_begin, false },
		[JOURNAL_STACK] = { take_stack, false },
		[JOURNAL_KERNEL] = { rows_take_kernel, true },
		[JOURNAL_LAUNCH] = { rows_take_launch, true },
		[JOURNAL_TRANSFER] = { rows_take_transfer, true },
		[JOURNAL_COUNTS] = { rows_take_counts, true },
		[JOURNAL_DEFECT] = { take_defect, false },
		[JOURNAL_REPEATS] = { take_repeats, false },
	};
	struct emulated_process *process = map_get_pointer(&reader->processes, head->process);
	if (!process) {
		if (!(process = arena_alloc(&reader->arena, 1, sizeof(*process))))
			return err_no_memory();
		TRY(map_put_pointer(&reader->processes, head->process, process));
	}
	process->has_ended |= head->type == JOURNAL_END;
	reader->result->launches += head->type == JOURNAL_LAUNCH;
	if (head->type < COUNT_OF(takers) && takers[head->type].take &&
	    (reader->writer || !takers[head->type].writes_rows))
		TRY(takers[head->type].take(reader, process, payload));
	return payload->failed ? err_new(ERR_MALFORMED, "the emulator's journal is damaged or cut "
							"short, as by a full disk")
			       : NULL;
}

static void reader_deinit(struct journal_reader *reader)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&reader->processes, &position));) {
		struct emulated_process *process = (struct emulated_process *)entry->value;
		map_deinit(&process->stacks);
		map_deinit(&process->kernels);
		map_deinit(&process->defects);
	}
	map_deinit(&reader->processes);
	host_files_deinit(&reader->files);
	sources_deinit(&reader->sources);
	arena_deinit(&reader->arena);
}

struct err *journal_read(struct cursor journal, struct writer *writer, bool without_source,
			 struct emulated_result *result)
{
	AUTO(reader_deinit)
	struct journal_reader reader = {
		writer, result, .image = { .kind = MODULE_GPU, .path = "[GPU]", .root = "" },
		.sources.is_off = without_source
	};
	while (cursor_left(&journal)) {
		struct journal_head head;
		cursor_read(&journal, sizeof(head), &head);
		struct cursor payload = cursor_slice(&journal, head.size_bytes);
		TRY(take_message(&reader, &head, &payload));
	}
	if (!writer)
		return NULL;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&reader.processes, &position));) {
		const struct emulated_process *process = (struct emulated_process *)entry->value;
		if (!process->has_ended)
			writer_note(writer, NOTE_NOT_MEASURED, process->row,
				    "the last launches of a process",
				    "it ended without `exit`, or was still running", NULL);
	}
	rows_describe_gpu(writer);
	return sources_write(&reader.sources, writer);
}
