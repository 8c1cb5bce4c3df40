/*
 * What the recorder keeps for one ring: the mappings and frames that its thread has sent. As no two
 * rings share any, a stack never meets mappings from before or after its time.
 */
#pragma once

#include "record/guest/guest.h"

struct stream;

/* NULL if memory ran out. */
struct stream *stream_new(void);
void stream_free(struct stream *stream);

/* False if the message makes no sense. */
bool stream_deliver(struct stream *stream, struct guest *guest, int tid, uint32_t type,
		    struct cursor payload);

/* See guest_stack(). */
int64_t stream_stack(const struct stream *stream, uint32_t number);
