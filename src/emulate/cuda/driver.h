/* The driver API, which this library exports as libcuda.so.1. Its errors have the runtime's
 * numbers. */
#pragma once

#include "emulate/cuda/work.h"

/* The runtime's last error is not the driver's to change. */
#define DRIVER(name, result, ...)                                                                  \
	__attribute__((visibility("default"))) int name(__VA_ARGS__);                              \
	ENTRY(driver_entries, entry_##name, #name, name, 0, 99);                                   \
	int name(__VA_ARGS__)                                                                      \
	{                                                                                          \
		cudaError_t saved = last_error, error = (result);                                  \
		last_error = saved;                                                                \
		return error;                                                                      \
	}

/* Another name for a function of this file. */
#define DRIVER_ALSO(name, function)                                                                \
	extern __typeof__(function) name __attribute__((alias(#function), visibility("default"))); \
	ENTRY(driver_entries, entry_##name, #name, function, 0, 99);

/* One that is the runtime's function under another name. All its arguments are integers. */
typedef cudaError_t any_call(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e);
#define DRIVER_AS(name, function)                                                                  \
	extern any_call call_##name __asm__("emulated_" #function);                                \
	DRIVER(name, call_##name(a, b, c, d, e), uintptr_t a, uintptr_t b, uintptr_t c,            \
	       uintptr_t d, uintptr_t e)
