#include "analysis/gpu/launches.h"

#include "base/suggest.h"
#include "format/gpu_metrics.h"
#include "model/scan.h"

bool gpu_has_replays(const struct model *model)
{
	return model_find_text(model, ATTRIBUTE_REPLAYED);
}

bool gpu_was_replayed(const struct model *model, int64_t attributes)
{
	return model_attribute(model, attributes, ATTRIBUTE_REPLAYED) != NULL;
}

int64_t gpu_replayed_ns(const struct model *model, const struct span_row *span)
{
	const struct attribute_row *measured =
		model_attribute(model, span->attributes, gpu_counter_name(GPU_DURATION));
	return MAX(measured ? measured->number : span->duration_ns, 0);
}

static int64_t add_times(int64_t a_ns, int64_t b_ns)
{
	return a_ns > INT64_MAX - b_ns ? INT64_MAX : a_ns + b_ns;
}

static struct err *add_span(struct model *model, struct pool *keys, const struct span_row *span,
			    struct gpu_launches *launches)
{
	int64_t device = model_track(model, span->track)->device;
	int64_t key[] = { span->name, span->function, device, span->attributes };
	uint32_t number = 0;
	TRY(pool_intern(keys, key, sizeof(key), &number));
	if (number > launches->groups.count)
		TRY(vec_push(&launches->groups,
			     (struct launch_group){ span->name, span->function, device,
						    span->attributes,
						    gpu_was_replayed(model, span->attributes),
						    .min_ns = INT64_MAX }));
	struct launch_group *group = &launches->groups.items[number - 1];
	int64_t duration_ns =
		group->is_replayed ? gpu_replayed_ns(model, span) : MAX(span->duration_ns, 0);
	group->count++;
	group->total_ns = add_times(group->total_ns, duration_ns);
	group->min_ns = MIN(group->min_ns, duration_ns);
	group->max_ns = MAX(group->max_ns, duration_ns);
	return NULL;
}

static int compare_groups(const void *left, const void *right)
{
	const struct launch_group *a = left, *b = right;
	if (a->name != b->name)
		return COMPARE(a->name, b->name);
	return a->function != b->function ? COMPARE(a->function, b->function)
					  : COMPARE(a->attributes, b->attributes);
}

static int compare_kernels(const void *left, const void *right)
{
	const struct gpu_kernel *a = left, *b = right;
	return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
					  : COMPARE(a->groups, b->groups);
}

struct err *gpu_launches_sum(struct model *model, struct gpu_launches *launches)
{
	AUTO(pool_deinit) struct pool keys = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));)
		if (span->kind == SPAN_KERNEL)
			TRY(add_span(model, &keys, span, launches));
	TRY(TAKE(scan.err));

	vec_sort(&launches->groups, compare_groups);
	VEC_FOR(group, &launches->groups) {
		if (group == launches->groups.items || group->name != group[-1].name ||
		    group->function != group[-1].function)
			TRY(vec_push(
				&launches->kernels,
				(struct gpu_kernel){ group->name, group->function, group, 0, 0 }));
		struct gpu_kernel *kernel = &launches->kernels.items[launches->kernels.count - 1];
		kernel->group_count++;
		kernel->total_ns = add_times(kernel->total_ns, group->total_ns);
		if (kernel->total_ns == INT64_MAX)
			return err_new(ERR_MALFORMED, "a kernel has an impossible duration");
	}
	vec_sort(&launches->kernels, compare_kernels);
	return NULL;
}

void gpu_launches_deinit(struct gpu_launches *launches)
{
	vec_deinit(&launches->groups);
	vec_deinit(&launches->kernels);
}

/* Tables cut the middle out of a long name, and users copy what they see. */
static bool holds(const char *name, const char *typed)
{
	const char *cut = strstr(typed, "…");
	if (!cut)
		return *typed && strstr(name, typed);
	const char *tail = cut + strlen("…");
	size_t head_bytes = cut - typed, length = strlen(name);
	return length >= head_bytes + strlen(tail) && strncmp(name, typed, head_bytes) == 0 &&
	       strcmp(name + length - strlen(tail), tail) == 0;
}

struct err *gpu_launches_find(const struct model *model, const struct gpu_launches *launches,
			      const char *name, const struct gpu_kernel **kernel_out)
{
	struct suggestions all = { .typed = name }, holding = { .typed = name };
	const struct gpu_kernel *partial = NULL;
	bool is_ambiguous = false;
	VEC_FOR(kernel, &launches->kernels) {
		const char *own = model_text(model, kernel->name);
		const char *symbol =
			model_text(model, model_function(model, kernel->function)->symbol);
		if (strcmp(own, name) == 0 || (*symbol && strcmp(symbol, name) == 0)) {
			*kernel_out = kernel;
			return NULL;
		}
		suggestions_offer(&all, own);
		if (!holds(own, name))
			continue;
		suggestions_offer(&holding, own);
		is_ambiguous |= partial && partial->name != kernel->name;
		partial = partial ? partial : kernel;
	}
	if (!launches->kernels.count)
		return err_new(ERR_NOT_FOUND, "no GPU kernel ran in %s%s",
			       model->is_narrowed_in_time || model->pid ? "the chosen part of "
									: "",
			       model->path);
	if (is_ambiguous)
		return err_new(ERR_NOT_FOUND, "several kernels have `%s` in their name%s", name,
			       suggestions_text(&holding));
	if (!partial)
		return err_new(ERR_NOT_FOUND, "no kernel is named `%s`%s", name,
			       suggestions_text(&all));
	*kernel_out = partial;
	return NULL;
}
