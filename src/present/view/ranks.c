/* An MPI job's ranks over time, its messages and its matrix. */
#include "base/mem.h"
#include "format/mpi_keys.h"
#include "model/matching.h"
#include "model/scan.h"
#include "present/parallel/job_json.h"
#include "present/view/analyses.h"

/* Past these, neighbouring ranks share a row or a cell, and messages have no arrows. */
enum { MAX_ROWS = 256, MAX_CELLS = 128, MAX_ARROWS = 1500, LISTED_RANKS = 256, MAX_WIDTH = 4096 };

/* web/ranks.js knows each by its letter. */
enum paint {
	PAINT_POINT,
	PAINT_COLLECTIVE,
	PAINT_FILE,
	PAINT_SETUP,
	PAINT_WAITING,
	PAINT_ALIVE,
	PAINTS
};
static const char paint_letters[] = "pcfsw";

struct canvas {
	const struct mpi_job *job;
	struct interval window;
	size_t width, rows, group; /* `group` ranks share a row */
	float (*pixels)[PAINTS]; /* how much of each pixel has each paint, summed over its ranks */
};

static void canvas_deinit(struct canvas *canvas)
{
	mem_free(canvas->pixels);
}

static void paint(const struct canvas *canvas, const struct rank *rank, enum paint paint,
		  int64_t start_ns, int64_t end_ns)
{
	double scale =
		(double)canvas->width / (double)(canvas->window.end_ns - canvas->window.start_ns);
	double from = MAX((double)(start_ns - canvas->window.start_ns) * scale, 0);
	double to = MIN((double)(end_ns - canvas->window.start_ns) * scale, (double)canvas->width);
	double weight = paint == PAINT_ALIVE ? 1 : 1 / rank->callers;
	size_t row = job_number(canvas->job, rank) / canvas->group;
	for (size_t x = from < to ? (size_t)from : canvas->width; (double)x < to; x++)
		canvas->pixels[row * canvas->width + x][paint] +=
			(float)(weight * (MIN(to, (double)x + 1) - MAX(from, (double)x)));
}

static enum paint paint_of(const struct model *model, int64_t attributes)
{
	const struct attribute_row *row = model_attribute(model, attributes, ATTRIBUTE_MPI_CLASS);
	const char *class = model_text(model, row ? row->text : 0);
	return strcmp(class, MPI_CLASS_COLLECTIVE) == 0 ? PAINT_COLLECTIVE
	       : strcmp(class, MPI_CLASS_FILE) == 0	? PAINT_FILE
	       : strcmp(class, MPI_CLASS_SETUP) == 0	? PAINT_SETUP
							: PAINT_POINT;
}

static struct err *paint_all(struct canvas *canvas)
{
	const struct mpi_job *job = canvas->job;
	if (!(canvas->pixels = mem_alloc(canvas->rows * canvas->width, sizeof(*canvas->pixels))))
		return err_no_memory();
	VEC_FOR(rank, &job->ranks)
		if (rank->process)
			paint(canvas, rank, PAINT_ALIVE, rank->process->start_ns,
			      rank->process->end_ns);
	VEC_FOR(stoppage, &job->stoppages)
		paint(canvas, job_rank_of(job, stoppage->track), PAINT_WAITING, stoppage->start_ns,
		      stoppage->end_ns);
	int64_t attributes = -1;
	enum paint last = PAINT_POINT;
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		const struct rank *rank =
			span->kind == SPAN_MPI ? job_rank_of(job, span->track) : NULL;
		if (!rank)
			continue;
		if (span->attributes != attributes)
			last = paint_of(job->model, attributes = span->attributes);
		paint(canvas, rank, last, span->time_ns, span->time_ns + span->duration_ns);
	}
	return TAKE(scan.err);
}

/* For each pixel a letter, for what most of its time in MPI is, and a digit for how much that is.
 */
static json_t *row_json(const struct canvas *canvas, size_t row)
{
	char letters[MAX_WIDTH], digits[MAX_WIDTH];
	for (size_t x = 0; x < canvas->width; x++) {
		const float *pixel = canvas->pixels[row * canvas->width + x];
		enum paint most = PAINT_POINT;
		float all = 0;
		for (enum paint each = PAINT_POINT; each < PAINT_WAITING; each++) {
			all += pixel[each];
			most = pixel[each] > pixel[most] ? each : most;
		}
		bool is_alive = pixel[PAINT_ALIVE] > 0;
		letters[x] = paint_letters[pixel[PAINT_WAITING] > all / 2 ? PAINT_WAITING : most];
		digits[x] =
			(char)(is_alive ? '0' + (int)(9 * MIN(all / pixel[PAINT_ALIVE], 1) + 0.5f)
					: ' ');
	}
	return json_pack("[s%s%]", letters, canvas->width, digits, canvas->width);
}

/* Null if there are too many. */
static struct err *list_arrows(const struct canvas *canvas, json_t **arrows_out)
{
	int64_t sent = 0;
	for (int i = 0; i < SIZE_CLASSES; i++)
		sent += canvas->job->sizes[i].messages;
	json_auto_t *arrows = json_array();
	AUTO(matcher_deinit) struct matcher matcher = { .model = canvas->job->model };
	for (const struct match *match; sent <= MAX_ARROWS && (match = matcher_next(&matcher));) {
		const struct operation *send = match->items;
		if (match->kind != MATCH_MESSAGE || !send[1].span ||
		    send->begin_ns > canvas->window.end_ns ||
		    match_received_ns(match) < canvas->window.start_ns)
			continue;
		json_push(&arrows,
			  json_pack("[iIiII]", send->rank, (json_int_t)send->begin_ns, send[1].rank,
				    (json_int_t)match_received_ns(match), (json_int_t)send->bytes));
		sent = MAX(sent, (int64_t)json_array_size(arrows));
	}
	*arrows_out = sent <= MAX_ARROWS ? TAKE(arrows) : json_null();
	return TAKE(matcher.err);
}

static json_t *matrix_json(const struct mpi_job *job)
{
	size_t group = (job->ranks.count - 1) / MAX_CELLS + 1;
	AUTO(mem_release)
	struct size_class(*sums)[MAX_CELLS] = mem_alloc(MAX_CELLS, sizeof(*sums));
	if (!sums)
		return NULL;
	VEC_FOR(peer, &job->peers) {
		sums[peer->sender / group][peer->receiver / group].messages += peer->messages;
		sums[peer->sender / group][peer->receiver / group].bytes += peer->bytes;
	}
	json_t *cells = json_array();
	for (int from = 0; from < MAX_CELLS; from++)
		for (int to = 0; to < MAX_CELLS; to++)
			if (sums[from][to].messages)
				json_push(&cells, json_pack("[iiII]", from, to,
							    (json_int_t)sums[from][to].messages,
							    (json_int_t)sums[from][to].bytes));
	return json_pack("{sI so}", "group", (json_int_t)group, "cells", cells);
}

struct err *view_ranks_json(const struct summary *summary, size_t width, json_t **answer_out)
{
	const struct mpi_job *job = summary->job;
	const struct intervals *window = &summary->model->window;
	if (!job || !window->count)
		return err_new(ERR_NOT_FOUND, "the recording has no MPI ranks");
	size_t group = (job->ranks.count - 1) / MAX_ROWS + 1, listed = 0;
	AUTO(canvas_deinit)
	struct canvas canvas = { job,
				 { window->items->start_ns,
				   window->items[window->count - 1].end_ns },
				 width,
				 job->is_traced ? (job->ranks.count - 1) / group + 1 : 0,
				 .group = group };
	if (canvas.rows)
		TRY(paint_all(&canvas));
	json_t *arrows = NULL;
	TRY(list_arrows(&canvas, &arrows));
	json_t *rows = json_array();
	for (size_t row = 0; row < canvas.rows; row++)
		json_push(&rows, row_json(&canvas, row));
	*answer_out = json_pack(
		"{sI sI sI sI so so so so so}", "from", (json_int_t)canvas.window.start_ns, "to",
		(json_int_t)canvas.window.end_ns, "count", (json_int_t)job->ranks.count, "group",
		(json_int_t)group, "rows", rows, "arrows", arrows, "matrix", matrix_json(job),
		"ranks", job_table_json(job, BY_RANK, LISTED_RANKS, &listed), "sizes",
		job_table_json(job, BY_MPI_SIZE, 0, &listed));
	return NULL;
}

struct err *view_ranks(struct view *view, const struct http_request *request, json_t **answer_out)
{
	int64_t width = 1000;
	TRY(view_number(request, "width", 1, MAX_WIDTH, &width));
	TRY(view_narrow(view, request));
	AUTO(summary_deinit) struct summary summary = { 0 };
	TRY(summary_make(view->model, false, &summary));
	return view_ranks_json(&summary, width, answer_out);
}
