/*
 * Samples allocations for --heap. It is preloaded first, and hands every call on to the allocator
 * that the program would have used.
 *
 * An allocation at least as large as the thread's interval counts as it is. The smaller ones are
 * laid end to end and marked at random steps; one that holds a mark stands for an interval's worth.
 * The interval grows while samples come fast, so sums stay unbiased and the cost bounded.
 */
#include <malloc.h>

#include "agent/core/api.h"
#include "agent/core/system.h"
#include "agent/waits/waits.h"
#include "base/clock.h"
#include "format/schema.h"
#include "format/wait_keys.h"
#include "format/wait_messages.h"

enum { BUCKET_BITS = 15, BUCKET_SLOTS = 8, ROUND = 256 };

/* The sampled blocks that are live. The counts are small enough to stay in the cache. */
static atomic_uchar counts[1 << BUCKET_BITS];
static void *_Atomic buckets[1 << BUCKET_BITS][BUCKET_SLOTS];

enum { FREE, MALLOC, CALLOC, REALLOC, MEMALIGN, ALIGNED_ALLOC, VALLOC, POSIX_MEMALIGN, FUNCTIONS };

static void *_Atomic hidden[FUNCTIONS]; /* the program's allocator */
static const struct agent_api *_Atomic agent;

static _Thread_local struct {
	int64_t interval_bytes, left_bytes, round_began_ns, sampled_ns;
	uint64_t random;
	unsigned samples;
	bool is_looking_up, was_reached;
} own;

static size_t bucket_of(const void *block)
{
	return (uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS);
}

static bool exchange(size_t bucket, void *from, void *to)
{
	for (size_t i = 0; i < BUCKET_SLOTS; i++) {
		void *expected = from;
		if (atomic_load_explicit(&buckets[bucket][i], memory_order_relaxed) == from &&
		    atomic_compare_exchange_strong(&buckets[bucket][i], &expected, to))
			return true;
	}
	return false;
}

static int64_t random_below(int64_t limit)
{
	return (int64_t)(hash_u64(++own.random) % (uint64_t)limit);
}

static void set_interval(int64_t interval_bytes)
{
	own.interval_bytes = interval_bytes;
	own.left_bytes = random_below(interval_bytes) + 1;
}

static void adapt(void)
{
	if (++own.samples % ROUND)
		return;
	int64_t now_ns = agent->now_ns(), gap_ns = (now_ns - own.round_began_ns) / ROUND;
	own.round_began_ns = now_ns;
	if (gap_ns < 50 * NS_PER_US && own.interval_bytes < INT64_C(1) << 40)
		set_interval(own.interval_bytes * 2);
}

/* An interval that has grown must shrink again without samples to tell it so. */
static void relax(void)
{
	int64_t now_ns = agent->now_ns();
	if (own.interval_bytes > HEAP_INTERVAL_BYTES && now_ns - own.sampled_ns > 10 * NS_PER_MS)
		set_interval(MAX(own.interval_bytes / 8, HEAP_INTERVAL_BYTES));
	own.sampled_ns = now_ns;
}

static __attribute__((noinline)) void sample(void *block, int64_t size_bytes)
{
	own.was_reached = true;
	if (!agent)
		return;
	if (!own.interval_bytes) {
		own.random = (uintptr_t)&own ^ hash_u64(agent->now_ns());
		set_interval(HEAP_INTERVAL_BYTES);
	}
	int64_t bytes = size_bytes, calls = 1;
	if (size_bytes < own.interval_bytes) {
		own.left_bytes -= size_bytes;
		for (bytes = 0; own.left_bytes <= 0; bytes += own.interval_bytes)
			own.left_bytes += own.interval_bytes / 2 + random_below(own.interval_bytes);
		if (!bytes)
			return;
		calls = (bytes + random_below(size_bytes)) / size_bytes;
	}
	if (!warpline_agent_heap((uintptr_t)block, bytes, calls))
		return;
	if (exchange(bucket_of(block), NULL, block))
		atomic_fetch_add(&counts[bucket_of(block)], 1);
	else /* its end would not be seen */
		warpline_agent_heap((uintptr_t)block, 0, 0);
	relax();
	adapt();
}

static inline void *allocated(void *block, size_t size_bytes)
{
	if (!block || !size_bytes)
		return block;
	if ((int64_t)size_bytes < MIN(own.left_bytes, own.interval_bytes))
		own.left_bytes -= (int64_t)size_bytes;
	else
		sample(block, (int64_t)size_bytes);
	return block;
}

static inline void freeing(void *block)
{
	size_t bucket = bucket_of(block);
	if (!atomic_load_explicit(&counts[bucket], memory_order_relaxed) || !block ||
	    !exchange(bucket, block, NULL))
		return;
	atomic_fetch_sub(&counts[bucket], 1);
	warpline_agent_heap((uintptr_t)block, 0, 0);
}

/*
 * All at the first call: dlsym() frees what dlerror() is working on, and that allocates. Before
 * glibc 2.34 dlsym() allocates too, and does without if that fails.
 */
static void *look_up(size_t wanted)
{
	static const char *const names[FUNCTIONS] = { "free",	 "malloc",	  "calloc",
						      "realloc", "memalign",	  "aligned_alloc",
						      "valloc",	 "posix_memalign" };
	if (own.is_looking_up)
		return NULL;
	own.is_looking_up = true;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		system_next(names[i], &hidden[i]);
	own.is_looking_up = false;
	return hidden[wanted];
}

#define FIND_NEXT(name, position)                                                                  \
	__typeof__(&(name)) next = atomic_load_explicit(&hidden[position], memory_order_relaxed);  \
	if (!next)                                                                                 \
	next = look_up(position)

#define ALLOCATOR(name, position, size, parameters, arguments)                                     \
	EXPORT void *name parameters                                                               \
	{                                                                                          \
		FIND_NEXT(name, position);                                                         \
		return next ? allocated(next arguments, size) : NULL;                              \
	}
ALLOCATOR(malloc, MALLOC, size, (size_t size), (size))
ALLOCATOR(calloc, CALLOC, count *size, (size_t count, size_t size), (count, size))
ALLOCATOR(aligned_alloc, ALIGNED_ALLOC, size, (size_t alignment, size_t size), (alignment, size))
ALLOCATOR(memalign, MEMALIGN, size, (size_t alignment, size_t size), (alignment, size))
ALLOCATOR(valloc, VALLOC, size, (size_t size), (size))

EXPORT void *realloc(void *block, size_t size)
{
	FIND_NEXT(realloc, REALLOC);
	freeing(block);
	return next ? allocated(next(block, size), size) : NULL;
}

/* A sanitizer's own would not pass through realloc(). */
EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
	if (!__builtin_mul_overflow(count, size, &size))
		return realloc(block, size);
	errno = ENOMEM;
	return NULL;
}

EXPORT int posix_memalign(void **block_out, size_t alignment, size_t size)
{
	FIND_NEXT(posix_memalign, POSIX_MEMALIGN);
	int error = next ? next(block_out, alignment, size) : ENOMEM;
	if (!error)
		allocated(*block_out, size);
	return error;
}

EXPORT void free(void *block)
{
	FIND_NEXT(free, FREE);
	freeing(block);
	if (next)
		next(block);
}

/* An allocator in the program's own file comes before any preload. */
static bool sees_malloc(void)
{
	void *(*allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
	void (*release)(void *) = dlsym(RTLD_DEFAULT, "free");
	release(allocate(1));
	return own.was_reached;
}

/* An allocator that brings its own `operator new` does not call malloc() for it. */
static bool sees_new(void)
{
	Dl_info with_new, with_malloc;
	void *function = dlsym(RTLD_DEFAULT, "_Znwm");
	if (!function)
		dlerror();
	return !function || !dladdr(function, &with_new) || !dladdr(hidden[MALLOC], &with_malloc) ||
	       with_new.dli_fbase != with_malloc.dli_fbase;
}

__attribute__((constructor)) static void on_load(void)
{
	KEEP_ERRNO;
	look_up(MALLOC);
	bool has_malloc = sees_malloc();
	agent = warpline_agent();
	if (agent && !has_malloc)
		agent->note(NOTE_NOT_MEASURED, HEAP_NOTE, "the program has a malloc() of its own",
			    "link its allocator as a shared library, or leave it out");
	else if (agent && !sees_new())
		agent->note(NOTE_NOT_MEASURED, HEAP_NOTE " by `new`",
			    "the program's allocator serves them without malloc()",
			    "run it with libc's allocator");
}
