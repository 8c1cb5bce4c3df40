/*
 * NVTX ranges and marks. NVTX calls us directly, so they need neither CUPTI nor a started driver.
 * Every message carries its texts, so a forked child has nothing to tell the recorder again.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <wchar.h>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "agent/cuda/session.h"

/* Further domains count as the default one. */
enum { MAX_DOMAINS = 256, TEXT_BYTES = CUDA_MAX_RANGE_NAME_BYTES };

static const struct agent_api *agent;

/* A domain's handle is its index here; each slot is set once. */
static _Atomic(char *) domains[MAX_DOMAINS];
static _Thread_local uint32_t depths[MAX_DOMAINS];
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

static const char *name_of(const nvtxEventAttributes_t *event, struct text *text)
{
	switch (event ? event->messageType : NVTX_MESSAGE_UNKNOWN) {
	case NVTX_MESSAGE_TYPE_ASCII:
		return event->message.ascii;
	case NVTX_MESSAGE_TYPE_UNICODE:
		return narrow(event->message.unicode, text);
	case NVTX_MESSAGE_TYPE_REGISTERED:
		return (const char *)event->message.registered;
	default:
		return NULL;
	}
}

/* Cuts between characters. */
static size_t kept_length(const char *text)
{
	size_t length = strnlen(text, TEXT_BYTES);
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

static uint32_t index_of(nvtxDomainHandle_t domain)
{
	return (uintptr_t)domain < MAX_DOMAINS ? (uintptr_t)domain : 0;
}

static void send(enum cuda_range_action action, nvtxDomainHandle_t domain, uint64_t id,
		 const char *name)
{
	struct cuda_range range = { agent->now_ns(), id, action, index_of(domain) };
	const char *texts[] = { name, domains[range.domain] };
	size_t lengths[] = { texts[0] ? kept_length(texts[0]) : 0,
			     texts[1] ? kept_length(texts[1]) : 0 };
	char *at = agent->reserve(CUDA_MESSAGE_RANGE, sizeof(range) + lengths[0] + lengths[1] + 2);
	if (!at)
		return;
	at = mempcpy(at, &range, sizeof(range));
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		at = mempcpy(at, texts[i] ? texts[i] : "", lengths[i]);
		*at++ = '\0';
	}
	agent->commit();
}

static int push(nvtxDomainHandle_t domain, const char *name)
{
	uint32_t depth = depths[index_of(domain)]++;
	send(CUDA_RANGE_PUSH, domain, depth, name);
	return (int)depth;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const char *name)
{
	uint64_t id = ++last_range;
	send(CUDA_RANGE_START, domain, id, name);
	return id;
}

static void mark(nvtxDomainHandle_t domain, const char *name)
{
	send(CUDA_RANGE_MARK, domain, 0, name);
}

/* NVTX has four ways to name an event. */
#define FOUR_WAYS(type, verb, result)                                                              \
	static type verb##_in_domain(nvtxDomainHandle_t domain,                                    \
				     const nvtxEventAttributes_t *event)                           \
	{                                                                                          \
		struct text text;                                                                  \
		result verb(domain, name_of(event, &text));                                        \
	}                                                                                          \
	static type verb##_event(const nvtxEventAttributes_t *event)                               \
	{                                                                                          \
		result verb##_in_domain(NULL, event);                                              \
	}                                                                                          \
	static type verb##_narrow(const char *name)                                                \
	{                                                                                          \
		result verb(NULL, name);                                                           \
	}                                                                                          \
	static type verb##_wide(const wchar_t *name)                                               \
	{                                                                                          \
		struct text text;                                                                  \
		result verb(NULL, narrow(name, &text));                                            \
	}
FOUR_WAYS(int, push, return )
FOUR_WAYS(nvtxRangeId_t, start, return )
FOUR_WAYS(void, mark, )

static int pop_in_domain(nvtxDomainHandle_t domain)
{
	uint32_t *depth = &depths[index_of(domain)];
	if (!*depth)
		return -1;
	send(CUDA_RANGE_POP, domain, --*depth, NULL);
	return (int)*depth;
}

static int pop(void)
{
	return pop_in_domain(NULL);
}

static void end_in_domain(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
	send(CUDA_RANGE_END, domain, id, NULL);
}

static void end(nvtxRangeId_t id)
{
	end_in_domain(NULL, id);
}

static void name_thread_narrow(uint32_t tid, const char *name)
{
	send(CUDA_RANGE_NAME_THREAD, NULL, tid, name);
}

static void name_thread_wide(uint32_t tid, const wchar_t *name)
{
	struct text text;
	name_thread_narrow(tid, narrow(name, &text));
}

/* A registered string lives as long as the process. */
static nvtxStringHandle_t register_narrow(nvtxDomainHandle_t domain, const char *name)
{
	(void)domain;
	return name ? (nvtxStringHandle_t)strdup(name) : NULL;
}

static nvtxStringHandle_t register_wide(nvtxDomainHandle_t domain, const wchar_t *name)
{
	struct text text;
	return register_narrow(domain, narrow(name, &text));
}

/* One name is one domain, whichever library creates it. */
static nvtxDomainHandle_t create_narrow(const char *name)
{
	char *copy = name ? strdup(name) : NULL;
	for (uintptr_t i = 1; copy && i < MAX_DOMAINS; i++) {
		char *present = NULL;
		if (atomic_compare_exchange_strong(&domains[i], &present, copy))
			return (nvtxDomainHandle_t)i;
		if (!strcmp(present, name)) {
			free(copy);
			return (nvtxDomainHandle_t)i;
		}
	}
	free(copy);
	return NULL;
}

static nvtxDomainHandle_t create_wide(const wchar_t *name)
{
	struct text text;
	return create_narrow(narrow(name, &text));
}

#define HOOK(id, function) [NVTX_CBID_##id] = (NvtxFunctionPointer)(function)

static const NvtxFunctionPointer core_hooks[] = {
	HOOK(CORE_MarkEx, mark_event),
	HOOK(CORE_MarkA, mark_narrow),
	HOOK(CORE_MarkW, mark_wide),
	HOOK(CORE_RangeStartEx, start_event),
	HOOK(CORE_RangeStartA, start_narrow),
	HOOK(CORE_RangeStartW, start_wide),
	HOOK(CORE_RangeEnd, end),
	HOOK(CORE_RangePushEx, push_event),
	HOOK(CORE_RangePushA, push_narrow),
	HOOK(CORE_RangePushW, push_wide),
	HOOK(CORE_RangePop, pop),
	HOOK(CORE_NameOsThreadA, name_thread_narrow),
	HOOK(CORE_NameOsThreadW, name_thread_wide),
};

static const NvtxFunctionPointer domain_hooks[] = {
	HOOK(CORE2_DomainMarkEx, mark_in_domain),
	HOOK(CORE2_DomainRangeStartEx, start_in_domain),
	HOOK(CORE2_DomainRangeEnd, end_in_domain),
	HOOK(CORE2_DomainRangePushEx, push_in_domain),
	HOOK(CORE2_DomainRangePop, pop_in_domain),
	HOOK(CORE2_DomainRegisterStringA, register_narrow),
	HOOK(CORE2_DomainRegisterStringW, register_wide),
	HOOK(CORE2_DomainCreateA, create_narrow),
	HOOK(CORE2_DomainCreateW, create_wide),
};

static void install(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
		    const NvtxFunctionPointer *hooks, size_t count)
{
	NvtxFunctionTable table = NULL;
	unsigned size = 0;
	if (!callbacks->GetModuleFunctionTable(module, &table, &size))
		return;
	for (size_t i = 0; i < count && i < size; i++) {
		if (hooks[i] && table[i])
			*table[i] = hooks[i];
	}
}

/* Each library with a copy of NVTX calls this, because NVTX_INJECTION64_PATH names us. */
EXPORTED int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const struct agent_api *found = warpline_agent();
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
	if (!found || !callbacks)
		return 0;
	agent = found;
	install(callbacks, NVTX_CB_MODULE_CORE, core_hooks, COUNT_OF(core_hooks));
	install(callbacks, NVTX_CB_MODULE_CORE2, domain_hooks, COUNT_OF(domain_hooks));
	return 1;
}
