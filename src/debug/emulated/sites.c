/*
 * Breakpoints. One that is in device code is kept here; gdb has it too if the host runs the same
 * text. Left to itself, gdb would move a kernel's line to the next that the host has.
 */
#include <ctype.h>
#include <stdlib.h>

#include "debug/emulated/sitting.h"

struct point *sites_with_id(struct emulated *self, int id)
{
	VEC_FOR(site, &self->sites)
		if (site->id == id)
			return site;
	return NULL;
}

static void site_deinit(struct point *site)
{
	vec_deinit(&site->spots);
	arena_deinit(&site->arena);
}

void sites_drop(struct emulated *self, struct point *site)
{
	site_deinit(site);
	struct point *end = self->sites.items + --self->sites.count;
	memmove(site, site + 1, (end - site) * sizeof(*site));
}

static struct break_site describe(const struct emulated *self, struct arena *arena,
				  const struct point *site)
{
	struct break_site described = { .id = site->id,
					.count = site->spots.count,
					.ignore_count = site->request.ignore_count };
	if (site->spots.count)
		described.frame = stacks_describe_spot(self, arena, site->spots.items[0]);
	return described;
}

static struct err *tell_of(struct emulated *self, const struct point *site)
{
	return vec_push(&self->news,
			(struct debug_event){ .kind = DEBUG_SITE_MOVED,
					      .site = describe(self, &self->news_arena, site) });
}

static bool is_line(const char *place)
{
	place += *place == '+' || *place == '-';
	return *place && !place[strspn(place, "0123456789")];
}

const char *sites_full_place(const struct emulated *self, struct arena *arena, const char *place)
{
	const struct device_frame *frame = selected_frame(self);
	if (frame && !*place)
		return arena_printf(arena, "*%#lx", (unsigned long)spot_address(frame->spot));
	if (!frame || !frame->path || !is_line(place))
		return arena_strdup(arena, place);
	return arena_printf(arena, "%s:%ld", frame->path,
			    strtol(place, NULL, 10) +
				    (isdigit((unsigned char)*place) ? 0 : frame->line));
}

/* Whether gdb's breakpoint, if it has one, would stop where the user did not mean. */
static bool is_device_alone(const struct point *site)
{
	VEC_FOR(spot, &site->spots)
		if (spot_is_in_kernel(*spot) && !strstr(spot->function->name, "lambda"))
			return true;
	if (!site->spots.count)
		return false;
	const char *colon = strrchr(site->request.place, ':');
	AUTO(arena_deinit) struct arena arena = { 0 };
	uint32_t line = stacks_frame_at(&arena, site->spots.items[0]).line;
	return *site->request.place == '*' ||
	       (colon && is_line(colon + 1) && site->host_line && line != site->host_line);
}

static struct err *find_spots(struct emulated *self, struct point *site)
{
	site->spots.count = 0;
	TRY(code_find(&self->device.code, site->request.place, &site->spots));
	site->is_on_device = site->spots.count;
	return NULL;
}

/* The syntax and the names, as far as they can be judged without a thread. */
static struct err *check_condition(struct emulated *self, const struct point *site,
				   const char *condition)
{
	if (!condition || !site->spots.count)
		return NULL;
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct device_frame frame = stacks_frame_at(&arena, site->spots.items[0]);
	struct viewpoint view = looking_from(self, &frame, &arena);
	view.untaken = 1;
	value_evaluate(&view, condition, NULL);
	return view.err;
}

static struct err *add_to_host(struct emulated *self, struct point *site, struct arena *arena,
			       struct break_site *host_out)
{
	struct break_request request = site->request;
	request.place = site->watched.host_place ?: request.place;
	TRY(TARGET(self->host, add_breakpoint, &request, arena, host_out));
	site->id = host_out->id;
	site->is_on_host = true;
	site->host_line = host_out->frame.line;
	return NULL;
}

/* gdb knows which file a bare line is in. */
static struct err *name_file(struct emulated *self, struct point *site)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct break_request request = { .place = site->request.place };
	struct break_site trial;
	TRY(TARGET(self->host, add_breakpoint, &request, &arena, &trial));
	if (trial.frame.file)
		site->request.place =
			arena_printf(&site->arena, "%s:%s", trial.frame.file, request.place);
	TRY(TARGET(self->host, remove_breakpoint, trial.id));
	return site->request.place ? NULL : err_no_memory();
}

/* A kernel without lines leaves gdb to choose the next line of the host, without a word. */
static struct err *warn_of_bare_kernels(struct emulated *self, const struct point *site)
{
	const char *colon = strrchr(site->request.place, ':');
	if (self->has_told_remedy || !colon || !is_line(colon + 1) ||
	    site->host_line == strtoul(colon + 1, NULL, 10))
		return NULL;
	VEC_FOR(module, &self->device.code.modules) {
		if (!(*module)->ptx->locations.count && (*module)->ptx->functions.count) {
			self->has_told_remedy = true;
			return reports_remark(self,
					      "The program's GPU code has no source lines. To "
					      "stop at one, " CODE_REMEDY ".\n");
		}
	}
	return NULL;
}

static struct err *add_code(struct emulated *self, struct point *site, struct arena *arena,
			    struct break_site *host_out)
{
	if (is_line(site->request.place) && isdigit((unsigned char)*site->request.place))
		TRY(name_file(self, site));
	TRY(find_spots(self, site));
	if (!site->spots.count) {
		TRY(add_to_host(self, site, arena, host_out));
		return warn_of_bare_kernels(self, site);
	}
	TRY(check_condition(self, site, site->request.condition));
	if (!is_device_alone(site))
		err_free(add_to_host(self, site, arena, host_out));
	return NULL;
}

struct err *sites_mend_host(struct emulated *self)
{
	VEC_FOR(site, &self->sites) {
		if (site->is_on_host && is_device_alone(site)) {
			site->is_on_host = false;
			TRY(TARGET(self->host, remove_breakpoint, site->id));
		}
	}
	return NULL;
}

static struct err *keep_condition(struct point *site, const char *condition)
{
	site->request.condition =
		condition && *condition ? arena_strdup(&site->arena, condition) : NULL;
	return site->request.condition || !condition || !*condition ? NULL : err_no_memory();
}

struct err *sites_add(struct target *target, const struct break_request *request,
		      struct arena *arena, struct break_site *site_out)
{
	struct emulated *self = emulated_of(target);
	if (request->kind == BREAK_CATCH)
		return TARGET(self->host, add_breakpoint, request, arena, site_out);
	AUTO(site_deinit) struct point site = { .request = *request };
	struct break_site host = { 0 };
	site.request.place = request->kind == BREAK_CODE
				     ? sites_full_place(self, &site.arena, request->place ?: "")
				     : arena_strdup(&site.arena, request->place ?: "");
	TRY(site.request.place ? keep_condition(&site, request->condition) : err_no_memory());
	TRY(vec_reserve(&self->sites, self->sites.count + 1));
	if (request->kind == BREAK_CODE) {
		TRY(add_code(self, &site, arena, &host));
	} else if (request->kind != BREAK_LAUNCH) {
		TRY(watches_add(self, &site));
		if (!site.is_on_device)
			return TARGET(self->host, add_breakpoint, request, arena, site_out);
		if (site.watched.host_place)
			err_free(add_to_host(self, &site, arena, &host));
	}
	if (!site.is_on_host)
		site.id = FIRST_DEVICE_SITE + ++self->last_site;
	*site_out = site.is_on_host && !site.spots.count ? host : describe(self, arena, &site);
	self->sites.items[self->sites.count++] = site;
	site = (struct point){ 0 };
	return sites_mend_host(self);
}

struct err *sites_change(struct target *target, int id, const struct break_request *request)
{
	struct emulated *self = emulated_of(target);
	struct point *site = sites_with_id(self, id);
	if (!site)
		return TARGET(self->host, change_breakpoint, id, request);
	TRY(check_condition(self, site, request->condition));
	AUTO(err_release)
	struct err *err =
		site->is_on_host ? TARGET(self->host, change_breakpoint, id, request) : NULL;
	if (err && !site->is_on_device)
		return TAKE(err);
	/* The condition speaks of the GPU, so it never holds on the host. */
	if (err) {
		site->is_on_host = false;
		TRY(TARGET(self->host, remove_breakpoint, id));
	}
	site->request.ignore_count = request->ignore_count;
	site->request.is_disabled = request->is_disabled;
	return keep_condition(site, request->condition);
}

struct err *sites_remove(struct target *target, int id)
{
	struct emulated *self = emulated_of(target);
	struct point *site = sites_with_id(self, id);
	bool is_on_host = site ? site->is_on_host : id < FIRST_DEVICE_SITE;
	if (site)
		sites_drop(self, site);
	return is_on_host ? TARGET(self->host, remove_breakpoint, id) : NULL;
}

struct err *sites_resolve(struct emulated *self)
{
	VEC_FOR(site, &self->sites) {
		size_t known = site->spots.count;
		if (site->request.kind != BREAK_CODE)
			continue;
		TRY(find_spots(self, site));
		if (site->is_on_host && is_device_alone(site) && !self->trap)
			self->trap = TRAP_SITES;
		if (site->spots.count > known)
			TRY(tell_of(self, site));
	}
	return NULL;
}

struct err *sites_note_moved(struct emulated *self, struct arena *arena, struct break_site *moved)
{
	struct point *site = sites_with_id(self, moved->id);
	if (!site && moved->place) {
		TRY(vec_push(&self->sites, (struct point){ .id = moved->id, .is_on_host = true }));
		site = &self->sites.items[self->sites.count - 1];
		site->request.place = arena_strdup(&site->arena, moved->place) ?: "";
		TRY(find_spots(self, site));
	}
	if (!site)
		return NULL;
	site->host_line = moved->frame.line;
	if (site->spots.count) {
		const char *place = moved->place;
		*moved = describe(self, arena, site);
		moved->place = place;
	}
	return NULL;
}

struct err *sites_mark_spots(const struct emulated *self, const struct spots *spots,
			     struct bytes *marks)
{
	VEC_FOR(spot, spots) {
		VEC_FOR(routine, &self->device.routines) {
			uint32_t mark = routine->first_instruction + spot->instruction;
			if (routine->function == spot->function)
				TRY(vec_append(marks, &mark, sizeof(mark)));
		}
	}
	return NULL;
}

/* None, if it is not to stop the kernel now. `entry` gives room for a launch's. */
static struct spots spots_of(const struct emulated *self, const struct point *site,
			     struct spot *entry)
{
	if (site->request.is_disabled)
		return (struct spots){ 0 };
	if (site->request.kind != BREAK_LAUNCH || self->has_told_launch)
		return site->spots;
	const struct function *kernel = self->device.routines.items->function;
	*entry = spot_in(kernel, function_body(kernel));
	entry->hidden = spot_calls_begun(*entry);
	return (struct spots){ entry, 1, 1 };
}

struct err *sites_mark(struct emulated *self, struct bytes *marks)
{
	VEC_FOR(site, &self->sites) {
		struct spot entry;
		struct spots spots = spots_of(self, site, &entry);
		TRY(sites_mark_spots(self, &spots, marks));
	}
	return NULL;
}

static bool is_at(const struct emulated *self, const struct point *site,
		  const struct device_path *path, uint32_t *hidden_out)
{
	struct spot entry, own = device_spot(&self->device, path->frames);
	struct spots spots = spots_of(self, site, &entry);
	VEC_FOR(spot, &spots) {
		*hidden_out = spot->hidden;
		if (spot->function == own.function && spot->instruction == own.instruction)
			return true;
	}
	return false;
}

/* `*is_uniform_out` says that the answer is the same for all the frame's warp. */
static bool holds(struct emulated *self, const struct point *site, const struct device_frame *frame,
		  const char **text_out, bool *is_uniform_out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(viewpoint_deinit) struct viewpoint view = looking_from(self, frame, &arena);
	const char *condition = site->request.condition;
	bool is_true = !condition || value_is_true(&view, value_evaluate(&view, condition, NULL));
	if (view.err)
		*text_out = arena_printf(&self->news_arena, "Error in testing the condition: %s",
					 err_message(view.err));
	*is_uniform_out = !view.depends_on_lane;
	return is_true || view.err;
}

static bool is_ignored(struct emulated *self, struct point *site)
{
	if (!site->request.ignore_count)
		return false;
	site->request.ignore_count--;
	err_free(tell_of(self, site));
	return true;
}

bool sites_applies(struct emulated *self, struct point *site, const struct device_frame *frame,
		   const char **text_out)
{
	return holds(self, site, frame, text_out, &(bool){ false }) && !is_ignored(self, site);
}

static struct err *settle(struct emulated *self, const struct device_path *path)
{
	return map_put(&self->settled, path->at.block * LANES + path->at.warp,
		       (uint64_t)path->frames->instruction + 1);
}

/* Warps that wait side by side at a breakpoint without a condition make one stop. */
static struct err *settle_all_at(struct emulated *self, uint32_t instruction)
{
	VEC_FOR(path, &self->device.paths)
		if (path->at.state == PROBE_HELD && path->frames->instruction == instruction)
			TRY(settle(self, path));
	return NULL;
}

static struct err *hit(struct emulated *self, struct point *site, struct device_thread thread,
		       const char *text)
{
	bool is_launch = site->request.kind == BREAK_LAUNCH;
	self->has_told_launch |= is_launch;
	if (text)
		TRY(reports_remark(self, "%s\n", text));
	return reports_stop(self, thread,
			    (struct debug_stop){ .kind = is_launch ? STOP_LAUNCH : STOP_BREAKPOINT,
						 .breakpoint = site->id,
						 .is_spent = site->request.is_temporary });
}

static struct err *judge(struct emulated *self, const struct device_path *path, uint32_t lanes,
			 bool is_stepped)
{
	AUTO(vec_deinit) struct device_frames frames = { 0 };
	TRY(settle(self, path));
	VEC_FOR(site, &self->sites) {
		uint32_t hidden;
		if (!is_at(self, site, path, &hidden))
			continue;
		TRY(device_stack(&self->device, device_leader(path), hidden, 1, &frames));
		struct device_frame *frame = frames.items;
		const char *text = NULL;
		bool is_uniform = false, is_true = false;
		for (uint32_t left = lanes; left && !is_uniform && !is_true; left &= left - 1) {
			frame->thread.lane = __builtin_ctz(left);
			is_true = holds(self, site, frame, &text, &is_uniform);
		}
		if (is_true && !is_stepped && (!site->request.condition || text))
			TRY(settle_all_at(self, path->frames->instruction));
		if (is_true && !is_ignored(self, site))
			return hit(self, site, frame->thread, text) ?: focus_hide(self, hidden);
	}
	return NULL;
}

struct err *sites_judge_all(struct emulated *self)
{
	VEC_FOR(path, &self->device.paths)
		if (!self->trap && path->at.state == PROBE_HELD &&
		    map_get(&self->settled, path->at.block * LANES + path->at.warp) !=
			    (uint64_t)path->frames->instruction + 1)
			TRY(judge(self, path, path->at.lanes, false));
	return NULL;
}

struct err *sites_judge_thread(struct emulated *self, struct device_thread thread)
{
	return judge(self, thread.path, 1u << thread.lane, true);
}
