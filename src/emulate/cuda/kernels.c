/* Registering, loading and finding device code. */
#include "emulate/cuda/kernels.h"

#include <dlfcn.h>
#include <elf.h>

#include "base/io.h"
#include "base/mem.h"
#include "emulate/cuda/queues.h"
#include "emulate/debug/probe.h"
#include "emulate/exec/loader.h"
#include "emulate/ptx/fatbin.h"

#define PTX_REMEDY "build it with nvcc -arch=sm_90, or add -gencode arch=compute_90,code=compute_90"

enum { WRAPPER_MAGIC = 0x466243b1, WRAPPER_OF_LINKED = 2, ASSUMED_REGISTERS = 32 };

struct wrapper {
	uint32_t magic, version;
	const void *fatbin;
	const void *const *parts; /* with -rdc: the fat binaries that were linked, then NULL */
};

static struct map kernels_by_host, images_by_symbol;

static struct cursor fatbin_at(const void *bytes)
{
	return cursor_over(bytes, fatbin_size_bytes(bytes));
}

static struct err *add_text(struct image *image, const char *text, size_t size_bytes)
{
	TRY(vec_reserve(&image->modules, image->modules.count + 1));
	TRY(ptx_parse(text, size_bytes, &image->modules.items[image->modules.count]));
	image->modules.count++;
	return NULL;
}

static struct err *add_linked_texts(struct image *image, const char *text)
{
	for (const char *end; (end = strstr(text, MODULE_BREAK)); text = end + strlen(MODULE_BREAK))
		TRY(add_text(image, text, end - text));
	return add_text(image, text, strlen(text));
}

static struct err *add_fatbin(struct image *image, const void *fatbin)
{
	AUTO(vec_deinit) struct bytes text = { 0 };
	AUTO(err_release)
	struct err *err = fatbin_ptx(fatbin_at(fatbin), EMULATED_ARCHITECTURE, &text);
	if (err)
		return err_code(err) == ERR_NOT_FOUND ? NULL : TAKE(err);
	return add_text(image, (const char *)text.items, text.count);
}

static struct err *add_wrapped(struct image *image, const struct wrapper *wrapper)
{
	err_free(fatbin_cubin(fatbin_at(wrapper->fatbin), EMULATED_ARCHITECTURE, &image->cubin));
	if (wrapper->version != WRAPPER_OF_LINKED)
		return add_fatbin(image, wrapper->fatbin);
	for (const void *const *part = wrapper->parts; part && *part; part++)
		TRY(add_fatbin(image, *part));
	return NULL;
}

static const char *file_holding(const void *address)
{
	Dl_info info;
	return dladdr(address, &info) && info.dli_fname ? io_base_name(info.dli_fname)
							: "the program";
}

static void load_registered(struct image *image)
{
	if (image->is_loaded)
		return;
	image->is_loaded = true;
	struct err *err = add_wrapped(image, image->wrapper);
	if (!err && !image->modules.count)
		emulator_stop("%s holds only machine code for GPUs, and no PTX; " PTX_REMEDY,
			      file_holding(image->wrapper));
	if (err || (err = loader_load(&emulator.machine.memory, image->modules.items,
				      image->modules.count)))
		emulator_stop("cannot load the device code of %s: %s", file_holding(image->wrapper),
			      err_message(err));
	probe_modules_loaded(image->modules.items, image->modules.count);
	VEC_FOR(symbol, &image->symbols) {
		const struct ptx_variable *variable =
			symbol->is_managed ? image_variable(image, symbol->name) : NULL;
		if (variable)
			*(uint64_t *)symbol->host = variable->address;
	}
}

cudaError_t image_load(const void *bytes, struct image **image_out)
{
	enum { INVALID_PTX = 218 };
	struct image *image = handle_new(HANDLE_IMAGE, sizeof(*image));
	NEED(image, cudaErrorMemoryAllocation);
	image->is_loaded = true;
	uint32_t magic = 0;
	memcpy(&magic, bytes, strnlen(bytes, sizeof(magic)));
	AUTO(err_release) struct err *err = NULL;
	if (magic == WRAPPER_MAGIC || magic == (uint32_t)FATBIN_MAGIC)
		err = add_wrapped(image, magic == WRAPPER_MAGIC
						 ? bytes
						 : &(struct wrapper){ .fatbin = bytes });
	else if (memcmp(&magic, ELFMAG, SELFMAG) != 0)
		err = add_linked_texts(image, bytes);
	if (!err && !image->modules.count)
		emulator_stop("the program loads machine code for a GPU, and no PTX; " PTX_REMEDY
			      ", or load PTX");
	/* What is not PTX at all is the program's fault. Anything else may be the emulator's. */
	if (err && magic != WRAPPER_MAGIC && magic != (uint32_t)FATBIN_MAGIC &&
	    !strstr(bytes, ".version")) {
		image_free(image);
		return fail((cudaError_t)INVALID_PTX);
	}
	if (err || (err = loader_load(&emulator.machine.memory, image->modules.items,
				      image->modules.count)))
		emulator_stop("cannot load a module: %s", err_message(err));
	probe_modules_loaded(image->modules.items, image->modules.count);
	*image_out = image;
	return cudaSuccess;
}

void image_free(struct image *image)
{
	host_waits_for_all();
	kernels_write_counts();
	VEC_FOR(kernel, &image->kernels) {
		if (map_get_pointer(&kernels_by_host, (uintptr_t)(*kernel)->host) == *kernel)
			map_remove(&kernels_by_host, (uintptr_t)(*kernel)->host);
		program_free((*kernel)->program);
		handle_free(*kernel);
	}
	VEC_FOR(symbol, &image->symbols)
		map_remove(&images_by_symbol, (uintptr_t)symbol->host);
	VEC_FOR(module, &image->modules) {
		loader_unload(&emulator.machine.memory, *module);
		ptx_free(*module);
	}
	vec_deinit(&image->kernels);
	vec_deinit(&image->symbols);
	vec_deinit(&image->modules);
	vec_deinit(&image->cubin);
	handle_free(image);
}

const struct ptx_variable *image_variable(const struct image *image, const char *name)
{
	VEC_FOR(module, &image->modules)
		VEC_FOR(variable, &(*module)->variables)
			if ((*variable)->address && !(*variable)->is_extern &&
			    strcmp((*variable)->name, name) == 0)
				return *variable;
	return NULL;
}

static const struct ptx_function *function_named(const struct image *image, const char *name)
{
	VEC_FOR(module, &image->modules)
		VEC_FOR(function, &(*module)->functions)
			if ((*function)->is_kernel && (*function)->is_defined &&
			    strcmp((*function)->name, name) == 0)
				return *function;
	return NULL;
}

static struct kernel *add_kernel(struct image *image, const char *name, const void *host)
{
	struct kernel *kernel = handle_new(HANDLE_KERNEL, sizeof(*kernel));
	if (!kernel || status_of(vec_push(&image->kernels, kernel)) ||
	    (host && status_of(map_put_pointer(&kernels_by_host, (uintptr_t)host, kernel))))
		emulator_stop("no memory is left");
	*kernel = (struct kernel){ .image = image, .host = host, .name = name };
	return kernel;
}

struct kernel *image_kernel(struct image *image, const char *name)
{
	VEC_FOR(kernel, &image->kernels)
		if (strcmp((*kernel)->name, name) == 0)
			return *kernel;
	const struct ptx_function *function = function_named(image, name);
	return function ? add_kernel(image, function->name, NULL) : NULL;
}

void images_reset(void)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&emulator.handles, &position));)
		if (entry->value == HANDLE_IMAGE)
			VEC_FOR(module, &((struct image *)entry->key)->modules)
				loader_reset(&emulator.machine.memory, *module);
}

cudaError_t symbol_find(const void *host, const struct ptx_variable **variable_out)
{
	struct image *image = map_get_pointer(&images_by_symbol, (uintptr_t)host);
	/* The host knows a managed variable by its real address. */
	const struct allocation *managed = memory_find(&emulator.machine.memory, (uintptr_t)host);
	size_t position = 0;
	for (const struct map_entry *entry;
	     managed && managed->name && (entry = map_next(&images_by_symbol, &position));)
		if ((*variable_out = image_variable((struct image *)entry->value, managed->name)) &&
		    (*variable_out)->address == (uintptr_t)host)
			return cudaSuccess;
	NEED(image, cudaErrorInvalidSymbol);
	load_registered(image);
	VEC_FOR(symbol, &image->symbols)
		if (symbol->host == host && (*variable_out = image_variable(image, symbol->name)))
			return cudaSuccess;
	return fail(cudaErrorInvalidSymbol);
}

cudaError_t kernel_find(const void *function, struct kernel **kernel_out)
{
	struct kernel *kernel = handle_is(function, HANDLE_KERNEL)
					? (struct kernel *)function
					: map_get_pointer(&kernels_by_host, (uintptr_t)function);
	NEED(kernel, function ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction);
	*kernel_out = kernel;
	if (kernel->program)
		return cudaSuccess;
	load_registered(kernel->image);
	const struct ptx_function *code = function_named(kernel->image, kernel->name);
	if (!code)
		emulator_stop("the program has no PTX for %s; " PTX_REMEDY, kernel->name);
	if (code->cluster[0] * code->cluster[1] * code->cluster[2] > 1)
		emulator_stop("the emulator does not support clusters of blocks, which %s needs",
			      kernel->name);
	struct program_options options = { emulator.checker, probe_is_on() };
	struct err *err = program_new(code, options, &kernel->program);
	if (err)
		emulator_stop("%s", err_message(err));
	const struct bytes *cubin = &kernel->image->cubin;
	kernel->registers = cubin_registers(cursor_over(cubin->items, cubin->count), kernel->name);
	kernel->dynamic_shared_limit =
		DEFAULT_SHARED_BYTES - (int)kernel->program->static_shared_bytes;
	return cudaSuccess;
}

unsigned kernel_resident_blocks(const struct kernel *kernel, unsigned threads,
				size_t dynamic_shared_bytes)
{
	return device_resident_blocks(threads,
				      kernel->registers ? kernel->registers : ASSUMED_REGISTERS,
				      kernel->program->static_shared_bytes + dynamic_shared_bytes);
}

unsigned kernel_max_threads(const struct kernel *kernel)
{
	unsigned bound = program_kernel(kernel->program)->max_threads;
	unsigned threads = bound ? MIN(bound, MAX_BLOCK_THREADS) : MAX_BLOCK_THREADS;
	while (!bound && threads > LANES && !kernel_resident_blocks(kernel, threads, 0))
		threads -= LANES;
	return threads;
}

static struct image *register_fatbin(const struct wrapper *wrapper)
{
	LOCK();
	struct image *image = handle_new(HANDLE_IMAGE, sizeof(*image));
	if (!image)
		emulator_stop("no memory is left");
	image->wrapper = wrapper;
	if (wrapper->version != WRAPPER_OF_LINKED)
		probe_fatbin_registered(wrapper->fatbin);
	else
		for (const void *const *part = wrapper->parts; part && *part; part++)
			probe_fatbin_registered(*part);
	return image;
}
ENTRY(runtime_entries, entry_register, "__cudaRegisterFatBinary", register_fatbin, 0, 99);

/* A destructor that runs later may still use a managed variable, so those stay. */
API(__cudaUnregisterFatBinary, struct image *image)
{
	LOCK();
	VEC_FOR(symbol, &image->symbols)
		if (symbol->is_managed)
			return cudaSuccess;
	image_free(image);
	return cudaSuccess;
}

API(__cudaRegisterFunction, struct image *image, const void *host, const char *unused IGNORED,
    const char *name)
{
	LOCK();
	add_kernel(image, name, host);
	return cudaSuccess;
}

static cudaError_t add_symbol(struct image *image, struct symbol symbol)
{
	LOCK();
	if (status_of(vec_push(&image->symbols, symbol)) ||
	    status_of(map_put_pointer(&images_by_symbol, (uintptr_t)symbol.host, image)))
		emulator_stop("no memory is left");
	return cudaSuccess;
}

API(__cudaRegisterVar, struct image *image, const void *host, const char *unused IGNORED,
    const char *name)
{
	return add_symbol(image, (struct symbol){ host, name, false });
}

API(__cudaRegisterManagedVar, struct image *image, const void *host, const char *unused IGNORED,
    const char *name)
{
	return add_symbol(image, (struct symbol){ host, name, true });
}

static char init_module(struct image *image)
{
	LOCK();
	load_registered(image);
	return true;
}
ENTRY(runtime_entries, entry_init_module, "__cudaInitModule", init_module, 0, 99);

/* The handle is asked for once and without looking at errors, so nothing is loaded yet. */
API(cudaGetKernel, const void **kernel_out, const void *host)
{
	LOCK();
	NEED_VALID(kernel_out);
	NEED(*kernel_out = map_get_pointer(&kernels_by_host, (uintptr_t)host),
	     cudaErrorInvalidDeviceFunction);
	return cudaSuccess;
}
API_ALSO(__cudaGetKernel, cudaGetKernel);
API_ALSO(cudaGetFuncBySymbol, cudaGetKernel);

API(cudaFuncGetAttributes, struct cudaFuncAttributes *attributes, const void *function)
{
	ENTER();
	struct kernel *kernel;
	NEED_VALID(attributes);
	PASS(kernel_find(function, &kernel));
	/* Every version has the fields before this one. */
	memset(attributes, 0,
	       offsetof(struct cudaFuncAttributes, nonPortableClusterSizeAllowed) + sizeof(int));
	attributes->sharedSizeBytes = kernel->program->static_shared_bytes;
	attributes->localSizeBytes = kernel->program->routines.items[0]->local_bytes;
	attributes->maxThreadsPerBlock = (int)kernel_max_threads(kernel);
	attributes->numRegs = kernel->registers ? (int)kernel->registers : ASSUMED_REGISTERS;
	attributes->ptxVersion = (int)program_kernel(kernel->program)->module->architecture;
	attributes->binaryVersion = EMULATED_ARCHITECTURE;
	attributes->maxDynamicSharedSizeBytes = kernel->dynamic_shared_limit;
	attributes->preferredShmemCarveout = -1;
	return cudaSuccess;
}

API(cudaFuncSetAttribute, const void *function, enum cudaFuncAttribute attribute, int value)
{
	ENTER();
	struct kernel *kernel;
	PASS(kernel_find(function, &kernel));
	if (attribute >= cudaFuncAttributeRequiredClusterWidth &&
	    attribute <= cudaFuncAttributeRequiredClusterDepth && value > 1)
		emulator_stop("the emulator does not support clusters of blocks");
	if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
		return cudaSuccess;
	/* The real runtime does not keep this error for cudaGetLastError(). */
	if (value < 0 || value + kernel->program->static_shared_bytes > MAX_SHARED_BYTES)
		return cudaErrorInvalidValue;
	kernel->dynamic_shared_limit = value;
	return cudaSuccess;
}

API(cudaFuncGetName, const char **name_out, const void *function)
{
	ENTER();
	struct kernel *kernel;
	NEED_VALID(name_out);
	PASS(kernel_find(function, &kernel));
	*name_out = kernel->name;
	return cudaSuccess;
}

API(cudaOccupancyMaxActiveBlocksPerMultiprocessor, int *blocks_out, const void *function,
    int threads, size_t shared_bytes)
{
	ENTER();
	struct kernel *kernel;
	NEED_VALID(blocks_out && threads > 0);
	PASS(kernel_find(function, &kernel));
	bool fits = (unsigned)threads <= kernel_max_threads(kernel) &&
		    shared_bytes <= (size_t)kernel->dynamic_shared_limit;
	*blocks_out = fits ? (int)kernel_resident_blocks(kernel, threads, shared_bytes) : 0;
	return cudaSuccess;
}
API_ALSO(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
	 cudaOccupancyMaxActiveBlocksPerMultiprocessor);

API(cudaOccupancyAvailableDynamicSMemPerBlock, size_t *bytes_out, const void *function, int blocks,
    int threads)
{
	ENTER();
	struct kernel *kernel;
	NEED_VALID(bytes_out && blocks > 0 && threads > 0);
	PASS(kernel_find(function, &kernel));
	NEED_VALID((unsigned)blocks <= kernel_resident_blocks(kernel, threads, 0));
	size_t each = EMULATED_SHARED_BYTES / blocks / 128 * 128 - RESERVED_SHARED_BYTES;
	*bytes_out = MIN(each - kernel->program->static_shared_bytes,
			 (size_t)kernel->dynamic_shared_limit);
	return cudaSuccess;
}
