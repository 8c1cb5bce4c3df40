/* Names of events against made-up sysfs trees, and the arithmetic on known counter values. */
#include <ftw.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "record/events/topdown.h"
#include "support/test.h"

#define INTEL_FORMAT(pmu)                                                                          \
	pmu "/format/event=config:0-7", pmu "/format/umask=config:8-15",                           \
		pmu "/format/any=config:21", pmu "/format/inv=config:23",                          \
		pmu "/format/cmask=config:24-31", pmu "/format/ldlat=config1:0-15"

/* Each entry is PATH=CONTENT. */
static const char *const skylake[] = {
	"cpu/type=4",
	INTEL_FORMAT("cpu"),
	"cpu/events/mem-loads=event=0xcd,umask=0x1,ldlat=3",
	"cpu/events/topdown-total-slots=event=0x3c,umask=0x0,any=1",
	"cpu/events/topdown-total-slots.scale=2",
	"cpu/events/topdown-slots-issued=event=0xe,umask=0x1",
	"cpu/events/topdown-slots-retired=event=0xc2,umask=0x2",
	"cpu/events/topdown-fetch-bubbles=event=0x9c,umask=0x1",
	"cpu/events/topdown-recovery-bubbles=event=0xd,umask=0x3,cmask=1,any=1",
	"power/type=11",
	"power/cpumask=0",
	"power/format/event=config:0-7",
	"power/events/energy-pkg=event=0x02",
	"power/events/energy-pkg.scale=2.3283064365386962890625e-10",
	"power/events/energy-pkg.unit=Joules",
	"uncore_imc_0/type=20",
	"uncore_imc_0/cpumask=0,28",
	"uncore_imc_1/type=21",
	"uncore_imc_1/cpumask=0,28",
	"uncore_imc_free/type=22",
	NULL
};

static const char *const alder_lake[] = {
	"cpu_atom/type=10",
	"cpu_atom/cpus=16-23",
	INTEL_FORMAT("cpu_atom"),
	"cpu_atom/events/topdown-retiring=event=0xc2,umask=0x0",
	"cpu_atom/events/topdown-bad-spec=event=0x73,umask=0x0",
	"cpu_atom/events/topdown-fe-bound=event=0x71,umask=0x0",
	"cpu_atom/events/topdown-be-bound=event=0x74,umask=0x0",
	"cpu_core/type=4",
	"cpu_core/cpus=0-15",
	INTEL_FORMAT("cpu_core"),
	"cpu_core/events/slots=event=0x00,umask=0x4",
	"cpu_core/events/topdown-retiring=event=0x00,umask=0x80",
	"cpu_core/events/topdown-bad-spec=event=0x00,umask=0x81",
	"cpu_core/events/topdown-fe-bound=event=0x00,umask=0x82",
	"cpu_core/events/topdown-be-bound=event=0x00,umask=0x83",
	"cpu_core/events/topdown-heavy-ops=event=0x00,umask=0x84",
	"cpu_core/events/topdown-br-mispredict=event=0x00,umask=0x85",
	"cpu_core/events/topdown-fetch-lat=event=0x00,umask=0x86",
	"cpu_core/events/topdown-mem-bound=event=0x00,umask=0x87",
	NULL
};

static const char *const zen[] = {
	"cpu/type=4",	 "cpu/format/event=config:0-7,32-35", "cpu/format/umask=config:8-15",
	"ibs_op/type=9", "ibs_op/format/cnt_ctl=config:19",   NULL
};

static const char *const neoverse[] = { "armv8_pmuv3_0/type=8",
					"armv8_pmuv3_0/cpus=0-63",
					"armv8_pmuv3_0/caps/slots=0x00000005",
					"armv8_pmuv3_0/format/event=config:0-15",
					"armv8_pmuv3_0/events/cpu_cycles=event=0x0011",
					"armv8_pmuv3_0/events/op_retired=event=0x003a",
					"armv8_pmuv3_0/events/op_spec=event=0x003b",
					"armv8_pmuv3_0/events/stall_slot_backend=event=0x003d",
					"armv8_pmuv3_0/events/stall_slot_frontend=event=0x003e",
					"armv8_pmuv3_0/events/stall_slot=event=0x003f",
					NULL };

/* A list for a new tree, which list_release() removes. */
static struct event_list list_for(const char *const *entries)
{
	char *root = mem_printf("%s/sysfs-XXXXXX", BUILD_DIR);
	assert_non_null(mkdtemp(root));
	for (; *entries; entries++) {
		int length = (int)strcspn(*entries, "=");
		AUTO(mem_release) char *path = mem_printf("%s/%.*s", root, length, *entries);
		for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
			*slash = 0;
			mkdir(path, 0700);
			*slash = '/';
		}
		AUTO(file_release) FILE *file = fopen(path, "w");
		assert_non_null(file);
		fprintf(file, "%s\n", *entries + length + 1);
	}
	return (struct event_list){ .pmu_folder = root };
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path);
}

static void list_release(struct event_list *list)
{
	nftw(list->pmu_folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
	mem_free((char *)list->pmu_folder);
	event_list_deinit(list);
}

static void names_encode_as_the_manuals_say(void **state)
{
	static const struct {
		const char *const *tree;
		const char *text;
		size_t parts;
		/* Of the last part. */
		uint32_t type;
		uint64_t config, config1;
	} cases[] = {
		{ skylake, "cpu-cycles", 1, PERF_TYPE_HARDWARE, 0, 0 },
		{ skylake, "branch-misses:u", 1, PERF_TYPE_HARDWARE, 5, 0 },
		{ skylake, "L1-dcache-load-misses", 1, PERF_TYPE_HW_CACHE, 0x10000, 0 },
		{ skylake, "llc-stores", 1, PERF_TYPE_HW_CACHE, 0x102, 0 },
		{ skylake, "dTLB-prefetch-misses", 1, PERF_TYPE_HW_CACHE, 0x10203, 0 },
		{ skylake, "r1a8:k", 1, PERF_TYPE_RAW, 0x1a8, 0 },
		{ skylake, "cpu/event=0xa8,umask=1,cmask=2,inv/u", 1, 4, 0x028001a8, 0 },
		{ skylake, "cpu/mem-loads,ldlat=30/pp", 1, 4, 0x1cd, 30 },
		{ skylake, "mem-loads", 1, 4, 0x1cd, 3 },
		{ skylake, "cpu/r1a8,cmask=1/", 1, 4, 0x010001a8, 0 },
		{ skylake, "cpu/config=0xffffffffffffffff,config1=7/", 1, 4, UINT64_MAX, 7 },
		{ skylake, "imc/config=4/", 2, 21, 4, 0 },
		{ skylake, "skl::MEM_LOAD_RETIRED:L3_MISS", 1, PERF_TYPE_RAW, 0x20d1, 0 },
		{ skylake, "mem_load_retired.l3_miss:pp", 1, PERF_TYPE_RAW, 0x20d1, 0 },
		{ zen, "cpu/event=0x1a0,umask=0x1e/", 1, 4, 0x100001ea0, 0 },
		{ zen, "ibs_op/cnt_ctl=1/", 1, 9, 1 << 19, 0 },
		{ zen, "ibs_op//", 1, 9, 0, 0 },
		{ alder_lake, "instructions", 2, PERF_TYPE_HARDWARE, 0x400000001, 0 },
		{ alder_lake, "cpu_atom/cycles/", 1, PERF_TYPE_HARDWARE, 0xa00000000, 0 },
		{ alder_lake, "cpu_atom/r1a8/", 1, 10, 0x1a8, 0 },
		{ alder_lake, "LLC-loads", 2, PERF_TYPE_HW_CACHE, 0x400000002, 0 },
		{ alder_lake, "page-faults", 1, PERF_TYPE_SOFTWARE, 2, 0 },
		{ neoverse, "op_spec", 1, 8, 0x3b, 0 },
		{ neoverse, "armv8_pmuv3/event=0x4005/", 1, 8, 0x4005, 0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		bool is_vendors = strcasestr(cases[i].text, "l3_miss");
#if !defined(__x86_64__)
		if (is_vendors)
			continue; /* libpfm4 has the tables of one architecture */
#endif
		AUTO(list_release) struct event_list list = list_for(cases[i].tree);
		AUTO(err_release) struct err *err = event_list_add(&list, cases[i].text);
		if (err || list.count != 1) {
			fail_msg("%s: %s", cases[i].text, err_message(err));
			return;
		}
		const struct event_part *part = &list.items->parts[list.items->part_count - 1];
		/* libpfm4 also sets the bits for modes and interrupts, which the kernel masks. */
		uint64_t config = part->configs[0] & (is_vendors ? 0xff00ffff : UINT64_MAX);
		if (list.items->part_count != cases[i].parts || part->type != cases[i].type ||
		    config != cases[i].config || part->configs[1] != cases[i].config1)
			fail_msg("%s: type %u, config %#llx", cases[i].text, part->type,
				 (unsigned long long)part->configs[0]);
	}
}

static void lists_have_groups_modifiers_and_units(void **state)
{
	AUTO(list_release) struct event_list list = list_for(skylake);
	assert_null(event_list_add(
		&list,
		"{cycles,cpu/event=1,umask=2/}:u, energy-pkg,cycles/period=9/kppD,energy-pkg"));
	assert_int_equal(list.count, 4);
	const struct event *events = list.items;
	assert_string_equal(events[0].name, "cycles:u");
	assert_true(events[0].group && events[0].group == events[1].group && !events[2].group);
	assert_string_equal(events[2].unit, "Joules");
	assert_true(events[2].scale == 0x1p-32 && events[2].parts->pmu->is_shared);
	assert_int_equal(events[3].period, 9);

	struct perf_event_attr attr = { .sample_period = 9 };
	trial_encode(&events[1], events[1].parts, &attr);
	assert_true(!attr.exclude_user && attr.exclude_kernel && attr.exclude_hv &&
		    !attr.precise_ip);
	trial_encode(&events[3], events[3].parts, &attr);
	assert_true(attr.exclude_user && !attr.exclude_kernel && attr.precise_ip == 2 &&
		    attr.pinned);
}

static void bad_names_say_what_is_wrong(void **state)
{
	static const char *const cases[][2] = {
		{ "cycels", "nearest: cycles" },
		{ "cpu/evnt=1/", "nearest: event" },
		{ "cpu/event=0x100/", "does not fit in 8 bits" },
		{ "cpu/event=x/", "takes a number" },
		{ "cpu/event=1", "slash" },
		{ "cpu/../type/", "no event or field" },
		{ "cpux/event=1/", "nearest: cpu" },
		{ "cycles/umask=1/", "period=" },
		{ "cycles/period=0/", "above 0" },
		{ "cycles:pppp", "three times" },
		{ "cycles:z", "modifiers" },
		{ "cpu/event=1/z", "modifiers" },
		{ "{cycles", "brace" },
		{ "cycles,", "empty" },
		{ "r12345678901234567", "no such event" },
		{ "MEM_LOAD_RETIRD", "nearest: MEM_LOAD_RETIRED" },
	};
	AUTO(list_release) struct event_list list = list_for(skylake);
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
#if !defined(__x86_64__)
		if (strstr(cases[i][0], "MEM_"))
			continue;
#endif
		AUTO(err_release) struct err *err = event_list_add(&list, cases[i][0]);
		if (err_code(err) != ERR_USAGE || !strstr(err_message(err), cases[i][1]))
			fail_msg("%s: %s", cases[i][0], err_message(err));
	}
}

static void any_text_is_read_or_refused(void **state)
{
	static const char *const pieces[] = { "cpu", "/",  ",",	    "{",       "}",	 ":",
					      "u",   "p",  "r1",    "cycles",  "event=", "7",
					      "=",   "\n", "name=", "hardware" };
	AUTO(list_release) struct event_list list = list_for(skylake);
	for (uint64_t seed = 1; seed <= 400; seed++) {
		char text[128] = "", *end = text;
		for (uint64_t bits = hash_u64(seed) >> 4 * (9 + seed % 7); bits; bits >>= 4)
			end = stpcpy(end, pieces[bits % 16]);
		AUTO(err_release) struct err *err = event_list_add(&list, text);
		assert_true(!err || err_code(err) == ERR_USAGE);
	}
}

static void shared_counters_are_scaled(void **state)
{
	static const struct {
		const char *name;
		uint64_t readings[2][3]; /* count, wanted, running */
		double value, coverage;	 /* a value of -1: not counted */
	} cases[] = {
		{ "all the time", { { 500, 1000, 1000 } }, 500, 1 },
		{ "a quarter", { { 500, 1000, 250 } }, 2000, 0.25 },
		{ "each thread by its own share",
		  { { 100, 1000, 100 }, { 900, 1000, 900 } },
		  2000,
		  0.5 },
		{ "unequal rates", { { 300, 1000, 100 }, { 900, 1000, 900 } }, 4000, 0.5 },
		{ "one thread never ran", { { 500, 1000, 500 }, { 0, 1000, 0 } }, 2000, 0.25 },
		{ "two kinds of core", { { 700, 600, 600 }, { 100, 400, 400 } }, 800, 1 },
		{ "never on one kind", { { 700, 600, 600 }, { 0, 0, 0 } }, 700, 1 },
		{ "skew between clocks", { { 700, 1000001, 1000000 } }, 700, 1 },
		{ "no overflow", { { 1ull << 60, 1ull << 42, 1ull << 41 } }, 0x1p61, 0.5 },
		{ "idle", { { 0, 0, 0 } }, 0, 1 },
		{ "never counted", { { 0, 1000, 0 } }, -1, 0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct count_sum sum = { 0 };
		for (size_t k = 0; k < 2; k++)
			count_sum_add(&sum, cases[i].readings[k][0], cases[i].readings[k][1],
				      cases[i].readings[k][2]);
		struct count count = count_sum_finish(&sum, 1);
		if (count.obstacle.reason ? cases[i].value != -1
					  : count.value != cases[i].value ||
						    count.coverage != cases[i].coverage ||
						    count.is_estimate != (cases[i].coverage < 1))
			fail_msg("%s: %g over %g", cases[i].name, count.value, count.coverage);
	}
}

static void slots_split_as_the_vendors_define(void **state)
{
	/* Each value goes to the event with that config, so a wrong order or encoding fails too. */
	static const struct {
		const char *name;
		const char *const *tree;
		struct topdown_cpu cpu;
		size_t plan;
		uint64_t values[8][2];
		int percent[TOPDOWN_SHARES]; /* 0 where there is no such share */
	} cases[] = {
		/* clang-format off */
		{ "Skylake", skylake, { 0 }, 0,
		  { { 0x20003c, 2000 }, { 0x10e, 1800 }, { 0x2c2, 1600 }, { 0x19c, 600 },
		    { 0x120030d, 200 } }, { 40, 10, 15, 35 } },
		{ "Gracemont", alder_lake, { 0 }, 0,
		  { { 0xc2, 500 }, { 0x73, 100 }, { 0x71, 150 }, { 0x74, 250 } }, { 50, 10, 15, 25 } },
		{ "Golden Cove", alder_lake, { 0 }, 1,
		  { { 0x8000, 300 }, { 0x8100, 100 }, { 0x8200, 200 }, { 0x8300, 400 }, { 0x8400, 50 },
		    { 0x8500, 80 }, { 0x8600, 120 }, { 0x8700, 310 } },
		  { 30, 10, 20, 40, 0, 5, 8, 12, 31 } },
		{ "Zen 4", zen, { 0x19, 0x11, 0 }, 0,
		  { { 0x76, 1000 }, { 0xc1, 1800 }, { 0x7aa, 2400 }, { 0x1000001a0, 1200 },
		    { 0x100001ea0, 2100 }, { 0x1000060a0, 300 } }, { 30, 10, 20, 35, 5 } },
		{ "Zen 5", zen, { 0x1a, 0x02, 0 }, 0,
		  { { 0x76, 1000 }, { 0xc1, 2400 }, { 0x7aa, 3200 }, { 0x1000001a0, 1600 },
		    { 0x100001ea0, 2800 }, { 0x1000060a0, 400 } }, { 30, 10, 20, 35, 5 } },
		{ "Neoverse N2 r0p3", neoverse, { 0, 0, 0x410fd493 }, 0,
		  { { 0x11, 1000 }, { 0x3a, 1500 }, { 0x3b, 2000 }, { 0x3f, 3000 }, { 0x3e, 1000 },
		    { 0x3d, 2000 } }, { 30, 10, 20, 40 } },
		{ "Neoverse N2 r0p0", neoverse, { 0, 0, 0x410fd490 }, 0,
		  { { 0x11, 1000 }, { 0x3a, 1500 }, { 0x3b, 2000 }, { 0x3f, 4000 }, { 0x3e, 2000 },
		    { 0x3d, 2000 } }, { 30, 10, 20, 40 } },
		/* clang-format on */
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(list_release) struct event_list list = list_for(cases[i].tree);
		AUTO(vec_deinit) struct topdown_plans plans = { 0 };
		assert_null(event_list_add(&list, "task-clock"));
		assert_null(topdown_plan(&list, cases[i].cpu, &plans));
		assert_true(plans.count > cases[i].plan);
		struct count counts[EVENTS_MAX] = { 0 };
		VEC_FOR(event, &list)
			for (size_t k = 0; k < 8; k++)
				if (event->parts->configs[0] == cases[i].values[k][0])
					counts[event - list.items].value =
						(double)cases[i].values[k][1] * event->scale;
		struct topdown split = topdown_split(&plans.items[cases[i].plan], counts);
		for (size_t k = 0; k < TOPDOWN_SHARES; k++)
			if (isnan(split.shares[k])
				    ? cases[i].percent[k]
				    : fabs(100 * split.shares[k] - cases[i].percent[k]) > 1e-9)
				fail_msg("%s: share %zu is %g", cases[i].name, k, split.shares[k]);
	}
}

static void intel_shares_follow_slots_and_zen_3_has_none(void **state)
{
	AUTO(list_release) struct event_list list = list_for(alder_lake);
	AUTO(vec_deinit) struct topdown_plans plans = { 0 };
	assert_null(topdown_plan(&list, (struct topdown_cpu){ 0 }, &plans));
	const struct event *first = &list.items[plans.items[1].first_event];
	assert_int_equal(first[-1].parts->configs[0], 0x400);
	assert_int_equal(first[-1].group, first[7].group);
	const struct perf_cpus *cpus = list.items->parts->pmu->cpus;
	assert_int_equal(CPU_COUNT_S(sizeof(*cpus), cpus->sets), 8);
	assert_true(CPU_ISSET_S(16, sizeof(*cpus), cpus->sets));

	AUTO(list_release) struct event_list old = list_for(zen);
	plans.count = 0;
	assert_null(topdown_plan(&old, (struct topdown_cpu){ 0x19, 0x21, 0 }, &plans));
	assert_int_equal(plans.count, 0);
}

/* Two kinds of core, a CPU each, whose only event is the kernel's count of page faults. */
static void time_on_the_other_kind_of_core_is_no_missed_turn(void **state)
{
	static const char *const tree[] = { "big/type=1",
					    "big/cpus=0",
					    "big/events/traps=config=2",
					    "little/type=1",
					    "little/cpus=1",
					    "little/events/traps=config=2",
					    NULL };
	AUTO(list_release) struct event_list list = list_for(tree);
	AUTO(counting_deinit) struct counting counting = { 0 };
	assert_null(event_list_add(&list, "traps,big/traps/,little/traps/,faults"));
	assert_null(counting_open(&counting, &list, &(struct attach_target){ 0 }));
	int status = 0, pid = fork();
	if (pid == 0) {
		execlp("taskset", "taskset", "-c", "0", "taskset", "-c", "1", "taskset", "-c", "0",
		       "true", NULL);
		_exit(1);
	}
	waitpid(pid, &status, 0);
	counting_read(&counting);
	const struct count *counts = counting.counts.items;
	if (status || counts[0].obstacle.reason) {
		print_message("it needs perf_event, taskset, and the CPUs 0 and 1\n");
		return;
	}
	for (size_t i = 0; i < 4; i++)
		assert_true(counts[i].value > 0 && !counts[i].is_estimate);
	assert_true(counts[0].value == counts[1].value + counts[2].value);
	assert_true(counts[0].value <= counts[3].value);
}

int main(void)
{
	setenv("LIBPFM_FORCE_PMU", "skl", 1);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_encode_as_the_manuals_say),
		cmocka_unit_test(lists_have_groups_modifiers_and_units),
		cmocka_unit_test(bad_names_say_what_is_wrong),
		cmocka_unit_test(any_text_is_read_or_refused),
		cmocka_unit_test(shared_counters_are_scaled),
		cmocka_unit_test(time_on_the_other_kind_of_core_is_no_missed_turn),
		cmocka_unit_test(slots_split_as_the_vendors_define),
		cmocka_unit_test(intel_shares_follow_slots_and_zen_3_has_none),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
