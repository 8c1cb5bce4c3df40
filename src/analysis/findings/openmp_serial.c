/*
 * Code that an OpenMP program runs outside its parallel regions. A section is the outermost of the
 * user's functions that leads to no region, with all that it calls. A helper that regions call too
 * is no section: its time goes to the line that called it.
 */
#include "analysis/findings.h"
#include "base/mem.h"
#include "format/keys.h"
#include "model/scan.h"

/* With less of its time in regions, a program only happens to use a library that has some. */
enum { LEAST_PARALLEL_PERCENT = 2 };

enum { LEADS_TO_REGION = 1, RUNS_IN_REGION = 2 };

struct section {
	const struct place *place;
	bool is_exempt;	 /* Python's importing, or Warpline's own work */
	bool is_settled; /* frames further in do not change it */
};

struct serial {
	const struct summary *summary;
	struct map openers;	  /* the thread, by process */
	uint8_t *uses;		  /* by routine */
	struct section *sections; /* by stack */
	struct map by_line;	  /* time, by routine and line */
	struct map positions;	  /* in `findings`, by routine */
	VEC(struct finding) findings;
};

static void serial_deinit(struct serial *serial)
{
	map_deinit(&serial->openers);
	mem_free(serial->uses);
	mem_free(serial->sections);
	map_deinit(&serial->by_line);
	map_deinit(&serial->positions);
	vec_deinit(&serial->findings);
}

static struct err *classify_routines(struct serial *serial)
{
	const struct model *model = serial->summary->model;
	size_t count = model_count(model, TABLE_STACKS);
	AUTO(mem_release) bool *leads = mem_alloc(count + 1, sizeof(bool));
	if (!leads)
		return err_no_memory();
	for (size_t id = count; id > 0; id--) {
		const struct stack_row *stack = model_stack(model, (int64_t)id);
		bool is_inside = serial->summary->traits[id].is_in_region;
		leads[stack->parent] |= leads[id] || is_inside;
		struct places places = model_places(model, stack->frame);
		for (size_t i = 0; i < places.count; i++)
			serial->uses[model_routine(model, places.items[i].function)] |=
				is_inside   ? RUNS_IN_REGION
				: leads[id] ? LEADS_TO_REGION
					    : 0;
	}
	return NULL;
}

static bool is_exempt(const struct model *model, const struct place *place)
{
	const char *module =
		model_module_path(model, model_function(model, place->function)->module);
	return strstr(model_text(model, place->file), "<frozen importlib") ||
	       strstr(module, "/libwarpline-");
}

static void find_sections(struct serial *serial)
{
	const struct model *model = serial->summary->model;
	for (uint32_t id = 1; id <= model_count(model, TABLE_STACKS); id++) {
		const struct stack_row *stack = model_stack(model, id);
		struct section *section = &serial->sections[id];
		*section = serial->sections[stack->parent];
		const struct place *own = serial->summary->traits[id].own;
		struct places places = model_places(model, stack->frame);
		section->is_exempt |= is_exempt(model, places.items);
		if (!own || own < places.items || own >= places.items + places.count)
			continue;
		for (const struct place *place = places.items; place <= own && !section->is_settled;
		     place++) {
			unsigned uses = serial->uses[model_routine(model, place->function)];
			if (uses != RUNS_IN_REGION || !section->place)
				section->place = place;
			section->is_settled = !(uses & LEADS_TO_REGION);
		}
	}
}

/* Sums the time in `gain_ns`, and keeps the section's hottest line. */
static struct err *add_sample(struct serial *serial, struct place place, int64_t weight_ns)
{
	if (!map_get(&serial->positions, place.function)) {
		TRY(vec_push(&serial->findings,
			     (struct finding){ "openmp_serial", .gain_is_bound = true,
					       .place = place }));
		TRY(map_put(&serial->positions, place.function, serial->findings.count));
	}
	struct finding *finding =
		&serial->findings.items[map_get(&serial->positions, place.function) - 1];
	uint64_t line = map_key_pair(place.function, place.line);
	finding->gain_ns += weight_ns;
	TRY(map_add(&serial->by_line, line, weight_ns));
	if (map_get(&serial->by_line, line) >
	    map_get(&serial->by_line, map_key_pair(place.function, finding->place.line)))
		finding->place = place;
	return NULL;
}

static struct err *sum_samples(struct serial *serial)
{
	struct model *model = serial->summary->model;
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct track_row *track = model_track(model, sample->track);
		const struct stack_traits *traits = &serial->summary->traits[sample->stack];
		if ((int64_t)map_get(&serial->openers, track->process) != track->tid ||
		    !traits->has_code || traits->is_in_region || traits->is_spinning ||
		    traits->is_in_gpu_driver || traits->is_cut || traits->mpi_entry)
			continue;
		if (serial->sections[sample->stack].is_exempt)
			continue;
		const struct place *section = serial->sections[sample->stack].place;
		struct place place = section ? *section : *stack_leaf(model, sample->stack);
		place.function = model_routine(model, place.function);
		if (!(model_function(model, place.function)->flags & FUNCTION_MARKER))
			TRY(add_sample(serial, place, sample->weight_ns));
	}
	return TAKE(scan.err);
}

struct err *find_openmp_serial(struct summary *summary)
{
	const struct model *model = summary->model;
	const struct regions *regions = &summary->regions;
	AUTO(serial_deinit) struct serial serial = { .summary = summary };
	VEC_FOR(use, &regions->teams)
		if (use->times.outer_ns >= use->alive_ns / 100 * LEAST_PARALLEL_PERCENT)
			TRY(map_put(&serial.openers, use->process, use->tid));
	double threads = region_threads(&regions->all.times);
	if (!serial.openers.count || threads < 1.5 || summary->split.wall_ns <= 0)
		return NULL;
	serial.uses = mem_alloc(model_count(model, TABLE_FUNCTIONS) + 1, 1);
	serial.sections = mem_alloc(model_count(model, TABLE_STACKS) + 1, sizeof(struct section));
	if (!serial.uses || !serial.sections)
		return err_no_memory();
	TRY(classify_routines(&serial));
	find_sections(&serial);
	TRY(sum_samples(&serial));

	double cores = (double)model_fact_number(model, FACT_CPU_COUNT);
	double helpers = cores >= 2 ? MIN(threads, cores) : threads;
	VEC_FOR(finding, &serial.findings) {
		double serial_ns = (double)regions_wall_ns(regions, finding->gain_ns);
		finding->gain_ns = (int64_t)(serial_ns * (1 - 1 / helpers));
		finding->title = arena_printf(
			&summary->arena,
			"%s() runs on one of %.0f OpenMP threads for %.0f%% of the time",
			model_function_name(model, finding->place.function), threads,
			100 * serial_ns / (double)summary->split.wall_ns);
		finding->advice = "It is outside every parallel region, so more threads will not "
				  "shorten it. Run its loop in parallel, or overlap it with other "
				  "work as a task.";
		TRY(findings_add(summary, *finding));
	}
	return NULL;
}
