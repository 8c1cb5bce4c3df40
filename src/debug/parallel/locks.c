#include "debug/parallel/locks.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

enum { CALL_NUMBER, CALL_ADDRESS, CALL_OPERATION, CALL_VALUE, CALL_TIMEOUT, CALL_WORDS };

#ifdef __aarch64__
static const char *const registers[CALL_WORDS] = { "$x8", "$x0", "$x1", "$x2", "$x3" };
#else
static const char *const registers[CALL_WORDS] = { "$orig_rax", "$rdi", "$rsi", "$rdx", "$r10" };
#endif

static enum lock_kind kind_by_name(const struct debug_frames *frames)
{
	static const struct {
		const char *part;
		enum lock_kind kind;
	} signs[] = { { "pthread_mutex_", LOCK_MUTEX },
		      { "pthread_rwlock_", LOCK_RWLOCK },
		      { "pthread_cond_", LOCK_CONDITION },
		      { "pthread_barrier_", LOCK_BARRIER },
		      { "sem_wait", LOCK_SEMAPHORE } };
	for (size_t i = 0; i < frames_first_own(frames); i++)
		for (size_t k = 0; frames->items[i].function && k < COUNT_OF(signs); k++)
			if (strstr(frames->items[i].function, signs[k].part))
				return signs[k].kind;
	return LOCK_NONE;
}

static struct err *name_lock(struct snapshot *snapshot, uint64_t address, struct lock_wait *lock)
{
	char line[48];
	snprintf(line, sizeof(line), "info symbol %" PRIu64, address);
	const char *text = NULL;
	TRY(peek_console(snapshot->process->target, line, &snapshot->arena, &text));
	const char *end = strstr(text, " in section");
	lock->name = end ? arena_copy(&snapshot->arena, text, end - text)
			 : arena_printf(&snapshot->arena, "%#" PRIx64, address);
	return lock->name ? NULL : err_no_memory();
}

struct err *locks_read(struct snapshot *snapshot, struct seen_thread *thread)
{
	struct target *target = snapshot->process->target;
	int64_t call[CALL_WORDS];
	TRY(TARGET(target, select_frame, 0));
	for (size_t i = 0; i < CALL_WORDS; i++) {
		TRY(peek_number(target, registers[i], &call[i]));
		if (call[CALL_NUMBER] != SYS_futex)
			return NULL;
	}
	int operation = (int)call[CALL_OPERATION] & FUTEX_CMD_MASK;
	if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET && operation != FUTEX_LOCK_PI)
		return NULL;
	struct lock_wait lock = { kind_by_name(&thread->frames), .has_timeout = call[CALL_TIMEOUT],
				  .is_shared = !(call[CALL_OPERATION] & FUTEX_PRIVATE_FLAG) };
	uint64_t address = call[CALL_ADDRESS];
	if (lock.kind == LOCK_MUTEX) {
		pthread_mutex_t mutex;
		TRY(peek_memory(target, address, sizeof(mutex), &mutex));
		lock.holder_tid = mutex.__data.__owner;
		TRY(name_lock(snapshot, address, &lock));
	} else if (lock.kind == LOCK_RWLOCK) {
		/* Its two futexes share the second of its words. */
		pthread_rwlock_t rwlock;
		address = (address & ~UINT64_C(7)) -
			  offsetof(pthread_rwlock_t, __data.__wrphase_futex);
		TRY(peek_memory(target, address, sizeof(rwlock), &rwlock));
		lock.holder_tid = rwlock.__data.__cur_writer;
		TRY(name_lock(snapshot, address, &lock));
	} else if (!lock.kind && lock.is_shared &&
		   snapshot_thread(snapshot, (int)call[CALL_VALUE])) {
		/* The kernel clears a thread's id when it ends, and pthread_join waits for that. */
		lock.kind = LOCK_JOIN;
		lock.holder_tid = (int)call[CALL_VALUE];
	}
	thread->lock = lock;
	return NULL;
}
