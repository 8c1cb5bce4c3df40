/* The energy that the host's processors and memory use, from RAPL's meters in powercap. */
#pragma once

#include "record/run.h"

/* Names another tree than /sys/class/powercap, such as the host's mounted in a container. */
#define ENERGY_VARIABLE "WARPLINE_POWERCAP"

struct meter {
	char *path; /* of its reading */
	char name[48];
	int64_t last_uj, range_uj;
};

struct energy {
	struct run *run;
	VEC(struct meter) meters; /* none of which contains another */
	int64_t read_ns;
};

/* Writes a note if there are meters that may not be read. */
void energy_open(struct energy *energy, struct run *run);

/* Writes what was used since the last reading, on the tracks of `process`. */
void energy_read(struct energy *energy, struct process *process, int64_t now_ns);

void energy_close(struct energy *energy);
