#include "cli/target_options.h"

#include "base/clock.h"
#include "base/mem.h"
#include "cli/cli.h"
#include "present/text.h"

#define MAX_TIME_NS (NS_PER_S * 3600 * 24 * 366)

struct err *target_options_pids(struct attach_target *target, const char *text)
{
	AUTO(mem_release) char *copy = mem_strdup(text);
	if (!copy)
		return err_no_memory();
	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		int64_t pid = 0;
		TRY(cli_parse_number("-p", word, 1, INT32_MAX, &pid));
		size_t at = 0;
		while (at < target->pid_count && target->pids[at] != pid)
			at++;
		if (at == ATTACH_MAX_PIDS)
			return err_new(ERR_USAGE, "-p takes at most %d processes; -a has no limit",
				       ATTACH_MAX_PIDS);
		target->pids[at] = (int)pid;
		target->pid_count = MAX(target->pid_count, at + 1);
	}
	return NULL;
}

struct err *target_options_time(const char *option, const char *text, int64_t *time_ns)
{
	int64_t value_ns = -1, least_ns = strcmp(option, "--delay") != 0;
	if (!cli_parse_time(text, &value_ns) || value_ns < least_ns || value_ns > MAX_TIME_NS)
		return err_new(ERR_USAGE, "%s takes a time %s, such as 1.5 or 250ms, not \"%s\"",
			       option, least_ns ? "above 0 and up to a year" : "of up to a year",
			       text);
	*time_ns = value_ns;
	return NULL;
}

struct err *target_options_check(const struct attach_target *target, bool has_command)
{
	if (target->pid_count && target->is_system)
		return err_new(ERR_USAGE, "-p does not go with -a");
	if (target->pid_count && has_command)
		return err_new(ERR_USAGE, "-p does not go with a command; --duration sets a limit");
	if (!target->pid_count && !target->is_system && !has_command)
		return err_new(ERR_USAGE, "the command to run is missing");
	return NULL;
}

void target_options_announce(const struct attach_target *target, int64_t duration_ns)
{
	char what[48] = "the whole system";
	if (target->pid_count == 1)
		snprintf(what, sizeof(what), "process %d", target->pids[0]);
	else if (target->pid_count)
		snprintf(what, sizeof(what), "%zu processes", target->pid_count);
	if (duration_ns)
		cli_say("measuring %s for %s", what, text_duration(duration_ns).text);
	else
		cli_say("measuring %s; Ctrl-C ends that", what);
}
