#include "cli/pipeline.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/keys.h"
#include "present/listing.h"
#include "present/pipeline.h"
#include "record/cuda/tool.h"
#include "record/launch.h"
#include "record/provenance.h"

enum { OLDEST_LLVM = 10, NEWEST_LLVM = 30 };

/* Debian's llvm-N packages put only a numbered name on the PATH. */
static struct err *find_program(char **path_out)
{
	char name[32] = "llvm-mca";
	for (int version = NEWEST_LLVM; version >= OLDEST_LLVM - 1; version--) {
		AUTO(err_release) struct err *missing = launch_find_program(name, path_out);
		if (!missing)
			return NULL;
		snprintf(name, sizeof(name), "llvm-mca-%d", version);
	}
	return err_new(ERR_NOT_FOUND, "--pipeline needs llvm-mca, which is not on the PATH; "
				      "install it, as with `apt install llvm`");
}

static struct err *run(const char *const *arguments, int input_fd, struct bytes *output)
{
	struct tool tool = { 0 };
	TRY(tool_start(&tool, arguments, input_fd));
	return tool_finish(&tool, output);
}

/* A recording has the CPU's trade name, and only LLVM on the same CPU knows its own name for that.
 */
static struct err *name_cpu(const struct model *model, const char *program, char **cpu_out)
{
	char here[128] = "";
	struct utsname system;
	AUTO(vec_deinit) struct bytes version = { 0 };
	if (uname(&system) < 0 || !provenance_cpu_model(sizeof(here), here) ||
	    strcmp(system.machine, model_fact_text(model, FACT_ARCH)) != 0 ||
	    strcmp(here, model_fact_text(model, FACT_CPU_MODEL)) != 0)
		return err_new(ERR_NOT_FOUND,
			       "the recording is of another CPU than this one; name it as for "
			       "-mcpu, such as --pipeline=skylake, znver3 or neoverse-n1");
	TRY(err_wrap(run((const char *[]){ program, "--version", NULL }, -1, &version), "%s",
		     program));
	const char *name = version.items ? strstr((const char *)version.items, "Host CPU: ") : NULL;
	name = name ? name + strlen("Host CPU: ") : "(unknown)";
	if (*name == '(')
		return err_new(ERR_NOT_FOUND,
			       "%s does not know this CPU; name a similar one, such as "
			       "--pipeline=skylake, znver3 or neoverse-n1",
			       program);
	*cpu_out = mem_printf("%.*s", (int)strcspn(name, "\n"), name);
	return NULL;
}

static struct err *judge(struct pipeline *pipeline, const struct listing *listing,
			 const char *program, const char *cpu)
{
	int fd = memfd_create("loop", MFD_CLOEXEC);
	AUTO(file_release) FILE *source = fd < 0 ? NULL : fdopen(fd, "w+");
	if (!source) {
		struct err *err = err_os(errno, "cannot make room for the loop");
		fd_release(&fd);
		return err;
	}
	TRY(pipeline_write(pipeline, listing, source));
	if (fflush(source) != 0 || lseek(fd, 0, SEEK_SET) < 0)
		return err_os(errno, "cannot write the loop");
	AUTO(vec_deinit) struct bytes report = { 0 };
	AUTO(mem_release) char *cpu_option = mem_printf("-mcpu=%s", cpu);
	AUTO(mem_release) char *iterations = mem_printf("-iterations=%d", PIPELINE_ITERATIONS);
	if (!cpu_option || !iterations)
		return err_no_memory();
	const char *triple =
		opcode_isa(listing->model) == ISA_X86 ? "-mtriple=x86_64" : "-mtriple=aarch64";
	TRY(err_wrap(
		run((const char *[]){ program, triple, cpu_option, iterations, NULL }, fd, &report),
		"llvm-mca has no model of %s, or none of these instructions on it (`llvm-mca %s "
		"-mcpu=help` lists the CPUs)",
		cpu, triple));
	return pipeline_read(pipeline, listing, (const char *)report.items);
}

struct err *pipeline_annotate(const struct listing *listing, const char *typed, bool shows_all,
			      bool as_json)
{
	AUTO(mem_release) char *program = NULL;
	AUTO(mem_release) char *cpu = *typed ? mem_strdup(typed) : NULL;
	AUTO(pipeline_deinit) struct pipeline pipeline = { 0 };
	TRY(find_program(&program));
	if (!*typed)
		TRY(name_cpu(listing->model, program, &cpu));
	if (!cpu)
		return err_no_memory();
	TRY(err_wrap(judge(&pipeline, listing, program, cpu), "no verdict on %s",
		     model_function_name(listing->model, listing->routine)));
	if (!as_json) {
		TRY(listing_print(stdout, listing, shows_all));
		pipeline_print(stdout, &pipeline, listing, cpu);
		return NULL;
	}
	json_t *document = listing_json(listing);
	if (json_object_set_new(document, "pipeline", pipeline_json(&pipeline, listing, cpu)) < 0)
		json_decref(TAKE(document));
	return json_put(stdout, document);
}
