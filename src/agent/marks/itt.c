/*
 * Intel's ITT: tasks, markers and events become ranges, and the program can pause the recording.
 * The structs are those parts of ITT's binary interface that a collector needs.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "agent/core/session.h"
#include "agent/core/system.h"
#include "agent/marks/ranges.h"

struct itt_function {
	const char *name;
	void **pointer;
	void *first_call, *absent;
	int group;
};

struct itt_global {
	unsigned char magic[8];
	unsigned long versions[3];
	long states[3];
	pthread_mutex_t mutex;
	void *library, *error_handler, *path;
	struct itt_function *functions; /* up to one without a name */
};

struct itt_domain {
	int is_enabled;
	const char *name;
	void *wide_name;
	atomic_uint number; /* ITT leaves this field to the collector: 1 + ours, once known */
	void *spare[2];
};

struct itt_string {
	const char *text;
	void *spare[4];
};

struct itt_id {
	uint64_t words[3];
};

/* Programs ask for the same name again and again, and expect the same handle. Never freed. */
struct handle {
	struct itt_string string;
	struct itt_domain domain;
	struct handle *next;
	atomic_int event;
	char name[];
};

enum { BUCKETS = 1024, MAX_EVENTS = 4096 };

static struct handle *_Atomic buckets[BUCKETS];
static const char *_Atomic events[MAX_EVENTS];
static atomic_int last_event;
static atomic_bool has_detached;

static struct handle *handle_of(const char *name, size_t length)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < length; i++)
		hash = hash * 131 + (uint8_t)name[i];
	struct handle *_Atomic *bucket = &buckets[hash_u64(hash) % BUCKETS];
	for (;;) {
		/* Pairs with the exchange below, which publishes a whole handle. */
		struct handle *first = atomic_load(bucket);
		for (struct handle *handle = first; handle; handle = handle->next)
			if (strncmp(handle->name, name, length) == 0 && !handle->name[length])
				return handle;
		struct handle *fresh = calloc(1, sizeof(*fresh) + length + 1);
		if (!fresh)
			return NULL;
		memcpy(fresh->name, name, length);
		fresh->string.text = fresh->domain.name = fresh->name;
		fresh->domain.is_enabled = 1;
		fresh->next = first;
		if (atomic_compare_exchange_strong(bucket, &first, fresh))
			return fresh;
		free(fresh);
	}
}

static struct itt_domain *create_domain(const char *name)
{
	struct handle *handle = name ? handle_of(name, strlen(name)) : NULL;
	return handle ? &handle->domain : NULL;
}

static struct itt_string *create_string(const char *name)
{
	struct handle *handle = name ? handle_of(name, strlen(name)) : NULL;
	return handle ? &handle->string : NULL;
}

/* The program's copy of ITT makes domains of its own until it has loaded a collector. */
static uint32_t number_of(struct itt_domain *domain)
{
	if (domain && !domain->number)
		domain->number = 1 + ranges_domain(domain->name);
	return domain ? domain->number - 1 : 0;
}

static const char *text_of(const struct itt_string *string)
{
	return string ? string->text : NULL;
}

/* NVTX's ids count up from 1, so these have the top bit. */
static uint64_t range_id(uint64_t owner, struct itt_id id)
{
	for (size_t i = 0; i < COUNT_OF(id.words); i++)
		owner = hash_u64(owner + 1) ^ id.words[i];
	return hash_u64(owner) | UINT64_C(1) << 63;
}

static void begin_task(struct itt_domain *domain, struct itt_id id, struct itt_id parent,
		       const struct itt_string *name)
{
	(void)id, (void)parent;
	ranges_push(number_of(domain), text_of(name));
}

static void begin_function_task(struct itt_domain *domain, struct itt_id id, struct itt_id parent,
				void *function)
{
	(void)id, (void)parent;
	Dl_info info = { 0 };
	dladdr(function, &info);
	ranges_push(number_of(domain), info.dli_sname ? info.dli_sname : "task");
}

static void end_task(struct itt_domain *domain)
{
	ranges_pop(number_of(domain));
}

static void begin_overlapped(struct itt_domain *domain, struct itt_id id, struct itt_id parent,
			     const struct itt_string *name)
{
	(void)parent;
	ranges_send(CUDA_RANGE_START, number_of(domain), range_id(number_of(domain), id),
		    text_of(name));
}

static void end_overlapped(struct itt_domain *domain, struct itt_id id)
{
	ranges_send(CUDA_RANGE_END, number_of(domain), range_id(number_of(domain), id), NULL);
}

static void mark(struct itt_domain *domain, struct itt_id id, const struct itt_string *name)
{
	(void)id;
	ranges_send(CUDA_RANGE_MARK, number_of(domain), 0, text_of(name));
}

static int create_event(const char *name, int length)
{
	struct handle *handle = name && length >= 0 ? handle_of(name, strnlen(name, length)) : NULL;
	if (handle && !handle->event && last_event < MAX_EVENTS - 1) {
		int event = ++last_event % MAX_EVENTS;
		events[event] = handle->name;
		handle->event = event;
	}
	return handle ? handle->event : 0;
}

static int send_event(enum cuda_range_action action, int event)
{
	if (event > 0 && event < MAX_EVENTS)
		ranges_send(action, 0, range_id(pthread_self(), (struct itt_id){ { event } }),
			    events[event]);
	return 0;
}

/* An event need not be ended before it starts again. */
static int start_event(int event)
{
	send_event(CUDA_RANGE_END, event);
	return send_event(CUDA_RANGE_START, event);
}

static int end_event(int event)
{
	return send_event(CUDA_RANGE_END, event);
}

static void name_thread(const char *name)
{
	ranges_send(CUDA_RANGE_NAME_THREAD, 0, system_tid(), name);
}

static void pause_recording(void)
{
	session_send_switch(true);
}

static void resume_recording(void)
{
	if (!has_detached)
		session_send_switch(false);
}

static void detach(void)
{
	has_detached = true;
	pause_recording();
}

/* Each library with a copy of ITT calls this, because INTEL_LIBITTNOTIFY64 names us. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): ITT's name for it */
EXPORT void __itt_api_init(struct itt_global *global, int groups)
{
	static const struct {
		const char *name;
		void *function;
	} hooks[] = {
		{ "__itt_domain_create", create_domain },
		{ "__itt_string_handle_create", create_string },
		{ "__itt_task_begin", begin_task },
		{ "__itt_task_begin_fn", begin_function_task },
		{ "__itt_task_end", end_task },
		{ "__itt_task_begin_overlapped", begin_overlapped },
		{ "__itt_task_end_overlapped", end_overlapped },
		{ "__itt_marker", mark },
		{ "__itt_event_create", create_event },
		{ "__itt_event_start", start_event },
		{ "__itt_event_end", end_event },
		{ "__itt_thread_set_name", name_thread },
		{ "__itt_pause", pause_recording },
		{ "__itt_pause_scoped", pause_recording },
		{ "__itt_resume", resume_recording },
		{ "__itt_resume_scoped", resume_recording },
		{ "__itt_detach", detach },
	};
	KEEP_ERRNO;
	bool is_recording = ranges_start();
	for (struct itt_function *function = global->functions; function->name; function++) {
		*function->pointer = function->absent;
		for (size_t i = 0; is_recording && function->group & groups && i < COUNT_OF(hooks);
		     i++)
			if (strcmp(function->name, hooks[i].name) == 0)
				*function->pointer = hooks[i].function;
	}
}
