/* The driver's linker. What it gives is the PTX of its inputs, which is linked as it is loaded. */
#include <string.h>

#include "base/io.h"
#include "emulate/cuda/driver.h"
#include "emulate/ptx/fatbin.h"

struct link {
	struct bytes text;
};

static void clear_logs(unsigned count, const CUjit_option *options, void **values)
{
	for (unsigned i = 0; options && values && i < count; i++) {
		bool is_log = options[i] == CU_JIT_INFO_LOG_BUFFER ||
			      options[i] == CU_JIT_ERROR_LOG_BUFFER;
		if (is_log && values[i])
			*(char *)values[i] = '\0';
	}
}

static cudaError_t create(unsigned count, const CUjit_option *options, void **values,
			  struct link **out)
{
	ENTER();
	NEED_VALID(out);
	clear_logs(count, options, values);
	NEED(*out = handle_new(HANDLE_LINK, sizeof(**out)), cudaErrorMemoryAllocation);
	return cudaSuccess;
}

#define ENTER_LINK(link)                                                                           \
	ENTER();                                                                                   \
	NEED(handle_is(link, HANDLE_LINK), cudaErrorInvalidResourceHandle)

static cudaError_t add(struct link *link, CUjitInputType type, const void *data, size_t size_bytes)
{
	ENTER_LINK(link);
	NEED_VALID(data && size_bytes);
	AUTO(vec_deinit) struct bytes unpacked = { 0 };
	if (type == CU_JIT_INPUT_FATBINARY) {
		AUTO(err_release)
		struct err *err =
			fatbin_ptx(cursor_over(data, size_bytes), EMULATED_ARCHITECTURE, &unpacked);
		NEED(!err || err_code(err) == ERR_NOT_FOUND, cudaErrorInvalidKernelImage);
		data = unpacked.items;
		size_bytes = unpacked.count;
	}
	if (!data || (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_FATBINARY))
		emulator_stop("the emulator links only PTX, as text or in a fat binary, and no "
			      "cubin, object or library");
	size_bytes = strnlen(data, size_bytes);
	NEED(memmem(data, size_bytes, ".version", strlen(".version")), cudaErrorInvalidPtx);
	if (link->text.count)
		PASS(status_of(vec_append(&link->text, MODULE_BREAK, strlen(MODULE_BREAK))));
	return status_of(vec_append(&link->text, data, size_bytes));
}

static cudaError_t add_file(struct link *link, CUjitInputType type, const char *path)
{
	AUTO(vec_deinit) struct bytes content = { 0 };
	NEED_VALID(path);
	NEED(!status_of(io_load(path, FATBIN_MAX_BYTES, &content)), cudaErrorFileNotFound);
	return add(link, type, content.items, content.count);
}

static cudaError_t complete(struct link *link, void **out, size_t *size_out)
{
	ENTER_LINK(link);
	NEED_VALID(out && link->text.count);
	PASS(status_of(vec_push(&link->text, '\0')));
	*out = link->text.items;
	if (size_out)
		*size_out = link->text.count;
	link->text.count--;
	return cudaSuccess;
}

static cudaError_t destroy(struct link *link)
{
	ENTER_LINK(link);
	vec_deinit(&link->text);
	handle_free(link);
	return cudaSuccess;
}

DRIVER(cuLinkCreate_v2, create(count, options, values, out), unsigned count,
       const CUjit_option *options, void **values, struct link **out)
DRIVER(cuLinkAddData_v2, add(link, type, data, size_bytes), struct link *link, CUjitInputType type,
       const void *data, size_t size_bytes)
DRIVER(cuLinkAddFile_v2, add_file(link, type, path), struct link *link, CUjitInputType type,
       const char *path)
DRIVER(cuLinkComplete, complete(link, out, size_out), struct link *link, void **out,
       size_t *size_out)
DRIVER(cuLinkDestroy, destroy(link), struct link *link)
DRIVER_ALSO(cuLinkCreate, cuLinkCreate_v2)
DRIVER_ALSO(cuLinkAddData, cuLinkAddData_v2)
DRIVER_ALSO(cuLinkAddFile, cuLinkAddFile_v2)
