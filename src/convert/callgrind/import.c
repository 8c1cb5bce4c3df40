/* `warpline import` for Callgrind and Cachegrind files. */
#include "convert/import.h"

#include "base/io.h"
#include "base/mem.h"
#include "convert/callgrind/totals.h"
#include "format/keys.h"

static int64_t name_frame(void *writer, const struct callgrind *file,
			  const struct callgrind_cost *cost)
{
	return callgrind_named_frame(writer, file, cost);
}

static struct err *write_part(struct import *import, struct callgrind *file)
{
	struct writer *writer = import->writer;
	const struct callgrind_part *part = &file->part;
	const char *command = callgrind_text(file, part->command);
	AUTO(mem_release) char *program = mem_printf("%.*s", (int)strcspn(command, " "), command);
	if (!program)
		return err_no_memory();
	struct clock_row clock = { .name = writer_text(writer, "monotonic") };
	struct process_row process = { .pid = part->pid };
	process.clock = writer_intern(writer, TABLE_CLOCKS, &clock);
	struct track_row track = { .kind = TRACK_THREAD, .tid = MAX(part->thread, 1) };
	track.process = writer_intern(writer, TABLE_PROCESSES, &process);
	writer_fact(writer, track.process, FACT_NAME, io_base_name(program), 0);
	writer_fact(writer, track.process, FACT_COMMAND, command, 0);
	struct fact_row birth = { .process = track.process, .tid = track.tid };
	birth.key = writer_text(writer, FACT_BIRTH_NS);
	writer_add(writer, TABLE_FACTS, &birth);

	TRY(callgrind_write_facts(file, writer));
	struct callgrind_target target = { writer, writer_intern(writer, TABLE_TRACKS, &track),
					   name_frame, writer };
	import->events += (int64_t)part->costs.count;
	return callgrind_write_totals(file, &target);
}

static struct err *convert(struct import *import)
{
	struct writer *writer = import->writer;
	AUTO(callgrind_deinit) struct callgrind file = { .input = &import->input };
	bool is_cut = false, has_calls = false, is_simulated = false;
	writer_fact(writer, 0, FACT_START_NS, NULL, 0);
	writer_fact(writer, 0, FACT_END_NS, NULL, 0);
	for (bool has_part = true; has_part;) {
		TRY(callgrind_next(&file, &has_part));
		if (!has_part)
			continue;
		is_cut |= (file.is_valgrinds || callgrind_is_cachegrinds(&file)) &&
			  !file.part.has_totals;
		is_simulated |= strcmp(callgrind_text(&file, file.part.events[0]), "Ir") == 0;
		VEC_FOR(cost, &file.part.costs)
			has_calls |= cost->callee != 0;
		TRY(write_part(import, &file));
		writer_flush(writer);
		import_progress(import, IMPORT_READING, input_done_bytes(&import->input),
				import->input.size_bytes);
	}
	if (!import->events)
		return err_new(ERR_MALFORMED, "it is a Callgrind file without any costs");
	if (is_simulated)
		writer_fact(writer, 0, FACT_SIMULATOR,
			    file.creator ? callgrind_text(&file, file.creator) : "Valgrind", 0);
	if (is_cut || import->input.is_cut)
		import_loss(import, "ends of the file",
			    "it is cut short, or its costs do not add up to its totals", 1);
	if (import->input.is_cut)
		import_note(import, NOTE_NOT_MEASURED, IMPORT_THE_REST "costs",
			    "the file is cut short");
	if (has_calls)
		writer_note(writer, NOTE_METHOD, 0,
			    "Stacks are estimated beyond the nearest caller",
			    "the file holds calls, not stacks", NULL);
	return NULL;
}

const struct import_format import_callgrind = { IMPORT_CALLGRIND, callgrind_recognises, convert };
