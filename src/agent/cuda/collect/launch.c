#include "agent/cuda/collect/launch.h"

#include <cupti.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cursor.h"

#define INFO_PREFIX ".nv.info."

enum { PRINTER_SLOTS = 1 << 16, MAX_PROBES = 64, MAX_ARGUMENTS = 4096 };
/* Of an attribute in a function's .nv.info section. */
enum { FORMAT_SIZED = 4, ATTRIBUTE_EXTERNS = 15 };

/* Hashes of the functions that print, also through others. If it fills, all are taken to. */
static _Atomic(uint64_t) printers[PRINTER_SLOTS];

#define FROM_PLAIN_CALL(call)                                                                      \
	(struct launch)                                                                            \
	{                                                                                          \
		.config = { (call)->gridDimX,                                                      \
			    (call)->gridDimY,                                                      \
			    (call)->gridDimZ,                                                      \
			    (call)->blockDimX,                                                     \
			    (call)->blockDimY,                                                     \
			    (call)->blockDimZ,                                                     \
			    (call)->sharedMemBytes,                                                \
			    (call)->hStream,                                                       \
			    NULL,                                                                  \
			    0 },                                                                   \
		.function = (call)->f, .arguments = (call)->kernelParams                           \
	}

bool launch_read(const struct call_rule *rule, const CUpti_CallbackData *data,
		 struct launch *launch_out)
{
	if (rule->action != CUDA_ACTION_KERNEL || !data->symbolName || !data->context)
		return false;
	if (rule->flags & RULE_STREAM_IN_CONFIG) {
		const cuLaunchKernelEx_params *call = data->functionParams;
		if (!call->config)
			return false;
		*launch_out = (struct launch){ .config = *call->config,
					       .function = call->f,
					       .arguments = call->kernelParams,
					       .extra = call->extra };
	} else if (strstr(rule->name, "Cooperative")) {
		const cuLaunchCooperativeKernel_params *call = data->functionParams;
		*launch_out = FROM_PLAIN_CALL(call);
		launch_out->is_cooperative = true;
	} else {
		const cuLaunchKernel_params *call = data->functionParams;
		*launch_out = FROM_PLAIN_CALL(call);
		launch_out->extra = call->extra;
	}
	launch_out->context = data->context;
	launch_out->symbol = data->symbolName;
	launch_out->correlation = data->correlationId;
	return true;
}

uint64_t launch_hash(const char *symbol)
{
	uint64_t hash = 0;
	for (size_t left = strlen(symbol); left;) {
		uint64_t word = 0;
		size_t size_bytes = MIN(left, sizeof(word));
		memcpy(&word, symbol, size_bytes);
		hash = hash_u64(hash ^ word);
		symbol += size_bytes;
		left -= size_bytes;
	}
	return hash | UINT64_C(1) << 63;
}

void launch_name(const struct launch *launch, size_t size_bytes, char *name_out)
{
	static char *(*_Atomic demangle)(const char *, char *, size_t *, int *);
	bool is_mangled = !strncmp(launch->symbol, "_Z", 2);
	if (is_mangled && !demangle)
		demangle = profiler_find(dlopen("libstdc++.so.6", RTLD_LAZY), "__cxa_demangle");
	char *plain =
		is_mangled && demangle ? demangle(launch->symbol, NULL, NULL, &(int){ 0 }) : NULL;
	const char *name = plain ? plain : launch->symbol;
	size_t length = strlen(name);
	/* Less the parameters, and a template's return type. */
	for (int depth = 0; plain && length && (depth || name[length] != '(');) {
		length--;
		depth += (name[length] == ')') - (name[length] == '(');
	}
	size_t start = plain && !strncmp(name, "void ", 5) && length > 5 ? 5 : 0;
	snprintf(name_out, size_bytes, "%.*s", (int)(length - start), name + start);
	free(plain);
}

/* Gives the slot that holds the hash or would; NULL if there is no room. */
static _Atomic(uint64_t) *find_printer(uint64_t hash)
{
	for (size_t i = 0; i < MAX_PROBES; i++) {
		_Atomic(uint64_t) *slot = &printers[(hash + i) % PRINTER_SLOTS];
		if (!*slot || *slot == hash)
			return slot;
	}
	return NULL;
}

static void add_printer(uint64_t hash)
{
	for (_Atomic(uint64_t) *slot; (slot = find_printer(hash)) && *slot != hash;)
		atomic_compare_exchange_strong(slot, &(uint64_t){ 0 }, hash);
}

struct cubin {
	struct cursor file, headers;
};

static struct cursor part(struct cursor file, uint64_t file_offset, uint64_t size_bytes)
{
	cursor_take(&file, file_offset);
	return cursor_slice(&file, size_bytes);
}

static struct cursor section_at(const struct cubin *cubin, uint64_t index, Elf64_Shdr *header_out)
{
	struct cursor at = part(cubin->headers, index * sizeof(*header_out), sizeof(*header_out));
	cursor_read(&at, sizeof(*header_out), header_out);
	return part(cubin->file, header_out->sh_offset, header_out->sh_size);
}

static const char *text_at(struct cursor texts, uint64_t offset)
{
	cursor_take(&texts, offset);
	return cursor_text(&texts);
}

/* `info` is a function's list of attributes, one of which names the driver's functions it needs. */
static bool calls_printf(const struct cubin *cubin, struct cursor info, uint32_t symbols_index)
{
	Elf64_Shdr header;
	struct cursor symbols = section_at(cubin, symbols_index, &header);
	struct cursor names = section_at(cubin, header.sh_link, &header);
	while (cursor_left(&info)) {
		uint8_t format = cursor_u8(&info), attribute = cursor_u8(&info);
		uint16_t size_bytes = cursor_u16(&info);
		struct cursor value = cursor_slice(&info, format == FORMAT_SIZED ? size_bytes : 0);
		while (attribute == ATTRIBUTE_EXTERNS && cursor_left(&value)) {
			struct cursor symbol = part(symbols, cursor_u32(&value) * sizeof(Elf64_Sym),
						    sizeof(Elf64_Sym));
			if (!strcmp(text_at(names, cursor_u32(&symbol)), "vprintf"))
				return true;
		}
	}
	return false;
}

void launch_learn_module(const void *image, size_t size_bytes)
{
	struct cubin cubin = { .file = cursor_over(image, size_bytes) };
	struct cursor start = cubin.file;
	Elf64_Ehdr file;
	cursor_read(&start, sizeof(file), &file);
	cubin.headers = part(cubin.file, file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr));
	Elf64_Shdr header;
	struct cursor names = section_at(&cubin, file.e_shstrndx, &header);
	for (size_t i = 1; i < file.e_shnum; i++) {
		struct cursor info = section_at(&cubin, i, &header);
		const char *name = text_at(names, header.sh_name);
		if (!strncmp(name, INFO_PREFIX, strlen(INFO_PREFIX)) &&
		    calls_printf(&cubin, info, header.sh_link))
			add_printer(launch_hash(name + strlen(INFO_PREFIX)));
	}
}

/* What a kernel's arguments point to. */
enum reach {
	REACHES_PINNED = 1 << 0,
	REACHES_BEYOND = 1 << 1, /* memory that the GPU can write and a checkpoint does not hold */
};

static unsigned reach_of(uint64_t address, CUdevice device, bool may_be_pageable)
{
	unsigned type = 0, is_managed = 0;
	int owner = device;
	CUpointer_attribute asked[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					CU_POINTER_ATTRIBUTE_IS_MANAGED,
					CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL };
	void *answers[] = { &type, &is_managed, &owner };
	if (address <= UINT32_MAX / 1024 ||
	    CALL_DRIVER(PointerGetAttributes, COUNT_OF(asked), asked, answers, address) !=
		    CUDA_SUCCESS ||
	    is_managed)
		return 0;
	if (type == CU_MEMORYTYPE_HOST)
		return REACHES_PINNED;
	if (type)
		return type == CU_MEMORYTYPE_DEVICE && owner != device ? REACHES_BEYOND : 0;
	/* Smaller numbers are far more often sizes than addresses. */
	uint64_t page_bytes = getpagesize();
	bool is_pageable =
		may_be_pageable && address > UINT32_MAX &&
		!mincore((void *)(address - address % page_bytes), 1, &(unsigned char){ 0 });
	return is_pageable ? REACHES_BEYOND : 0;
}

static unsigned reach_of_arguments(const struct launch *launch, CUfunction function)
{
	CUdevice device = 0;
	int reaches_pageable = 0;
	CALL_DRIVER(CtxGetDevice, &device);
	CALL_DRIVER(DeviceGetAttribute, &reaches_pageable,
		    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
	size_t offset = 0, size_bytes = 0;
	unsigned reach = 0;
	for (size_t i = 0;
	     launch->arguments && i < MAX_ARGUMENTS &&
	     CALL_DRIVER(FuncGetParamInfo, function, i, &offset, &size_bytes) == CUDA_SUCCESS;
	     i++) {
		/* A struct's padding may hold any old host address. */
		bool may_be_pageable = reaches_pageable && size_bytes == sizeof(void *);
		struct cursor words = cursor_over(launch->arguments[i], size_bytes);
		while (cursor_left(&words))
			reach |= reach_of(cursor_u64(&words), device, may_be_pageable);
	}
	return reach;
}

bool launch_is_collective(const struct launch *launch)
{
	return strstr(launch->symbol, "nccl") || strstr(launch->symbol, "nvshmem");
}

const char *launch_hazard(const struct launch *launch)
{
	/* Lazy loading would otherwise bring the module, and its variables, after the checkpoint.
	 */
	CUfunction function = NULL;
	if (CALL_DRIVER(KernelGetFunction, &function, (CUkernel)launch->function) != CUDA_SUCCESS)
		function = launch->function;
	CALL_DRIVER(FuncLoad, function);
	_Atomic(uint64_t) *printer = find_printer(launch_hash(launch->symbol));
	if (!printer || *printer)
		return "calls printf, so a replay would repeat its output";
	unsigned reach = reach_of_arguments(launch, function);
	if (reach & REACHES_BEYOND)
		return "is given pageable memory or another GPU's, which a replay cannot restore";
	if ((reach & REACHES_PINNED) && !*session.agent->gpu_request()->pattern)
		return "is given pinned memory and may wait for the CPU, so it is replayed only if "
		       "--kernel names it";
	return NULL;
}

CUptiResult launch_run(const struct launch *launch)
{
	const CUlaunchConfig *config = &launch->config;
	CUresult result =
		launch->is_cooperative
			? CALL_DRIVER(LaunchCooperativeKernel, launch->function, config->gridDimX,
				      config->gridDimY, config->gridDimZ, config->blockDimX,
				      config->blockDimY, config->blockDimZ, config->sharedMemBytes,
				      config->hStream, launch->arguments)
			: CALL_DRIVER(LaunchKernelEx, config, launch->function, launch->arguments,
				      launch->extra);
	if (result == CUDA_SUCCESS)
		result = CALL_DRIVER(CtxSynchronize, );
	return result == CUDA_SUCCESS ? CUPTI_SUCCESS : LAUNCH_FAILED;
}
