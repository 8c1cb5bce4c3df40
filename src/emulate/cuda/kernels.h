/* The program's device code, which is read when it is first needed. */
#pragma once

#include "emulate/cuda/emulator.h"

/* A variable as the runtime registered it. */
struct symbol {
	const void *host; /* of a managed one: where the host keeps its address */
	const char *name;
	bool is_managed;
};

/* A fat binary, or a module of the driver's. */
struct image {
	const void *wrapper; /* NULL for the driver's */
	bool is_loaded;
	VEC(struct ptx_module *) modules;
	VEC(struct kernel *) kernels;
	VEC(struct symbol) symbols;
	struct bytes cubin;
};

struct kernel {
	struct image *image;
	const void *host;
	const char *name;
	struct program *program; /* NULL until kernel_find() */
	uint32_t number;	 /* in the journal; 0 until it has run */
	unsigned registers;	 /* 0 if not known */
	int dynamic_shared_limit;
	bool has_new_counts;
};

enum {
	DEFAULT_SHARED_BYTES = 48 << 10,
	MAX_SHARED_BYTES = EMULATED_SHARED_BYTES - RESERVED_SHARED_BYTES
};

/* Stands between the texts of modules that are linked together. */
#define MODULE_BREAK "\n// Another module follows.\n"

/* From PTX text or a fat binary. */
cudaError_t image_load(const void *bytes, struct image **image_out);
void image_free(struct image *image);

/* NULL if there is none. */
const struct ptx_variable *image_variable(const struct image *image, const char *name);
struct kernel *image_kernel(struct image *image, const char *name);

/* Gives all variables their initial values. */
void images_reset(void);

/* By the address of a host's stand-in. */
cudaError_t symbol_find(const void *host, const struct ptx_variable **variable_out);

/* By its handle or its function on the host; decoded and ready to run. */
cudaError_t kernel_find(const void *function, struct kernel **kernel_out);

/* For each multiprocessor. */
unsigned kernel_resident_blocks(const struct kernel *kernel, unsigned threads,
				size_t dynamic_shared_bytes);
unsigned kernel_max_threads(const struct kernel *kernel);

/* Notes that the kernel is about to run, and describes it to the journal the first time. */
void kernel_will_run(struct kernel *kernel);

void kernels_write_counts(void);
