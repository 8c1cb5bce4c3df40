#include "cli/gpu_options.h"

#include <string.h>

#include "base/mem.h"
#include "cli/cli.h"

enum { MAX_LAUNCHES = 1000000 };

struct err *gpu_options_mode(struct gpu_options *options, const char *text)
{
	AUTO(mem_release) char *words = mem_strdup(text);
	if (!words)
		return err_no_memory();
	for (char *rest = words; rest;) {
		bool is_first = rest == words;
		int mode = 0;
		enum gpu_mode before = options->request.mode;
		TRY(cli_parse_word("--gpu", strsep(&rest, ",+"), gpu_mode_names, &mode));
		if (before > GPU_TRACE && mode > GPU_TRACE && mode != (int)before)
			return err_new(
				ERR_USAGE,
				"--gpu=%s and --gpu=%s cannot run together, because each needs the "
				"GPU's counters for itself; record once with each",
				gpu_mode_names[before], gpu_mode_names[mode]);
		/* Every collector includes the trace. */
		options->request.mode = is_first ? mode : MAX(mode, (int)before);
	}
	options->has_mode = true;
	return NULL;
}

struct err *gpu_options_kernel(struct gpu_options *options, const char *text)
{
	options->counters_option = "--kernel";
	if (*options->request.pattern)
		return err_new(ERR_USAGE, "--kernel can be given only once; * and ? are wildcards");
	if (!*text || strlen(text) >= sizeof(options->request.pattern))
		return err_new(ERR_USAGE,
			       "--kernel takes a part of a kernel's name, of 1 to %d bytes",
			       GPU_MAX_PATTERN_BYTES - 1);
	memcpy(options->request.pattern, text, strlen(text));
	return NULL;
}

struct err *gpu_options_launches(struct gpu_options *options, const char *text)
{
	options->counters_option = "--launches";
	int64_t launches = 0;
	TRY(cli_parse_number("--launches", text, 1, MAX_LAUNCHES, &launches));
	options->request.launches = launches;
	return NULL;
}

struct err *gpu_options_metric(struct gpu_options *options, const char *text)
{
	options->counters_option = "--metric";
	struct gpu_request *request = &options->request;
	for (size_t length;; text += length + 1) {
		length = strcspn(text, ",");
		if (!length || length >= GPU_MAX_METRIC_BYTES || memchr(text, '\n', length))
			return err_new(ERR_USAGE,
				       "--metric takes names such as dram__bytes_read.sum, "
				       "with commas between them");
		if (request->metric_count == GPU_MAX_METRICS)
			return err_new(ERR_USAGE, "--metric takes at most %d names",
				       GPU_MAX_METRICS);
		memcpy(request->metrics[request->metric_count++], text, length);
		if (!text[length])
			return NULL;
	}
}

struct err *gpu_options_finish(struct gpu_options *options)
{
	struct gpu_request *request = &options->request;
	if (!options->has_mode)
		request->mode = options->counters_option ? GPU_REPLAY : GPU_TRACE;
	if (options->counters_option && request->mode != GPU_REPLAY)
		return err_new(ERR_USAGE, "%s is for --gpu=counters, not --gpu=%s",
			       options->counters_option, gpu_mode_names[request->mode]);
	request->launches = MAX(request->launches, 1);
	return NULL;
}
