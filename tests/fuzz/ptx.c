/* PTX, alone or in a fat binary: parsing it, and running its first kernel for some steps. */
#include "base/mem.h"
#include "emulate/exec/warp.h"
#include "emulate/ptx/fatbin.h"
#include "emulate/rig.h"
#include "fuzz/fuzz.h"

enum { MAX_STEPS = 500 };

static unsigned steps;

static void limit_steps(struct warp *warp, const struct instruction *instruction)
{
	if (++steps > MAX_STEPS)
		worker_stop(warp->worker, &(struct fault){ .kind = FAULT_TRAP });
}

static void run(struct cursor input)
{
	AUTO(vec_deinit) struct bytes text = { 0 };
	AUTO(err_release) struct err *no_fatbin = fatbin_ptx(input, 90, &text);
	if (no_fatbin) {
		text.count = 0;
		fuzz_need(vec_append(&text, input.at, cursor_left(&input)));
		fuzz_need(vec_push(&text, 0));
	}
	AUTO(rig_deinit)
	struct rig rig = { .machine.observer = &(struct observer){ .steps = limit_steps } };
	rig_init(&rig, false);
	AUTO(err_release) struct err *err = rig_load(&rig, (const char *)text.items);
	steps = 0;
	if (!err)
		rig_run(&rig, 1, 32);
}

FUZZ_TARGET(ptx, .run = run, .seeds = "tests/fixtures/fuzz/*.{ptx,fatbin}");
