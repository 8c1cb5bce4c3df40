/*
 * Preloaded, it fails the Nth allocation or write of that process, and leaves its children alone.
 * FAIL is "KIND N TIMES": KIND is malloc or write, and TIMES is once or always. The file
 * FAIL_TOTAL gets the number of such calls so far, as 8 bytes.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *block, size_t size) __asm__("__libc_realloc");

static atomic_long *calls;
static long first;
static bool fails_writes, fails_always;
static pid_t victim;

__attribute__((constructor)) static void arm(void)
{
	const char *request = getenv("FAIL"), *path = getenv("FAIL_TOTAL");
	int fd = request && path ? open(path, O_RDWR | O_CREAT | O_TRUNC, 0666) : -1;
	if (fd < 0 || ftruncate(fd, sizeof(*calls)) < 0)
		return;
	fails_writes = *request == 'w';
	fails_always = strstr(request, "always");
	first = strtol(strchr(request, ' '), NULL, 10);
	victim = getpid();
	unsetenv("FAIL");
	unsetenv("LD_PRELOAD");
	calls = mmap(NULL, sizeof(*calls), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
}

static bool fails(bool is_write)
{
	if (!calls || is_write != fails_writes || getpid() != victim)
		return false;
	long number = (*calls)++;
	if (number < first || (number > first && !fails_always))
		return false;
	errno = is_write ? ENOSPC : ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return fails(false) ? NULL : real_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return fails(false) ? NULL : real_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
	return fails(false) ? NULL : real_realloc(block, size);
}

/* As on a disk that fills, half of the bytes get there. */
ssize_t write(int fd, const void *bytes, size_t size)
{
	struct stat status;
	if (fd <= STDERR_FILENO || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    !fails(true))
		return syscall(SYS_write, fd, bytes, size);
	syscall(SYS_write, fd, bytes, size / 2);
	errno = ENOSPC;
	return -1;
}

int fdatasync(int fd)
{
	return fails(true) ? -1 : (int)syscall(SYS_fdatasync, fd);
}

int rename(const char *from, const char *to)
{
	return fails(true) ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
