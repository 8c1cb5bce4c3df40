#include "convert/merge.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/output.h"
#include "present/text.h"

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static struct err *list_inputs(int argc, char **argv, const char *output_path,
			       struct file_list *inputs)
{
	struct stat input, output;
	for (int i = optind; i < argc; i++) {
		if (stat(argv[i], &input) < 0)
			return err_os(errno, "cannot open %s", argv[i]);
		TRY(file_list_add(inputs, argv[i]));
	}
	if (!output_path || stat(output_path, &output) < 0)
		return NULL;
	VEC_FOR(path, &inputs->paths)
		if (stat(*path, &input) == 0 && is_same_file(&input, &output))
			return err_new(ERR_USAGE, "%s is one of the files to merge", output_path);
	return NULL;
}

static struct err *merge(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *output_path = NULL;
	struct err *err = NULL;
	while (cli_next_option(self, argc, argv, "o:", options, &err) >= 0)
		output_path = optarg;
	TRY(err);
	if (optind == argc)
		return err_new(ERR_USAGE, "the folder or files to merge are missing");
	AUTO(file_list_deinit) struct file_list inputs = { 0 };
	TRY(list_inputs(argc, argv, output_path, &inputs));

	AUTO(output_deinit) struct output output = { .fd = -1, .must_be_undoable = true };
	TRY(output_path ? output_create(&output, output_path)
			: output_create_numbered(&output, "merged"));
	signal(SIGXFSZ, SIG_IGN);
	struct merge_result result = { 0 };
	err = merge_files(&inputs, output.fd, output.path, &result);
	(err ? output_undo : output_commit)(&output);
	TRY(err_wrap(err, "cannot merge"));
	if (result.faulty_files)
		cli_say("%zu of the files %s cut short or unreadable; `warpline report` names %s",
			result.faulty_files, result.faulty_files == 1 ? "is" : "are",
			result.faulty_files == 1 ? "it" : "them");
	cli_say("merged %s %s as %s (%s)", text_count((int64_t)result.files).text,
		text_plural((int64_t)result.files, "file", "files"), output.path,
		text_size((int64_t)result.size_bytes).text);
	return NULL;
}

const struct command command_merge = {
	.name = "merge",
	.summary = "Makes one recording of the files of a parallel job",
	.help = "Usage: warpline merge FOLDER|FILE... [-o FILE]\n\n"
		"The files are kept. Every reading command also takes the folder as it is.\n\n"
		"  -o, --output FILE     where to save; by default merged.N.wl, never overwriting "
		"one\n\n"
		"Example: warpline merge job.parts -o job.wl\n",
	.run = merge,
};
