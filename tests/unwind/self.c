#include "unwind/self.h"

#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "support/test.h"
#include "unwind/context.h"
#include "unwind/table_file.h"

enum { CACHE_BITS = 10 };

static struct unwind_module modules[64];
static size_t module_count;
static uint64_t stack_end;
static struct unwind_cache *cache;

static int open_module(const struct dl_phdr_info *info)
{
	const ElfW(Ehdr) *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
	if (!vdso || (const char *)info->dlpi_phdr != (const char *)vdso + vdso->e_phoff)
		return io_open(info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe", 0);
	int fd = memfd_create("vdso", 0);
	assert_ok(io_write(fd, vdso, vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize));
	return fd;
}

static int add_module(struct dl_phdr_info *info, size_t size_bytes, void *unused)
{
	struct unwind_table *table = NULL;
	err_free(unwind_table_load(open_module(info), &table));
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		uint64_t start = info->dlpi_addr + segment->p_vaddr;
		self_add_code(start, start + segment->p_memsz);
		modules[module_count - 1].bias = info->dlpi_addr;
		modules[module_count - 1].table = table;
	}
	return 0;
}

struct unwind_module *self_add_code(uint64_t start, uint64_t end)
{
	assert_true(module_count < COUNT_OF(modules));
	modules[module_count] = (struct unwind_module){ start, end, .key = module_count + 1 };
	return &modules[module_count++];
}

void self_load(void)
{
	dl_iterate_phdr(add_module, NULL);
	cache = unwind_cache_init(calloc(1, unwind_cache_bytes(CACHE_BITS)), CACHE_BITS);
	pthread_attr_t attributes;
	void *start;
	size_t size_bytes;
	assert_int_equal(pthread_getattr_np(pthread_self(), &attributes), 0);
	pthread_attr_getstack(&attributes, &start, &size_bytes);
	pthread_attr_destroy(&attributes);
	stack_end = (uintptr_t)start + size_bytes;
}

static bool find_module(void *context, uint64_t pc, struct unwind_module *module_out)
{
	for (size_t i = 0; i < module_count; i++) {
		if (pc >= modules[i].start && pc < modules[i].end) {
			*module_out = modules[i];
			return true;
		}
	}
	return false;
}

struct unwind_registers self_registers(const ucontext_t *context)
{
	struct unwind_registers registers;
	unwind_registers_of_context(context, &registers);
	return registers;
}

struct unwind_target self_target(const struct unwind_registers *registers, size_t size_bytes)
{
	uint64_t sp = registers->values[UNWIND_SP];
	return (struct unwind_target){ .find_module = find_module,
				       .stack = (const uint8_t *)sp,
				       .stack_address = sp,
				       .stack_bytes = MIN(size_bytes, stack_end - sp) };
}

void self_walk(const ucontext_t *context, size_t size_bytes, struct self_stack *stack_out)
{
	struct unwind_registers registers = self_registers(context);
	struct unwind_target target = self_target(&registers, size_bytes);
	stack_out->end = unwind_walk(&target, cache, &registers, SELF_MAX_FRAMES, stack_out->pcs,
				     &stack_out->count);
}
