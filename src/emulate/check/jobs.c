#include "emulate/check/jobs.h"

#include "base/mem.h"
#include "emulate/check/order.h"

enum { MAX_USES = 8, PAGE_WORDS = SHADOW_PAGE_BYTES / 4 };

struct job *jobs_begin(struct jobs *jobs, unsigned lane, struct job_clock *clock)
{
	job_clock_join(clock, &jobs->waited);
	jobs->begun.jobs[lane] = clock->jobs[lane] = ++jobs->count;
	jobs->is_alone = memcmp(clock, &jobs->begun, sizeof(*clock)) == 0;
	jobs->clock = clock;
	jobs->current = &jobs->recent[jobs->count % REMEMBERED_JOBS];
	*jobs->current = (struct job){ .number = jobs->count, .lane = lane };
	return jobs->current;
}

/* NULL if it is over by that clock, or forgotten. */
static const struct job *open_job(const struct jobs *jobs, uint64_t number,
				  const struct job_clock *clock)
{
	const struct job *job = &jobs->recent[number % REMEMBERED_JOBS];
	return job->number == number && number > clock->jobs[job->lane] ? job : NULL;
}

static bool has_bit(const uint64_t *bits, unsigned at)
{
	return bits[at / 64] >> at % 64 & 1;
}

static struct deed deed_of(const struct job *job, const struct use *use, unsigned at)
{
	if (!job->program)
		return (struct deed){ job, { .verb = job->verbs[has_bit(use->written, at)] } };
	return (struct deed){ job,
			      packed_actor(job->packing, job->program, use->accesses[at / 4]) };
}

struct deed jobs_recall(const struct jobs *jobs, uint64_t number,
			const struct allocation *allocation, uint64_t address, bool writes)
{
	const struct job *job = open_job(jobs, number, &jobs->waited);
	if (job && !job->program)
		return (struct deed){ job, { .verb = job->verbs[writes] } };
	const struct shadow *shadow = allocation->shadow;
	uint64_t offset = MIN(address - allocation->address, allocation->size_bytes - 1);
	unsigned at = offset % SHADOW_PAGE_BYTES;
	for (const struct use *use = shadow ? shadow->pages[offset / SHADOW_PAGE_BYTES].uses : NULL;
	     use; use = use->older)
		if ((job = open_job(jobs, use->job, &jobs->waited)) &&
		    has_bit(writes ? use->written : use->touched, at))
			return deed_of(job, use, at);
	return (struct deed){ 0 };
}

/* One page of an allocation, as the current job uses it. */
struct visit {
	struct jobs *jobs;
	const struct allocation *allocation;
	struct page *page;
	uint64_t start;
	const char *before;	  /* its bytes before the job, or NULL */
	struct fresh_bytes after; /* and after it, from the byte at `after_start` */
	uint64_t after_start;
};

/* Jobs that write the same value give the same result in any order. */
static bool rewrites(const struct visit *visit, const struct use *own, const struct use *other,
		     unsigned at)
{
	return visit->before && has_bit(own->written, at) && has_bit(other->written, at) &&
	       visit->before[at] == visit->after.bytes[(visit->start + at - visit->after_start) %
						       visit->after.period_bytes];
}

static void compare(const struct visit *visit, const struct use *own, const struct use *other)
{
	struct jobs *jobs = visit->jobs;
	const struct job *rival = open_job(jobs, other->job, jobs->clock);
	/* Kernels may order themselves, with a fence and a flag. */
	if (!rival || (rival->has_releases && jobs->current->has_strong_sites))
		return;
	for (unsigned i = 0; i < USE_WORDS; i++) {
		uint64_t clashes = ((own->written[i] & other->touched[i]) |
				    (own->touched[i] & other->written[i])) &
				   (own->plain[i] | other->plain[i]);
		for (; clashes; clashes &= clashes - 1) {
			unsigned at = 64 * i + __builtin_ctzll(clashes);
			if (rewrites(visit, own, other, at))
				continue;
			jobs->report(visit->allocation,
				     visit->allocation->address + visit->start + at,
				     deed_of(jobs->current, own, at), deed_of(rival, other, at));
			return;
		}
	}
}

static void compare_all(const struct visit *visit, const struct use *own)
{
	for (const struct use *other = visit->page->uses; other && !visit->jobs->is_alone;
	     other = other->older)
		compare(visit, own, other);
}

/* Whether all that races with the older use would race with the newer one too. */
static bool covers(const struct use *newer, const struct use *older)
{
	uint64_t left = 0;
	for (unsigned i = 0; i < USE_WORDS; i++)
		left |= (older->touched[i] & ~newer->touched[i]) |
			(older->written[i] & ~newer->written[i]) |
			(older->plain[i] & ~newer->plain[i]);
	return !left;
}

/* Takes over the use. */
static void remember(const struct visit *visit, struct use *own)
{
	const struct jobs *jobs = visit->jobs;
	own->older = visit->page->uses;
	visit->page->uses = own;
	unsigned count = 1;
	for (struct use **link = &own->older, *use; (use = *link);) {
		if (count < MAX_USES && open_job(jobs, use->job, &jobs->waited) &&
		    (open_job(jobs, use->job, jobs->clock) || !covers(own, use))) {
			link = &use->older;
			count++;
		} else {
			*link = use->older;
			mem_free(use);
		}
	}
}

static void summarize(const struct cells *cells, struct use *use)
{
	uint64_t unit = cells->shift ? 0xf : 1;
	for (unsigned i = 0; i < cells->count; i++) {
		uint64_t write = cells->items[i], newest = cells->items[cells->count + i],
			 farthest = cells->items[2 * cells->count + i];
		uint64_t most = write ? write : farthest & PACKED_WRITES ? farthest : newest;
		if (!most)
			continue;
		unsigned at = i << cells->shift;
		bool is_plain = write || (newest && !(newest & PACKED_IS_STRONG)) ||
				(farthest && !(farthest & PACKED_IS_STRONG));
		use->touched[at / 64] |= unit << at % 64;
		use->written[at / 64] |= (most & PACKED_WRITES) * unit << at % 64;
		use->plain[at / 64] |= is_plain * unit << at % 64;
		if (!(use->accesses[at / 4] & PACKED_WRITES))
			use->accesses[at / 4] = most;
	}
}

static void add_bytes(struct use *use, unsigned first, unsigned end, bool writes)
{
	for (unsigned i = first / 64; i * 64 < end; i++) {
		uint64_t bits = UINT64_MAX << (MAX(first, i * 64) - i * 64) &
				UINT64_MAX >> (i * 64 + 64 - MIN(end, i * 64 + 64));
		use->plain[i] = use->touched[i] |= bits;
		use->written[i] |= writes ? bits : 0;
	}
}

static void summarize_lines(const struct page *page, struct use *use)
{
	for (unsigned i = 0; i < COUNT_OF(page->lines); i++) {
		const struct line *line = &page->lines[i];
		uint64_t most = line->write ? line->write : line->read;
		if (!most)
			continue;
		add_bytes(use, i * SHADOW_LINE_BYTES, (i + 1) * SHADOW_LINE_BYTES, line->write);
		for (unsigned lane = 0; lane < LANES; lane++)
			use->accesses[i * LANES + lane] = most + (lane << PACKED_THREAD_SHIFT);
	}
}

static bool has_all(const uint64_t *bits, unsigned count)
{
	for (unsigned i = 0; i < count / 64; i++)
		if (~bits[i])
			return false;
	return !(count % 64) || !(~bits[count / 64] << (64 - count % 64));
}

void jobs_note_launch(struct jobs *jobs, struct allocation *allocation, uint64_t era)
{
	struct shadow *shadow = allocation->shadow;
	for (uint64_t i = shadow->first_page; i < shadow->end_page; i++) {
		struct page *page = &shadow->pages[i];
		struct use *use =
			page->line_era == era
				? mem_alloc(1, sizeof(*use) + PAGE_WORDS * sizeof(uint64_t))
				: NULL;
		AUTO(mem_release) char *before = TAKE(page->before);
		if (!use)
			continue;
		uint64_t start = i * SHADOW_PAGE_BYTES,
			 bytes = MIN(allocation->size_bytes - start, SHADOW_PAGE_BYTES);
		struct visit visit = { jobs,   allocation,
				       page,   start,
				       before, { allocation->host, allocation->size_bytes },
				       0 };
		use->job = jobs->current->number;
		if (page->era == era)
			summarize(page->current, use);
		else
			summarize_lines(page, use);
		compare_all(&visit, use);
		if (allocation_is_on_host(allocation) && has_all(use->touched, bytes))
			jobs->holds(allocation, allocation->address + start,
				    allocation->address + start + bytes,
				    has_all(use->written, bytes));
		remember(&visit, use);
	}
}

void jobs_note_transfer(struct jobs *jobs, struct allocation *allocation, uint64_t address,
			uint64_t bytes, const struct fresh_bytes *fresh)
{
	if (allocation_is_on_host(allocation))
		jobs->holds(allocation, address, address + bytes, fresh);
	struct shadow *shadow = jobs->may_overlap ? checker_shadow(allocation) : NULL;
	uint64_t first = address - allocation->address, end = first + bytes;
	for (uint64_t start = first / SHADOW_PAGE_BYTES * SHADOW_PAGE_BYTES; shadow && start < end;
	     start += SHADOW_PAGE_BYTES) {
		struct page *page = &shadow->pages[start / SHADOW_PAGE_BYTES];
		struct visit visit = { jobs,
				       allocation,
				       page,
				       start,
				       fresh ? allocation->host + start : NULL,
				       fresh ? *fresh : (struct fresh_bytes){ 0 },
				       first };
		struct use own = { .job = jobs->current->number };
		unsigned from = MAX(first, start) - start, to = MIN(end - start, SHADOW_PAGE_BYTES);
		add_bytes(&own, from, to, fresh);
		compare_all(&visit, &own);
		struct use *use = page->uses && page->uses->job == own.job ? page->uses : NULL;
		if (use) {
			add_bytes(use, from, to, fresh);
		} else if ((use = mem_alloc(1, sizeof(*use)))) {
			*use = own;
			remember(&visit, use);
		}
	}
}

void jobs_note_free(struct jobs *jobs, struct allocation *allocation)
{
	struct shadow *shadow = jobs->is_alone ? NULL : allocation->shadow;
	struct use own = { .job = jobs->current->number };
	add_bytes(&own, 0, SHADOW_PAGE_BYTES, true);
	for (uint64_t start = 0; shadow && start < allocation->size_bytes;
	     start += SHADOW_PAGE_BYTES)
		compare_all(&(struct visit){ .jobs = jobs,
					     .allocation = allocation,
					     .page = &shadow->pages[start / SHADOW_PAGE_BYTES],
					     .start = start },
			    &own);
}
