#include "record/nccl/nccl.h"

#include "base/mem.h"
#include "format/nccl_messages.h"
#include "format/region_keys.h"
#include "record/guest/guest.h"

struct nccl {
	struct run *run;
	struct guest *guest;
	int64_t damaged, unsized;
};

/* By ncclDataType_t. */
static const struct {
	const char *name;
	unsigned size_bytes;
} types[] = {
	{ "int8", 1 },	  { "uint8", 1 },    { "int32", 4 },	  { "uint32", 4 },
	{ "int64", 8 },	  { "uint64", 8 },   { "float16", 2 },	  { "float32", 4 },
	{ "float64", 8 }, { "bfloat16", 2 }, { "float8e4m3", 1 }, { "float8e5m2", 1 },
};

static void *open_nccl(struct run *run, struct guest *guest)
{
	struct nccl *nccl = mem_alloc(1, sizeof(*nccl));
	if (nccl)
		*nccl = (struct nccl){ .run = run, .guest = guest };
	return nccl;
}

static int64_t add_known(struct writer *writer, int64_t list, const char *key, int32_t number)
{
	return number < 0 ? list : writer_attribute_number(writer, list, key, number);
}

static void take_message(void *state, int tid, uint32_t type, struct cursor payload)
{
	struct nccl *nccl = state;
	struct writer *writer = nccl->run->writer;
	struct nccl_call call;
	if (type != NCCL_CALL || !cursor_read(&payload, sizeof(call), &call) ||
	    call.start_ns <= 0 || call.end_ns < call.start_ns || !guest_is_plausible(call.end_ns)) {
		nccl->damaged++;
		return;
	}
	struct track_row track = { TRACK_CALLS, .tid = tid,
				   .name = writer_text(writer, RUNTIME_NCCL) };
	struct span_row span = { .time_ns = call.start_ns,
				 .track = run_track(nccl->run, guest_process(nccl->guest), track),
				 .duration_ns = call.end_ns - call.start_ns,
				 .kind = SPAN_CALL,
				 .name = writer_text_bytes(writer, call.name,
							   strnlen(call.name, sizeof(call.name))),
				 .stack = guest_stack(nccl->guest, call.stack) };
	span.attributes = add_known(writer, 0, ATTRIBUTE_NCCL_RANKS, call.ranks);
	span.attributes = add_known(writer, span.attributes, ATTRIBUTE_NCCL_RANK, call.rank);
	span.attributes = add_known(writer, span.attributes, ATTRIBUTE_NCCL_PEER, call.peer);
	bool has_type = (uint32_t)call.type < COUNT_OF(types);
	if (has_type)
		span.attributes = writer_attribute_text(writer, span.attributes,
							ATTRIBUTE_NCCL_TYPE, types[call.type].name);
	if (has_type && (!call.is_for_each || call.ranks > 0))
		span.bytes = (int64_t)(call.count * types[call.type].size_bytes *
				       (call.is_for_each ? call.ranks : 1));
	else
		nccl->unsized += call.count > 0;
	writer_add(writer, TABLE_SPANS, &span);
}

static void settle(void *state, int64_t now_ns)
{
	(void)now_ns;
	struct nccl *nccl = state;
	if (!nccl->damaged && !nccl->unsized)
		return;
	int64_t process = run_process_id(nccl->run, guest_process(nccl->guest));
	writer_loss(nccl->run->writer, process, "messages about NCCL", "damaged", nccl->damaged);
	writer_loss(nccl->run->writer, process, "sizes of NCCL calls",
		    "their type or number of ranks is unknown", nccl->unsized);
	nccl->damaged = nccl->unsized = 0;
}

static void close_nccl(void *state)
{
	settle(state, 0);
	mem_free(state);
}

const struct runtime nccl_runtime = { MESSAGE_BASE_NCCL, open_nccl, take_message, settle,
				      close_nccl };
