/* Narrows a model to a stretch of time, the ranges of one name, or one process. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/suggest.h"
#include "model/scan.h"

static struct err *find_ranges(struct model *model, const char *name, struct intervals *ranges)
{
	int64_t wanted = model_find_text(model, name), last_name = 0;
	struct suggestions suggestions = { .typed = name };
	AUTO(scan_deinit) struct scan scan = scan_process(model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (span->kind != SPAN_RANGE)
			continue;
		if (span->name == wanted)
			TRY(intervals_add(ranges, span->time_ns,
					  span->time_ns + MAX(span->duration_ns, 1)));
		else if (!ranges->count && span->name != last_name)
			suggestions_offer(&suggestions, model_text(model, last_name = span->name));
	}
	TRY(TAKE(scan.err));
	intervals_settle(ranges);
	if (ranges->count)
		return NULL;
	return err_new(ERR_NOT_FOUND, "%s has no range named \"%s\"%s", model->path, name,
		       suggestions_text(&suggestions));
}

static bool is_named(const struct model *model, const struct narrowing *narrowing,
		     const struct process_info *process)
{
	if (narrowing->has_rank)
		return process->rank == narrowing->rank;
	return process->pid == narrowing->pid &&
	       (!narrowing->host || strcmp(model_text(model, process->host), narrowing->host) == 0);
}

static struct err *choose_process(struct model *model, const struct narrowing *narrowing)
{
	const struct process_info *found = NULL;
	VEC_FOR(process, &model->processes) {
		if (!is_named(model, narrowing, process))
			continue;
		if (found && found->host != process->host && !narrowing->has_rank)
			return err_new(ERR_NOT_FOUND,
				       "%s has a process %" PRId64
				       " on several hosts; name one, as "
				       "in --pid %s:%" PRId64 ", or use --rank",
				       model->path, narrowing->pid, model_text(model, found->host),
				       narrowing->pid);
		found = found ? found : process;
	}
	if (!found && narrowing->has_rank)
		return err_new(ERR_NOT_FOUND,
			       "%s has no MPI rank %" PRId64 "; `report --by rank` lists them",
			       model->path, narrowing->rank);
	if (!found)
		return err_new(ERR_NOT_FOUND,
			       "%s has no process %" PRId64
			       "%s%s; `report --by process` lists them",
			       model->path, narrowing->pid, narrowing->host ? " on " : "",
			       narrowing->host ? narrowing->host : "");
	model->pid = found->pid;
	model->host = found->host;
	return NULL;
}

struct err *model_narrow(struct model *model, const struct narrowing *narrowing)
{
	model->pid = model->host = 0;
	if (narrowing->pid || narrowing->has_rank)
		TRY(choose_process(model, narrowing));
	model->is_narrowed_in_time = narrowing->has_time || narrowing->range || model->paused.count;
	model->follows_launches = narrowing->range || (model->has_pauses && !narrowing->has_time);

	model->window.count = 0;
	if (narrowing->range)
		TRY(find_ranges(model, narrowing->range, &model->window));
	else
		TRY(intervals_add(&model->window, 0, model->wall_ns));
	if (model->paused.count)
		TRY(intervals_subtract(&model->window, &model->paused));
	if (!narrowing->has_time)
		return NULL;

	struct interval outside[] = { { INT64_MIN, narrowing->time.start_ns },
				      { narrowing->time.end_ns, INT64_MAX } };
	TRY(intervals_subtract(&model->window, &(struct intervals){ outside, 2, 2 }));
	if (model->window.count)
		return NULL;
	if (narrowing->time.end_ns <= model->kept_from_ns)
		return err_new(ERR_NOT_FOUND,
			       "--time selects nothing: the first %.3f s were dropped",
			       (double)model->kept_from_ns / NS_PER_S);
	if (intervals_overlap_ns(&model->paused, narrowing->time.start_ns, narrowing->time.end_ns))
		return err_new(ERR_NOT_FOUND, "--time selects nothing: measuring was paused then");
	return err_new(ERR_NOT_FOUND, "--time selects nothing%s: the run took %.3f s",
		       narrowing->range ? " of that range" : "", (double)model->wall_ns / NS_PER_S);
}
