/*
 * The kernel gives EFAULT for a protected page, where the program's own touch would give a signal.
 * So the C library's calls for files tell what they do with their buffer; see queues.c.
 */
#include <dlfcn.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "emulate/cuda/queues.h"

/*
 * The names are given apart, as the library's headers may define functions of their own for them.
 * They are looked up at the start, as dlsym() clears what the program may want from dlerror().
 */
#define WRAP(Result, name, ...)                                                                    \
	__attribute__((visibility("default"))) Result wrap_##name(__VA_ARGS__) __asm__(#name);     \
	static __typeof__(wrap_##name) *next_##name(void)                                          \
	{                                                                                          \
		static __typeof__(wrap_##name) *known;                                             \
		__typeof__(known) next = __atomic_load_n(&known, __ATOMIC_RELAXED);                \
		if (!next)                                                                         \
			__atomic_store_n(&known, next = dlsym(RTLD_NEXT, #name),                   \
					 __ATOMIC_RELAXED);                                        \
		return next;                                                                       \
	}                                                                                          \
	__attribute__((constructor)) static void find_##name(void)                                 \
	{                                                                                          \
		next_##name();                                                                     \
	}                                                                                          \
	Result wrap_##name(__VA_ARGS__)

/* These take `count` items of `size` at `bytes`. An input may fill less than it has room for. */
#define INPUT(Result, name, size, arguments, ...)                                                  \
	WRAP(Result, name, __VA_ARGS__)                                                            \
	{                                                                                          \
		bool is_lent = queues_lend(bytes, (size)*count);                                   \
		Result filled = next_##name() arguments;                                           \
		if (is_lent)                                                                       \
			queues_take_back(bytes, filled > 0 ? (size)*filled : 0);                   \
		return filled;                                                                     \
	}
#define OUTPUT(Result, name, size, arguments, ...)                                                 \
	WRAP(Result, name, __VA_ARGS__)                                                            \
	{                                                                                          \
		queues_touch(bytes, (size)*count, false);                                          \
		return next_##name() arguments;                                                    \
	}

#define STREAM_CALL(KIND, name)                                                                    \
	KIND(size_t, name, size, (bytes, size, count, file), void *bytes, size_t size,             \
	     size_t count, void *file)
#define PLAIN_CALL(KIND, name)                                                                     \
	KIND(ssize_t, name, 1, (fd, bytes, count), int fd, void *bytes, size_t count)
#define PLACED_CALL(KIND, name)                                                                    \
	KIND(ssize_t, name, 1, (fd, bytes, count, at), int fd, void *bytes, size_t count, off_t at)

STREAM_CALL(INPUT, fread)
STREAM_CALL(OUTPUT, fwrite)
PLAIN_CALL(INPUT, read)
PLAIN_CALL(OUTPUT, write)
PLACED_CALL(INPUT, pread)
PLACED_CALL(INPUT, pread64)
PLACED_CALL(OUTPUT, pwrite)
PLACED_CALL(OUTPUT, pwrite64)

WRAP(ssize_t, writev, int fd, const struct iovec *parts, int count)
{
	for (int i = 0; parts && queued_jobs && i < count; i++)
		queues_touch(parts[i].iov_base, parts[i].iov_len, false);
	return next_writev()(fd, parts, count);
}
