/*
 * What the agent needs from the system, without the libc functions that a program, an allocator or
 * a sanitizer may have replaced. All but NEXT() are safe in a signal handler; all may change errno.
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"

#define EXPORT __attribute__((visibility("default")))

/* The definition that an intercepted function hides, looked up once into `slot`. */
#define NEXT(name, slot) ((__typeof__(&(name)))system_next(#name, &(slot)))

static inline void *system_next(const char *name, void *_Atomic *slot)
{
	void *function = atomic_load_explicit(slot, memory_order_relaxed);
	if (!function) {
		function = dlsym(RTLD_NEXT, name);
		atomic_store_explicit(slot, function, memory_order_relaxed);
	}
	return function;
}

static inline void errno_restore(const int *saved)
{
	errno = *saved;
}

/* Puts errno back when the scope ends. */
#define KEEP_ERRNO AUTO(errno_restore) const int saved_errno = errno

/* No system has smaller pages, so memory is readable or not in steps of this. */
enum { SYSTEM_LEAST_PAGE_BYTES = 4096 };

/* Zeroed pages, or NULL. */
void *system_map(size_t size_bytes);
void system_unmap(void *pages, size_t size_bytes);

/* 0 if the clock does not exist. */
int64_t system_clock_ns(clockid_t clock);

bool system_is_readable(uint64_t address);

/* Copies from this process's memory, without a fault if it is not there. */
bool system_read(uint64_t address, size_t size_bytes, void *bytes_out);

/* The same for a text, which is cut to fit. Returns its length. */
size_t system_read_text(uint64_t address, size_t size_bytes, char *text_out);

/* Appends to the text in a buffer that ends at `limit`, as much as fits. Returns the new end. */
char *system_append(char *end, const char *limit, const char *more);
char *system_append_number(char *end, const char *limit, uint64_t number, unsigned base);

const char *system_base_name(const char *path);

static inline int system_tid(void)
{
	return (int)syscall(SYS_gettid);
}

static inline int system_pid(void)
{
	return (int)syscall(SYS_getpid);
}
