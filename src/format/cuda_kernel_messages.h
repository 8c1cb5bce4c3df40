/* What the CUDA agent tells the recorder about the inside of kernels. See cuda_messages.h. */
#pragma once

#include "format/cuda_messages.h"
#include "format/gpu_metrics.h"

/* CUDA_MESSAGE_CODE: this, then bytes. One thread sends all the pieces of a cubin, in order. */
struct cuda_code {
	uint64_t cubin; /* CUPTI's checksum */
	uint64_t size_bytes, file_offset;
};

/* CUDA_MESSAGE_COSTS: this, `count` of struct cuda_cost, and the symbol of their function. */
struct cuda_costs {
	uint64_t cubin, count;
};

struct cuda_cost {
	uint32_t offset;
	uint32_t metric; /* the key of a cuda_name */
	uint64_t value;
};

/* Keys of the names of metrics, clear of those of calls and kernels. */
enum { CUDA_KEY_STALLS = 1 << 16, CUDA_KEY_COUNTS = 1 << 17, CUDA_KEY_COUNTERS = 1 << 18 };

/* CUDA_MESSAGE_REPLAY: this, then any number of struct cuda_counter. */
struct cuda_replay {
	uint32_t correlation;
	uint16_t runs, is_counted;
};

struct cuda_counter {
	uint64_t metric; /* the key of a cuda_name */
	int64_t value;	 /* scaled by gpu_metric_scale() */
};

/* X(track, CUPTI's metric) */
#define CUDA_THROUGHPUTS(X)                                                                        \
	X(GPU_TRACK_ACTIVE, "sm__cycles_active" GPU_OF_PEAK)                                       \
	X(GPU_TRACK_ISSUE, "sm__inst_executed_realtime" GPU_OF_PEAK)                               \
	X(GPU_TRACK_TENSOR, "sm__pipe_tensor_cycles_active_realtime" GPU_OF_PEAK)                  \
	X(GPU_TRACK_DRAM_READ, "dram__read_throughput" GPU_OF_PEAK)                                \
	X(GPU_TRACK_DRAM_WRITE, "dram__write_throughput" GPU_OF_PEAK)

enum { CUDA_THROUGHPUT_COUNT = 5 };

/* CUDA_MESSAGE_THROUGHPUT: one of CUDA_THROUGHPUTS has changed. */
struct cuda_throughput {
	int64_t time_ns; /* on the host clock */
	uint32_t device; /* its ordinal */
	uint16_t metric, percent;
};

/* CUDA_MESSAGE_SAMPLING: sent when it starts, and when samples are lost. */
struct cuda_sampling {
	uint64_t period_cycles, dropped;
};
