/*
 * Locks, condition variables, semaphores and barriers. A lock is tried first, so a free
 * one costs no clock. A release is reported only if glibc's own fields show that someone waits.
 */
#include <link.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <threads.h>

#include "agent/waits/wait.h"
#include "agent/waits/wrap.h"

#define PEEK(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

enum { MUTEX_SPECIAL = 0x70, MUTEX_SHARED = 0x80 }; /* robust or with priorities; in __kind */
enum { SITES = 8, NO_WORD = -1, UNTIMED = -1 };

/* Where the thread took its mutexes. Their release is often a tail call, which names no holder. */
static _Thread_local struct site {
	const void *mutex, *pc, *frame;
} sites[SITES];

static const char *is_alone = ""; /* glibc then locks without an atomic step, but tries with one */
static bool may_try;		  /* a sanitizer would see other calls than the program's */
static int condition_word = NO_WORD;	  /* holds 1 if it is shared, plus 8 for each waiter */
static uint64_t python_start, python_end; /* its state, whose only conditions are the GIL's */

static struct site *site_of(const void *mutex)
{
	return &sites[(uintptr_t)mutex * UINT64_C(0x9e3779b97f4a7c15) >> 61];
}

#define NOTE_SITE(mutex)                                                                           \
	(*site_of(mutex) =                                                                         \
		 (struct site){ mutex, __builtin_return_address(0), __builtin_dwarf_cfa() })

static struct object mutex_object(const pthread_mutex_t *mutex)
{
	return wait_object(mutex, PEEK(mutex->__data.__kind) & MUTEX_SHARED);
}

static void begin_mutex_wait(struct wait *wait, const char *call, const pthread_mutex_t *mutex)
{
	*wait = (struct wait){ call, WAIT_LOCK, mutex_object(mutex), WAIT_HAS_HOLDER,
			       .holder_tid = PEEK(mutex->__data.__owner) };
	wait_begin(wait);
}

WRAP(int, pthread_mutex_trylock, pthread_mutex_t *mutex)
{
	NOTE_SITE(mutex);
	return REAL(pthread_mutex_trylock)(mutex);
}

/* A call with a time is not tried first: it must fail on a bad one even if the lock is free. */
#define WRAP_MUTEX_LOCK(name, timed_out, parameters, arguments)                                    \
	WRAP(int, name, UNPACK parameters)                                                         \
	{                                                                                          \
		NOTE_SITE(mutex);                                                                  \
		if (!may_try || (int)(timed_out) != UNTIMED || *is_alone ||                        \
		    PEEK(mutex->__data.__kind) & MUTEX_SPECIAL) {                                  \
			if (!PEEK(mutex->__data.__lock))                                           \
				return REAL(name) arguments;                                       \
		} else if (REAL(pthread_mutex_trylock)(mutex) == 0) {                              \
			return 0;                                                                  \
		}                                                                                  \
		struct wait wait;                                                                  \
		begin_mutex_wait(&wait, #name, mutex);                                             \
		int result = REAL(name) arguments;                                                 \
		wait_end_timed(&wait, result == (timed_out));                                      \
		return result;                                                                     \
	}
WRAP_MUTEX_LOCK(pthread_mutex_lock, UNTIMED, (pthread_mutex_t * mutex), (mutex))
WRAP_MUTEX_LOCK(pthread_mutex_timedlock, ETIMEDOUT, (pthread_mutex_t * mutex, const void *until),
		(mutex, until))
WRAP_MUTEX_LOCK(pthread_mutex_clocklock, ETIMEDOUT,
		(pthread_mutex_t * mutex, clockid_t clock, const void *until),
		(mutex, clock, until))
WRAP_MUTEX_LOCK(mtx_lock, UNTIMED, (pthread_mutex_t * mutex), (mutex))
WRAP_MUTEX_LOCK(mtx_timedlock, thrd_timedout, (pthread_mutex_t * mutex, const void *until),
		(mutex, until))

static inline bool is_wanted(const pthread_mutex_t *mutex)
{
	unsigned word = PEEK(mutex->__data.__lock);
	return word > 1 && PEEK(mutex->__data.__count) <= 1 &&
	       (word & FUTEX_WAITERS || !(PEEK(mutex->__data.__kind) & MUTEX_SPECIAL));
}

/* The mutex may be freed as soon as it is released, and the stack is better walked after that. */
static struct message_wake prepare_release(const pthread_mutex_t *mutex, const void *frame)
{
	if (!tracker_get())
		return (struct message_wake){ 0 };
	struct object object = mutex_object(mutex);
	struct message_wake wake = { tracker_now_ns(), object.number, .kind = object.kind };
	const struct site *site = site_of(mutex);
	if (site->mutex == mutex && site->frame <= frame) {
		wake.taken_pc = (uintptr_t)site->pc - 1;
		wake.was_taken_deeper = site->frame < frame;
	}
	return wake;
}

#define WRAP_MUTEX_UNLOCK(name)                                                                    \
	WRAP(int, name, pthread_mutex_t *mutex)                                                    \
	{                                                                                          \
		if (__builtin_expect(!is_wanted(mutex), 1))                                        \
			return REAL(name)(mutex);                                                  \
		struct message_wake wake = prepare_release(mutex, __builtin_dwarf_cfa());          \
		int result = REAL(name)(mutex);                                                    \
		wait_woke(wake);                                                                   \
		return result;                                                                     \
	}
WRAP_MUTEX_UNLOCK(pthread_mutex_unlock)
WRAP_MUTEX_UNLOCK(mtx_unlock)

static struct object rwlock_object(const pthread_rwlock_t *lock)
{
	return wait_object(lock, PEEK(lock->__data.__shared));
}

enum { RWLOCK_WRITER = 2, RWLOCK_READER = 8, RWLOCK_SLEEPER = 2 };

HIDDEN(int, pthread_rwlock_tryrdlock, pthread_rwlock_t *lock);
HIDDEN(int, pthread_rwlock_trywrlock, pthread_rwlock_t *lock);

/* `blockers` are the bits of __readers that make it wait. */
#define WRAP_RWLOCK(name, attempt, tries, blockers, parameters, arguments)                         \
	WRAP(int, name, UNPACK parameters)                                                         \
	{                                                                                          \
		if ((tries) && REAL(attempt)(lock) == 0)                                           \
			return 0;                                                                  \
		if (!(tries) && !(PEEK(lock->__data.__readers) & (blockers)))                      \
			return REAL(name) arguments;                                               \
		struct wait wait = { #name, WAIT_LOCK, rwlock_object(lock), WAIT_HAS_HOLDER,       \
				     .holder_tid = PEEK(lock->__data.__cur_writer) };              \
		wait_begin(&wait);                                                                 \
		int result = REAL(name) arguments;                                                 \
		wait_end_timed(&wait, result == ETIMEDOUT);                                        \
		return result;                                                                     \
	}
#define WRAP_RWLOCKS(way, blockers)                                                                \
	WRAP_RWLOCK(pthread_rwlock_##way, pthread_rwlock_try##way, may_try, blockers,              \
		    (pthread_rwlock_t * lock), (lock))                                             \
	WRAP_RWLOCK(pthread_rwlock_timed##way, pthread_rwlock_try##way, false, blockers,           \
		    (pthread_rwlock_t * lock, const void *until), (lock, until))                   \
	WRAP_RWLOCK(pthread_rwlock_clock##way, pthread_rwlock_try##way, false, blockers,           \
		    (pthread_rwlock_t * lock, clockid_t clock, const void *until),                 \
		    (lock, clock, until))
WRAP_RWLOCKS(rdlock, RWLOCK_WRITER)
WRAP_RWLOCKS(wrlock, RWLOCK_WRITER | -RWLOCK_READER)

WRAP(int, pthread_rwlock_unlock, pthread_rwlock_t *lock)
{
	unsigned readers = PEEK(lock->__data.__readers);
	if (readers & RWLOCK_WRITER &&
	    (readers >= RWLOCK_READER || PEEK(lock->__data.__writers_futex) & RWLOCK_SLEEPER))
		wait_wake(rwlock_object(lock));
	return REAL(pthread_rwlock_unlock)(lock);
}

static unsigned condition_state(const pthread_cond_t *condition)
{
	return condition_word == NO_WORD ? 8 : PEEK(((const unsigned *)condition)[condition_word]);
}

static struct object condition_object(const pthread_cond_t *condition)
{
	uint64_t address = (uintptr_t)condition;
	return address >= python_start && address < python_end
		       ? (struct object){ OBJECT_GIL, address }
		       : wait_object(condition, condition_state(condition) & 1);
}

static void begin_condition_wait(struct wait *wait, const char *call,
				 const pthread_cond_t *condition, const pthread_mutex_t *mutex,
				 const void *frame)
{
	if (is_wanted(mutex))
		wait_woke(prepare_release(mutex, frame));
	*wait = (struct wait){ call, WAIT_CONDITION, .object = condition_object(condition) };
	if (wait->object.kind == OBJECT_GIL) {
		wait->cause = WAIT_LOCK;
		wait->flags = WAIT_HAS_HOLDER;
	}
	wait_begin(wait);
}

#define WRAP_CONDITION_WAIT(name, timed_out, parameters, arguments)                                \
	WRAP(int, name, pthread_cond_t *condition, UNPACK parameters)                              \
	{                                                                                          \
		struct wait wait;                                                                  \
		begin_condition_wait(&wait, #name, condition, mutex, __builtin_dwarf_cfa());       \
		int result = REAL(name)(condition, UNPACK arguments);                              \
		wait_end_timed(&wait, result == (timed_out));                                      \
		return result;                                                                     \
	}
WRAP_CONDITION_WAIT(pthread_cond_wait, ETIMEDOUT, (pthread_mutex_t * mutex), (mutex))
WRAP_CONDITION_WAIT(pthread_cond_timedwait, ETIMEDOUT, (pthread_mutex_t * mutex, const void *until),
		    (mutex, until))
WRAP_CONDITION_WAIT(pthread_cond_clockwait, ETIMEDOUT,
		    (pthread_mutex_t * mutex, clockid_t clock, const void *until),
		    (mutex, clock, until))
WRAP_CONDITION_WAIT(cnd_wait, thrd_timedout, (pthread_mutex_t * mutex), (mutex))
WRAP_CONDITION_WAIT(cnd_timedwait, thrd_timedout, (pthread_mutex_t * mutex, const void *until),
		    (mutex, until))

#define WRAP_CONDITION_WAKE(name)                                                                  \
	WRAP(int, name, pthread_cond_t *condition)                                                 \
	{                                                                                          \
		if (condition_state(condition) >= 8)                                               \
			wait_wake(condition_object(condition));                                    \
		return REAL(name)(condition);                                                      \
	}
WRAP_CONDITION_WAKE(pthread_cond_signal)
WRAP_CONDITION_WAKE(pthread_cond_broadcast)
WRAP_CONDITION_WAKE(cnd_signal)
WRAP_CONDITION_WAKE(cnd_broadcast)

/* Only so that a program linked to the oldest versions gets the same layout from all. */
WRAP(int, pthread_cond_init, pthread_cond_t *condition, const pthread_condattr_t *attributes)
{
	return REAL(pthread_cond_init)(condition, attributes);
}

WRAP(int, pthread_cond_destroy, pthread_cond_t *condition)
{
	return REAL(pthread_cond_destroy)(condition);
}

/* glibc's sem_t, and the start of its pthread_barrier_t. */
struct semaphore {
	uint32_t value, waiters;
	int is_shared;
};

struct barrier {
	unsigned arrived, round, count;
	int is_shared;
};

#define WRAP_SEMAPHORE_WAIT(name, parameters, arguments)                                           \
	WRAP(int, name, UNPACK parameters)                                                         \
	{                                                                                          \
		if (PEEK(semaphore->value))                                                        \
			return REAL(name) arguments;                                               \
		struct wait wait = { #name, WAIT_SEMAPHORE,                                        \
				     .object = wait_object(semaphore, semaphore->is_shared) };     \
		wait_begin(&wait);                                                                 \
		int result = REAL(name) arguments;                                                 \
		wait_end_timed(&wait, result &&errno == ETIMEDOUT);                                \
		return result;                                                                     \
	}
WRAP_SEMAPHORE_WAIT(sem_wait, (struct semaphore * semaphore), (semaphore))
WRAP_SEMAPHORE_WAIT(sem_timedwait, (struct semaphore * semaphore, const void *until),
		    (semaphore, until))
WRAP_SEMAPHORE_WAIT(sem_clockwait,
		    (struct semaphore * semaphore, clockid_t clock, const void *until),
		    (semaphore, clock, until))

WRAP(int, sem_post, struct semaphore *semaphore)
{
	if (PEEK(semaphore->waiters))
		wait_wake(wait_object(semaphore, semaphore->is_shared));
	return REAL(sem_post)(semaphore);
}

WRAP(int, sem_close, struct semaphore *semaphore)
{
	wait_forget_ranges();
	return REAL(sem_close)(semaphore);
}

/* Each arrival counts as a release, so the last one is found. glibc makes that the serial one. */
WRAP(int, pthread_barrier_wait, struct barrier *barrier)
{
	struct wait wait = { "pthread_barrier_wait", WAIT_BARRIER,
			     .object = wait_object(barrier, barrier->is_shared) };
	wait_begin(&wait);
	wait_wake(wait.object);
	int result = REAL(pthread_barrier_wait)(barrier);
	(result == PTHREAD_BARRIER_SERIAL_THREAD ? wait_cancel : wait_end)(&wait);
	return result;
}

/* glibc 2.41 moved the word, and distributions took that change into older releases. */
static void find_condition_word(void)
{
	pthread_condattr_t attributes;
	union {
		pthread_cond_t condition;
		unsigned words[sizeof(pthread_cond_t) / sizeof(unsigned)];
	} probe = { 0 };
	pthread_condattr_init(&attributes);
	pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	REAL(pthread_cond_init)(&probe.condition, &attributes);
	for (size_t i = 0; i < COUNT_OF(probe.words); i++)
		if (probe.words[i] == 1)
			condition_word = (int)i;
	REAL(pthread_cond_destroy)(&probe.condition);
	pthread_condattr_destroy(&attributes);
}

static void find_python(void)
{
	void *state = dlsym(RTLD_DEFAULT, "_PyRuntime");
	Dl_info info;
	const ElfW(Sym) *symbol = NULL;
	if (!state)
		dlerror();
	else if (dladdr1(state, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
		python_start = (uintptr_t)state;
		python_end = python_start + symbol->st_size;
	}
}

void wait_prepare_locks(void)
{
	find_condition_word();
	find_python();
	const char *flag = dlsym(RTLD_DEFAULT, "__libc_single_threaded");
	if (flag)
		is_alone = flag;
	else
		dlerror();
	may_try = (void *)REAL(pthread_mutex_lock) ==
		  wrap_find_in_libc("pthread_mutex_lock", OLDEST_GLIBC);
}
