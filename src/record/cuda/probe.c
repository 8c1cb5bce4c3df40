#include "record/cuda/probe.h"

#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/suggest.h"
#include "record/cuda/tool.h"

static const char *next_field(char **rest)
{
	return *rest ? strsep(rest, "\t") : "";
}

static struct err *split(struct probe *probe)
{
	for (char *rest = (char *)probe->text.items; rest && *rest;) {
		char *fields = strsep(&rest, "\n");
		struct probe_line line = { .kind = next_field(&fields) };
		line.first = next_field(&fields);
		line.second = next_field(&fields);
		TRY(vec_push(&probe->lines, line));
	}
	VEC_FOR(line, &probe->lines)
		probe->problem = !strcmp(line->kind, "problem") ? line : probe->problem;
	return NULL;
}

struct err *probe_run(struct probe *probe, const char *folder, const char *const *arguments)
{
	static const struct probe_line absent = {
		"problem", "this Warpline was built without the headers of CUPTI 12.6 or later",
		"install the CUDA toolkit and run `./dev build` again"
	};
	AUTO(mem_release) char *path = mem_printf("%s/gpu-probe", folder);
	if (!path)
		return err_no_memory();
	if (access(path, F_OK)) {
		probe->problem = &absent;
		return NULL;
	}
	const char *all[GPU_MAX_METRICS + 4] = { path };
	for (size_t i = 0; arguments[i] && i + 2 < COUNT_OF(all); i++)
		all[i + 1] = arguments[i];
	struct tool tool;
	TRY(tool_start(&tool, all, -1));
	TRY(err_wrap(tool_finish(&tool, &probe->text), "%s failed", path));
	return split(probe);
}

void probe_deinit(struct probe *probe)
{
	vec_deinit(&probe->text);
	vec_deinit(&probe->lines);
}

struct err *probe_check_metrics(const char *folder, const struct gpu_request *request)
{
	if (!request->metric_count)
		return NULL;
	const char *arguments[GPU_MAX_METRICS + 3] = { "check", "" };
	for (size_t i = 0; i < request->metric_count; i++)
		arguments[i + 2] = request->metrics[i];
	/* Where it cannot tell, the program may bring a libcupti of its own, and the agent checks.
	 */
	AUTO(probe_deinit) struct probe probe = { 0 };
	err_free(probe_run(&probe, folder, arguments));
	struct suggestions suggestions = { 0 };
	VEC_FOR(line, &probe.lines) {
		if (!strcmp(line->kind, "unknown"))
			suggestions.typed = line->first;
		else if (suggestions.typed && !strcmp(line->kind, "name"))
			suggestions_offer(&suggestions, line->first);
	}
	if (!suggestions.typed)
		return NULL;
	return err_new(ERR_USAGE,
		       "this GPU has no metric \"%s\" (`warpline doctor --metrics` lists them)%s",
		       suggestions.typed, suggestions_text(&suggestions));
}
