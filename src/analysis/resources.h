/* What each process used besides CPU time, over the model's selection: I/O, memory and energy. */
#pragma once

#include "model/model.h"

struct transfer {
	int64_t bytes, calls;
	int64_t time_ns; /* inside the calls, blocked or not, summed over threads */
};

/* The ids of the totals that make a transfer: of reads, then of writes. */
struct transfer_metrics {
	int64_t bytes[2], calls[2], time_ns[2];
};

struct transfer_metrics transfer_metrics_of(const struct model *model);

/* Adds the row to what was read or written. False if it is neither. */
bool transfer_add(const struct transfer_metrics *metrics, const struct total_row *row,
		  struct transfer ways[2]);
void transfer_join(struct transfer *sum, const struct transfer *more);

/* Bytes a second, inside the calls. */
int64_t transfer_rate(const struct transfer *sum);

/* Whether the name is a path outside /dev. */
bool transfer_is_to_file(const char *name);

struct process_use {
	struct transfer read, written; /* through any descriptor */
	struct transfer file_read,
		file_written; /* the part of those that has a path outside /dev */
	int64_t peak_bytes;   /* resident; 0 if unknown */
	int64_t minor_faults, major_faults;
	int64_t energy_uj; /* of its whole host; set for one process of each host, else 0 */
};

struct resources {
	VEC(struct process_use) processes; /* by the model's id, so one for each program image */
	struct process_use all;	 /* sums; the peak is the most that was resident at once */
	bool has_io, has_energy; /* false if the recording did not measure them */
};

/* Call resources_deinit() even if it fails. */
MUST_USE struct err *resources_sum(struct model *model, struct resources *resources);
void resources_deinit(struct resources *resources);
