/* Devices, contexts, modules and launches. There is one context, which is always current. */
#include "emulate/cuda/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/mem.h"
#include "emulate/ptx/fatbin.h"

extern const struct entry __start_driver_entries[], __stop_driver_entries[];

cudaError_t emulated_cudaDeviceReset(void);
cudaError_t emulated_cudaFuncGetAttributes(struct cudaFuncAttributes *attributes,
					   const void *function);

static unsigned context_users;

static cudaError_t give(void *out, const void *value, size_t size_bytes)
{
	NEED_VALID(out);
	memcpy(out, value, size_bytes);
	return cudaSuccess;
}
#define GIVE(out, type, value) give(out, &(type){ value }, sizeof(type))

static cudaError_t on_device(int device, cudaError_t error)
{
	return device ? cudaErrorInvalidDevice : error;
}

static cudaError_t give_text(const char **out, int error, bool wants_name)
{
	NEED_VALID(out && (*out = error_text(error, true, wants_name)));
	return cudaSuccess;
}

static cudaError_t initialize(unsigned flags)
{
	LOCK();
	return flags ? cudaErrorInvalidValue : cudaSuccess;
}

DRIVER(cuInit, initialize(flags), unsigned flags)
DRIVER(cuGetErrorName, give_text(out, code, true), int code, const char **out)
DRIVER(cuGetErrorString, give_text(out, code, false), int code, const char **out)
DRIVER(cuDeviceGet, on_device(device, GIVE(out, int, 0)), int *out, int device)
DRIVER(cuDeviceGetName,
       on_device(device, out &&size > 0 && snprintf(out, size, EMULATED_GPU_NAME)
				 ? cudaSuccess
				 : cudaErrorInvalidValue),
       char *out, int size, int device)
DRIVER(cuDeviceGetUuid_v2, on_device(device, GIVE(out, cudaUUID_t, "emulated")), void *out,
       int device)
DRIVER_ALSO(cuDeviceGetUuid, cuDeviceGetUuid_v2)
DRIVER(cuDeviceTotalMem_v2, on_device(device, GIVE(out, size_t, EMULATED_MEMORY_BYTES)),
       size_t *out, int device)
DRIVER(cuDeviceComputeCapability,
       on_device(device, GIVE(major, int, EMULATED_ARCHITECTURE / 10)
				 ?: GIVE(minor, int, EMULATED_ARCHITECTURE % 10)),
       int *major, int *minor, int device)
DRIVER_AS(cuDriverGetVersion, cudaDriverGetVersion)
DRIVER_AS(cuDeviceGetCount, cudaGetDeviceCount)
DRIVER_AS(cuDeviceGetAttribute, cudaDeviceGetAttribute)
DRIVER_AS(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId)
DRIVER_AS(cuDeviceCanAccessPeer, cudaGetDevice)

static cudaError_t open_context(void *out, int device)
{
	LOCK();
	PASS(on_device(device, GIVE(out, void *, &emulator)));
	context_users++;
	return cudaSuccess;
}

/* A context that the program made takes its memory with it. The runtime may use the primary one. */
static cudaError_t close_context(bool frees)
{
	LOCK();
	NEED(context_users, cudaErrorDeviceUninitialized);
	return --context_users || !frees ? cudaSuccess : emulated_cudaDeviceReset();
}

DRIVER(cuDevicePrimaryCtxRetain, open_context(out, device), void *out, int device)
DRIVER(cuDevicePrimaryCtxRelease_v2, on_device(device, close_context(false)), int device)
DRIVER_ALSO(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2)
DRIVER(cuDevicePrimaryCtxGetState,
       on_device(device, GIVE(flags, unsigned, 0) ?: GIVE(is_active, int, 1)), int device,
       unsigned *flags, int *is_active)
DRIVER(cuCtxCreate_v2, open_context(out, device), void *out, unsigned flags IGNORED, int device)
DRIVER(cuCtxCreate_v3, open_context(out, device), void *out, void *with IGNORED, int count IGNORED,
       unsigned flags IGNORED, int device)
DRIVER(cuCtxCreate_v4, open_context(out, device), void *out, void *with IGNORED,
       unsigned flags IGNORED, int device)
DRIVER(cuCtxDestroy_v2, close_context(true), void)
DRIVER(cuCtxGetCurrent, GIVE(out, void *, &emulator), void *out)
DRIVER(cuCtxPopCurrent_v2, out ? GIVE(out, void *, &emulator) : cudaSuccess, void *out)
DRIVER(cuCtxSetCurrent,
       !context || context == &emulator ? cudaSuccess : cudaErrorDeviceUninitialized, void *context)
DRIVER_ALSO(cuCtxPushCurrent_v2, cuCtxSetCurrent)
DRIVER(cuCtxGetApiVersion, GIVE(out, unsigned, 3020), void *context IGNORED, unsigned *out)
DRIVER_AS(cuDevicePrimaryCtxReset_v2, cudaDeviceReset)
DRIVER_AS(cuDevicePrimaryCtxSetFlags_v2, cudaSetDevice)
DRIVER_AS(cuCtxGetDevice, cudaGetDevice)
DRIVER_ALSO(cuCtxGetDevice_v2, cuCtxGetDevice)
DRIVER_AS(cuCtxGetFlags, cudaGetDeviceFlags)
DRIVER_AS(cuCtxSynchronize, cudaDeviceSynchronize)
DRIVER_ALSO(cuCtxSynchronize_v2, cuCtxSynchronize)
DRIVER_AS(cuCtxSetLimit, cudaDeviceSetLimit)
DRIVER_AS(cuCtxGetLimit, cudaDeviceGetLimit)
DRIVER_AS(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange)
DRIVER_AS(cuProfilerStart, cudaProfilerStart)
DRIVER_ALSO(cuProfilerStop, cuProfilerStart)
DRIVER_ALSO(cuCtxSetCacheConfig, cuProfilerStart)
DRIVER_ALSO(cuFuncSetCacheConfig, cuProfilerStart)

static cudaError_t load(struct image **out, const void *bytes)
{
	ENTER();
	NEED_VALID(out && bytes);
	return image_load(bytes, out);
}

static cudaError_t load_file(struct image **out, const char *path)
{
	AUTO(vec_deinit) struct bytes content = { 0 };
	NEED_VALID(path);
	NEED(!status_of(io_load(path, FATBIN_MAX_BYTES, &content)), cudaErrorFileNotFound);
	NEED(content.count >= FATBIN_HEADER_BYTES &&
		     fatbin_size_bytes(content.items) <= content.count,
	     cudaErrorInvalidKernelImage);
	return load(out, content.items);
}

static cudaError_t unload(struct image *image)
{
	ENTER();
	NEED(handle_is(image, HANDLE_IMAGE), cudaErrorInvalidResourceHandle);
	image_free(image);
	return cudaSuccess;
}

static cudaError_t get_function(struct kernel **out, struct image *image, const char *name)
{
	ENTER();
	NEED(handle_is(image, HANDLE_IMAGE), cudaErrorInvalidResourceHandle);
	NEED_VALID(out && name);
	NEED(*out = image_kernel(image, name), cudaErrorSymbolNotFound);
	return cudaSuccess;
}

static cudaError_t get_global(uint64_t *address_out, size_t *size_out, struct image *image,
			      const char *name)
{
	ENTER();
	NEED(handle_is(image, HANDLE_IMAGE), cudaErrorInvalidResourceHandle);
	const struct ptx_variable *variable = name ? image_variable(image, name) : NULL;
	NEED(variable, cudaErrorSymbolNotFound);
	if (address_out)
		*address_out = variable->address;
	if (size_out)
		*size_out = variable->size_bytes;
	return cudaSuccess;
}

DRIVER(cuModuleLoadData, load(out, bytes), struct image **out, const void *bytes)
DRIVER_ALSO(cuModuleLoadDataEx, cuModuleLoadData)
DRIVER_ALSO(cuModuleLoadFatBinary, cuModuleLoadData)
DRIVER_ALSO(cuLibraryLoadData, cuModuleLoadData)
DRIVER(cuModuleLoad, load_file(out, path), struct image **out, const char *path)
DRIVER_ALSO(cuLibraryLoadFromFile, cuModuleLoad)
DRIVER(cuModuleUnload, unload(image), struct image *image)
DRIVER_ALSO(cuLibraryUnload, cuModuleUnload)
DRIVER(cuModuleGetFunction, get_function(out, image, name), struct kernel **out,
       struct image *image, const char *name)
DRIVER_ALSO(cuLibraryGetKernel, cuModuleGetFunction)
DRIVER(cuModuleGetGlobal_v2, get_global(address, size, image, name), uint64_t *address,
       size_t *size, struct image *image, const char *name)
DRIVER_ALSO(cuLibraryGetGlobal, cuModuleGetGlobal_v2)
DRIVER(cuKernelGetFunction, GIVE(out, void *, handle), void *out, void *handle)
DRIVER_ALSO(cuLibraryGetModule, cuKernelGetFunction)
ENTRY(runtime_entries, entry_load, "cudaLibraryLoadData", load, 0, 99);
ENTRY(runtime_entries, entry_load_file, "cudaLibraryLoadFromFile", load_file, 0, 99);
ENTRY(runtime_entries, entry_unload, "cudaLibraryUnload", unload, 0, 99);
ENTRY(runtime_entries, entry_get_function, "cudaLibraryGetKernel", get_function, 0, 99);
ENTRY(runtime_entries, entry_get_global, "cudaLibraryGetGlobal", get_global, 0, 99);

static cudaError_t get_attribute(int *out, unsigned which, const void *function)
{
	struct cudaFuncAttributes all;
	PASS(emulated_cudaFuncGetAttributes(&all, function));
	int values[] = { all.maxThreadsPerBlock,
			 (int)all.sharedSizeBytes,
			 (int)all.constSizeBytes,
			 (int)all.localSizeBytes,
			 all.numRegs,
			 all.ptxVersion,
			 all.binaryVersion,
			 all.cacheModeCA,
			 all.maxDynamicSharedSizeBytes,
			 all.preferredShmemCarveout };
	return GIVE(out, int, which < COUNT_OF(values) ? values[which] : 0);
}

static cudaError_t best_block(int *grid_out, int *block_out, const void *function,
			      size_t (*shared_for)(int), size_t shared_bytes, int limit)
{
	ENTER();
	struct kernel *kernel;
	NEED_VALID(grid_out && block_out && limit >= 0);
	PASS(kernel_find(function, &kernel));
	int most = (int)kernel_max_threads(kernel), best = 0;
	*grid_out = *block_out = 0;
	for (int threads = limit ? MIN(limit, most) : most; threads > 0;
	     threads = (threads - 1) / LANES * LANES) {
		int blocks = (int)kernel_resident_blocks(
			kernel, threads, shared_for ? shared_for(threads) : shared_bytes);
		if (blocks * threads > best) {
			best = blocks * threads;
			*grid_out = blocks * EMULATED_MULTIPROCESSORS;
			*block_out = threads;
		}
	}
	return cudaSuccess;
}

DRIVER(cuFuncGetAttribute, get_attribute(out, which, function), int *out, unsigned which,
       const void *function)
DRIVER_ALSO(cuKernelGetAttribute, cuFuncGetAttribute)
DRIVER_AS(cuFuncSetAttribute, cudaFuncSetAttribute)
DRIVER_AS(cuOccupancyMaxActiveBlocksPerMultiprocessor,
	  cudaOccupancyMaxActiveBlocksPerMultiprocessor)
DRIVER_ALSO(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
	    cuOccupancyMaxActiveBlocksPerMultiprocessor)
DRIVER(cuOccupancyMaxPotentialBlockSize,
       best_block(grid, block, function, shared_for, shared_bytes, limit), int *grid, int *block,
       const void *function, size_t (*shared_for)(int), size_t shared_bytes, int limit)
DRIVER_ALSO(cuOccupancyMaxPotentialBlockSizeWithFlags, cuOccupancyMaxPotentialBlockSize)

/* CUlaunchConfig. */
struct configuration {
	dim3 grid, block;
	unsigned shared_bytes;
	cudaStream_t stream;
	const cudaLaunchAttribute *attributes;
	unsigned count;
};

struct bytes packed_parameters(void **extra)
{
	struct bytes packed = { 0 };
	for (void **at = extra; at && *at; at += 2) {
		if (*at == CU_LAUNCH_PARAM_BUFFER_POINTER)
			packed.items = at[1];
		else if (*at == CU_LAUNCH_PARAM_BUFFER_SIZE)
			packed.count = *(size_t *)at[1];
	}
	return packed;
}

static cudaError_t launch(const struct configuration *how, const void *function, void **arguments,
			  void **extra, bool is_cooperative)
{
	NEED_VALID(how && !(arguments && extra));
	struct bytes packed = packed_parameters(extra);
	return launch_now(function, how->grid, how->block, arguments, packed.items ? &packed : NULL,
			  how->shared_bytes, how->stream,
			  is_cooperative || launch_is_cooperative(how->attributes, how->count));
}

#define SHAPE                                                                                      \
	const void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,     \
		unsigned bz, unsigned shared_bytes, cudaStream_t stream, void **arguments
#define CONFIGURATION                                                                              \
	(&(struct configuration){ { gx, gy, gz }, { bx, by, bz }, shared_bytes, stream, NULL, 0 })

DRIVER(cuLaunchKernel, launch(CONFIGURATION, function, arguments, extra, false), SHAPE,
       void **extra)
DRIVER(cuLaunchCooperativeKernel, launch(CONFIGURATION, function, arguments, NULL, true), SHAPE)
DRIVER(cuLaunchKernelEx, launch(how, function, arguments, extra, false),
       const struct configuration *how, const void *function, void **arguments, void **extra)

static void (*entry_named(const char *name, const char *suffix))(void)
{
	size_t length = strlen(name);
	for (const struct entry *entry = __start_driver_entries; entry < __stop_driver_entries;
	     entry++)
		if (strncmp(entry->name, name, length) == 0 &&
		    strcmp(entry->name + length, suffix) == 0)
			return entry->function;
	return NULL;
}

/* A function that is not supported is one that says so when it is called. */
static cudaError_t get_address(const char *name, void (**out)(void), int version, int *status_out)
{
	static uint8_t *stubs, *stubs_end;
	enum { STUBS_BYTES = 1 << 16 };
	NEED_VALID(name && out);
	if (status_out)
		*status_out = 0;
	bool creates = strcmp(name, "cuCtxCreate") == 0 && version >= 11040;
	bool is_old = (strcmp(name, "cuGetProcAddress") == 0 && version < 12000) ||
		      (strcmp(name, "cuGraphAddDependencies") == 0 && version < 12030);
	if ((*out = entry_named(name, creates  ? version >= 12050 ? "_v4" : "_v3"
				      : is_old ? ""
					       : "_v2")
			    ?: entry_named(name, "")))
		return cudaSuccess;
	LOCK();
	if (stubs == stubs_end) {
		uint8_t *pages = mmap(NULL, STUBS_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		NEED(pages != MAP_FAILED, cudaErrorMemoryAllocation);
		stubs = pages;
		stubs_end = pages + STUBS_BYTES;
	}
	takeover_write_refusal(stubs, mem_strdup(name) ?: "a function");
	__builtin___clear_cache((char *)stubs, (char *)stubs + TAKEOVER_STUB_BYTES);
	*out = (void (*)(void))stubs;
	stubs += TAKEOVER_STUB_BYTES;
	return cudaSuccess;
}

DRIVER(cuGetProcAddress, get_address(name, out, version, NULL), const char *name,
       void (**out)(void), int version)
DRIVER(cuGetProcAddress_v2, get_address(name, out, version, status), const char *name,
       void (**out)(void), int version, uint64_t flags IGNORED, int *status)

API_IN(12, 99, cudaGetDriverEntryPointByVersion, cudaGetDriverEntryPointByVersion, const char *name,
       void (**out)(void), int version, uint64_t flags IGNORED, int *status)
{
	return get_address(name, out, version, status);
}

API_IN(12, 99, cudaGetDriverEntryPoint, cudaGetDriverEntryPoint, const char *name,
       void (**out)(void), uint64_t flags IGNORED, int *status)
{
	return get_address(name, out, 12000, status);
}

/* Only NVIDIA's own code asks for the driver's private interfaces: a runtime that was not taken
 * over. */
static cudaError_t refuse_private(const void *caller)
{
	Dl_info info;
	const char *file = dladdr(caller, &info) && info.dli_fname ? io_base_name(info.dli_fname)
								   : "the program";
	if (strncmp(file, "libcu", 5) == 0 || strncmp(file, "libn", 4) == 0)
		emulator_stop("the program needs %s, a closed library that the emulator cannot "
			      "run; use kernels that you "
			      "compile, such as those of CUB, Thrust or CUTLASS",
			      file);
	emulator_stop("%s has a static CUDA runtime without symbols, or a closed library such as "
		      "cuBLAS linked in; "
		      "do not strip it, or link it with nvcc -cudart shared",
		      file);
}

DRIVER(cuGetExportTable, refuse_private(__builtin_return_address(0)), void)
