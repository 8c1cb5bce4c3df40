#include "emulate/cuda/journal.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/pool.h"

enum { MAX_FRAMES = 48 };

static struct {
	char path[PATH_MAX], program[PATH_MAX];
	uint64_t process;
	int pid;
	struct bytes pending;
	size_t head_at;
	bool has_failed; /* it then never writes its end, which tells the reader */
	struct pool stacks;
} journal;

static void note(struct err *err)
{
	journal.has_failed |= err != NULL;
	err_free(err);
}

void journal_start(enum journal_type type)
{
	struct journal_head head = { type, 0, journal.process };
	journal.head_at = journal.pending.count;
	note(vec_append(&journal.pending, &head, sizeof(head)));
}

void journal_put(const void *bytes, size_t size_bytes)
{
	note(vec_append(&journal.pending, bytes, size_bytes));
	uint32_t total = journal.pending.count - journal.head_at - sizeof(struct journal_head);
	if (!journal.has_failed)
		memcpy(journal.pending.items + journal.head_at +
			       offsetof(struct journal_head, size_bytes),
		       &total, sizeof(total));
}

void journal_put_text(const char *text)
{
	journal_put(text ? text : "", text ? strlen(text) + 1 : 1);
}

/* The file is opened each time, as the program may close descriptors that it does not know. */
void journal_flush(void)
{
	int saved = errno;
	if (journal.pending.count && !journal.has_failed) {
		AUTO(fd_release) int fd = io_open(journal.path, O_WRONLY | O_APPEND);
		note(io_write(fd, journal.pending.items, journal.pending.count));
	}
	journal.pending.count = 0;
	errno = saved;
}

void journal_begin(void)
{
	const char *path = getenv(JOURNAL_VARIABLE);
	snprintf(journal.path, sizeof(journal.path), "%s", path ? path : "");
	if (readlink("/proc/self/exe", journal.program, sizeof(journal.program) - 1) < 0)
		journal.program[0] = '\0';
	journal.pid = getpid();
	journal.process = hash_u64(hash_u64(journal.pid) + clock_read_ns(CLOCK_MONOTONIC));
	journal_start(JOURNAL_BEGIN);
	journal_put(&journal.pid, sizeof(journal.pid));
	journal_put_text(program_invocation_short_name);
	journal_flush();
	/* Its first call loads a library, which a signal handler cannot do. */
	backtrace((void *[1]){ NULL }, 1);
}

void journal_end(void)
{
	journal_start(JOURNAL_END);
	journal_flush();
}

bool journal_is_own(void)
{
	return journal.pid == getpid();
}

static const struct link_map *file_of(const void *address)
{
	Dl_info unused;
	struct link_map *file = NULL;
	return dladdr1(address, &unused, (void **)&file, RTLD_DL_LINKMAP) ? file : NULL;
}

static __attribute__((noinline)) uint32_t add_stack(bool is_interrupted)
{
	void *frames[MAX_FRAMES];
	uint32_t count = backtrace(frames, MAX_FRAMES), known = pool_count(&journal.stacks),
		 number = 0;
	note(pool_intern(&journal.stacks, frames, count * sizeof(*frames), &number));
	if (number <= known)
		return number;
	uint32_t first = 0;
	while (first < count && file_of(frames[first]) == file_of(&journal))
		first++;
	first = MIN(first + is_interrupted, count);
	journal_start(JOURNAL_STACK);
	journal_put(&(struct journal_stack){ number, count - first }, sizeof(struct journal_stack));
	for (uint32_t i = first; i < count; i++) {
		const struct link_map *file = file_of(frames[i]);
		uint64_t address = (uintptr_t)frames[i] - (file ? file->l_addr : 0) -
				   (!is_interrupted || i > first);
		char path[PATH_MAX];
		journal_put(&address, sizeof(address));
		journal_put_text(!file		  ? ""
				 : !*file->l_name ? journal.program
						  : realpath(file->l_name, path));
	}
	return number;
}

uint32_t journal_stack(void)
{
	return add_stack(false);
}

uint32_t journal_interrupted_stack(void)
{
	return add_stack(true);
}
