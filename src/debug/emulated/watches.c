/*
 * Watchpoints on the device. One on memory watches the place that its expression named when it was
 * set. A variable in registers moves about, so its thread is followed instruction by instruction.
 */
#include <stdlib.h>

#include "debug/emulated/sitting.h"

static bool is_watch(const struct point *site)
{
	return site->watched.type;
}

static bool is_in_frame(const struct watched *watched)
{
	return watched->is_traced || watched->place.address - LOCAL_WINDOW < WINDOW_BYTES;
}

/* The frame that gives it its meaning. False if that is gone. */
static bool find_frame(struct emulated *self, const struct watched *watched,
		       struct device_frame *frame_out)
{
	const struct device_path *path = device_first_path(&self->device, watched->owner.block);
	if (!is_in_frame(watched)) {
		*frame_out = (struct device_frame){ .thread.path = path };
		return path || !watched->owner.is_set;
	}
	AUTO(vec_deinit) struct device_frames frames = { 0 };
	struct device_thread thread = device_thread(&self->device, watched->owner);
	if (thread.path)
		err_free(device_stack(&self->device, thread, 0, SIZE_MAX, &frames));
	VEC_FOR(frame, &frames) {
		if (thread.path->frames + thread.path->at.frame_count - frame->call ==
			    watched->depth &&
		    (!frame->scope || frame->scope->owner == watched->scope)) {
			*frame_out = *frame;
			return true;
		}
	}
	return false;
}

/* Reads it afresh, and returns whether it has changed. What cannot be read has not. */
static bool update(struct emulated *self, struct point *site, const struct device_frame *frame)
{
	struct watched *watched = &site->watched;
	AUTO(arena_deinit) struct arena arena = { 0 };
	AUTO(viewpoint_deinit) struct viewpoint view = looking_from(self, frame, &arena);
	struct value value = watched->is_traced ? value_evaluate(&view, site->request.place, NULL)
						: watched->place;
	const uint8_t *bytes = value_bytes(&view, &value);
	uint64_t digest = bytes ? XXH64(bytes, type_size(value.type), 0) : 0;
	if (!bytes || (watched->text && digest == watched->digest))
		return false;
	watched->digest = digest;
	watched->text = arena_strdup(&site->arena, value_text(&view, value, self->options));
	return true;
}

/* gdb works out the address, and the type's name must mean the same in device code. */
static void find_from_host(struct emulated *self, struct point *site, struct viewpoint *view)
{
	const char *place = site->request.place;
	const char *address = arena_printf(view->arena, "(unsigned long)&(%s)", place),
		   *size = arena_printf(view->arena, "sizeof(%s)", place),
		   *sample = arena_printf(view->arena, "&(%s)", place);
	struct debug_value answers[3] = { { .text = "" }, { .text = "" } };
	const char *questions[] = { address, size, sample };
	for (size_t i = 0; i < COUNT_OF(questions); i++) {
		AUTO(err_release)
		struct err *err = questions[i] ? TARGET(self->host, evaluate, questions[i],
							view->arena, &answers[i])
					       : err_no_memory();
		if (err)
			return;
	}
	uint64_t start = strtoull(answers[0].text, NULL, 0),
		 size_bytes = strtoull(answers[1].text, NULL, 0), host = 0;
	err_free(device_translate(&self->device, (struct device_thread){ 0 }, start, size_bytes,
				  &host));
	if (!host)
		return;
	const struct type *type = value_parse_type(view, answers[2].type ?: "");
	if (type && type->kind == TYPE_POINTER && type_size(type->target) == size_bytes)
		type = type->target;
	else
		type = value_derive_type(view, TYPE_ARRAY, type_builtin("uint8_t"), size_bytes,
					 PTX_GENERIC);
	site->watched.place = value_at(type, start, PTX_GLOBAL);
}

/* The host can change managed and pinned memory too, which only gdb sees. */
static void name_for_host(struct emulated *self, struct point *site)
{
	struct watched *watched = &site->watched;
	uint64_t address = watched->place.address, host = 0;
	struct text_stream stream;
	if (!watched->is_traced)
		err_free(device_translate(&self->device, self->focus, address, 1, &host));
	if (!host || host != address || !text_stream_open(&stream))
		return;
	fputs("*(", stream.out);
	type_print(stream.out, watched->type, NULL, "(*)");
	fprintf(stream.out, ")%#lx", (unsigned long)address);
	watched->host_place = text_stream_close(&stream, &site->arena);
}

static struct err *check_room(const struct emulated *self, const struct point *site)
{
	size_t count = 0, traced = 0;
	VEC_FOR(other, &self->sites) {
		count += is_watch(other);
		traced += other->watched.is_traced &&
			  memcmp(&other->watched.owner, &site->watched.owner,
				 sizeof(struct probe_thread)) != 0;
	}
	if (count == PROBE_MAX_WATCHES)
		return err_new(ERR_NOT_FOUND, "the GPU takes at most %d watchpoints",
			       PROBE_MAX_WATCHES);
	if (type_size(site->watched.type) > PROBE_MAX_WATCH_BYTES)
		return err_new(ERR_NOT_FOUND, "a watchpoint on the GPU covers at most 64 KB");
	if (site->watched.is_traced && traced)
		return err_new(ERR_NOT_FOUND,
			       "registers can be watched in one GPU thread at a time");
	return NULL;
}

struct err *watches_add(struct emulated *self, struct point *site)
{
	struct watched *watched = &site->watched;
	const struct device_frame *frame = selected_frame(self);
	AUTO(viewpoint_deinit) struct viewpoint view = looking_from(self, frame, &site->arena);
	const char *place = site->request.place;
	for (const char *const *flag = (const char *const[]){ "-location ", "-l ", NULL }; *flag;
	     flag++)
		place += strncmp(place, *flag, strlen(*flag)) == 0 ? strlen(*flag) : 0;
	site->request.place = place;
	if (looking_is_ours(self, place))
		watched->place = value_referred(&view, value_evaluate(&view, place, NULL));
	else if (self->device.memory_fd >= 0)
		find_from_host(self, site, &view);
	TRY(TAKE(view.err));
	if (!(watched->type = watched->place.type))
		return NULL;
	watched->place.bytes = NULL;
	watched->is_traced = watched->place.place != VALUE_IN_MEMORY;
	if (watched->is_traced && !frame)
		return err_new(ERR_NOT_FOUND,
			       "only a place in the GPU's memory can be watched from the host");
	if (frame && (watched->is_traced || watched->place.address >= SHARED_WINDOW)) {
		const struct device_path *path = frame->thread.path;
		watched->owner = device_thread_id(frame->thread);
		watched->depth = path->frames + path->at.frame_count - frame->call;
		watched->scope = frame->scope ? frame->scope->owner : NULL;
	}
	if (is_in_frame(watched) && site->request.kind != BREAK_WRITE)
		return err_new(ERR_NOT_FOUND,
			       "only reads of shared and global memory can be watched");
	TRY(check_room(self, site));
	if (!watched->is_traced)
		value_bytes(&view, &(struct value){ watched->type, VALUE_IN_MEMORY,
						    .address = watched->place.address });
	TRY(TAKE(view.err));
	looking_options(self);
	name_for_host(self, site);
	update(self, site, frame);
	site->is_on_device = true;
	return NULL;
}

struct err *watches_order(struct emulated *self, struct probe_orders *orders)
{
	unsigned count = 0;
	VEC_FOR(site, &self->sites) {
		const struct watched *watched = &site->watched;
		struct device_frame frame;
		site->slot = 0;
		if (!is_watch(site) || site->request.is_disabled ||
		    !find_frame(self, watched, &frame))
			continue;
		update(self, site, &frame);
		if (watched->is_traced) {
			orders->traced = watched->owner;
			continue;
		}
		struct probe_watch watch = { .size_bytes = type_size(watched->type),
					     .on_reads = site->request.kind != BREAK_WRITE,
					     .on_writes = site->request.kind == BREAK_ACCESS,
					     .owner = watched->owner };
		err_free(device_translate(&self->device, frame.thread, watched->place.address,
					  watch.size_bytes, &watch.start));
		if (watch.start && count < PROBE_MAX_WATCHES) {
			orders->watches[count] = watch;
			site->slot = ++count;
		}
	}
	/* A step, too, must show each instruction of a thread that is followed. */
	if (orders->traced.is_set && orders->step.thread.is_set)
		orders->step.is_single = true;
	return NULL;
}

static struct err *stop_for_scope(struct emulated *self, const struct point *site)
{
	struct device_thread thread = device_thread(&self->device, site->watched.owner);
	if (!thread.path && self->device.paths.count)
		thread = device_leader(self->device.paths.items);
	return reports_stop(
		self, thread,
		(struct debug_stop){ .kind = STOP_WATCHPOINT,
				     .breakpoint = site->id,
				     .is_spent = true,
				     .text = "It is deleted, because the program has left the "
					     "block in which its expression is valid." });
}

static struct err *judge(struct emulated *self, struct point *site, const struct probe_pause *pause)
{
	struct watched *watched = &site->watched;
	struct device_frame frame;
	if (!find_frame(self, watched, &frame))
		return stop_for_scope(self, site);
	const char *old = watched->text, *text = NULL;
	bool is_touched = site->slot && pause->watches >> (site->slot - 1) & 1;
	if (!is_touched && !watched->is_traced)
		return NULL;
	bool has_changed = update(self, site, &frame);
	enum break_kind kind = site->request.kind;
	if (kind != BREAK_ACCESS && has_changed != (kind == BREAK_WRITE))
		return NULL;
	struct device_thread thread =
		device_thread(&self->device, watched->is_traced ? watched->owner : pause->culprit);
	AUTO(vec_deinit) struct device_frames frames = { 0 };
	if (thread.path)
		TRY(device_stack(&self->device, thread, 0, 1, &frames));
	if (!sites_applies(self, site, is_in_frame(watched) ? &frame : frames.items, &text))
		return NULL;
	struct arena *arena = &self->news_arena;
	return reports_stop(
		self, thread,
		(struct debug_stop){
			.kind = STOP_WATCHPOINT,
			.breakpoint = site->id,
			.is_spent = site->request.is_temporary,
			.text = text,
			.old_value =
				has_changed ? arena_strdup(arena, old ?: "<optimized out>") : NULL,
			.value = arena_strdup(arena, watched->text ?: "") });
}

struct err *watches_judge(struct emulated *self, const struct probe_pause *pause)
{
	VEC_FOR(site, &self->sites)
		if (is_watch(site) && !site->request.is_disabled && !self->trap)
			TRY(judge(self, site, pause));
	return NULL;
}

struct err *watches_review(struct emulated *self)
{
	VEC_FOR(site, &self->sites)
		if (site->watched.owner.is_set && !self->trap)
			TRY(stop_for_scope(self, site));
	return NULL;
}
