#include "record/cuda/sanitizer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "record/launch.h"

#define LINE_PREFIX "========= "

enum { MAX_LOG_BYTES = 1 << 30 };

const char *const sanitizer_tools[] = { "memcheck", "racecheck", "initcheck", "synccheck", NULL };

/* A report is a line, and the indented lines after it. */
struct log_reader {
	struct defects *defects;
	struct defect defect; /* its kind is NULL between reports */
	bool has_summary, lacks_memory;
	const char *complaint; /* about the run, rather than the program */
};

static const char *after(const char *text, const char *marker)
{
	const char *at = text ? strstr(text, marker) : NULL;
	return at ? at + strlen(marker) : NULL;
}

static const char *kept(struct log_reader *reader, const char *text, size_t length)
{
	const char *copy = arena_copy(&reader->defects->arena, text, length);
	reader->lacks_memory |= !copy;
	return copy;
}

/* Decimal with commas, or hexadecimal. */
static uint64_t number_at(const char *text)
{
	if (!text || str_after(text, "0x"))
		return text ? strtoull(text, NULL, 16) : 0;
	uint64_t number = 0;
	for (; (*text >= '0' && *text <= '9') || *text == ','; text++)
		number = *text == ',' ? number : number * 10 + (*text - '0');
	return number;
}

/* "kernel(int *)+0x60 in app.cu:55", or "main in app.cu:270 [0x8ec7] in app". */
static struct defect_place place_at(struct log_reader *reader, const char *text)
{
	const char *in = strstr(text, " in "), *end = in ? in : text + strlen(text);
	struct defect_place place = {
		.function = kept(reader, text, MIN(strcspn(text, "(+["), (size_t)(end - text)))
	};
	const char *colon = in ? strchr(in, ':') : NULL, *offset = strstr(text, " [0x");
	if (colon && number_at(colon + 1) && (!offset || offset > colon)) {
		place.file = kept(reader, in + strlen(" in "), colon - in - strlen(" in "));
		place.line = number_at(colon + 1);
	}
	return place;
}

static bool is_same(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool is_repeat(const struct defect *a, const struct defect *b)
{
	bool is_alike = is_same(a->kind, b->kind) && is_same(a->space, b->space);
	for (size_t i = 0; i < COUNT_OF(a->actors); i++) {
		const struct defect_place *one = &a->actors[i].place, *other = &b->actors[i].place;
		is_alike &= one->line == other->line && is_same(one->file, other->file) &&
			    is_same(one->function, other->function);
	}
	return is_alike;
}

static void end_report(struct log_reader *reader)
{
	struct defect defect = reader->defect;
	reader->defect.kind = NULL;
	if (!defect.kind)
		return;
	if (strcmp(defect.kind, "leak") == 0)
		defect.allocated = defect.actors[0].place;
	VEC_FOR(known, &reader->defects->found) {
		if (is_repeat(known, &defect)) {
			known->count += defect.count;
			return;
		}
	}
	AUTO(err_release) struct err *err = vec_push(&reader->defects->found, defect);
	reader->lacks_memory |= err != NULL;
}

static const char *verb_in(const char *text)
{
	return strcasestr(text, "write") ? "writes" : strstr(text, "atomic") ? "updates" : "reads";
}

static void read_racer(struct log_reader *reader, const char *text, struct defect_actor *actor)
{
	*actor =
		(struct defect_actor){ str_after(text, "Write") ? "writes" : "reads",
				       .place = place_at(reader, after(text, "access at ") ?: "") };
}

/* After a kernel's fault, every call fails with that fault's error. */
static bool is_aftermath(const char *text)
{
	uint64_t code = number_at(after(text, "(error "));
	return code == 700 || (code >= 714 && code <= 719);
}

static void begin_report(struct log_reader *reader, const char *text)
{
	struct defect *defect = &reader->defect;
	*defect = (struct defect){ .count = 1, .access_bytes = number_at(after(text, "of size ")) };
	const char *space = after(text, " __"), *rest;
	if (str_after(text, "Invalid __") || str_after(text, "Uninitialized __")) {
		defect->kind = *text == 'I' ? "out_of_bounds" : "uninitialized";
		defect->space = kept(reader, space, strcspn(space, "_"));
		defect->actors[0].verb = verb_in(text);
	} else if ((rest = after(text, "Race reported between "))) {
		defect->kind = "race";
		defect->space = "shared";
		read_racer(reader, rest, &defect->actors[0]);
		defect->kernel = defect->actors[0].place.function;
	} else if ((rest = str_after(text, "Barrier error detected. "))) {
		defect->kind = strstr(rest, "Divergent") ? "divergent_barrier" : "warp_mask";
		defect->detail = kept(reader, rest, strcspn(rest, "."));
		defect->actors[0].verb = "waits";
	} else if ((rest = str_after(text, "Leaked "))) {
		*defect = (struct defect){ "leak",
					   .count = 1,
					   .actors[0] = { "allocates", .is_on_host = true },
					   .space = "global",
					   .region = "device",
					   .region_bytes = number_at(rest) };
		defect->address = defect->region_start = number_at(after(rest, " at "));
	} else if (strstr(text, " SUMMARY: ")) {
		reader->has_summary = true;
	} else if ((rest = str_after(text, "Error: "))) {
		reader->complaint =
			reader->complaint ? reader->complaint : kept(reader, rest, strlen(rest));
	} else if (!str_after(text, "COMPUTE-SANITIZER") &&
		   !str_after(text, "Target application") && !is_aftermath(text)) {
		bool is_call = str_after(text, "Program hit ");
		defect->kind = is_call ? "failed_call" : "other";
		defect->detail = kept(reader, text, strlen(text));
		defect->actors[0] =
			(struct defect_actor){ is_call ? "calls" : "stops", .is_on_host = true };
	}
}

static void read_ids(const char *text, uint32_t *ids_out)
{
	for (size_t axis = 0; text && axis < 3; axis++, text = after(text, ","))
		ids_out[axis] = strtoul(text, NULL, 10);
}

static void continue_report(struct log_reader *reader, const char *text)
{
	struct defect *defect = &reader->defect;
	struct defect_actor *actor = defect->actors;
	const char *rest;
	if ((rest = str_after(text, "at "))) {
		actor->place = place_at(reader, rest);
		actor->is_on_host = false;
		defect->kernel = actor->place.function;
	} else if ((rest = str_after(text, "Device Frame: "))) {
		defect->kernel = place_at(reader, rest).function;
	} else if ((rest = str_after(text, "by thread ("))) {
		actor->has_ids = true;
		read_ids(rest, actor->thread);
		read_ids(after(rest, "block ("), actor->block);
	} else if ((rest = str_after(text, "Access to ") ?: str_after(text, "Address "))) {
		defect->address = number_at(rest);
		defect->kind = strstr(rest, "misaligned") ? "misaligned"
			       : strstr(rest, "freed")	  ? "use_after_free"
							  : defect->kind;
	} else if ((rest = after(text, "nearest allocation at "))) {
		defect->region = "device";
		defect->region_start = number_at(rest);
		defect->region_bytes = number_at(after(rest, "of size "));
	} else if ((rest = str_after(text, "and ")) && strstr(rest, "access at ")) {
		struct defect first = *defect;
		read_racer(reader, rest, &defect->actors[1]);
		defect->count =
			MAX(number_at(strrchr(rest, '[') ? strrchr(rest, '[') + 1 : NULL), 1);
		end_report(reader);
		*defect = first;
		defect->count = 0;
	} else if ((rest = str_after(text, "Host Frame: ")) && actor->is_on_host &&
		   !actor->place.function && !str_after(rest, "cuda") && !str_after(rest, "[")) {
		actor->place = place_at(reader, rest);
	}
}

static struct err *read_log(const char *path, struct defects *defects)
{
	AUTO(vec_deinit) struct bytes content = { 0 };
	TRY(io_load(path, MAX_LOG_BYTES, &content));
	struct log_reader reader = { .defects = defects };
	char *rest = (char *)content.items;
	for (const char *line; (line = strsep(&rest, "\n"));) {
		const char *text = str_after(line, LINE_PREFIX);
		if (text && *text == ' ' && reader.defect.kind) {
			continue_report(&reader, text + strspn(text, " "));
			continue;
		}
		/* A race has been ended by each of its rivals. */
		reader.defect.kind = reader.defect.count ? reader.defect.kind : NULL;
		end_report(&reader);
		if (text && *text && *text != ' ')
			begin_report(&reader, text);
	}
	if (reader.lacks_memory)
		return err_no_memory();
	if (!defects->found.count && (reader.complaint || !reader.has_summary))
		return err_new(ERR_UNSUPPORTED, "compute-sanitizer did not check the program: %s",
			       reader.complaint ? reader.complaint : "its log has no summary");
	return NULL;
}

static struct err *run_tool(const char *program, char *const *command, const char *tool, char *log,
			    struct sanitizer_result *result)
{
	AUTO(vec_deinit) VEC(const char *) words = { 0 };
	const char *start[] = { program,	 "--tool", tool,	   "--log-file", log,
				"--print-limit", "10000",  "--leak-check", "full" };
	TRY(vec_append(&words, start, COUNT_OF(start) - (tool == sanitizer_tools[0] ? 0 : 2)));
	do
		TRY(vec_push(&words, *command));
	while (*command++);
	struct launch launch;
	struct rusage unused;
	struct err *err = launch_prepare(&launch);
	if (!err && !(err = launch_start(&launch, program, (char *const *)words.items, environ))) {
		int status = launch_await(&launch, &unused);
		result->status = result->status ? result->status : status;
		result->stage = RECORDER_RAN;
	}
	sigset_t mask = launch.mask;
	launch_deinit(&launch);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return err ? err : read_log(log, &result->defects);
}

struct err *sanitizer_run(char *const *arguments, int tool, struct sanitizer_result *result)
{
	AUTO(mem_release) char *program = NULL;
	AUTO(err_release) struct err *missing = launch_find_program("compute-sanitizer", &program);
	if (missing)
		return err_new(
			ERR_NOT_FOUND,
			"--device needs compute-sanitizer, of the CUDA toolkit or conda's "
			"cuda-sanitizer-api, on the PATH; without --device no GPU is needed");
	const char *folder = getenv("TMPDIR");
	AUTO(mem_release)
	char *log =
		mem_printf("%s/warpline-check-XXXXXX", folder && *folder == '/' ? folder : "/tmp");
	AUTO(fd_release) int fd = log ? mkostemp(log, O_CLOEXEC) : -1;
	if (fd < 0)
		return err_os(errno, "cannot make a temporary file");
	struct err *err = NULL;
	for (int i = 0; !err && sanitizer_tools[i] && !WIFSIGNALED(result->status); i++)
		if (tool < 0 || tool == i)
			err = run_tool(program, arguments, sanitizer_tools[i], log, result);
	unlink(log);
	return err;
}
