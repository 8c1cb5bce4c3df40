#include "agent/debug/stack.h"

#include <execinfo.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The linker's names for the bounds of this library. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
static const char constant[] = "";

static bool is_here(const void *code)
{
	/* Constants follow the code. */
	return (uintptr_t)code >= (uintptr_t)__ehdr_start && (uintptr_t)code < (uintptr_t)constant;
}

void stack_take(struct probe_stack *stack_out)
{
	enum { OWN_FRAMES = 8 };
	void *returns[OWN_FRAMES + PROBE_FRAMES];
	int count = backtrace(returns, COUNT_OF(returns)), first = 0;
	/* A sanitizer's backtrace() starts with a frame of its own. */
	while (first < count && (is_here(returns[first]) || first == 0))
		first++;
	for (int i = 0; i < PROBE_FRAMES; i++)
		stack_out->returns[i] = first + i < count ? (uintptr_t)returns[first + i] : 0;
}

bool process_is_traced(void)
{
	char status[1024] = { 0 };
	int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	bool is_read = read(fd, status, sizeof(status) - 1) > 0;
	close(fd);
	return is_read && !strstr(status, "\nTracerPid:\t0\n");
}

void *memory_reserve(size_t size_bytes)
{
	void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	return memory == MAP_FAILED ? NULL : memory;
}
