/*
 * What --gpu=sample, --gpu=metrics and --gpu=counters add to a recording. Names are only ever
 * added. Whatever could not be measured is absent, and a note with one of the GPU_SUBJECT_ subjects
 * says why.
 *
 * Code (sample and counters, also without permission for counters)
 *   A kernel's `function` is the row that its spans name; `address` is the offset from its start.
 *   Device functions that were not inlined follow the kernel's own code, as part of it; with
 *   -G or -rdc they are functions of their own.
 *   INSTRUCTIONS  Needs nvdisasm. `mnemonic` is the opcode with its modifiers, after the predicate
 *                 if there is one: "LDG.E.128", "@!P0 BRA". `operands` has no closing ';', and a
 *                 branch's target is an offset: "R4, desc[UR4][R2.64+0x10]", "0x1a0".
 *   FRAMES        {module, address, function, line} for each listed instruction and each address
 *                 with a cost. `line` is in the kernel's own body, or 0 without -lineinfo.
 *   LOCATIONS     For each such frame that has a line: the kernel, then what was inlined in it.
 *   SOURCE_LINES  As for CPU code, under the function's module.
 *
 * COSTS on those frames hold the GPU_COST_ metrics; values of 0 are left out. Stall samples add up
 * over all launches. Exact counts add up over the launches whose ATTRIBUTE_COUNTED is 1.
 *
 * A replayed launch has one kernel span, with ATTRIBUTE_REPLAYED. Its further attributes are the
 * GPU_COUNTERS and those of --metric, under Nsight Compute's names; see gpu_metric_scale(). The
 * span's duration is disturbed: leave it out of timing statistics, and prefer GPU_DURATION.
 */
#pragma once

#include <string.h>

#include "base/macros.h"

/* Facts about the run. */
#define FACT_GPU_MODE "gpu.mode" /* "trace", "sample", "metrics" or "counters" */
/* Instructions are then PTX, and addresses their positions. */
#define GPU_MODE_EMULATED "emulated"
#define FACT_GPU_SAMPLE_CYCLES "gpu.sample_cycles" /* between a multiprocessor's samples */

/* In every mode: FACT_GPU, the GPU's number, a dot, and one of these. */
#define GPU_FACT_NAME "name"
#define GPU_FACT_CAPABILITY "compute_capability" /* "9.0", and the number 90 */
#define GPU_FACT_MEMORY "memory_bytes"
#define GPU_FACT_BANDWIDTH "memory_bytes_per_s"
#define GPU_FACT_CLOCK "clock_khz"
#define GPU_FACT_MULTIPROCESSORS "multiprocessors"
#define GPU_FACT_WARPS "multiprocessor_warps"
#define GPU_FACT_BLOCKS "multiprocessor_blocks"
#define GPU_FACT_REGISTERS "multiprocessor_registers"
#define GPU_FACT_SHARED "multiprocessor_shared_bytes"

/* Subjects of notes. */
#define GPU_SUBJECT_STALLS "stall reasons in GPU kernels"
#define GPU_SUBJECT_THROUGHPUT "GPU throughput over time"
#define GPU_SUBJECT_COUNTERS "GPU hardware counters"
#define GPU_SUBJECT_COUNTS "counts of GPU instructions"
#define GPU_SUBJECT_SASS "GPU instructions"
#define GPU_SUBJECT_SENSORS "GPU memory in use, clocks and power"

#define GPU_DENIED_REASON "the driver lets only administrators use the GPU's counters"
#define GPU_DENIED_REMEDY                                                                          \
	"ask for the nvidia module's option NVreg_RestrictProfilingToAdminUsers=0, or run with "   \
	"CAP_SYS_ADMIN"

/* Attributes of a kernel's span. */
#define ATTRIBUTE_REPLAYED "replayed" /* the number of extra runs; at least 1 */
#define ATTRIBUTE_COUNTED "counted"   /* 1 if the exact counts in COSTS include this launch */

/*
 * Warps that were sampled at an instruction, waiting to issue it: this prefix and a reason. On an
 * H100: selected (it issued), not_selected, long_scoreboard, short_scoreboard, wait, barrier,
 * membar, branch_resolving, no_instructions, imc_miss, dispatch_stall, drain, gmma, sleeping,
 * lg_throttle, math_pipe_throttle, mio_throttle, tex_throttle and misc.
 */
#define GPU_COST_STALL "stall."
/* Exact counts. A generic LD or ST shows by these which space it used. */
#define GPU_COST_WARPS "warp_instructions"
#define GPU_COST_THREADS "thread_instructions"		  /* active, whatever their predicate */
#define GPU_COST_THREADS_ON "thread_instructions_pred_on" /* those that really ran it */
#define GPU_COST_SECTORS "global_sectors"		  /* of 32 bytes */
#define GPU_COST_IDEAL_SECTORS "global_sectors_ideal"
#define GPU_COST_LOCAL_SECTORS "local_sectors"
#define GPU_COST_WAVEFRONTS "shared_wavefronts"
#define GPU_COST_IDEAL_WAVEFRONTS "shared_wavefronts_ideal"
#define GPU_COST_DIVERGENT "divergent_branches"
/* Only the emulator counts these: atomics on the address that the one before them used. */
#define GPU_COST_REPEATS "repeated_atomics"

#define GPU_OF_PEAK ".avg.pct_of_peak_sustained_elapsed"
/* Threads that ran "ffma", "dadd", "hmul" and so on. A fused multiply-add is two FLOPs. */
#define GPU_OPERATIONS(opcode) "smsp__sass_thread_inst_executed_op_" opcode "_pred_on.sum"
/* FLOPs of the tensor cores, by the type of their inputs. */
#define GPU_TENSOR_OPERATIONS(type) "sm__ops_path_tensor_src_" type ".sum"
/* The tensor pipe at real work: the compiler also sends plain moves through it. */
#define GPU_MATRIX_PIPE "sm__pipe_tensor_type_hmma_hgmma_qgmma_imma_igmma_bmma_bgmma_cycles_active"

/* The counters of each replayed launch, as far as its GPU has them: X(GPU_ constant, name). */
#define GPU_COUNTERS(X)                                                                            \
	X(GPU_DURATION, "gpu__time_duration.sum") /* ns */                                         \
	X(GPU_CLOCK_HZ, "sm__cycles_elapsed.avg.per_second")                                       \
	X(GPU_COMPUTE, "sm__throughput" GPU_OF_PEAK)                                               \
	X(GPU_MEMORY, "gpu__compute_memory_throughput" GPU_OF_PEAK)                                \
	X(GPU_DRAM, "gpu__dram_throughput" GPU_OF_PEAK)                                            \
	X(GPU_L1, "l1tex__throughput" GPU_OF_PEAK)                                                 \
	X(GPU_L2, "lts__throughput" GPU_OF_PEAK)                                                   \
	X(GPU_FP64_PIPE, "sm__pipe_fp64_cycles_active" GPU_OF_PEAK)                                \
	X(GPU_TENSOR_PIPE, "sm__pipe_tensor_cycles_active" GPU_OF_PEAK)                            \
	X(GPU_DRAM_READ, "dram__bytes_read.sum")                                                   \
	X(GPU_DRAM_WRITTEN, "dram__bytes_write.sum")                                               \
	X(GPU_OCCUPANCY, "sm__warps_active.avg.pct_of_peak_sustained_active")                      \
	X(GPU_L1_HITS, "l1tex__t_sector_hit_rate.pct")                                             \
	X(GPU_L2_HITS, "lts__t_sector_hit_rate.pct")                                               \
	X(GPU_LOAD_SECTORS, "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum")                      \
	X(GPU_STORE_SECTORS, "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum")                     \
	X(GPU_BANK_CONFLICTS, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum")                \
	X(GPU_WARP_INSTRUCTIONS, "smsp__inst_executed.sum")                                        \
	X(GPU_THREAD_INSTRUCTIONS, "smsp__thread_inst_executed.sum")                               \
	X(GPU_LOCAL_LOADS, "smsp__sass_inst_executed_op_local_ld.sum")                             \
	X(GPU_LOCAL_STORES, "smsp__sass_inst_executed_op_local_st.sum")                            \
	/* How busy the atomic unit of the busiest slice of L2 was. */                             \
	X(GPU_ATOMIC_UNIT, "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed")  \
	X(GPU_HADD, GPU_OPERATIONS("hadd"))                                                        \
	X(GPU_HMUL, GPU_OPERATIONS("hmul"))                                                        \
	X(GPU_HFMA, GPU_OPERATIONS("hfma"))                                                        \
	X(GPU_FADD, GPU_OPERATIONS("fadd"))                                                        \
	X(GPU_FMUL, GPU_OPERATIONS("fmul"))                                                        \
	X(GPU_FFMA, GPU_OPERATIONS("ffma"))                                                        \
	X(GPU_DADD, GPU_OPERATIONS("dadd"))                                                        \
	X(GPU_DMUL, GPU_OPERATIONS("dmul"))                                                        \
	X(GPU_DFMA, GPU_OPERATIONS("dfma"))                                                        \
	/* Older GPUs lack these. */                                                               \
	X(GPU_MATRIX_CYCLES, GPU_MATRIX_PIPE ".sum")                                               \
	X(GPU_FP64_MATRIX_CYCLES, "sm__pipe_tensor_op_dmma_cycles_active.sum")                     \
	X(GPU_TENSOR_FP8, GPU_TENSOR_OPERATIONS("fp8"))                                            \
	X(GPU_TENSOR_FP16, GPU_TENSOR_OPERATIONS("fp16"))                                          \
	X(GPU_TENSOR_BF16, GPU_TENSOR_OPERATIONS("bf16_dst_fp32"))                                 \
	X(GPU_TENSOR_TF32, GPU_TENSOR_OPERATIONS("tf32_dst_fp32"))                                 \
	X(GPU_TENSOR_FP64, GPU_TENSOR_OPERATIONS("fp64"))

enum gpu_counter {
#define CONSTANT(constant, name) constant,
	GPU_COUNTERS(CONSTANT)
#undef CONSTANT
		GPU_COUNTER_COUNT
};

static inline const char *gpu_counter_name(enum gpu_counter counter)
{
#define NAME(constant, name) name,
	static const char *const names[] = { GPU_COUNTERS(NAME) };
#undef NAME
	return names[counter];
}

/* An attribute's number is the metric's value times this: counts are whole, the rest thousandths.
 */
static inline int64_t gpu_metric_scale(const char *name)
{
	const char *ending = strrchr(name, '.');
	bool is_count = ending && (!strcmp(ending, ".sum") || !strcmp(ending, ".min") ||
				   !strcmp(ending, ".max"));
	return is_count ? 1 : 1000;
}

/* Whether a source file is the toolkit's or the system's. nvcc names its own through its `bin`. */
static inline bool gpu_is_system_header(const char *path)
{
	return (strstr(path, "/include/") &&
		(strstr(path, "/bin/../") || strstr(path, "/lib/clang/"))) ||
	       strncmp(path, "/usr/include/", 13) == 0 || strncmp(path, "/usr/local/cuda", 15) == 0;
}

/* Names of TRACK_COUNTER tracks with a `device`, and their units. These are in every mode. */
#define GPU_TRACK_MEMORY "memory in use" /* "bytes", by all processes */
#define GPU_TRACK_CLOCK "SM clock"	 /* "MHz" */
#define GPU_TRACK_MEMORY_CLOCK "memory clock"
#define GPU_TRACK_POWER "power"		    /* "mW" */
#define GPU_TRACK_TEMPERATURE "temperature" /* "C" */
#define GPU_TRACK_THROTTLING "throttling"   /* "reasons": enum gpu_throttle */
/* With --gpu=metrics, in "%" of the peak. */
#define GPU_TRACK_ACTIVE "SMs active"
#define GPU_TRACK_ISSUE "SM throughput"
#define GPU_TRACK_TENSOR "tensor core throughput"
#define GPU_TRACK_DRAM_READ "memory read throughput"
#define GPU_TRACK_DRAM_WRITE "memory write throughput"

/* NVML's bits for a clock that is held down while there is work. */
enum gpu_throttle {
	GPU_THROTTLE_POWER_CAP = 0x4,
	GPU_THROTTLE_HARDWARE = 0x8,
	GPU_THROTTLE_HEAT = 0x20,
	GPU_THROTTLE_HARDWARE_HEAT = 0x40,
	GPU_THROTTLE_POWER_BRAKE = 0x80,
	GPU_THROTTLE_ANY = 0xec,
};
