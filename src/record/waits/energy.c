#include "record/waits/energy.h"

#include <glob.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "format/wait_keys.h"

static bool read_line(const char *folder, const char *name, size_t size_bytes, char *line_out)
{
	AUTO(mem_release) char *path = mem_printf("%s/%s", folder, name);
	return path && io_first_line(path, size_bytes, line_out);
}

static bool read_number(const char *path, int64_t *number_out)
{
	char line[32], *end = line;
	int64_t number =
		path && io_first_line(path, sizeof(line), line) ? strtoll(line, &end, 10) : 0;
	if (end == line || number < 0)
		return false;
	*number_out = number;
	return true;
}

/* Cores and graphics are parts of their package, and "psys" holds everything. Memory is apart. */
static bool add_meter(struct energy *energy, const char *folder)
{
	char name[24], range[32] = "";
	if (!read_line(folder, "name", sizeof(name), name) ||
	    (!str_starts(name, "package") && strcmp(name, "dram") != 0))
		return true;
	read_line(folder, "max_energy_range_uj", sizeof(range), range);
	struct meter meter = { mem_printf("%s/energy_uj", folder),
			       .range_uj = strtoll(range, NULL, 10) };
	if (strcmp(name, "dram") == 0)
		snprintf(meter.name, sizeof(meter.name), "dram-%ld",
			 strtol(strchr(io_base_name(folder), ':') + 1, NULL, 16));
	else
		snprintf(meter.name, sizeof(meter.name), "%s", name);
	bool is_readable = read_number(meter.path, &meter.last_uj);
	if (!is_readable || !run_check(energy->run, vec_push(&energy->meters, meter)))
		mem_free(meter.path);
	return is_readable;
}

void energy_open(struct energy *energy, struct run *run)
{
	*energy = (struct energy){ .run = run, .read_ns = run_now_ns(run) };
	const char *root = getenv(ENERGY_VARIABLE);
	AUTO(mem_release)
	char *pattern = mem_printf("%s/intel-rapl:*", root && *root ? root : "/sys/class/powercap");
	glob_t zones;
	if (!pattern || glob(pattern, 0, NULL, &zones) != 0)
		return;
	bool has_all = true;
	for (size_t i = 0; i < zones.gl_pathc; i++)
		has_all &= add_meter(energy, zones.gl_pathv[i]);
	globfree(&zones);
	if (has_all)
		return;
	energy_close(energy);
	writer_note(run->writer, NOTE_NOT_MEASURED, 0, "Energy", "RAPL's meters cannot be read",
		    "root can allow it: chmod a+r /sys/class/powercap/intel-rapl:*/energy_uj");
}

void energy_read(struct energy *energy, struct process *process, int64_t now_ns)
{
	struct run *run = energy->run;
	if (!energy->meters.count || !process)
		return;
	struct total_row row = { now_ns,
				 run_track(run, process, (struct track_row){ .kind = TRACK_WAITS }),
				 .metric = writer_text(run->writer, TOTAL_ENERGY_UJ) };
	int64_t all_uj = 0;
	VEC_FOR(meter, &energy->meters) {
		int64_t reading_uj;
		if (!read_number(meter->path, &reading_uj))
			continue;
		row.value = reading_uj - meter->last_uj;
		if (row.value < 0) /* it has wrapped round */
			row.value = MAX(row.value + meter->range_uj, 0);
		row.subject = writer_text(run->writer, meter->name);
		writer_add(run->writer, TABLE_TOTALS, &row);
		meter->last_uj = reading_uj;
		all_uj += row.value;
	}
	/* The meters advance once a millisecond, too coarsely for the power over a short time. */
	int64_t passed_ns = now_ns - energy->read_ns;
	if (passed_ns >= 20 * NS_PER_MS) {
		struct track_row track = { .kind = TRACK_COUNTER,
					   .name = writer_text(run->writer, COUNTER_CPU_POWER) };
		track.unit = writer_text(run->writer, "mW");
		writer_add(run->writer, TABLE_COUNTERS,
			   &(struct counter_row){ MAX(energy->read_ns, process->start_ns),
						  run_track(run, process, track),
						  all_uj * 1000 / (passed_ns / NS_PER_US) });
	}
	energy->read_ns = now_ns;
}

void energy_close(struct energy *energy)
{
	VEC_FOR(meter, &energy->meters)
		mem_free(meter->path);
	vec_deinit(&energy->meters);
}
