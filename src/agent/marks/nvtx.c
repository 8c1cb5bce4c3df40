/*
 * NVTX ranges and marks. NVTX calls us directly, so they need no part of CUDA, not even to build:
 * the types and numbers here are those of NVTX's binary interface, version 3.
 */
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "agent/core/system.h"
#include "agent/marks/ranges.h"

enum { TEXT_BYTES = CUDA_MAX_RANGE_NAME_BYTES };
enum { NAME_NARROW = 1, NAME_WIDE, NAME_REGISTERED };
enum { TABLE_CALLBACKS = 1, MODULE_CORE = 1, MODULE_DOMAINS = 5 };

struct nvtx_event {
	uint32_t head[6];
	uint64_t payload;
	int32_t name_kind;
	const void *name;
};

struct nvtx_callbacks {
	size_t size_bytes;
	int (*get_functions)(int module, void ****table_out, unsigned *count_out);
};

static _Atomic(uint64_t) last_range;

struct text {
	char bytes[TEXT_BYTES];
};

/* To UTF-8, whatever the program's locale. */
static const char *narrow(const wchar_t *wide, struct text *text)
{
	static const uint8_t first_bits[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	char *at = text->bytes;
	for (; wide && *wide && at + 4 < text->bytes + TEXT_BYTES; wide++) {
		uint32_t code = *wide;
		if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
			code = 0xfffd;
		int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		*at++ = (char)(first_bits[more] | code >> 6 * more);
		while (more--)
			*at++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	}
	*at = '\0';
	return text->bytes;
}

static const char *name_of(const struct nvtx_event *event, struct text *text)
{
	if (event && event->name_kind == NAME_WIDE)
		return narrow(event->name, text);
	return event && (event->name_kind == NAME_NARROW || event->name_kind == NAME_REGISTERED)
		       ? event->name
		       : NULL;
}

static int push(uintptr_t domain, const char *name)
{
	return ranges_push(domain, name);
}

static uint64_t start(uintptr_t domain, const char *name)
{
	uint64_t id = ++last_range;
	ranges_send(CUDA_RANGE_START, domain, id, name);
	return id;
}

static void mark(uintptr_t domain, const char *name)
{
	ranges_send(CUDA_RANGE_MARK, domain, 0, name);
}

/* NVTX has four ways to name an event. */
#define FOUR_WAYS(type, verb, result)                                                              \
	static type verb##_in_domain(uintptr_t domain, const struct nvtx_event *event)             \
	{                                                                                          \
		struct text text;                                                                  \
		result verb(domain, name_of(event, &text));                                        \
	}                                                                                          \
	static type verb##_event(const struct nvtx_event *event)                                   \
	{                                                                                          \
		result verb##_in_domain(0, event);                                                 \
	}                                                                                          \
	static type verb##_narrow(const char *name)                                                \
	{                                                                                          \
		result verb(0, name);                                                              \
	}                                                                                          \
	static type verb##_wide(const wchar_t *name)                                               \
	{                                                                                          \
		struct text text;                                                                  \
		result verb(0, narrow(name, &text));                                               \
	}
FOUR_WAYS(int, push, return )
FOUR_WAYS(uint64_t, start, return )
FOUR_WAYS(void, mark, )

static int pop(void)
{
	return ranges_pop(0);
}

static void end_in_domain(uintptr_t domain, uint64_t id)
{
	ranges_send(CUDA_RANGE_END, domain, id, NULL);
}

static void end(uint64_t id)
{
	end_in_domain(0, id);
}

static void name_thread_narrow(uint32_t tid, const char *name)
{
	ranges_send(CUDA_RANGE_NAME_THREAD, 0, tid, name);
}

static void name_thread_wide(uint32_t tid, const wchar_t *name)
{
	struct text text;
	name_thread_narrow(tid, narrow(name, &text));
}

/* A registered string lives as long as the process. */
static char *register_narrow(uintptr_t domain, const char *name)
{
	(void)domain;
	return name ? strdup(name) : NULL;
}

static char *register_wide(uintptr_t domain, const wchar_t *name)
{
	struct text text;
	return register_narrow(domain, narrow(name, &text));
}

static uintptr_t create_narrow(const char *name)
{
	return ranges_domain(name);
}

static uintptr_t create_wide(const wchar_t *name)
{
	struct text text;
	return create_narrow(narrow(name, &text));
}

/* By NVTX's ids, from 0. */
static void *const core_hooks[] = { NULL,
				    mark_event,
				    mark_narrow,
				    mark_wide,
				    start_event,
				    start_narrow,
				    start_wide,
				    end,
				    push_event,
				    push_narrow,
				    push_wide,
				    pop,
				    [14] = name_thread_narrow,
				    name_thread_wide };

static void *const domain_hooks[] = {
	NULL,	    mark_in_domain,	    start_in_domain, end_in_domain, push_in_domain,
	ranges_pop, [10] = register_narrow, register_wide,   create_narrow, create_wide
};

static void install(const struct nvtx_callbacks *callbacks, int module, void *const *hooks,
		    size_t count)
{
	void ***table = NULL;
	unsigned size = 0;
	if (!callbacks->get_functions(module, &table, &size))
		return;
	for (size_t i = 0; i < count && i < size; i++) {
		if (hooks[i] && table[i])
			*table[i] = hooks[i];
	}
}

/* Each library with a copy of NVTX calls this, because NVTX_INJECTION64_PATH names us. */
EXPORT int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
	const struct nvtx_callbacks *callbacks = get_table(TABLE_CALLBACKS);
	if (!ranges_start() || !callbacks)
		return 0;
	install(callbacks, MODULE_CORE, core_hooks, COUNT_OF(core_hooks));
	install(callbacks, MODULE_DOMAINS, domain_hooks, COUNT_OF(domain_hooks));
	return 1;
}
