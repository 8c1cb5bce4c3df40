/*
 * The kernel gives EFAULT for a protected page, where the program's own touch would give a signal.
 * So the C library's calls for files touch their buffer first; see queues.c.
 */
#include <dlfcn.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "emulate/cuda/queues.h"

/* The names are given apart, as the library's headers may define functions of their own for them.
 */
#define WRAP(Result, name, touch, arguments, ...)                                                  \
	__attribute__((visibility("default"))) Result wrap_##name(__VA_ARGS__) __asm__(#name);     \
	Result wrap_##name(__VA_ARGS__)                                                            \
	{                                                                                          \
		static __typeof__(wrap_##name) *known;                                             \
		__typeof__(known) next = __atomic_load_n(&known, __ATOMIC_RELAXED);                \
		if (!next)                                                                         \
			__atomic_store_n(&known, next = dlsym(RTLD_NEXT, #name),                   \
					 __ATOMIC_RELAXED);                                        \
		touch;                                                                             \
		return next arguments;                                                             \
	}

static void touch_all(const struct iovec *parts, int count)
{
	for (int i = 0; parts && queued_jobs && i < count; i++)
		queues_touch(parts[i].iov_base, parts[i].iov_len, false);
}

#define STREAM_CALL(name, writes)                                                                  \
	WRAP(size_t, name, queues_touch(bytes, size *count, writes), (bytes, size, count, file),   \
	     void *bytes, size_t size, size_t count, void *file)
#define PLAIN_CALL(name, writes)                                                                   \
	WRAP(ssize_t, name, queues_touch(bytes, size, writes), (fd, bytes, size), int fd,          \
	     void *bytes, size_t size)
#define PLACED_CALL(name, writes)                                                                  \
	WRAP(ssize_t, name, queues_touch(bytes, size, writes), (fd, bytes, size, at), int fd,      \
	     void *bytes, size_t size, off_t at)

STREAM_CALL(fread, true)
STREAM_CALL(fwrite, false)
PLAIN_CALL(read, true)
PLAIN_CALL(write, false)
PLACED_CALL(pread, true)
PLACED_CALL(pread64, true)
PLACED_CALL(pwrite, false)
PLACED_CALL(pwrite64, false)
WRAP(ssize_t, writev, touch_all(parts, count), (fd, parts, count), int fd,
     const struct iovec *parts, int count)
