/*
 * One GPU kernel as JSON: what `warpline kernel --json` prints. Keys are only ever added. What the
 * recording cannot tell is null, or an empty array. Shares run from 0 to 1.
 *
 *   name, symbol, file, line, gpu
 *   launches, replayed_launches, counted_launches
 *   timed_launches, total_ns, mean_ns, min_ns, max_ns: without replayed launches, if there are
 * others limit      {kind: "memory", "compute", "latency", "launch_size" or null, basis:
 * "counters", "samples", "launch" or null, text} launch     {grid: [x, y, z], block: [x, y, z],
 * registers, shared_bytes, local_bytes, shapes}: the shape that took most time, of `shapes`
 * different ones occupancy  {theoretical, achieved, blocks_per_multiprocessor, waves, bound_by:
 * "warps", "blocks", "registers" or "shared_memory"} throughput {compute, memory, dram, l2, l1,
 * l1_hits, l2_hits}: shares of the peak, and hit rates roofline   {precision, flops, dram_bytes,
 * flops_per_byte, flops_per_s, bytes_per_s, peak_flops_per_s, peak_bytes_per_s, roof_flops_per_s}:
 * of one launch; the kernel's point is (flops_per_byte, flops_per_s), under the roof of the two
 * peaks samples    the number of stall samples stalls     [{reason, text, samples, share}], most
 * first lines      [{file, line, function, samples, warp_instructions, share}]: the hottest ten mix
 * [{kind, instructions, executed}]: in the code, and run by warps counts     {gld_inst_8bit …
 * gst_inst_128bit, …}: those of analysis/gpu/counts.h, and the exact counts of
 * format/gpu_metrics.h, summed over the counted launches metrics    {Nsight Compute's name: the
 * mean of the replayed launches} findings   [{kind, title, advice, gain_ns, gain_share, basis,
 * function, file, line, address}], best first; gains are estimates, over all launches missing
 * [{subject, reason, remedy}]
 */
#pragma once

#include "analysis/gpu/profile.h"
#include "present/json.h"

/*
 * `name` is a kernel's name or symbol, or a part of just one kernel's name. It keeps to the model's
 * selection, and scans all spans. Fails with ERR_NOT_FOUND, naming the nearest kernels.
 */
MUST_USE struct err *kernel_json(struct model *model, const char *name, json_t **json_out);

/* The same, and its parts that `annotate` shows too. Each is NULL if memory ran out. */
json_t *kernel_json_of(const struct gpu_profile *profile);
json_t *kernel_json_stalls(const struct gpu_cost *cost);
json_t *kernel_json_gaps(const struct gpu_profile *profile);
