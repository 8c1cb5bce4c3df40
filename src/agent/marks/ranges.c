#include "agent/marks/ranges.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "agent/core/api.h"

enum { MAX_DOMAINS = 256 };

static const struct agent_api *agent;

/* A domain's number is its index here; each slot is set once. */
static _Atomic(char *) domains[MAX_DOMAINS];
static _Thread_local uint32_t depths[MAX_DOMAINS];

bool ranges_start(void)
{
	const struct agent_api *found = warpline_agent();
	if (found)
		agent = found;
	return found != NULL;
}

uint32_t ranges_domain(const char *name)
{
	char *copy = name ? strdup(name) : NULL;
	for (uint32_t i = 1; copy && i < MAX_DOMAINS; i++) {
		char *present = NULL;
		if (atomic_compare_exchange_strong(&domains[i], &present, copy))
			return i;
		if (!strcmp(present, name)) {
			free(copy);
			return i;
		}
	}
	free(copy);
	return 0;
}

/* Cuts between characters. */
static size_t kept_length(const char *text)
{
	size_t length = text ? strnlen(text, CUDA_MAX_RANGE_NAME_BYTES) : 0;
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

static uint32_t index_of(uintptr_t domain)
{
	return domain < MAX_DOMAINS ? domain : 0;
}

void ranges_send(enum cuda_range_action action, uintptr_t domain, uint64_t id, const char *name)
{
	struct cuda_range range = { agent->now_ns(), id, action, index_of(domain) };
	const char *texts[] = { name, domains[range.domain] };
	size_t lengths[] = { kept_length(texts[0]), kept_length(texts[1]) };
	char *at = agent->reserve(CUDA_MESSAGE_RANGE, sizeof(range) + lengths[0] + lengths[1] + 2);
	if (!at)
		return;
	memcpy(at, &range, sizeof(range));
	at += sizeof(range);
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		memcpy(at, texts[i] ? texts[i] : "", lengths[i]);
		at += lengths[i];
		*at++ = '\0';
	}
	agent->commit();
}

int ranges_push(uintptr_t domain, const char *name)
{
	uint32_t depth = depths[index_of(domain)]++;
	ranges_send(CUDA_RANGE_PUSH, domain, depth, name);
	return (int)depth;
}

int ranges_pop(uintptr_t domain)
{
	uint32_t *depth = &depths[index_of(domain)];
	if (!*depth)
		return -1;
	ranges_send(CUDA_RANGE_POP, domain, --*depth, NULL);
	return (int)*depth;
}
