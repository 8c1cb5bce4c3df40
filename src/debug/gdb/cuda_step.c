/*
 * Keeping the focus during a step. Other warps run while one passes a barrier or a call, and
 * cuda-gdb moves the focus to whichever of them reaches a breakpoint. The step then goes on, with
 * that breakpoint off. Breakpoints are not all off from the start, because the thread may end.
 */
#include "base/mem.h"
#include "debug/gdb/gdb.h"

enum { MOST_TRIES = 256 };

static struct err *locate(struct gdb *gdb, struct arena *arena, struct debug_frame *frame_out,
			  unsigned *depth_out)
{
	struct debug_frames frames;
	TRY(gdb_frames(&gdb->target, 0, 1024, arena, &frames));
	*frame_out = frames.count ? frames.items[0] : (struct debug_frame){ 0 };
	*depth_out = (unsigned)frames.count;
	return NULL;
}

struct err *gdb_begin_gpu_step(struct gdb *gdb, enum resume how, const char *place)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct gpu_step step = { .how = how, .muted = gdb->step.muted };
	struct debug_frame frame, selected;
	TRY(gdb_gpu_focus(&gdb->target, &step.focus));
	if (!step.focus.is_set)
		return NULL;
	TRY(locate(gdb, &arena, &frame, &step.depth));
	if (how == RESUME_FINISH) {
		TRY(gdb_selected_frame(&gdb->target, &arena, &selected));
		step.depth -= selected.level;
	}
	step.line = frame.line;
	step.address = frame.address;
	if (place && !(step.place = mem_strdup(place)))
		return err_no_memory();
	gdb->step = step;
	return NULL;
}

static struct err *mute(struct gdb *gdb, int id, bool is_muted)
{
	if (id == GDB_LAUNCH_SITE)
		return gdb_change_breakpoint(&gdb->target, id,
					     &(struct break_request){ .is_disabled = is_muted });
	return channel_ask(&gdb->channel, NULL, "-break-%s %d", is_muted ? "disable" : "enable",
			   id);
}

struct err *gdb_drop_gpu_step(struct gdb *gdb)
{
	struct err *err = NULL;
	VEC_FOR(id, &gdb->step.muted)
		err_keep_first(&err, mute(gdb, *id, false));
	mem_free(TAKE(gdb->step.place));
	gdb->step.muted.count = 0;
	gdb->step.focus.is_set = gdb->step.is_returning = false;
	return err;
}

static bool is_done(const struct gpu_step *step, const struct debug_stop *stop,
		    const struct debug_frame *frame, unsigned depth)
{
	if (depth < step->depth)
		return true;
	if (step->place)
		return stop->kind == STOP_STEP && frame->address == stop->frame.address;
	switch (step->how) {
	case RESUME_FINISH:
		return false;
	case RESUME_STEP_INSTRUCTION:
		return frame->address != step->address;
	case RESUME_NEXT_INSTRUCTION:
		return frame->address != step->address && depth == step->depth;
	case RESUME_STEP:
		return frame->line != step->line;
	default:
		return frame->line != step->line && depth == step->depth;
	}
}

static struct err *go_on(struct gdb *gdb, const struct debug_stop *stop, unsigned depth)
{
	struct gpu_step *step = &gdb->step;
	if (stop->breakpoint && !stop->is_spent) {
		TRY(vec_push(&step->muted, stop->breakpoint));
		TRY(mute(gdb, stop->breakpoint, true));
	}
	step->is_returning = depth > step->depth;
	return step->is_returning ? gdb_go(gdb, RESUME_FINISH, NULL)
				  : gdb_go(gdb, step->how, step->place);
}

struct err *gdb_end_gpu_step(struct gdb *gdb, struct arena *arena, struct debug_stop *stop,
			     bool *goes_on_out)
{
	struct gpu_step *step = &gdb->step;
	bool is_ours = gpu_focus_equal(&stop->focus, &step->focus);
	bool is_planned = stop->kind == STOP_STEP || stop->kind == STOP_LAUNCH ||
			  stop->kind == STOP_BREAKPOINT;
	bool is_halfway = step->is_returning && stop->kind == STOP_STEP;
	if (!is_planned || !stop->focus.is_set || (is_ours && !is_halfway) || gdb->is_interrupted)
		return gdb_drop_gpu_step(gdb);
	AUTO(err_release) struct err *has_ended = gdb_set_gpu_focus(&gdb->target, &step->focus);
	if (has_ended)
		return gdb_drop_gpu_step(gdb);

	struct debug_frame frame;
	unsigned depth;
	TRY(locate(gdb, arena, &frame, &depth));
	bool has_arrived = !(step->place && is_halfway) && is_done(step, stop, &frame, depth);
	if (!has_arrived && step->tries++ < MOST_TRIES) {
		*goes_on_out = true;
		return go_on(gdb, stop, depth);
	}
	*stop = (struct debug_stop){
		.kind = STOP_STEP,
		.breakpoint = stop->is_spent ? stop->breakpoint : 0,
		.is_spent = stop->is_spent,
		.text = has_arrived ? NULL : "Other threads kept cutting the step short.",
		.thread = stop->thread,
		.focus = step->focus,
		.frame = frame,
	};
	return gdb_drop_gpu_step(gdb);
}
