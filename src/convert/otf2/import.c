/* `warpline import` for OTF2, the format of Score-P and EZTrace. */
#include <fnmatch.h>
#include <inttypes.h>

#include "base/clock.h"
#include "convert/otf2/location.h"
#include "convert/trace.h"
#include "format/keys.h"
#include "format/mpi_keys.h"

struct reading {
	struct archive archive;
	struct items items;
	struct named names;
	struct item item;
	int64_t faults;
	const char *first_fault;
};

static void reading_deinit(struct reading *reading)
{
	items_close(&reading->items);
	named_deinit(&reading->names);
	archive_deinit(&reading->archive);
}

static struct err *advance(struct reading *reading)
{
	return items_next(&reading->items, &reading->item);
}

static struct err *read_location(struct reading *reading)
{
	struct archive *archive = &reading->archive;
	uint64_t id = reading->item.id;
	const struct item *definition = archive_find(archive, ITEM_LOCATION, id);
	AUTO(location_deinit)
	struct location location = { archive, &reading->names,
				     .process = definition ? archive_find(archive, ITEM_PROCESS,
									  definition->values[1])
							   : NULL };
	if (!location.process)
		return err_new(ERR_MALFORMED, "location %" PRIu64 " belongs to no process", id);
	for (;;) {
		TRY(advance(reading));
		if (reading->item.kind == ITEM_CLOSE)
			break;
		if (reading->item.kind != ITEM_FAULT)
			TRY(location_take(&location, &reading->item));
		else if (!reading->faults++ &&
			 !(reading->first_fault = arena_printf(
				   &archive->arena, "location %" PRIu64 ": %s", id,
				   reading->items.extra.count ? (char *)reading->items.extra.items
							      : "its file is cut short")))
			return err_no_memory();
	}
	archive->unread += (int64_t)reading->item.values[0];
	return location_finish(&location, archive_text(archive, definition->values[0]));
}

/*
 * EZTrace counts from each process's own start. No rank can leave a barrier before the last has
 * come, so one that seems to is moved later.
 */
static int64_t latest_arrival_ns(const struct archive *archive)
{
	int64_t arrival_ns = 0;
	VEC_FOR(process, &archive->processes)
		if ((*process)->has_meeting)
			arrival_ns = MAX(arrival_ns, (*process)->arrival_ns);
	return arrival_ns;
}

static void write_process(const struct archive *archive, const struct otf2_process *process,
			  int64_t shift_ns, bool has_setup)
{
	struct writer *writer = archive->import->writer;
	int64_t row = archive_process_row(archive, process);
	writer_add(writer, TABLE_CLOCK_SYNCS,
		   &(struct clock_sync_row){ archive_clock_row(archive, process, true), 0,
					     archive_clock_row(archive, process, false), shift_ns,
					     0 });
	writer_fact(writer, row, FACT_NAME, archive_text(archive, process->item.values[0]), 0);
	writer_fact(writer, row, FACT_EXIT_NS, NULL, process->end_ns + shift_ns);
	if (process->rank == NO_MPI_RANK || !archive->ranks)
		return;
	writer_fact(writer, row, FACT_MPI_RANK, NULL, process->rank);
	writer_fact(writer, row, FACT_MPI_SIZE, NULL, (int64_t)archive->ranks->count);
	writer_fact(writer, row, FACT_MPI_INIT_NS, NULL,
		    (process->has_init ? process->init_ns : process->start_ns) + shift_ns);
	/* A tracer that leaves out MPI_Init leaves out MPI_Finalize too. */
	if (process->has_finalize || !has_setup)
		writer_fact(writer, row, FACT_MPI_FINALIZE_NS, NULL,
			    (process->has_finalize ? process->finalize_ns : process->end_ns) +
				    shift_ns);
}

static void write_run(const struct archive *archive)
{
	struct import *import = archive->import;
	int64_t end_ns = 0, most_ns = 0, arrival_ns = latest_arrival_ns(archive);
	bool has_setup = false;
	VEC_FOR(process, &archive->processes)
		has_setup |= (*process)->has_init;
	VEC_FOR(item, &archive->processes) {
		const struct otf2_process *process = *item;
		if (!process->has_events)
			continue;
		int64_t shift_ns =
			process->has_meeting ? MAX(arrival_ns - process->departure_ns, 0) : 0;
		write_process(archive, process, shift_ns, has_setup);
		end_ns = MAX(end_ns, process->end_ns + shift_ns);
		most_ns = MAX(most_ns, shift_ns);
	}
	writer_fact(import->writer, 0, FACT_START_NS, NULL, archive->start_ns);
	writer_fact(import->writer, 0, FACT_END_NS, NULL, end_ns);
	if (archive->date_ns && archive->date_ns < TRACE_MAX_TIME_NS)
		writer_fact(import->writer, 0, FACT_DATE_NS, NULL, (int64_t)archive->date_ns);
	if (archive->has_mpi)
		writer_fact(import->writer, 0, FACT_MPI_MODE, "trace", 0);
	if (most_ns)
		import_note(import, NOTE_METHOD, "ranks' clocks",
			    "they disagree, so ranks were moved by up to %.3g ms to meet at their "
			    "first "
			    "barrier or reduction",
			    (double)most_ns / NS_PER_MS);
}

static void write_gaps(const struct reading *reading)
{
	const struct archive *archive = &reading->archive;
	struct import *import = archive->import;
	const struct {
		const char *what, *reason;
		int64_t count;
	} losses[] = {
		{ archive->has_mpi ? "ends of threads' MPI and other events"
				   : "ends of threads' events",
		  reading->first_fault, reading->faults },
		{ "events", "their times go backwards", archive->disordered },
		{ "ends of regions", "the trace lacks their begins", archive->unpaired },
		{ "MPI operations", "the trace lacks their end, call or communicator",
		  archive->unplaced },
	};
	for (size_t i = 0; i < COUNT_OF(losses); i++)
		if (losses[i].count)
			import_loss(import, losses[i].what, losses[i].reason, losses[i].count);
	if (archive->unended)
		import_note(import, NOTE_NOT_MEASURED, "the ends of some regions",
			    "the trace lacks %" PRId64, archive->unended);
	if (archive->unread)
		import_note(import, NOTE_NOT_MEASURED, "events of other kinds",
			    "import reads regions and MPI messages, and not the other %" PRId64
			    ", such as metrics, I/O and one-sided accesses",
			    archive->unread);
	writer_note(import->writer, NOTE_NOT_MEASURED, 0, "CPU time",
		    "an OTF2 trace has no samples", "record the program with `warpline COMMAND`");
}

static struct err *convert(struct import *import)
{
	if (!import->path || fnmatch("*.otf2", import->path, 0) != 0)
		return err_new(ERR_UNSUPPORTED, "it is the anchor of an OTF2 archive; name that "
						"*.otf2 file where it lies, beside the rest");
	AUTO(reading_deinit)
	struct reading reading = { .archive.import = import, .names.writer = import->writer };
	TRY(items_open(&reading.items, import->path));
	for (;;) {
		TRY(advance(&reading));
		if (reading.item.kind == ITEM_FAULT)
			return err_new(ERR_MALFORMED, "its definitions cannot be read (%s)",
				       reading.items.extra.count ? (char *)reading.items.extra.items
								 : "they are cut short");
		if (reading.item.kind < ITEM_CLOCK || reading.item.kind > ITEM_COMM)
			break;
		TRY(archive_define(&reading.archive, &reading.item, &reading.items.extra));
	}
	TRY(archive_settle(&reading.archive));
	while (reading.item.kind == ITEM_OPEN && !sink_failed(import->sink)) {
		TRY(read_location(&reading));
		TRY(advance(&reading));
	}
	if (!import->events && !sink_failed(import->sink))
		return err_new(ERR_MALFORMED, "it is an OTF2 archive without any regions%s%s",
			       reading.faults ? ": " : "",
			       reading.faults ? reading.first_fault : "");
	write_run(&reading.archive);
	write_gaps(&reading);
	return NULL;
}

/* A chunk's mark and a byte order come first. */
static bool recognises(struct cursor start)
{
	const uint8_t *bytes = cursor_take(&start, 2 + sizeof("OTF2"));
	return bytes && memcmp(bytes + 2, "OTF2", sizeof("OTF2")) == 0;
}

const struct import_format import_otf2 = { "OTF2", recognises, convert };
