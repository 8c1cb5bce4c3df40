#include "debug/parallel/launches.h"

#include <string.h>

#include "base/mem.h"
#include "debug/gpu.h"
#include "present/json.h"
#include "symbols/demangle.h"

enum { MOST_KERNELS = 32 };

static bool are_alike(const struct unfinished_kernel *a, const struct unfinished_kernel *b)
{
	if (strcmp(a->name, b->name) != 0 || a->is_running != b->is_running ||
	    !triple_equal(a->grid, b->grid) || !triple_equal(a->block, b->block) ||
	    a->stack.count != b->stack.count)
		return false;
	for (size_t i = 0; i < a->stack.count; i++)
		if (a->stack.items[i].line != b->stack.items[i].line ||
		    strcmp(a->stack.items[i].file ?: "", b->stack.items[i].file ?: "") != 0)
			return false;
	return true;
}

static struct err *add(struct unfinished *unfinished, const struct unfinished_kernel *kernel,
		       size_t rank)
{
	size_t at = 0;
	while (at < unfinished->kernels.count && !are_alike(&unfinished->kernels.items[at], kernel))
		at++;
	if (at == unfinished->kernels.count)
		TRY(vec_push(&unfinished->kernels, *kernel));
	unfinished->kernels.items[at].count++;
	ranks_add(&unfinished->kernels.items[at].ranks, rank);
	return NULL;
}

/* Whether the names agree up to their template arguments or parameters. */
static bool is_same_function(const char *left, const char *right)
{
	size_t length = strcspn(left ?: "", "<(");
	return left && right && strcspn(right, "<(") == length && strncmp(left, right, length) == 0;
}

static struct err *read_launch(struct unfinished *unfinished, struct snapshot *snapshot,
			       const struct probe_launch *launch, struct unfinished_kernel *kernel)
{
	AUTO(mem_release) char *readable = demangle(launch->name);
	*kernel = (struct unfinished_kernel){
		.name = arena_strdup(&unfinished->arena, readable	   ? readable
							 : *launch->name   ? launch->name
							 : launch->grid[0] ? "a kernel"
									   : "a CUDA graph"),
		.grid = { launch->grid[0], launch->grid[1], launch->grid[2] },
		.block = { launch->block[0], launch->block[1], launch->block[2] },
	};
	if (!kernel->name)
		return err_no_memory();
	struct debug_frames *stack = &kernel->stack;
	TRY(places_resolve(&snapshot->places, &launch->stack, PROBE_FRAMES, stack));
	/* nvcc gives the host a function with the kernel's own name and line. */
	while (stack->count > 1 && (is_same_function(stack->items->function, kernel->name) ||
				    strstr(stack->items->function ?: "", "__device_stub_"))) {
		stack->items++;
		stack->count--;
	}
	return NULL;
}

/* Each kernel that the engine sees on the GPU is the oldest launch that fits it. */
static struct err *find_in_rank(struct unfinished *unfinished, struct snapshot *snapshot)
{
	const struct gpu_kernels *running = &snapshot->kernels;
	AUTO(mem_release) bool *is_taken = mem_alloc(running->count, sizeof(*is_taken));
	if (!is_taken)
		return err_no_memory();
	for (size_t i = 0; i < snapshot->launches.count; i++) {
		struct unfinished_kernel kernel;
		TRY(read_launch(unfinished, snapshot, &snapshot->launches.items[i], &kernel));
		for (size_t k = 0; k < running->count && !kernel.is_running; k++)
			if (!is_taken[k] && triple_equal(running->items[k].grid, kernel.grid) &&
			    is_same_function(running->items[k].name, kernel.name))
				kernel.is_running = is_taken[k] = true;
		TRY(add(unfinished, &kernel, snapshot->process->rank));
	}
	for (size_t k = 0; k < running->count; k++) {
		const struct gpu_kernel *seen = &running->items[k];
		struct unfinished_kernel kernel = { .name = seen->name ?: "a kernel",
						    .grid = seen->grid,
						    .block = seen->block,
						    .is_running = true };
		if (!is_taken[k])
			TRY(add(unfinished, &kernel, snapshot->process->rank));
	}
	return NULL;
}

struct err *unfinished_find(struct unfinished *unfinished, struct snapshots *snapshots)
{
	unfinished->is_job = snapshots->session->is_job;
	RANKS_FOR(rank, &snapshots->taken) {
		TRY(find_in_rank(unfinished, &snapshots->ranks[rank]));
		if (snapshots->ranks[rank].probe.launches.dropped)
			ranks_add(&unfinished->incomplete, rank);
	}
	return NULL;
}

void unfinished_deinit(struct unfinished *unfinished)
{
	vec_deinit(&unfinished->kernels);
	arena_deinit(&unfinished->arena);
}

void unfinished_put(FILE *out, const struct unfinished *unfinished)
{
	for (size_t i = 0; i < MIN(unfinished->kernels.count, MOST_KERNELS); i++) {
		const struct unfinished_kernel *kernel = &unfinished->kernels.items[i];
		fputs("  ", out);
		if (unfinished->is_job) {
			fputc('[', out);
			ranks_put(out, &kernel->ranks);
			fputs("] ", out);
		}
		text_put(out, kernel->name);
		if (kernel->grid.x)
			fprintf(out, "<<<%s, %s>>>", triple_text(kernel->grid).text,
				triple_text(kernel->block).text);
		fputs(kernel->is_running ? ", on the GPU" : "", out);
		if (kernel->count > ranks_count(&kernel->ranks))
			fprintf(out, ", %zu launches", kernel->count);
		fputs(kernel->stack.count ? ", from\n" : "\n", out);
		frames_put(out, "      ", &kernel->stack);
	}
	if (unfinished->kernels.count > MOST_KERNELS)
		fprintf(out, "  and %zu more\n", unfinished->kernels.count - MOST_KERNELS);
	if (ranks_count(&unfinished->incomplete))
		fputs("  Not known: some launches (following them needs a driver for CUDA 12, and "
		      "room "
		      "for 4,096)\n",
		      out);
}

json_t *unfinished_json(const struct unfinished *unfinished)
{
	json_t *array = json_array();
	VEC_FOR(kernel, &unfinished->kernels) {
		json_t *stack = json_array();
		for (size_t i = 0; i < kernel->stack.count; i++)
			json_push(&stack, frame_json(&kernel->stack.items[i]));
		json_push(&array,
			  json_pack("{so so s[iii] s[iii] sb sI so}", "ranks",
				    ranks_json(&kernel->ranks), "name", text_json(kernel->name),
				    "grid", kernel->grid.x, kernel->grid.y, kernel->grid.z, "block",
				    kernel->block.x, kernel->block.y, kernel->block.z, "is_running",
				    kernel->is_running, "launches", (json_int_t)kernel->count,
				    "stack", stack));
	}
	return array;
}
