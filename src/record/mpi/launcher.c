#include "record/mpi/launcher.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/io.h"
#include "base/mem.h"
#include "record/launch.h"

/*
 * Options, between spaces and without their dashes. One that is not listed is taken to have a value
 * unless a program follows it, so only those whose value could name a program need to be here.
 */
struct grammar {
	const char *with_one_value, *with_two_values, *with_no_value;
	const char *listing_programs;
};

static const struct grammar mpirun = {
	" x H host hosts hostfile machinefile machine f rankfile rf wd wdir path prefix map-by "
	"rank-by"
	" bind-to binding membind launcher launcher-exec bootstrap bootstrap-exec launch-agent rmk"
	" demux iface arch am tune preload-files output-filename output outfile-pattern "
	"errfile-pattern"
	" stdin envlist genvlist personality ",
	" mca gmca omca prtemca pmixmca env genv ",
	" oversubscribe allow-run-as-root use-hwthread-cpus report-bindings tag-output l "
	"prepend-rank"
	" genvall genvnone ",
	" app configfile ",
};

static const struct grammar srun = {
	" A account C constraint D chdir J job-name M clusters e error i input o output m "
	"distribution"
	" p partition q qos w nodelist x exclude F nodefile L licenses comment reservation wckey "
	"prolog"
	" epilog task-prolog task-epilog export mpi hint network container ",
	" ",
	" l label O overcommit s oversubscribe u unbuffered overlap exact exclusive ",
	" multi-prog pty ",
};

static const struct grammar *grammar_of(const char *command)
{
	static const char *const names[] = { "mpirun",	     "mpirun[._]*", "mpiexec",
					     "mpiexec[._]*", "orterun",	    "prterun" };
	const char *name = io_base_name(command);
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (fnmatch(names[i], name, 0) == 0)
			return &mpirun;
	return strcmp(name, "srun") == 0 ? &srun : NULL;
}

bool launcher_is_known(const char *command)
{
	return grammar_of(command);
}

static bool lists(const char *options, const char *option)
{
	char word[64];
	option += strspn(option, "-");
	snprintf(word, sizeof(word), " %.*s ", (int)strcspn(option, "="), option);
	return strstr(options, word);
}

struct err *launcher_find_program(const char *name, char **path_out)
{
	struct err *err = launch_find_program(name, path_out);
	if (err_errno(err) != ENOENT || strchr(name, '/'))
		return err;
	AUTO(mem_release) char *here = mem_printf("./%s", name);
	AUTO(err_release)
	struct err *second = here ? launch_find_program(here, path_out) : err_no_memory();
	if (second)
		return err;
	err_free(err);
	return NULL;
}

static bool is_program(const char *word)
{
	AUTO(mem_release) char *path = NULL;
	AUTO(err_release) struct err *err = launcher_find_program(word, &path);
	return !err;
}

/* `option[1]` exists. */
static size_t count_values(const struct grammar *grammar, char *const *option)
{
	if (strchr(*option, '=') || lists(grammar->with_no_value, *option) ||
	    strcmp(*option, "--") == 0)
		return 0;
	if (lists(grammar->with_two_values, *option)) /* Hydra also takes NAME=VALUE */
		return strchr(option[1], '=') || !option[2] ? 1 : 2;
	return lists(grammar->with_one_value, *option) ||
	       (*option[1] != '-' && !is_program(option[1]));
}

struct err *launcher_find_programs(char *const *arguments, struct launcher_programs *programs)
{
	const struct grammar *grammar = grammar_of(arguments[0]);
	for (size_t at = 1; grammar && arguments[at - 1]; at++) {
		while (arguments[at] && *arguments[at] == '-' && arguments[at + 1] &&
		       !lists(grammar->listing_programs, arguments[at]))
			at += 1 + count_values(grammar, arguments + at);
		if (!arguments[at] || *arguments[at] == '-') {
			programs->count = 0;
			break;
		}
		/* Options for all programs may stand before a first colon. */
		if (strcmp(arguments[at], ":") != 0)
			TRY(vec_push(programs, at));
		while (arguments[at] && strcmp(arguments[at], ":") != 0)
			at++;
	}
	return NULL;
}
