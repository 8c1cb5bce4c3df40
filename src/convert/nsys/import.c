/* `warpline import` for the SQLite export of Nsight Systems. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/io.h"
#include "convert/nsys/database.h"
#include "format/keys.h"

static struct err *take_process(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	(void)context;
	struct track_key key = { 0 };
	TRY(nsys_task(nsys, nsys_number(row, 0), &key));
	const char *name = nsys_text(nsys, row, 1);
	name = key.thread ? name : io_base_name(name);
	return trace_text(&nsys->trace, name, strlen(name),
			  &nsys->trace.tasks.items[key.thread ? key.thread : key.process].name);
}

static struct err *take_device(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	enum { ID, CUDA_ID, NAME, MAJOR, MINOR, CLOCK_HZ, FIRST_NUMBER };
	static const char *const keys[] = {
		"memory_bytes",
		"memory_bytes_per_s",
		"multiprocessors",
		"l2_bytes",
		"multiprocessor_warps",
		"multiprocessor_blocks",
		"multiprocessor_registers",
		"multiprocessor_shared_bytes",
	};
	(void)context;
	struct writer *writer = nsys->trace.import->writer;
	uint64_t id = nsys_number(row, nsys_is_null(row, CUDA_ID) ? ID : CUDA_ID);
	if (id >= TRACE_MAX_DEVICES || !nsys->trace.uses_device[id])
		return NULL;
	char key[64], capability[48];
	char *end = key + snprintf(key, sizeof(key), FACT_GPU "%" PRIu64 ".", id);
	size_t room = key + sizeof(key) - end;
	snprintf(end, room, "name");
	writer_fact(writer, 0, key, nsys_text(nsys, row, NAME), 0);
	int major = (uint8_t)nsys_number(row, MAJOR), minor = (uint8_t)nsys_number(row, MINOR);
	snprintf(capability, sizeof(capability), "%d.%d", major, minor);
	snprintf(end, room, "compute_capability");
	if (major)
		writer_fact(writer, 0, key, capability, 10 * major + minor);
	snprintf(end, room, "clock_khz");
	if (nsys_number(row, CLOCK_HZ) > 0)
		writer_fact(writer, 0, key, NULL, nsys_number(row, CLOCK_HZ) / 1000);
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		snprintf(end, room, "%s", keys[i]);
		if (nsys_number(row, FIRST_NUMBER + (int)i) > 0)
			writer_fact(writer, 0, key, NULL, nsys_number(row, FIRST_NUMBER + (int)i));
	}
	return NULL;
}

/* The environment is there too, and may hold secrets. */
static struct err *take_setting(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	static const char *const facts[][2] = { { "Hostname", FACT_HOST },
						{ "CpuArchitecture", FACT_ARCH },
						{ "CpuDescription", FACT_CPU_MODEL },
						{ "SoftwareReleaseVersion", FACT_KERNEL } };
	(void)context;
	for (size_t i = 0; i < COUNT_OF(facts); i++)
		if (strcmp(nsys_text(nsys, row, 0), facts[i][0]) == 0)
			writer_fact(nsys->trace.import->writer, 0, facts[i][1],
				    nsys_text(nsys, row, 1), 0);
	return NULL;
}

static struct err *take_date(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	(void)context;
	int64_t date_ns = nsys_number(row, 0);
	if (date_ns > 0 && date_ns < TRACE_MAX_TIME_NS)
		writer_fact(nsys->trace.import->writer, 0, FACT_DATE_NS, NULL,
			    date_ns + nsys->trace.start_ns);
	return NULL;
}

static struct err *take_unread(struct nsys *nsys, sqlite3_stmt *row, void *context)
{
	(void)nsys, (void)row;
	*(bool *)context = true;
	return NULL;
}

static struct err *note_unread(struct nsys *nsys)
{
	static const char *const kinds[] = {
		"OPENMP_*",  "*OPENACC*", "OPENGL_*",	    "VULKAN_*",
		"DX1*",	     "UCP_*",	  "GPU_METRICS",    "NET_*",
		"CUDA_UM_*", "PYTHON_*",  "GENERIC_EVENTS", "CUDA_GPU_MEMORY_USAGE_EVENTS"
	};
	struct import *import = nsys->trace.import;
	const char *names = "";
	for (uint32_t id = 1; id <= pool_count(&nsys->tables) && strlen(names) < 200; id++) {
		const char *table = pool_get(&nsys->tables, id);
		bool is_plain = strlen(table) < 64 &&
				!table[strspn(table, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
		bool has_rows = false;
		for (size_t i = 0; is_plain && i < COUNT_OF(kinds); i++)
			if (fnmatch(kinds[i], table, 0) == 0)
				TRY(nsys_scan(nsys, table, "start", "LIMIT 1", take_unread,
					      &has_rows));
		if (has_rows && !(names = arena_printf(&import->arena, "%s%s%s", names,
						       *names ? ", " : "", table)))
			return err_no_memory();
	}
	if (*names)
		import_note(import, NOTE_NOT_MEASURED, "some kinds of event",
			    "import does not read %s", names);
	return NULL;
}

static struct err *convert(struct import *import)
{
	AUTO(nsys_close)
	struct nsys nsys = { .trace.import = import, .names.writer = import->writer };
	TRY(nsys_open(&nsys));
	TRY(nsys_scan(&nsys, "PROCESSES", "globalPid name", "", take_process, NULL));
	TRY(nsys_scan(&nsys, "ThreadNames", "globalTid nameId priority", "ORDER BY priority",
		      take_process, NULL));
	TRY(nsys_add_spans(&nsys));
	TRY(nsys_cover_samples(&nsys));
	if (!nsys.trace.events)
		return err_new(ERR_MALFORMED, "it is an export of Nsight Systems without CUDA "
					      "events, ranges or samples");
	TRY(nsys_scan(&nsys, "TARGET_INFO_GPU",
		      "id cuDevice name computeMajor computeMinor clockRate totalMemory "
		      "memoryBandwidth smCount l2CacheSize maxWarpsPerSm maxBlocksPerSm "
		      "maxRegistersPerSm maxShmemPerSm",
		      "", take_device, NULL));
	TRY(nsys_scan(&nsys, "TARGET_INFO_SYSTEM_ENV", "name value", "", take_setting, NULL));
	TRY(nsys_scan(&nsys, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs", "", take_date, NULL));
	TRY(trace_write(&nsys.trace));
	TRY(nsys_write_samples(&nsys));
	return note_unread(&nsys);
}

static bool recognises(struct cursor start)
{
	static const char magic[] = "SQLite format 3";
	const void *bytes = cursor_take(&start, sizeof(magic));
	return bytes && memcmp(bytes, magic, sizeof(magic)) == 0;
}

const struct import_format import_nsys = { "Nsight Systems", recognises, convert };
