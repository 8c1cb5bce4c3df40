/*
 * stdio reads and writes inside libc, where no wrapper sees it, but it does so through tables of
 * functions. This puts the agent's into those tables, once, before the program has threads.
 */
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "agent/waits/files.h"
#include "agent/waits/wrap.h"
#include "format/schema.h"

static ssize_t (*libc_read)(FILE *, void *, ssize_t);
static ssize_t (*libc_write)(FILE *, const void *, ssize_t);
static int (*libc_close)(FILE *);

static ssize_t stdio_read(FILE *stream, void *data, ssize_t size)
{
	struct transfer transfer;
	files_begin(&transfer, "read", stream->_fileno, WAY_READ, size);
	ssize_t result = libc_read(stream, data, size);
	files_end(&transfer, "read", WAY_READ, result);
	return result;
}

static ssize_t stdio_write(FILE *stream, const void *data, ssize_t size)
{
	struct transfer transfer;
	files_begin(&transfer, "write", stream->_fileno, WAY_WRITE, size);
	ssize_t result = libc_write(stream, data, size);
	files_end(&transfer, "write", WAY_WRITE, result);
	return result;
}

static int stdio_close(FILE *stream)
{
	files_closing(stream->_fileno);
	return libc_close(stream);
}

static bool replace(void **word)
{
	void *own = *word == (void *)libc_read	  ? (void *)stdio_read
		    : *word == (void *)libc_write ? (void *)stdio_write
		    : *word == (void *)libc_close ? (void *)stdio_close
						  : NULL;
	if (own)
		*word = own;
	return own != NULL;
}

/* The tables lie side by side, most of them without a name. */
static int patch_library(struct dl_phdr_info *info, size_t size_bytes, void *table)
{
	enum { REACH_BYTES = 4096 };
	(void)size_bytes;
	uint64_t address = (uintptr_t)table, page = getauxval(AT_PAGESZ);
	uint64_t start = 0, end = 0, sealed_start = 0, sealed_end = 0;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uint64_t low = info->dlpi_addr + segment->p_vaddr, high = low + segment->p_memsz;
		if (segment->p_type == PT_LOAD && address >= low && address < high &&
		    segment->p_flags & PF_W) {
			start = MAX(align_up(low, 8), address - REACH_BYTES);
			end = MIN(high, address + REACH_BYTES);
		} else if (segment->p_type == PT_GNU_RELRO) {
			sealed_start = low & -page;
			sealed_end = high & -page;
		}
	}
	if (!end)
		return 0;
	size_t sealed_bytes = sealed_end - sealed_start;
	if (syscall(SYS_mprotect, sealed_start, sealed_bytes, PROT_READ | PROT_WRITE) != 0)
		return -1;
	bool has_replaced = false;
	for (uint64_t at = start; at + sizeof(void *) <= end; at += sizeof(void *))
		has_replaced |= replace((void **)at);
	syscall(SYS_mprotect, sealed_start, sealed_bytes, PROT_READ);
	return has_replaced ? 1 : -1;
}

void files_prepare_stdio(void)
{
	void *table = wrap_find_in_libc("_IO_file_jumps", OLDEST_GLIBC);
	libc_read = wrap_find_in_libc("_IO_file_read", OLDEST_GLIBC);
	libc_write = wrap_find_in_libc("_IO_file_write", OLDEST_GLIBC);
	libc_close = wrap_find_in_libc("_IO_file_close", OLDEST_GLIBC);
	if (!table || !libc_read || !libc_write || !libc_close ||
	    dl_iterate_phdr(patch_library, table) != 1)
		session_send_note(NOTE_NOT_MEASURED, "I/O through stdio",
				  "libc's tables of stream functions cannot be changed here", NULL);
}
