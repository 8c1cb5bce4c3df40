#include "record/symbolizer.h"

#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "base/mem.h"
#include "record/symbols/listing.h"
#include "record/symbols/locations.h"
#include "record/symbols/notes.h"

enum {
	RECENT_FRAMES = 1 << 14,
	/* A run is brief while it is below both. */
	BRIEF_MS = 100,
	BRIEF_SAMPLES = 50,
	POLL_MS = 100,
	FLUSH_MS = 900,
	SEGMENT_BYTES = 1 << 20, /* few of its rows are needed again */
	STACK_BYTES = 16 << 20,	 /* for demangling, whatever the user's limit is */
};

struct request {
	const struct image *image;
	uint64_t address; /* in a source file, the first and last line */
	bool is_sampled;
};

struct requests {
	struct request *items;
	size_t count, capacity;
};

struct symbolizer {
	/* The requesting thread's. */
	struct requests batch;
	struct {
		const struct image *image;
		uint64_t address;
	} recent[RECENT_FRAMES]; /* spares the thread most repeats */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct requests queue;
	bool is_stopping;

	/* The symbolizer's thread's. */
	pthread_t thread;
	struct lookups lookups;
	int64_t start_ns, flushed_ns;
	bool has_news;
};

static bool flush_is_due(const struct symbolizer *symbolizer)
{
	return symbolizer->has_news && !symbolizer->lookups.is_finishing &&
	       clock_read_ns(CLOCK_MONOTONIC) - symbolizer->flushed_ns >= FLUSH_MS * NS_PER_MS;
}

static int compare_descending(const void *left, const void *right)
{
	return locations_compare_addresses(right, left);
}

static struct err *locate_pending(struct symbolizer *symbolizer, struct module *module)
{
	struct lookups *lookups = &symbolizer->lookups;
	TRY(module_prepare(lookups, module));
	if (module->state == MODULE_WAITING)
		return NULL;
	TRY(module_open(lookups, module));
	/* They are taken from the end. In order, they share compile units and compress better. */
	vec_sort(&module->pending, compare_descending);
	while (module->pending.count) {
		TRY(locations_write_some(lookups, module));
		symbolizer->has_news = true;
		if (module->pending.count && flush_is_due(symbolizer)) {
			writer_flush(lookups->writer);
			symbolizer->flushed_ns = clock_read_ns(CLOCK_MONOTONIC);
		}
	}
	return NULL;
}

static struct err *want_lines(struct sources *sources, const struct request *request)
{
	for (uint64_t line = request->address >> 32; line <= (uint32_t)request->address; line++)
		TRY(sources_want(sources, request->image, request->image->path, line, 0));
	return NULL;
}

static struct err *work(struct symbolizer *symbolizer, const struct requests *requests)
{
	struct lookups *lookups = &symbolizer->lookups;
	VEC_FOR(request, requests) {
		symbolizer->has_news = true;
		if (request->image->kind == MODULE_PYTHON) {
			TRY(want_lines(&lookups->sources, request));
			continue;
		}
		struct module *module;
		TRY(module_get(lookups, request->image, &module));
		TRY(locations_request(lookups, module, request->address, request->is_sampled));
	}
	lookups->is_brief =
		!lookups->options.is_thorough && lookups->samples < BRIEF_SAMPLES &&
		clock_read_ns(CLOCK_MONOTONIC) - symbolizer->start_ns < BRIEF_MS * NS_PER_MS;

	/* Opening a module again is slow, so that waits until its rows are about to be written. */
	bool is_due = flush_is_due(symbolizer);
	VEC_FOR(item, &lookups->modules) {
		struct module *module = *item;
		bool is_closed = module->state == MODULE_READY && !module->symbols;
		if (module->pending.count && (!is_closed || is_due || lookups->is_finishing))
			TRY(locate_pending(symbolizer, module));
		symbolizer->has_news |= module->pending.count > 0;
	}
	if (!is_due)
		return NULL;

	symbolizer->flushed_ns = clock_read_ns(CLOCK_MONOTONIC);
	TRY(listing_write(lookups));
	TRY(sources_write(&lookups->sources, lookups->writer));
	writer_flush(lookups->writer);
	symbolizer->has_news = false;
	VEC_FOR(module, &lookups->modules)
		symbolizer->has_news |= (*module)->pending.count > 0;
	return NULL;
}

static struct err *finish(struct symbolizer *symbolizer)
{
	struct lookups *lookups = &symbolizer->lookups;
	modules_end_downloads(lookups);
	VEC_FOR(module, &lookups->modules)
		if ((*module)->pending.count)
			TRY(locate_pending(symbolizer, *module));
	TRY(listing_write(lookups));
	TRY(sources_write(&lookups->sources, lookups->writer));
	return notes_write(lookups);
}

/* Swaps the queue for the empty `requests`. Returns whether they are the last. */
static bool take_requests(struct symbolizer *symbolizer, struct requests *requests)
{
	int64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + POLL_MS * NS_PER_MS;
	struct timespec deadline = { deadline_ns / NS_PER_S, deadline_ns % NS_PER_S };
	pthread_mutex_lock(&symbolizer->lock);
	while (!symbolizer->queue.count && !symbolizer->is_stopping) {
		if (!symbolizer->has_news)
			pthread_cond_wait(&symbolizer->changed, &symbolizer->lock);
		else if (pthread_cond_timedwait(&symbolizer->changed, &symbolizer->lock, &deadline))
			break;
	}
	struct requests taken = symbolizer->queue;
	symbolizer->queue = *requests;
	*requests = taken;
	bool are_last = symbolizer->is_stopping;
	pthread_mutex_unlock(&symbolizer->lock);
	return are_last;
}

static void *run(void *context)
{
	struct symbolizer *symbolizer = context;
	struct lookups *lookups = &symbolizer->lookups;
	AUTO(vec_deinit) struct requests requests = { 0 };
	while (!lookups->is_finishing) {
		requests.count = 0;
		lookups->is_finishing = take_requests(symbolizer, &requests);
		if (sink_failed(lookups->sink))
			symbolizer->has_news = false;
		else
			sink_fail(lookups->sink, work(symbolizer, &requests));
	}
	if (!sink_failed(lookups->sink))
		sink_fail(lookups->sink, finish(symbolizer));
	return NULL;
}

static struct err *start_thread(struct symbolizer *symbolizer)
{
	pthread_mutex_init(&symbolizer->lock, NULL);
	pthread_condattr_t clock;
	pthread_condattr_init(&clock);
	pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
	pthread_cond_init(&symbolizer->changed, &clock);

	/* Signals from outside are for the recorder's own thread. */
	sigset_t blocked, previous;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &blocked, &previous);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	int failure = pthread_create(&symbolizer->thread, &attributes, run, symbolizer);
	pthread_attr_destroy(&attributes);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return failure ? err_os(failure, "cannot start a thread") : NULL;
}

struct err *symbolizer_start(struct sink *sink, const struct symbolizer_options *options,
			     struct symbolizer **symbolizer_out)
{
	AUTO(mem_release) struct symbolizer *symbolizer = mem_alloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return err_no_memory();
	struct lookups *lookups = &symbolizer->lookups;
	lookups->sink = sink;
	lookups->options = *options;
	lookups->sources.is_off = options->without_source;
	symbolizer->start_ns = symbolizer->flushed_ns = clock_read_ns(CLOCK_MONOTONIC);
	TRY(writer_new(sink, &lookups->writer));
	writer_limit_segment(lookups->writer, SEGMENT_BYTES);
	struct err *err = start_thread(symbolizer);
	if (err)
		writer_free(lookups->writer);
	else
		*symbolizer_out = TAKE(symbolizer);
	return err;
}

void symbolizer_request(struct symbolizer *symbolizer, const struct image *image, uint64_t address,
			bool is_sampled)
{
	__auto_type recent = &symbolizer->recent[hash_u64(address ^ (uint64_t)image->number << 48) %
						 RECENT_FRAMES];
	if (!is_sampled && recent->image == image && recent->address == address)
		return;
	recent->image = image;
	recent->address = address;
	struct err *err =
		vec_push(&symbolizer->batch, (struct request){ image, address, is_sampled });
	if (err)
		sink_fail(symbolizer->lookups.sink, err);
}

void symbolizer_request_lines(struct symbolizer *symbolizer, const struct image *image,
			      uint32_t first, uint32_t last)
{
	symbolizer_request(symbolizer, image, map_key_pair(first, last), false);
}

static void hand_over(struct symbolizer *symbolizer, bool is_stopping)
{
	pthread_mutex_lock(&symbolizer->lock);
	struct err *err = NULL;
	if (symbolizer->batch.count)
		err = vec_append(&symbolizer->queue, symbolizer->batch.items,
				 symbolizer->batch.count);
	symbolizer->is_stopping = is_stopping;
	pthread_mutex_unlock(&symbolizer->lock);
	pthread_cond_signal(&symbolizer->changed);
	symbolizer->batch.count = 0;
	sink_fail(symbolizer->lookups.sink, err);
}

void symbolizer_submit(struct symbolizer *symbolizer)
{
	if (symbolizer->batch.count)
		hand_over(symbolizer, false);
}

void symbolizer_finish(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	hand_over(symbolizer, true);
	pthread_join(symbolizer->thread, NULL);

	struct lookups *lookups = &symbolizer->lookups;
	writer_free(lookups->writer);
	modules_deinit(lookups);
	sources_deinit(&lookups->sources);
	vec_deinit(&lookups->sampled_bodies);
	arena_deinit(&lookups->arena);
	vec_deinit(&symbolizer->batch);
	vec_deinit(&symbolizer->queue);
	pthread_cond_destroy(&symbolizer->changed);
	mem_free(symbolizer);
}
