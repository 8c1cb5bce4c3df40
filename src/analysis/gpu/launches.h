/* The launches of every kernel in the model's selection, from one scan. */
#pragma once

#include "model/model.h"

/* Launches that differ only in their time. A replayed one has the time that its counters give. */
struct launch_group {
	int64_t name, function, device, attributes;
	bool is_replayed;
	int64_t count, total_ns, min_ns, max_ns;
};

struct gpu_kernel {
	int64_t name;	  /* → STRINGS */
	int64_t function; /* 0 if only its name is known */
	const struct launch_group *groups;
	size_t group_count;
	int64_t total_ns;
};

struct gpu_launches {
	VEC(struct launch_group) groups;
	VEC(struct gpu_kernel) kernels; /* most time first */
};

bool gpu_has_replays(const struct model *model);
bool gpu_was_replayed(const struct model *model, int64_t attributes);

/* Replay disturbs a span's own duration, so this is the one that the counters measured. */
int64_t gpu_replayed_ns(const struct model *model, const struct span_row *span);

/* The time of any work on a device. `has_replays`, from gpu_has_replays(), spares a search. */
static inline int64_t gpu_work_ns(const struct model *model, bool has_replays,
				  const struct span_row *span)
{
	return has_replays && gpu_was_replayed(model, span->attributes)
		       ? gpu_replayed_ns(model, span)
		       : span->duration_ns;
}

/* `launches` starts zeroed, and needs gpu_launches_deinit() after a failure too. */
MUST_USE struct err *gpu_launches_sum(struct model *model, struct gpu_launches *launches);
void gpu_launches_deinit(struct gpu_launches *launches);

/*
 * The kernel with this name or symbol, else the only one whose name holds it. Of overloads, the
 * one that took most time. Fails with ERR_NOT_FOUND, naming the nearest.
 */
MUST_USE struct err *gpu_launches_find(const struct model *model,
				       const struct gpu_launches *launches, const char *name,
				       const struct gpu_kernel **kernel_out);
