/* NCCL's collectives and messages. CUDA's tracing sees the kernels that they queue. */
#include "agent/core/api.h"
#include "agent/core/binding.h"
#include "agent/core/system.h"
#include "format/nccl_messages.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(ncclAllReduce) X(ncclReduce) X(ncclBcast) X(ncclBroadcast) X(ncclReduceScatter) \
	X(ncclAllGather) X(ncclAlltoAll) X(ncclGather) X(ncclScatter) X(ncclSend) X(ncclRecv) \
	X(ncclGroupEnd) X(ncclCommCount) X(ncclCommUserRank)
/* clang-format on */
#define INDEX(name) INDEX_##name,
#define NAME(name) #name,
#define LIST(...) __VA_ARGS__

enum { FUNCTIONS(INDEX) };
enum { SUCCESS = 0, INVALID_USAGE = 5, IN_PROGRESS = 7 };

static const char *const names[] = { FUNCTIONS(NAME) };
static struct binding_cache cache;
static const struct binding_family family = { names, COUNT_OF(names), { "nccl" }, &cache };

/* Some of NCCL's functions call others. */
static _Thread_local bool is_inside;

/* NULL if the call is to be passed on as it is. */
static const struct agent_api *begin(struct nccl_call *call)
{
	const struct agent_api *agent = is_inside ? NULL : warpline_agent();
	if (!agent || agent->gpu_request()->mode == GPU_OFF)
		return NULL;
	is_inside = true;
	call->start_ns = agent->now_ns();
	return agent;
}

static void ask(const struct binding *nccl, int index, void *communicator, int32_t *answer_out)
{
	int (*function)(void *, int *) = (int (*)(void *, int *))nccl->functions[index];
	if (!communicator || !function || function(communicator, answer_out) != SUCCESS)
		*answer_out = NCCL_NONE;
}

/* A communicator that is still busy would fail the questions, and complain. */
static int end(const struct agent_api *agent, const struct binding *nccl, struct nccl_call *call,
	       void *communicator, int status)
{
	KEEP_ERRNO;
	call->end_ns = agent->now_ns();
	if (status != SUCCESS && status != IN_PROGRESS)
		call->count = 0;
	ask(nccl, INDEX_ncclCommCount, status == SUCCESS ? communicator : NULL, &call->ranks);
	ask(nccl, INDEX_ncclCommUserRank, status == SUCCESS ? communicator : NULL, &call->rank);
	call->stack = agent->stack(NULL, 0);
	struct nccl_call *message = agent->reserve(NCCL_CALL, sizeof(*call));
	if (message) {
		*message = *call;
		agent->commit();
	}
	is_inside = false;
	return status;
}

#define CALL(function, peer_, each, parameters, arguments)                                         \
	EXPORT int function(LIST parameters, void *communicator, void *stream)                     \
	{                                                                                          \
		const struct binding *nccl = binding_find(&family, CALLER());                      \
		__typeof__(&(function)) next = nccl->functions[INDEX_##function];                  \
		if (!next)                                                                         \
			return INVALID_USAGE;                                                      \
		struct nccl_call call = { .count = count,                                          \
					  .type = type,                                            \
					  .peer = (peer_),                                         \
					  .is_for_each = (each),                                   \
					  .name = #function };                                     \
		const struct agent_api *agent = begin(&call);                                      \
		if (!agent)                                                                        \
			return next(LIST arguments, communicator, stream);                         \
		return end(agent, nccl, &call, communicator,                                       \
			   next(LIST arguments, communicator, stream));                            \
	}

#define BUFFERS const void *from, void *to, size_t count, int type

CALL(ncclAllReduce, NCCL_NONE, false, (BUFFERS, int operation), (from, to, count, type, operation))
CALL(ncclReduce, root, false, (BUFFERS, int operation, int root),
     (from, to, count, type, operation, root))
CALL(ncclBcast, root, false, (void *buffer, size_t count, int type, int root),
     (buffer, count, type, root))
CALL(ncclBroadcast, root, false, (BUFFERS, int root), (from, to, count, type, root))
CALL(ncclReduceScatter, NCCL_NONE, true, (BUFFERS, int operation),
     (from, to, count, type, operation))
CALL(ncclAllGather, NCCL_NONE, true, (BUFFERS), (from, to, count, type))
CALL(ncclAlltoAll, NCCL_NONE, true, (BUFFERS), (from, to, count, type))
CALL(ncclGather, root, true, (BUFFERS, int root), (from, to, count, type, root))
CALL(ncclScatter, root, true, (BUFFERS, int root), (from, to, count, type, root))
CALL(ncclSend, peer, false, (const void *from, size_t count, int type, int peer),
     (from, count, type, peer))
CALL(ncclRecv, peer, false, (void *to, size_t count, int type, int peer), (to, count, type, peer))

/* The calls of a group queue nothing until this one. */
EXPORT int ncclGroupEnd(void)
{
	const struct binding *nccl = binding_find(&family, CALLER());
	int (*next)(void) = nccl->functions[INDEX_ncclGroupEnd];
	if (!next)
		return INVALID_USAGE;
	struct nccl_call call = { .type = NCCL_NONE, .peer = NCCL_NONE, .name = "ncclGroupEnd" };
	const struct agent_api *agent = begin(&call);
	return agent ? end(agent, nccl, &call, NULL, next()) : next();
}
