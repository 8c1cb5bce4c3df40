#include "format/ring_environment.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "support/test.h"

#define AGENT "/w/libwarpline-agent.so"
#define CUDA "/w/libwarpline-cuda.so"
#define SEGMENT "WARPLINE_AGENT=1:a|"
#define ASAN "ASAN_OPTIONS=verify_asan_link_order=0"
#define MARKS "NVTX_INJECTION64_PATH=" AGENT "|INTEL_LIBITTNOTIFY64=" AGENT "|"
#define GPU "CUDA_INJECTION64_PATH=" CUDA "|" MARKS

static const struct ring_names cpu = { "1:a", AGENT, .cuda = "" },
			       gpu = { "1:a", AGENT, .cuda = CUDA },
			       opencl = { "1:a", AGENT, .traces_offload = true };

static char **edit(char *const *environment, const struct ring_names *names)
{
	return ring_environment_edit(environment, names,
				     mem_alloc(1, ring_environment_bytes(environment, names)));
}

static void assert_entries(const char *name, char **entries, const char *expected)
{
	char text[1024] = "";
	for (int length = 0; *entries; entries++)
		length += snprintf(text + length, sizeof(text) - length, "%s|", *entries);
	if (strcmp(text, expected) != 0)
		fail_msg("%s: %s", name, text);
}

static void editing_keeps_what_is_the_users(void **state)
{
	static const struct {
		const char *name;
		char *before[5];
		const struct ring_names *names;
		const char *after;
	} cases[] = {
		{ "empty", { NULL }, &gpu, SEGMENT "LD_PRELOAD=" AGENT "|" ASAN "|" GPU },
		{ "own preloads and options",
		  { "LD_PRELOAD=a.so b.so", "LD_PRELOADED=x", "ASAN_OPTIONS=halt_on_error=0" },
		  &cpu,
		  "LD_PRELOAD=a.so:b.so:" AGENT "|LD_PRELOADED=x|" ASAN
		  ":halt_on_error=0|" SEGMENT MARKS },
		{ "a preload added behind the agent",
		  { "LD_PRELOAD=" AGENT ":a.so" },
		  &cpu,
		  "LD_PRELOAD=a.so:" AGENT "|" SEGMENT ASAN "|" MARKS },
		{ "inside another recorder",
		  { "WARPLINE_AGENT=2:b", "LD_PRELOAD=/x/libwarpline-agent.so",
		    "CUDA_INJECTION64_PATH=/x/libwarpline-cuda.so" },
		  &cpu,
		  SEGMENT "LD_PRELOAD=" AGENT "|" ASAN "|" MARKS },
		{ "another tool's injection",
		  { "CUDA_INJECTION64_PATH=/tool.so" },
		  &gpu,
		  "CUDA_INJECTION64_PATH=/tool.so|" SEGMENT "LD_PRELOAD=" AGENT "|" ASAN
		  "|" MARKS },
		{ "own layers and profilers",
		  { "OPENCL_LAYERS=/my layer.so", "ACC_PROFLIB=/a:b.so" },
		  &opencl,
		  "OPENCL_LAYERS=/my layer.so:" AGENT "|ACC_PROFLIB=/a:b.so;" AGENT "|" SEGMENT
		  "LD_PRELOAD=" AGENT "|" ASAN "|" MARKS },
		{ "the OpenCL layer taken out",
		  { "OPENCL_LAYERS=" AGENT },
		  &cpu,
		  SEGMENT "LD_PRELOAD=" AGENT "|" ASAN "|" MARKS },
		{ "taken out",
		  { "A=1", "WARPLINE_AGENT=1:a", "LD_PRELOAD=a.so:" AGENT,
		    "NVTX_INJECTION64_PATH=" CUDA },
		  NULL,
		  "A=1|LD_PRELOAD=a.so|" },
		{ "odd entries",
		  { "", "=", "LD_PRELOAD", "LD_PRELOAD=" },
		  NULL,
		  "|=|LD_PRELOAD|LD_PRELOAD=|" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(mem_release) char **once = edit(cases[i].before, cases[i].names);
		assert_entries(cases[i].name, once, cases[i].after);
		AUTO(mem_release) char **twice = edit(once, cases[i].names);
		assert_entries(cases[i].name, twice, cases[i].after);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(editing_keeps_what_is_the_users) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
