#include "model/model.h"

#include <fcntl.h>

#include "base/mem.h"
#include "format/folder.h"
#include "format/keys.h"
#include "model/load.h"

struct err *load_log(struct model *model, enum table table, void *rows)
{
	AUTO(vec_deinit) struct cells cells = { 0 };
	VEC_FOR(chunk, &model->chunks) {
		if (chunk->chunk->header.table != table)
			continue;
		struct cursor tail;
		TRY(reader_load(chunk->reader, chunk->chunk, &cells, &tail));
		TRY(load_ids(model, chunk, table, &cells));
		TRY(vec_append_items(rows, cells.items, chunk->chunk->header.rows,
				     schema_row_bytes(table)));
	}
	return NULL;
}

struct err *load_note(struct model *model, enum note_kind kind, const char *subject,
		      const char *reason, const char *remedy)
{
	const char *texts[] = { subject, reason, remedy };
	uint32_t ids[COUNT_OF(texts)] = { 0 };
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		if (!texts[i])
			return err_no_memory();
		if (*texts[i])
			TRY(pool_intern(&model->dictionaries[TABLE_STRINGS], texts[i],
					strlen(texts[i]), &ids[i]));
	}
	return vec_push(&model->notes, (struct note_row){ kind, 0, ids[0], ids[1], ids[2] });
}

/* These tables are held whole, and equal rows take almost no room in a file. */
static struct err *check_remarks(const struct reader *reader)
{
	enum { FREE_ROWS = 1 << 20, ROWS_A_BYTE = 64 };
	uint64_t rows = 0, size_bytes = 0;
	VEC_FOR(chunk, &reader->chunks) {
		unsigned table = chunk->header.table;
		if (table >= TABLE_CLOCK_SYNCS && table <= TABLE_NOTES)
			rows += chunk->header.rows;
		size_bytes += chunk_size_bytes(&chunk->header);
	}
	if (rows > FREE_ROWS + ROWS_A_BYTE * size_bytes)
		return err_new(ERR_UNSUPPORTED, "has more facts and notes than its size allows");
	return NULL;
}

static struct err *load(struct model *model, int supplement_fd)
{
	model->is_complete = model->readers[0].is_complete;
	model->is_growing = model->readers[0].is_growing;
	TRY(check_remarks(&model->readers[0]));
	TRY(load_dictionaries(model, &model->readers[0]));
	if (supplement_fd > 0) {
		TRY(reader_open(fcntl(supplement_fd, F_DUPFD_CLOEXEC, 0), &model->readers[1]));
		TRY(load_dictionaries(model, &model->readers[1]));
	}
	TRY(load_parts(model));
	TRY(load_log(model, TABLE_NOTES, &model->notes));
	TRY(load_log(model, TABLE_LOSSES, &model->losses));
	VEC_FOR(loss, &model->losses)
		model->lost_events += loss->count;
	TRY(load_axis(model));
	TRY(note_parts(model));
	TRY(load_places(model));
	return load_tasks(model);
}

/* Takes over `shifts`, and the reader of `earlier` if that is not NULL. */
static struct err *open_shifted(const char *path, const struct model_options *options,
				struct model *earlier, struct shifts *shifts,
				struct model **model_out)
{
	AUTO(model_release) struct model *model = mem_alloc(1, sizeof(*model));
	if (!model)
		return err_no_memory();
	model->readers[0].fd = model->readers[1].fd = -1;
	model->source_maps = options->source_maps;
	model->shifts = *shifts;
	*shifts = (struct shifts){ 0 };
	if (!(model->path = arena_strdup(&model->arena, path)))
		return err_no_memory();

	if (earlier) {
		model->readers[0] = earlier->readers[0];
		earlier->readers[0] = (struct reader){ .fd = -1 };
	} else if (options->fd > 0) {
		TRY(model_blame(model, reader_open_run(fcntl(options->fd, F_DUPFD_CLOEXEC, 0),
						       options->run, &model->readers[0])));
	} else {
		TRY(folder_or_file_open(path, options->run, &model->readers[0]));
	}
	TRY(model_blame(model, load(model, options->supplement_fd)));
	*model_out = TAKE(model);
	return NULL;
}

struct err *model_open(const char *path, const struct model_options *options,
		       struct model **model_out)
{
	AUTO(shifts_deinit) struct shifts shifts = { 0 };
	AUTO(model_release) struct model *model = NULL;
	TRY(open_shifted(path, options, NULL, &shifts, &model));
	TRY(shifts_find(model, &shifts));
	/* Times are converted as they load. The same list of chunks gives the same ids again. */
	if (shifts.by_host.count) {
		AUTO(model_release) struct model *earlier = TAKE(model);
		TRY(open_shifted(path, options, earlier, &shifts, &model));
	}
	*model_out = TAKE(model);
	return NULL;
}

struct err *model_reopen(struct model **model, const struct model_options *options)
{
	AUTO(model_release) struct model *earlier = TAKE(*model);
	return open_shifted(earlier->path, options, earlier, &earlier->shifts, model);
}

struct err *model_blame(const struct model *model, struct err *err)
{
	if (!err || err_code(err) == ERR_NO_MEMORY)
		return err;
	AUTO(err_release) struct err *predicate = err;
	return err_new(err_code(err), "%s %s", model->path, err_message(err));
}

void model_close(struct model *model)
{
	if (!model)
		return;
	VEC_FOR(chunk, &model->chunks)
		vec_deinit(&chunk->cells);
	void *vectors[] = { &model->chunks,	 &model->zoom,		&model->facts,
			    &model->notes,	 &model->losses,	&model->processes,
			    &model->threads,	 &model->window,	&model->paused,
			    &model->syncs,	 &model->places,	&model->routines,
			    &model->first_place, &model->was_looked_up, &model->parts };
	for (size_t i = 0; i < COUNT_OF(vectors); i++)
		vec_deinit(vectors[i]);
	unload_dictionaries(model);
	shifts_deinit(&model->shifts);
	map_deinit(&model->thread_positions);
	reader_close(&model->readers[0]);
	reader_close(&model->readers[1]);
	arena_deinit(&model->arena);
	mem_free(model);
}

const struct fact_row *model_fact(const struct model *model, const char *key)
{
	int64_t id = model_find_text(model, key);
	for (size_t i = model->facts.count; id && i-- > 0;)
		if (model->facts.items[i].key == id)
			return &model->facts.items[i];
	return NULL;
}

const char *model_fact_text(const struct model *model, const char *key)
{
	const struct fact_row *fact = model_fact(model, key);
	return fact ? model_text(model, fact->text) : "";
}

int64_t model_fact_number(const struct model *model, const char *key)
{
	const struct fact_row *fact = model_fact(model, key);
	return fact ? fact->number : 0;
}

bool model_is_counted(const struct model *model)
{
	return model_fact(model, FACT_SIMULATOR) || model_fact(model, FACT_IMPORT_COUNTED) ||
	       strcmp(model_fact_text(model, FACT_IMPORT_FORMAT), IMPORT_CALLGRIND) == 0;
}

bool model_lacks_cpu_time(const struct model *model)
{
	VEC_FOR(chunk, &model->chunks)
		if (chunk->chunk->header.table == TABLE_SAMPLES)
			return false;
	return model_fact(model, FACT_IMPORT_FORMAT) || model_is_counted(model) ||
	       model_is_emulated(model);
}

bool model_is_emulated(const struct model *model)
{
	return model_fact(model, FACT_EMULATOR);
}

bool model_has_streams(const struct model *model)
{
	VEC_FOR(chunk, &model->chunks)
		if (chunk->track_kinds >> TRACK_STREAM & 1)
			return true;
	return false;
}
