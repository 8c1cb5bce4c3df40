/* pprof's profile.proto, in gzip. Messages that follow each other merge, so it comes in pieces. */
#include <pprof.pb-c.h>
#define ZLIB_CONST
#include <zlib.h>

#include "export/weights.h"
#include "format/keys.h"

/* Equal stacks of a row are added up in batches of this many; pprof adds up the rest. */
enum { BATCH_SAMPLES = 1 << 18, GZIP_WINDOW = 15 + 16, GZIP_LEVEL = 3, GZIP_MEMORY = 8 };

enum key { KEY_THREAD, KEY_PROCESS, KEY_PID, KEY_TID, KEY_RANK, KEY_COUNT };

struct pprof {
	struct export *export;
	z_stream gzip;
	struct bytes packed;
	struct map strings;			   /* by text: its index */
	struct map mappings, functions, locations; /* those written */
	int64_t keys[KEY_COUNT];
	size_t measure;
	struct map sums; /* by row and stack */
	VEC(uint64_t) path;
	VEC(int64_t) values;
	VEC(Pprof__Line) lines;
	VEC(Pprof__Line *) line_pointers;
	struct err *err;
};

static void pprof_deinit(struct pprof *pprof)
{
	deflateEnd(&pprof->gzip);
	vec_deinit(&pprof->packed);
	map_deinit(&pprof->strings);
	map_deinit(&pprof->mappings);
	map_deinit(&pprof->functions);
	map_deinit(&pprof->locations);
	map_deinit(&pprof->sums);
	vec_deinit(&pprof->path);
	vec_deinit(&pprof->values);
	vec_deinit(&pprof->lines);
	vec_deinit(&pprof->line_pointers);
	err_free(pprof->err);
}

#define MESSAGE(type, descriptor, ...)                                                             \
	(&(Pprof__##type){ PROTOBUF_C_MESSAGE_INIT(&pprof__##descriptor##__descriptor),            \
			   __VA_ARGS__ })
#define PUT(pprof, ...) put((pprof), MESSAGE(Profile, profile, __VA_ARGS__))

static void compress_packed(struct pprof *pprof, int flush)
{
	pprof->gzip.next_in = pprof->packed.items;
	pprof->gzip.avail_in = pprof->packed.count;
	do {
		uint8_t bytes[1 << 14];
		pprof->gzip.next_out = bytes;
		pprof->gzip.avail_out = sizeof(bytes);
		deflate(&pprof->gzip, flush);
		fwrite(bytes, 1, sizeof(bytes) - pprof->gzip.avail_out, pprof->export->out);
	} while (!pprof->gzip.avail_out);
	pprof->gzip.next_out = NULL;
	pprof->packed.count = 0;
}

static void put(struct pprof *pprof, const Pprof__Profile *piece)
{
	struct bytes *packed = &pprof->packed;
	size_t size_bytes = pprof__profile__get_packed_size(piece);
	if (!err_keep_first(&pprof->err, vec_reserve(packed, packed->count + size_bytes + 1)))
		packed->count += pprof__profile__pack(piece, packed->items + packed->count);
	if (packed->count > 1 << 16)
		compress_packed(pprof, Z_NO_FLUSH);
}

static void put_string(struct pprof *pprof, const char *text)
{
	PUT(pprof, .n_strings = 1,
	    .strings = &(ProtobufCBinaryData){ strlen(text), (uint8_t *)text });
}

static bool is_new(struct pprof *pprof, struct map *written, int64_t id)
{
	return id && !map_get(written, id) &&
	       !err_keep_first(&pprof->err, map_put(written, id, written->count + 1));
}

static int64_t string_of(struct pprof *pprof, int64_t text)
{
	if (is_new(pprof, &pprof->strings, text))
		put_string(pprof, export_text(pprof->export, text));
	return (int64_t)map_get(&pprof->strings, text);
}

static int64_t word_of(struct pprof *pprof, const char *word)
{
	return string_of(pprof, export_name(pprof->export, "%s", word));
}

/* Addresses are those of the module's own file, so each mapping starts at 0. */
static uint64_t mapping_of(struct pprof *pprof, int64_t id)
{
	if (is_new(pprof, &pprof->mappings, id)) {
		const struct module_row *module = model_module(pprof->export->model, id);
		Pprof__Mapping *mapping =
			MESSAGE(Mapping, mapping, id, .limit = INT64_MAX, .has_functions = true,
				.has_files = true, .has_lines = true, .has_inlines = true);
		mapping->path = string_of(pprof, module->path);
		mapping->build_id = string_of(pprof, module->build_id);
		PUT(pprof, .n_mappings = 1, .mappings = &mapping);
	}
	return id;
}

/* A line has no file there, so a function with code from several files is several. */
static uint64_t function_of(struct pprof *pprof, const struct place *place)
{
	const struct model *model = pprof->export->model;
	uint32_t routine = model_routine(model, place->function);
	int64_t key = (int64_t)map_key_pair(routine, place->file);
	if (is_new(pprof, &pprof->functions, key)) {
		const struct function_row *row = model_function(model, routine);
		Pprof__Function *function = MESSAGE(Function, function, pprof->functions.count,
						    .start_line = row->line);
		function->name = string_of(pprof, row->name);
		function->system_name = string_of(pprof, row->symbol);
		function->file = string_of(pprof, place->file ? place->file : row->file);
		PUT(pprof, .n_functions = 1, .functions = &function);
	}
	return map_get(&pprof->functions, key);
}

static struct err *put_location(struct pprof *pprof, int64_t frame, uint64_t id)
{
	const struct model *model = pprof->export->model;
	struct places places = model_places(model, frame);
	TRY(vec_resize(&pprof->lines, places.count));
	TRY(vec_resize(&pprof->line_pointers, places.count));
	for (size_t i = 0; i < places.count; i++) {
		const struct place *place = &places.items[places.count - 1 - i];
		pprof->lines.items[i] =
			*MESSAGE(Line, line, function_of(pprof, place), place->line);
		pprof->line_pointers.items[i] = &pprof->lines.items[i];
	}
	uint64_t mapping = mapping_of(pprof, model_function(model, places.items->function)->module);
	Pprof__Location *location =
		MESSAGE(Location, location, id, mapping, model_frame(model, frame)->address,
			places.count, pprof->line_pointers.items);
	PUT(pprof, .n_locations = 1, .locations = &location);
	return NULL;
}

static struct err *put_sample(struct pprof *pprof, const struct row *row, int64_t stack)
{
	const struct model *model = pprof->export->model;
	for (pprof->path.count = 0; stack; stack = model_stack(model, stack)->parent)
		TRY(vec_push(&pprof->path, model_stack(model, stack)->frame + 1));
	/* From the root, since pprof takes the first mapping for the program. */
	for (size_t i = pprof->path.count; i--;) {
		int64_t id = (int64_t)pprof->path.items[i];
		if (is_new(pprof, &pprof->locations, id))
			TRY(put_location(pprof, id - 1, id));
	}
	const struct row_process *process = &pprof->export->rows.processes.items[row->process];
	const int64_t *keys = pprof->keys;
	/* A number of 0 is no label there, so ranks are texts. */
	int64_t rank = process->info->rank == NO_RANK
			       ? 0
			       : word_of(pprof, export_decimal(process->info->rank, 0).text);
	int64_t thread = string_of(pprof, row->name), name = string_of(pprof, process->name);
	Pprof__Label *labels[] = {
		MESSAGE(Label, label, keys[KEY_THREAD], .text = thread),
		MESSAGE(Label, label, keys[KEY_PROCESS], .text = name),
		MESSAGE(Label, label, keys[KEY_PID], .number = process->info->pid),
		MESSAGE(Label, label, keys[KEY_TID], .number = row->track.tid),
		MESSAGE(Label, label, keys[KEY_RANK], .text = rank),
	};
	Pprof__Sample *sample =
		MESSAGE(Sample, sample, pprof->path.count, pprof->path.items, pprof->values.count,
			pprof->values.items, row->kind == ROW_RUN ? 0 : KEY_COUNT - !rank, labels);
	PUT(pprof, .n_samples = 1, .samples = &sample);
	return TAKE(pprof->err);
}

static struct err *put_batch(struct pprof *pprof)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&pprof->sums, &position));) {
		pprof->values.items[pprof->measure] = (int64_t)entry->value;
		TRY(put_sample(pprof, &pprof->export->rows.list.items[entry->key >> 32],
			       (uint32_t)entry->key));
	}
	pprof->values.items[pprof->measure] = 0;
	map_deinit(&pprof->sums);
	pprof->sums = (struct map){ 0 };
	return export_check(pprof->export);
}

static struct err *add_weight(void *context, const struct weight *weight)
{
	struct pprof *pprof = context;
	TRY(map_add(&pprof->sums, map_key_pair(weight->row, weight->stack), weight->value));
	return pprof->sums.count < BATCH_SAMPLES ? NULL : put_batch(pprof);
}

static void put_header(struct pprof *pprof)
{
	static const char *const keys[KEY_COUNT] = { "thread", "process", "pid", "tid", "rank" };
	const struct export *export = pprof->export;
	put_string(pprof, "");
	for (size_t i = 0; i < KEY_COUNT; i++)
		pprof->keys[i] = word_of(pprof, keys[i]);
	VEC_FOR(measure, &export->measures) {
		int64_t unit = word_of(pprof, measure->is_time ? "nanoseconds" : "count");
		Pprof__ValueType *type =
			MESSAGE(ValueType, value_type, string_of(pprof, measure->name), unit);
		PUT(pprof, .n_sample_types = 1, .sample_types = &type);
	}
	int64_t comment = string_of(pprof, export->title);
	PUT(pprof, .time_ns = model_fact_number(export->model, FACT_DATE_NS),
	    .duration_ns = intervals_total_ns(&export->model->window), .n_comments = 1,
	    .comments = &comment,
	    .default_sample_type = string_of(pprof, export->measures.items->name));
}

static struct err *write_pprof(struct export *export)
{
	AUTO(pprof_deinit) struct pprof pprof = { .export = export };
	if (deflateInit2(&pprof.gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return err_no_memory();
	TRY(vec_resize(&pprof.values, export->measures.count));
	put_header(&pprof);
	for (; pprof.measure < export->measures.count; pprof.measure++) {
		TRY(weights_visit(export, &export->measures.items[pprof.measure], add_weight,
				  &pprof));
		TRY(put_batch(&pprof));
	}
	compress_packed(&pprof, Z_FINISH);
	return TAKE(pprof.err);
}

const struct export_format export_pprof = { "pprof", .is_binary = true, .write = write_pprof };
