/*
 * The emulated GPU of this process, and what the files of the runtime and driver API share. All
 * work is done when it is queued, under one lock, so streams only matter to graphs and to `check`.
 */
#pragma once

#include <builtin_types.h>

#include "emulate/exec/launch.h"
#include "format/emulator_journal.h"

struct emulator {
	pthread_mutex_t lock;
	bool is_started;
	struct machine machine;
	struct checker *checker; /* NULL under `warpline emulate` */
	cudaError_t sticky_error;
	unsigned device_flags;
	unsigned runtime_version; /* the major one of the last that was taken over; 0 for none */
	struct map handles;	  /* by address: enum handle_kind */
};

extern struct emulator emulator;
extern __thread cudaError_t last_error;

/* A function of the runtime. It also serves its "_ptsz" or "_ptds" twin, if that has no entry. */
struct entry {
	const char *name;
	void (*function)(void);
	unsigned oldest, newest; /* major versions */
};

#define ENTRY(table, label, name, function, oldest, newest)                                        \
	static const struct entry label                                                            \
		__attribute__((used, section(#table),                                              \
			       aligned(8))) = { name, (void (*)(void))function, oldest, newest }

/* Makes `function` serve as `name` too. It may ignore arguments at the end. */
#define API_ALSO(name, function)                                                                   \
	ENTRY(runtime_entries, entry_##name, #name, emulated_##function, 0, 99)

#define API_IN(oldest, newest, label, name, ...)                                                   \
	cudaError_t emulated_##label(__VA_ARGS__);                                                 \
	ENTRY(runtime_entries, entry_##label, #name, emulated_##label, oldest, newest);            \
	cudaError_t emulated_##label(__VA_ARGS__)

/* Begins the definition of emulated_NAME(), which stands in for the runtime's NAME(). */
#define API(name, ...) API_IN(0, 99, name, name, __VA_ARGS__)

#define IGNORED __attribute__((unused))

/* Takes the lock, and starts the emulator if this is its first use. */
struct emulator *emulator_lock(void);
void emulator_unlock(struct emulator **locked);
#define LOCK() AUTO(emulator_unlock) struct emulator *locked_ = emulator_lock()

/* Notes the error for cudaGetLastError(), and returns it. */
static inline cudaError_t fail(cudaError_t error)
{
	last_error = error ? error : last_error;
	return error;
}

#define PASS(call)                                                                                 \
	do {                                                                                       \
		cudaError_t error_ = (call);                                                       \
		if (error_)                                                                        \
			return fail(error_);                                                       \
	} while (0)

#define NEED(condition, error) PASS((condition) ? cudaSuccess : (error))
#define NEED_VALID(condition) NEED(condition, cudaErrorInvalidValue)

/* Takes the lock, and returns the error of a kernel that has failed. */
#define ENTER()                                                                                    \
	LOCK();                                                                                    \
	PASS(emulator.sticky_error)

/* Consumes the error, which can only be a lack of memory. */
cudaError_t status_of(struct err *err);

/* Ends the process, because the emulator cannot do what it asks. */
_Noreturn PRINTF_LIKE(1) void emulator_stop(const char *format, ...);

/* Writes what kernels have printed. A real GPU does so when the program waits for it. */
void emulator_print(void);

enum handle_kind {
	HANDLE_STREAM = 1,
	HANDLE_EVENT,
	HANDLE_GRAPH,
	HANDLE_READY_GRAPH,
	HANDLE_NODE,
	HANDLE_ARRAY,
	HANDLE_IMAGE,
	HANDLE_KERNEL,
	HANDLE_LINK,
};

/* A zeroed object that handle_is() knows; NULL if memory ran out. */
void *handle_new(enum handle_kind kind, size_t size_bytes);
void handle_free(void *handle);

static inline bool handle_is(const void *handle, enum handle_kind kind)
{
	return map_get(&emulator.handles, (uintptr_t)handle) == kind;
}

/* Marks among an allocation's `flags`; the rest are those of cudaHostAlloc(). */
enum { ALLOCATION_OF_GRAPH = 1 << 16, ALLOCATION_OF_ARRAY = 1 << 17 };

/* By the program, whose stack it notes. */
cudaError_t allocation_new(enum allocation_kind kind, size_t size_bytes, unsigned flags,
			   void **pointer_out);

/* Frees all that the program allocated. */
void allocations_reset(void);

/* How many blocks fit a multiprocessor. */
unsigned device_resident_blocks(unsigned threads, unsigned registers, size_t shared_bytes);

/* NULL for an error that it does not know. */
const char *error_text(int error, bool is_driver, bool wants_name);

/* Redirects the runtime's functions in every loaded file that has not had that done. */
void takeover_scan(void);

/* Stands in for a function that is not supported. */
_Noreturn void takeover_refuse(const char *name);

/* Writes code of at most TAKEOVER_STUB_BYTES that calls takeover_refuse(). */
enum { TAKEOVER_STUB_BYTES = 32 };
void takeover_write_refusal(uint8_t *code, const char *name);
