#include "cli/unattended.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/cli.h"

struct err *unattended_take_option(struct unattended *unattended, int option)
{
	int64_t *timeout_ns = &unattended->options.timeout_ns;
	unattended->is_asked_for = true;
	unattended->as_json |= option == OPTION_REPORT_JSON;
	if (option == OPTION_HTML)
		unattended->html_path = optarg;
	if (option == OPTION_TIMEOUT && (!cli_parse_time(optarg, timeout_ns) || *timeout_ns <= 0))
		return err_new(ERR_USAGE,
			       "--timeout takes seconds, or a time such as 10min, not '%s'",
			       optarg);
	return option == OPTION_TRACE ? vec_push(&unattended->traces, optarg) : NULL;
}

/* So that a forgotten name does not cost the program, or its input. */
static bool holds_other_than_page(const char *path)
{
	struct stat status;
	char start[16] = "";
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
	       (!io_first_line(path, sizeof(start), start) ||
		strcasecmp(start, "<!doctype html>") != 0);
}

struct err *unattended_prepare(struct unattended *unattended, struct debug_options *options)
{
	const char *path = unattended->html_path;
	TRY(vec_push(&unattended->traces, NULL));
	unattended->options.traces = unattended->traces.items;
	unattended->options.log = unattended->as_json ? stderr : stdout;
	*(unattended->as_json ? &unattended->options.json : &unattended->options.text) = stdout;
	if (unattended->as_json)
		options->streams[1] = STDERR_FILENO;
	options->follows_launches = true;
	if (path && holds_other_than_page(path))
		return err_new(ERR_USAGE, "%s exists and is not a page; --html would overwrite it",
			       path);
	if (path && !(unattended->options.html = fopen(path, "we")))
		return err_os(errno, "cannot write %s", path);
	return NULL;
}

struct err *unattended_follow(struct unattended *unattended, struct session *session, int signal_fd,
			      int *status_out)
{
	unattended->options.signal_fd = signal_fd;
	TRY(unattended_run(session, &unattended->options, status_out));
	FILE *html = TAKE(unattended->options.html);
	if (html && (ferror(html) | fclose(html)))
		return err_os(errno, "cannot write %s", unattended->html_path);
	return NULL;
}

void unattended_deinit(struct unattended *unattended)
{
	file_release(&unattended->options.html);
	vec_deinit(&unattended->traces);
}
