/* Tries each way of measuring, and says what works here and how to get the rest. */
#include <unistd.h>

#include "agent/cuda/find_cupti.h"
#include "base/mem.h"
#include "cli/reading.h"
#include "present/json.h"
#include "record/cuda/probe.h"
#include "record/cuda/sass.h"
#include "record/events/topdown.h"
#include "record/trace/uprobes.h"

struct check {
	const char *key, *title;
	bool is_available;
	const char *detail; /* NULL if memory ran out */
	const char *remedy; /* shown only if it is not available */
};

struct doctor {
	struct arena arena;
	VEC(struct check) checks;
	const char *libraries;
};

static void doctor_deinit(struct doctor *doctor)
{
	arena_deinit(&doctor->arena);
	vec_deinit(&doctor->checks);
}

static struct err *add(struct doctor *doctor, struct check check)
{
	return check.detail ? vec_push(&doctor->checks, check) : err_no_memory();
}

static bool has_library(struct doctor *doctor, const char *name)
{
	const char *path = arena_printf(&doctor->arena, "%s/%s", doctor->libraries, name);
	return path && access(path, R_OK) == 0;
}

static struct err *add_unless(struct doctor *doctor, const char *key, const char *title,
			      struct obstacle obstacle, const char *detail)
{
	return add(doctor, (struct check){ key, title, !obstacle.reason,
					   obstacle.reason ? obstacle.reason : detail,
					   obstacle.reason ? obstacle.remedy : "" });
}

static struct err *check_counters(struct doctor *doctor)
{
	AUTO(event_list_deinit) struct event_list list = { 0 };
	AUTO(vec_deinit) struct topdown_plans plans = { 0 };
	TRY(event_list_add(&list, "instructions,cycles:pp"));
	TRY(topdown_plan(&list, topdown_this_cpu(), &plans));
	struct perf_event_attr counted = { .disabled = 1 },
			       sampled = { .disabled = 1, .sample_period = 1000003 };
	const struct event *events = list.items;
	struct trial plain = trial_run(&list.pmus, events, events->parts, counted, NULL, false);
	TRY(add_unless(doctor, "counters", "Hardware counters", plain.obstacle,
		       plain.lost_kernel ? "in user mode; `warpline stat --list` names them"
					 : "`warpline stat --list` names them"));

	struct obstacle lacking = { "it needs hardware counters", "" }, obstacle = lacking;
	if (!plain.obstacle.reason)
		obstacle = trial_run(&list.pmus, events + 1, events[1].parts, sampled, NULL, false)
				   .obstacle;
	if (!plain.obstacle.reason && obstacle.reason)
		obstacle = (struct obstacle){
			"events show a few instructions late",
			"Intel needs PEBS passed through; AMD's IBS needs root"
		};
	TRY(add_unless(doctor, "precise_samples", "Precise samples of events", obstacle,
		       "`record -e` names the very instruction"));

	obstacle = plain.obstacle.reason ? lacking : topdown_obstacle(&list.pmus);
	if (!plain.obstacle.reason && plans.count) {
		const struct event *first = events + plans.items->first_event;
		first -= first[-1].group == first->group; /* Intel's "slots" leads */
		obstacle =
			trial_run(&list.pmus, first, first->parts, counted, NULL, false).obstacle;
	}
	return add_unless(doctor, "topdown", "Top-down split", obstacle,
			  "`warpline stat --topdown`");
}

static struct err *check_reach(struct doctor *doctor, bool has_perf_event, bool sees_kernel)
{
	const struct obstacle none = { 0 }, lacking = { "it needs perf_event", "" };
	TRY(add_unless(doctor, "attach", "Attaching with -p", has_perf_event ? none : lacking,
		       geteuid() ? "to your own processes" : "to any process"));
	AUTO(err_release)
	struct err *refusal = attach_check(&(struct attach_target){ .is_system = true });
	struct obstacle obstacle = { "it needs privilege",
				     "sudo, or `sysctl kernel.perf_event_paranoid=0`" };
	TRY(add_unless(doctor, "whole_system", "The whole system with -a",
		       !has_perf_event ? lacking
		       : refusal       ? obstacle
				       : none,
		       "all CPUs"));
	obstacle = (struct obstacle){ "time in the kernel shows as one frame",
				      "sudo, or `sysctl kernel.perf_event_paranoid=1 "
				      "kernel.kptr_restrict=0`" };
	bool has_frames = sees_kernel && kernel_frames_init(&(struct kernel_frames){ 0 });
	TRY(add_unless(doctor, "kernel_frames", "Functions in the kernel",
		       !has_perf_event ? lacking
		       : has_frames    ? none
				       : obstacle,
		       "/proc/kallsyms names them"));
	obstacle = (struct obstacle){ "--trace needs a build with -finstrument-functions",
				      "sudo, on a kernel with tracefs" };
	return add_unless(doctor, "uprobes", "Tracing calls with uprobes",
			  has_perf_event && uprobes_are_available() ? none : obstacle,
			  "--trace needs no special build");
}

static struct err *check_cpu(struct doctor *doctor)
{
	struct perf_events events = { 0 };
	AUTO(err_release)
	struct err *refusal =
		perf_events_open(&(struct perf_request){ .frequency_hz = 1000 }, &events);
	perf_events_close(&events);
	const char *without = "it needs perf_event",
		   *remedy = refusal ? perf_events_remedy(refusal) : "";
	TRY(add(doctor,
		(struct check){ "perf_event", "CPU sampling with perf_event", !refusal,
				refusal ? arena_strdup(&doctor->arena, err_message(refusal))
					: arena_printf(&doctor->arena, "stacks of up to %u KB",
						       (events.stack_bytes + 1023) / 1024),
				remedy }));
	TRY(add(doctor,
		(struct check){ "cycles", "Hardware cycles", events.uses_cycles,
				refusal ? without
				: events.uses_cycles
					? "samples follow the cycle counter"
					: "no usable counter; samples follow the software clock",
				refusal ? "" : "a virtual machine needs its PMU passed through" }));
	TRY(add(doctor,
		(struct check){ "kernel_callers", "Callers of kernel time", events.sees_kernel,
				refusal ? without
				: events.sees_kernel
					? "time in the kernel has its stack"
					: "time in the kernel is counted, but has no stack",
				refusal ? "" : "`sysctl kernel.perf_event_paranoid=1`" }));
	bool has_agent = has_library(doctor, "libwarpline-agent.so");
	TRY(add(doctor,
		(struct check){ "agent", "CPU sampling with the agent", has_agent,
				!has_agent ? arena_printf(&doctor->arena, "it is missing from %s",
							  doctor->libraries)
				: refusal  ? "it takes over here"
					   : "it takes over where perf_event is denied",
				"keep bin/ and lib/ of the Warpline folder together" }));
	TRY(check_counters(doctor));
	return check_reach(doctor, !refusal, events.sees_kernel);
}

static struct err *check_cuda(struct doctor *doctor)
{
	struct check check = { .key = "cuda", .title = "CUDA tracing" };
	int driver = cuda_driver_version();
	void *cupti = driver ? cupti_open(driver) : NULL;
	struct link_map *library = NULL;
	if (!has_library(doctor, "libwarpline-cuda.so")) {
		check.detail = "this Warpline was built without CUDA's headers";
		check.remedy = "install the CUDA toolkit and run `./dev build` again";
	} else if (!driver) {
		check.detail = "there is no NVIDIA driver (libcuda.so.1)";
		check.remedy = "install it; in Docker, add `--gpus all`";
	} else if (driver / 1000 < CUPTI_OLDEST_MAJOR) {
		check.detail = "the driver is older than CUDA 12";
		check.remedy = "upgrade it";
	} else if (!cupti || dlinfo(cupti, RTLD_DI_LINKMAP, &library) < 0) {
		check.detail = "libcupti was not found, though a program such as PyTorch may bring "
			       "its own";
		check.remedy = CUPTI_REMEDY;
	} else {
		check.is_available = true;
		check.detail = arena_printf(&doctor->arena, "driver for CUDA %d.%d, %s",
					    driver / 1000, driver % 1000 / 10, library->l_name);
	}
	return add(doctor, check);
}

static struct err *check_gpu_counters(struct doctor *doctor, bool has_tracing)
{
	struct check check = { "gpu_counters", "GPU samples and counters", false,
			       "they need CUDA tracing", "" };
	AUTO(probe_deinit) struct probe probe = { 0 };
	AUTO(err_release)
	struct err *err = has_tracing ? probe_run(&probe, doctor->libraries,
						  (const char *[]){ "status", NULL })
				      : NULL;
	if (err) {
		check.detail = arena_strdup(&doctor->arena, err_message(err));
	} else if (probe.problem) {
		check.detail = arena_strdup(&doctor->arena, probe.problem->first);
		check.remedy = arena_strdup(&doctor->arena, probe.problem->second);
	} else if (probe.lines.count) {
		check.is_available = true;
		check.detail =
			arena_printf(&doctor->arena, "%s; `warpline doctor --metrics` lists them",
				     probe.lines.items[0].first);
	}
	TRY(check.remedy ? add(doctor, check) : err_no_memory());

	AUTO(mem_release) char *program = sass_find_program();
	return add(doctor,
		   (struct check){ "nvdisasm", "GPU instructions", program,
				   arena_strdup(&doctor->arena,
						program ? program : "nvdisasm was not found"),
				   SASS_REMEDY });
}

static struct err *list_metrics(const char *libraries, const char *chip, bool as_json)
{
	AUTO(probe_deinit) struct probe probe = { 0 };
	TRY(probe_run(&probe, libraries, (const char *[]){ "list", chip, NULL }));
	if (probe.problem)
		return err_new(ERR_NOT_FOUND, "cannot list metrics: %s; %s", probe.problem->first,
			       probe.problem->second);
	json_t *metrics = as_json ? json_array() : NULL;
	VEC_FOR(line, &probe.lines) {
		if (as_json)
			json_push(&metrics, json_pack("{so so}", "name", text_json(line->first),
						      "description", text_json(line->second)));
		else
			printf("%-64s %s\n", line->first, line->second);
	}
	return as_json ? json_put(stdout, json_pack("{so}", "metrics", metrics)) : NULL;
}

static struct err *check_symbols(struct doctor *doctor)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	bool has_servers = servers && *servers;
	return add(doctor,
		   (struct check){ "debuginfod", "Symbols from debuginfod", has_servers,
				   has_servers ? "DEBUGINFOD_URLS is set"
					       : "only debug files on this machine are used",
				   "set DEBUGINFOD_URLS to your distribution's server" });
}

static void print_check(const struct check *check)
{
	printf("%s%-4s%s %-30s", text_ink(stdout, check->is_available ? INK_BAR : INK_HOT),
	       check->is_available ? "yes" : "no", text_ink(stdout, INK_PLAIN), check->title);
	text_put(stdout, check->detail);
	putchar('\n');
	if (!check->is_available && *check->remedy)
		printf("%35sto get it: %s\n", "", check->remedy);
}

static struct err *doctor(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, OPTION_JSON },
						 { "metrics", optional_argument, NULL, OPTION_OWN },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	bool as_json = false;
	struct err *err = NULL;
	const char *chip = NULL;
	for (int option; (option = cli_next_option(self, argc, argv, "", options, &err)) >= 0;) {
		if (option == OPTION_JSON)
			as_json = true;
		else
			chip = optarg ? optarg : "";
	}
	TRY(err);
	if (optind < argc)
		return err_new(ERR_USAGE, "\"%s\" is one operand too many", argv[optind]);

	AUTO(mem_release) char *libraries = NULL;
	TRY(cli_library_folder(&libraries));
	if (chip)
		return list_metrics(libraries, chip, as_json);
	AUTO(doctor_deinit) struct doctor state = { .libraries = libraries };
	TRY(check_cpu(&state));
	TRY(check_cuda(&state));
	TRY(check_gpu_counters(&state, state.checks.items[state.checks.count - 1].is_available));
	TRY(check_symbols(&state));

	json_t *checks = as_json ? json_array() : NULL;
	VEC_FOR(check, &state.checks) {
		if (as_json)
			json_push(&checks,
				  json_pack("{ss ss sb so so}", "key", check->key, "title",
					    check->title, "available", check->is_available,
					    "detail", text_json(check->detail), "remedy",
					    text_json(check->is_available ? NULL : check->remedy)));
		else
			print_check(check);
	}
	return as_json ? json_put(stdout, json_pack("{ss so}", "version", WARPLINE_VERSION,
						    "checks", checks))
		       : NULL;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "Says what this machine can measure, and how to get the rest",
	.help = "Usage: warpline doctor [--json] [--metrics[=CHIP]]\n\n"
		"  --metrics[=CHIP]      list the counters of the first GPU, or of a chip such as "
		"GH100.\n"
		"                        For `record --metric`, add an ending: .sum, .avg, .max, "
		".ratio,\n"
		"                        .pct or .avg.pct_of_peak_sustained_elapsed\n\nExample: "
		"warpline doctor\n",
	.run = doctor,
};
