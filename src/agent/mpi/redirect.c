#include "agent/mpi/redirect.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/core/exports.h"

struct job {
	const struct redirection *redirections;
	size_t count;
	uint64_t own_bias; /* the library's calls to itself stay as they are */
	bool has_failed;
};

/* What the loader left the page at `address` with. */
static int protection_of(const struct dl_phdr_info *loaded, uint64_t address, uint64_t page_bytes)
{
	int protection = 0;
	for (int i = 0; i < loaded->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &loaded->dlpi_phdr[i];
		uint64_t start = loaded->dlpi_addr + segment->p_vaddr,
			 end = start + segment->p_memsz;
		if (segment->p_type == PT_GNU_RELRO && address >= (start & -page_bytes) &&
		    address < (end & -page_bytes))
			return PROT_READ;
		if (segment->p_type == PT_LOAD && address >= start && address < end)
			protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
				     (segment->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return protection;
}

static bool store(const struct dl_phdr_info *loaded, uint64_t *slot, uint64_t value)
{
	uint64_t page_bytes = getpagesize();
	void *page = (void *)((uintptr_t)slot & -page_bytes);
	int protection = protection_of(loaded, (uintptr_t)slot, page_bytes);
	bool is_locked = !(protection & PROT_WRITE);
	if (is_locked && mprotect(page, page_bytes, protection | PROT_WRITE) != 0)
		return false;
	__atomic_store_n(slot, value, __ATOMIC_RELAXED);
	return !is_locked || mprotect(page, page_bytes, protection) == 0;
}

static int compare_originals(const void *left, const void *right)
{
	const struct redirection *a = left, *b = right;
	return COMPARE(a->original, b->original);
}

static void redirect_table(struct job *job, const struct dl_phdr_info *loaded, int64_t table_tag,
			   int64_t size_tag)
{
	const Elf64_Rela *relocations = exports_table(loaded, table_tag);
	const Elf64_Sym *symbols = exports_table(loaded, DT_SYMTAB);
	size_t count = relocations ? exports_tag(loaded, size_tag) / sizeof(*relocations) : 0;
	for (const Elf64_Rela *relocation = relocations; count--; relocation++) {
		uint64_t *slot = (uint64_t *)(loaded->dlpi_addr + relocation->r_offset);
		size_t index = ELF64_R_SYM(relocation->r_info);
		int type = ELF64_ST_TYPE(symbols[index].st_info);
		if (!index || (type != STT_FUNC && type != STT_NOTYPE) ||
		    (uintptr_t)slot % sizeof(*slot))
			continue;
		struct redirection key = { .original = *slot };
		const struct redirection *found = bsearch(&key, job->redirections, job->count,
							  sizeof(key), compare_originals);
		if (found && !store(loaded, slot, found->wrapper))
			job->has_failed = true;
	}
}

static int redirect_slots(struct dl_phdr_info *loaded, size_t size_bytes, void *context)
{
	(void)size_bytes;
	struct job *job = context;
	if (loaded->dlpi_addr != job->own_bias) {
		redirect_table(job, loaded, DT_RELA, DT_RELASZ);
		redirect_table(job, loaded, DT_JMPREL, DT_PLTRELSZ);
	}
	return 0;
}

bool redirect_all(const struct dl_phdr_info *loaded, struct redirection *redirections, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!store(loaded, &redirections[i].symbol->st_value,
			   redirections[i].wrapper - loaded->dlpi_addr))
			return false;
	qsort(redirections, count, sizeof(*redirections), compare_originals);
	struct job job = { redirections, count, loaded->dlpi_addr, false };
	dl_iterate_phdr(redirect_slots, &job);
	return !job.has_failed;
}
