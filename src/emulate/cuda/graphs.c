/* Graphs. One that is ready to launch is a copy, whose nodes remember their originals. */
#include <string.h>

#include "emulate/cuda/driver.h"
#include "emulate/cuda/journal.h"

cudaError_t graph_add(struct graph *graph, struct node *const *needs, size_t count,
		      struct work *work, struct node **node_out)
{
	NEED_VALID(node_out && (needs || !count));
	for (size_t i = 0; i < count; i++)
		NEED_VALID(handle_is(needs[i], HANDLE_NODE) && needs[i]->graph == graph);
	PASS(status_of(vec_reserve(&graph->nodes, graph->nodes.count + 1)));
	struct node *node = handle_new(HANDLE_NODE, sizeof(*node));
	NEED(node, cudaErrorMemoryAllocation);
	*node = (struct node){ .work = *work, .graph = graph };
	*work = (struct work){ 0 };
	*node_out = graph->nodes.items[graph->nodes.count++] = node;
	return fail(status_of(vec_append(&node->needs, needs, count)));
}

static void node_free(struct node *node)
{
	work_deinit(&node->work);
	vec_deinit(&node->needs);
	handle_free(node);
}

void graph_free(struct graph *graph)
{
	if (!graph)
		return;
	VEC_FOR(node, &graph->nodes)
		node_free(*node);
	vec_deinit(&graph->nodes);
	handle_free(graph);
}

static void graph_release(struct graph **graph)
{
	graph_free(*graph);
}

static cudaError_t copy_work(const struct work *work, struct work *copy)
{
	*copy = *work;
	copy->parameters = (struct bytes){ 0 };
	if (work->type != cudaGraphNodeTypeGraph)
		return status_of(vec_append(&copy->parameters, work->parameters.items,
					    work->parameters.count));
	copy->object = NULL;
	return graph_copy(work->object, HANDLE_GRAPH, (struct graph **)&copy->object);
}

cudaError_t graph_copy(const struct graph *graph, enum handle_kind kind, struct graph **copy_out)
{
	AUTO(graph_release) struct graph *copy = handle_new(kind, sizeof(*copy));
	AUTO(map_deinit) struct map twins = { 0 };
	NEED(copy, cudaErrorMemoryAllocation);
	VEC_FOR(node, &graph->nodes) {
		AUTO(work_deinit) struct work work = { 0 };
		struct node *twin;
		PASS(copy_work(&(*node)->work, &work));
		PASS(graph_add(copy, NULL, 0, &work, &twin));
		PASS(status_of(map_put_pointer(&twins, (uintptr_t)*node, twin)));
		twin->original = *node;
	}
	VEC_FOR(twin, &copy->nodes)
		VEC_FOR(need, &(*twin)->original->needs)
			PASS(status_of(vec_push(&(*twin)->needs,
						map_get_pointer(&twins, (uintptr_t)*need))));
	*copy_out = TAKE(copy);
	return cudaSuccess;
}

static cudaError_t run_node(struct node *node, const struct queue *start, struct job_clock *end)
{
	node->queue = (struct queue){ start->stream, queue_lane_of_node(), start->clock };
	VEC_FOR(need, &node->needs)
		job_clock_join(&node->queue.clock, &(*need)->queue.clock);
	cudaError_t error = node->is_off || emulator.sticky_error
				    ? cudaSuccess
				    : work_run(&node->work, &node->queue);
	job_clock_join(end, &node->queue.clock);
	return error;
}

/* Without `start`, nothing runs. Nodes are mostly in order already. An invalid value means that
 * they form a cycle. */
static cudaError_t walk(struct graph *graph, const struct queue *start)
{
	VEC_FOR(node, &graph->nodes)
		(*node)->is_done = false;
	for (size_t left = graph->nodes.count, before = 0; left;) {
		NEED_VALID(left != before);
		before = left;
		VEC_FOR(at, &graph->nodes) {
			struct node *node = *at;
			bool is_ready = !node->is_done;
			VEC_FOR(need, &node->needs)
				is_ready &= (*need)->is_done;
			if (is_ready && start)
				PASS(run_node(node, start, &graph->end));
			node->is_done |= is_ready;
			left -= is_ready;
		}
	}
	return cudaSuccess;
}

static bool is_chain(const struct graph *graph)
{
	for (size_t i = 1; i < graph->nodes.count; i++) {
		bool follows = false;
		VEC_FOR(need, &graph->nodes.items[i]->needs)
			follows |= *need == graph->nodes.items[i - 1];
		if (!follows)
			return false;
	}
	return true;
}

/* The launches of one graph follow each other, whatever their streams. */
cudaError_t graph_run(struct graph *graph, struct queue *queue)
{
	if (!is_chain(graph))
		queues_may_overlap();
	job_clock_join(&queue->clock, &graph->end);
	cudaError_t error = walk(graph, queue);
	job_clock_join(&queue->clock, &graph->end);
	return error;
}

#define ENTER_GRAPH(graph, kind)                                                                   \
	ENTER();                                                                                   \
	NEED_VALID(handle_is(graph, kind))

API(cudaGraphCreate, struct graph **graph_out)
{
	ENTER();
	NEED_VALID(graph_out);
	NEED(*graph_out = handle_new(HANDLE_GRAPH, sizeof(struct graph)),
	     cudaErrorMemoryAllocation);
	return cudaSuccess;
}

API(cudaGraphDestroy, struct graph *graph)
{
	ENTER_GRAPH(graph, HANDLE_GRAPH);
	graph_free(graph);
	return cudaSuccess;
}

API(cudaGraphExecDestroy, struct graph *graph)
{
	ENTER_GRAPH(graph, HANDLE_READY_GRAPH);
	graph_free(graph);
	return cudaSuccess;
}

API(cudaGraphClone, struct graph **copy_out, struct graph *graph)
{
	ENTER_GRAPH(graph, HANDLE_GRAPH);
	NEED_VALID(copy_out);
	return graph_copy(graph, HANDLE_GRAPH, copy_out);
}

API(cudaGraphInstantiate, struct graph **ready_out, struct graph *graph)
{
	ENTER_GRAPH(graph, HANDLE_GRAPH);
	NEED_VALID(ready_out);
	PASS(walk(graph, NULL));
	return graph_copy(graph, HANDLE_READY_GRAPH, ready_out);
}
API_ALSO(cudaGraphInstantiateWithFlags, cudaGraphInstantiate);

static cudaError_t replace_work(struct node *node, struct work *work)
{
	NEED_VALID(node->work.type == work->type);
	work->stack = node->work.stack;
	work_deinit(&node->work);
	node->work = *work;
	*work = (struct work){ 0 };
	return cudaSuccess;
}

static size_t position_of(const struct graph *graph, const struct node *node)
{
	size_t position = 0;
	while (position < graph->nodes.count && graph->nodes.items[position] != node)
		position++;
	return position;
}

/* As in CUDA, nodes and their dependencies are paired in the order in which they were added. */
static bool has_same_shape(const struct graph *a, const struct graph *b)
{
	if (a->nodes.count != b->nodes.count)
		return false;
	for (size_t i = 0; i < a->nodes.count; i++) {
		const struct node *ours = a->nodes.items[i], *theirs = b->nodes.items[i];
		if (ours->work.type != theirs->work.type ||
		    ours->needs.count != theirs->needs.count)
			return false;
		for (size_t j = 0; j < ours->needs.count; j++)
			if (position_of(a, ours->needs.items[j]) !=
			    position_of(b, theirs->needs.items[j]))
				return false;
	}
	return true;
}

API_IN(12, 99, cudaGraphExecUpdate, cudaGraphExecUpdate, struct graph *ready, struct graph *graph,
       cudaGraphExecUpdateResultInfo *info)
{
	ENTER_GRAPH(ready, HANDLE_READY_GRAPH);
	NEED_VALID(handle_is(graph, HANDLE_GRAPH) && info);
	bool is_alike = has_same_shape(ready, graph);
	*info = (cudaGraphExecUpdateResultInfo){
		.result = is_alike ? cudaGraphExecUpdateSuccess
				   : cudaGraphExecUpdateErrorTopologyChanged
	};
	NEED(is_alike, cudaErrorGraphExecUpdateFailure);
	for (size_t i = 0; i < graph->nodes.count; i++) {
		AUTO(work_deinit) struct work work = { 0 };
		PASS(copy_work(&graph->nodes.items[i]->work, &work));
		PASS(replace_work(ready->nodes.items[i], &work));
	}
	return cudaSuccess;
}

static cudaError_t find_twin(const struct graph *graph, const struct node *original,
			     struct node **twin_out)
{
	NEED_VALID(twin_out &&
		   (handle_is(graph, HANDLE_READY_GRAPH) || handle_is(graph, HANDLE_GRAPH)));
	VEC_FOR(node, &graph->nodes) {
		if ((*node)->original == original) {
			*twin_out = *node;
			return cudaSuccess;
		}
	}
	return fail(cudaErrorInvalidValue);
}

API(cudaGraphNodeFindInClone, struct node **twin_out, const struct node *original,
    const struct graph *copy)
{
	ENTER();
	return find_twin(copy, original, twin_out);
}

API(cudaGraphNodeSetEnabled, const struct graph *ready, const struct node *original, unsigned is_on)
{
	ENTER();
	struct node *node;
	PASS(find_twin(ready, original, &node));
	node->is_off = !is_on;
	return cudaSuccess;
}

#define UNPACK(...) __VA_ARGS__

/* `make` fills in `work` from the parameters. */
#define NODE_ADDER(name, parameters, make)                                                         \
	API(name, struct node **node_out, struct graph *graph, struct node *const *needs,          \
	    size_t count UNPACK parameters)                                                        \
	{                                                                                          \
		ENTER_GRAPH(graph, HANDLE_GRAPH);                                                  \
		AUTO(work_deinit) struct work work = { 0 };                                        \
		PASS(make);                                                                        \
		work.stack = journal_stack();                                                      \
		return graph_add(graph, needs, count, &work, node_out);                            \
	}

/* The same, and the functions that change such a node. */
#define NODE_KIND(kind, suffix, parameters, make)                                                  \
	NODE_ADDER(cudaGraphAdd##kind##Node##suffix, parameters, make)                             \
	API(cudaGraph##kind##NodeSetParams##suffix, struct node *node UNPACK parameters)           \
	{                                                                                          \
		ENTER_GRAPH(node, HANDLE_NODE);                                                    \
		AUTO(work_deinit) struct work work = { 0 };                                        \
		PASS(make);                                                                        \
		return replace_work(node, &work);                                                  \
	}                                                                                          \
	API(cudaGraphExec##kind##NodeSetParams##suffix, const struct graph *ready,                 \
	    const struct node *original UNPACK parameters)                                         \
	{                                                                                          \
		ENTER();                                                                           \
		struct node *node;                                                                 \
		AUTO(work_deinit) struct work work = { 0 };                                        \
		PASS(find_twin(ready, original, &node));                                           \
		PASS(make);                                                                        \
		return replace_work(node, &work);                                                  \
	}

static cudaError_t of_kernel(const struct cudaKernelNodeParams *with, struct work *work)
{
	NEED_VALID(with);
	return work_of_kernel(with->func, with->gridDim, with->blockDim, with->sharedMemBytes,
			      with->kernelParams, NULL, work);
}

static cudaError_t of_object(enum cudaGraphNodeType type, void (*function)(void *), void *object,
			     struct work *work)
{
	*work = (struct work){ .type = type, .function = function, .object = object };
	return cudaSuccess;
}

static cudaError_t of_child(const struct graph *child, struct work *work)
{
	NEED_VALID(handle_is(child, HANDLE_GRAPH));
	work->type = cudaGraphNodeTypeGraph;
	return graph_copy(child, HANDLE_GRAPH, (struct graph **)&work->object);
}

static cudaError_t of_allocation(struct cudaMemAllocNodeParams *with, struct work *work)
{
	NEED_VALID(with);
	PASS(allocation_new(ALLOCATION_DEVICE, with->bytesize, ALLOCATION_OF_GRAPH, &with->dptr));
	return of_object(cudaGraphNodeTypeMemAlloc, NULL, with->dptr, work);
}

NODE_KIND(Kernel, , (, const struct cudaKernelNodeParams *with), of_kernel(with, &work))
NODE_KIND(Memcpy, , (, const struct cudaMemcpy3DParms *with), work_of_copy_3d(with, &work))
NODE_KIND(Memcpy, 1D, (, void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind),
	  work_of_copy(to, from, bytes, kind, &work))
NODE_KIND(Memset, , (, const struct cudaMemsetParams *with), work_of_fill(with, &work))
NODE_KIND(Host, , (, const struct cudaHostNodeParams *with),
	  with && with->fn ? of_object(cudaGraphNodeTypeHost, with->fn, with->userData, &work)
			   : cudaErrorInvalidValue)
/* These two are no functions of the runtime; they serve the driver's. */
NODE_KIND(DriverKernel, , (, const CUDA_KERNEL_NODE_PARAMS *with),
	  work_of_driver_kernel(with, &work))
NODE_KIND(DriverCopy, , (, const CUDA_MEMCPY3D *with), work_of_driver_copy(with, &work))
NODE_ADDER(cudaGraphAddEmptyNode, (), of_object(cudaGraphNodeTypeEmpty, NULL, NULL, &work))
NODE_ADDER(cudaGraphAddChildGraphNode, (, const struct graph *child), of_child(child, &work))
NODE_ADDER(cudaGraphAddEventRecordNode, (, void *event),
	   of_object(cudaGraphNodeTypeEventRecord, NULL, event, &work))
NODE_ADDER(cudaGraphAddEventWaitNode, (, void *event),
	   of_object(cudaGraphNodeTypeWaitEvent, NULL, event, &work))
NODE_ADDER(cudaGraphAddMemAllocNode, (, struct cudaMemAllocNodeParams *with),
	   of_allocation(with, &work))
NODE_ADDER(cudaGraphAddMemFreeNode, (, void *pointer),
	   of_object(cudaGraphNodeTypeMemFree, NULL, pointer, &work))

API_IN(0, 12, add_edges, cudaGraphAddDependencies, struct graph *graph, struct node *const *from,
       struct node *const *to, size_t count)
{
	ENTER_GRAPH(graph, HANDLE_GRAPH);
	for (size_t i = 0; i < count; i++) {
		NEED_VALID(from && to && handle_is(from[i], HANDLE_NODE) &&
			   handle_is(to[i], HANDLE_NODE));
		NEED_VALID(from[i]->graph == graph && to[i]->graph == graph);
		PASS(status_of(vec_push(&to[i]->needs, from[i])));
	}
	return cudaSuccess;
}

API_IN(13, 99, add_edges_with_data, cudaGraphAddDependencies, struct graph *graph,
       struct node *const *from, struct node *const *to, const void *data IGNORED, size_t count)
{
	return emulated_add_edges(graph, from, to, count);
}

static cudaError_t list_nodes(const struct graph *graph, bool only_roots, struct node **nodes,
			      size_t *count)
{
	ENTER_GRAPH(graph, HANDLE_GRAPH);
	NEED_VALID(count);
	size_t room = nodes ? *count : SIZE_MAX;
	if (nodes)
		memset(nodes, 0, room * sizeof(*nodes));
	*count = 0;
	VEC_FOR(node, &graph->nodes) {
		if (*count == room || (only_roots && (*node)->needs.count))
			continue;
		if (nodes)
			nodes[*count] = *node;
		++*count;
	}
	return cudaSuccess;
}

API(cudaGraphGetNodes, const struct graph *graph, struct node **nodes, size_t *count)
{
	return list_nodes(graph, false, nodes, count);
}

API(cudaGraphGetRootNodes, const struct graph *graph, struct node **nodes, size_t *count)
{
	return list_nodes(graph, true, nodes, count);
}

API(cudaGraphNodeGetType, const struct node *node, enum cudaGraphNodeType *type_out)
{
	ENTER_GRAPH(node, HANDLE_NODE);
	NEED_VALID(type_out);
	*type_out = node->work.type;
	return cudaSuccess;
}
