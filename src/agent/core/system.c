#include "agent/core/system.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "base/clock.h"

void *system_map(size_t size_bytes)
{
	long address = syscall(SYS_mmap, NULL, size_bytes, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	return address == -1 ? NULL : (void *)address;
}

void system_unmap(void *pages, size_t size_bytes)
{
	if (pages)
		syscall(SYS_munmap, pages, size_bytes);
}

int64_t system_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };
	syscall(SYS_clock_gettime, clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The kernel reads the new mask before it sees that the request makes no sense. */
bool system_is_readable(uint64_t address)
{
	return address >= SYSTEM_LEAST_PAGE_BYTES &&
	       syscall(SYS_rt_sigprocmask, -1, address & ~UINT64_C(7), NULL, 8) != 0 &&
	       errno == EINVAL;
}

bool system_read(uint64_t address, size_t size_bytes, void *bytes_out)
{
	struct iovec to = { bytes_out, size_bytes }, from = { (void *)address, size_bytes };
	long got = syscall(SYS_process_vm_readv, system_tid(), &to, 1, &from, 1, 0);
	if (got >= 0 || errno == EFAULT)
		return got == (long)size_bytes;

	/* Some sandboxes forbid that call. This way is open to an unmapping between the steps. */
	for (uint64_t at = address; at - address < size_bytes;
	     at = align_up(at + 1, SYSTEM_LEAST_PAGE_BYTES))
		if (!system_is_readable(at))
			return false;
	memcpy(bytes_out, (const void *)address, size_bytes);
	return true;
}

size_t system_read_text(uint64_t address, size_t size_bytes, char *text_out)
{
	size_t length = 0;
	while (length + 1 < size_bytes) {
		uint64_t at = address + length;
		size_t step = MIN(align_up(at + 1, 256) - at, size_bytes - 1 - length);
		if (!system_read(at, step, text_out + length))
			break;
		const char *zero = memchr(text_out + length, 0, step);
		if (zero)
			return zero - text_out;
		length += step;
	}
	text_out[length] = 0;
	return length;
}

char *system_append(char *end, const char *limit, const char *more)
{
	while (*more && end + 1 < limit)
		*end++ = *more++;
	*end = 0;
	return end;
}

char *system_append_number(char *end, const char *limit, uint64_t number, unsigned base)
{
	char digits[24] = { 0 }, *first = digits + sizeof(digits) - 1;
	do
		*--first = "0123456789abcdef"[number % base];
	while (number /= base);
	return system_append(end, limit, first);
}

const char *system_base_name(const char *path)
{
	const char *name = path;
	for (; *path; path++)
		if (*path == '/')
			name = path + 1;
	return name;
}
