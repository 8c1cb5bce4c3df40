/* The driver API, which this library exports as libcuda.so.1. Its errors have the runtime's
 * numbers. */
#pragma once

#include <cuda.h>

#include "emulate/cuda/work.h"

/* The runtime's last error is not the driver's to change. cuda.h has taken the name in C. */
#define DRIVER(name, result, ...) DRIVER_NAMED(driver_##name, #name, result, __VA_ARGS__)
#define DRIVER_NAMED(function, text, result, ...)                                                  \
	__attribute__((visibility("default"))) int function(__VA_ARGS__) __asm__(text);            \
	ENTRY(driver_entries, entry_##function, text, function, 0, 99);                            \
	int function(__VA_ARGS__)                                                                  \
	{                                                                                          \
		cudaError_t saved = last_error, error = (result);                                  \
		last_error = saved;                                                                \
		return error;                                                                      \
	}

/* Another name for a function of this file. */
#define DRIVER_ALSO(name, function)                                                                \
	extern __typeof__(driver_##function) driver_##name __asm__(#name)                          \
		__attribute__((alias(#function), visibility("default")));                          \
	ENTRY(driver_entries, entry_##name, #name, driver_##function, 0, 99);

/* One that is the runtime's function under another name. All its arguments are integers. */
typedef cudaError_t any_call(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e);
#define DRIVER_AS(name, function)                                                                  \
	extern any_call call_##name __asm__("emulated_" #function);                                \
	DRIVER_NAMED(driver_##name, #name, call_##name(a, b, c, d, e), uintptr_t a, uintptr_t b,   \
		     uintptr_t c, uintptr_t d, uintptr_t e)

/* A copy or fill, and its twin that takes a stream. `make` fills in `work`. */
#define DRIVER_TRANSFER(name, twin, make, ...)                                                     \
	DRIVER_NAMED(driver_##name, #name, ({                                                      \
			     LOCK();                                                               \
			     struct work work;                                                     \
			     stream_prepare_wait(NULL) ?: (make) ?: transfer_now(&work);           \
		     }),                                                                           \
		     __VA_ARGS__)                                                                  \
	DRIVER_NAMED(driver_##twin, #twin, ({                                                      \
			     LOCK();                                                               \
			     struct work work;                                                     \
			     emulator.sticky_error ?: (make) ?: work_submit(&work, stream);        \
		     }),                                                                           \
		     __VA_ARGS__, cudaStream_t stream)

/* The parameters that a launch's `extra` holds; empty if it holds none. */
struct bytes packed_parameters(void **extra);

cudaError_t work_of_driver_copy(const CUDA_MEMCPY3D *with, struct work *work);
cudaError_t work_of_driver_kernel(const CUDA_KERNEL_NODE_PARAMS *with, struct work *work);
