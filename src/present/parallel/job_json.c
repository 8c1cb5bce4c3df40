#include "present/parallel/job_json.h"

#include <math.h>

#include "present/json.h"

static json_t *rank_number(int32_t rank)
{
	return json_if(rank != NO_RANK, rank);
}

json_t *job_add_spread(json_t *row, const struct spread *spread, bool is_bytes)
{
	return json_joined(
		row,
		json_pack("{sI sI sI so}", is_bytes ? "rank_min_bytes" : "rank_min_ns",
			  (json_int_t)spread->least, is_bytes ? "rank_mean_bytes" : "rank_mean_ns",
			  (json_int_t)spread->mean, is_bytes ? "rank_max_bytes" : "rank_max_ns",
			  (json_int_t)spread->most, "max_rank", rank_number(spread->most_rank)));
}

static json_t *place_json(const struct model *model, struct place place)
{
	return json_pack("{so so so}", "function",
			 text_json(model_function_name(model, place.function)), "file",
			 text_json(model_text(model, place.file)), "line",
			 json_unless_zero(place.line));
}

static json_t *rank_json(const struct mpi_job *job, size_t position)
{
	const struct rank *rank = &job->ranks.items[position];
	const struct process_info *process = rank->process;
	bool ran = rank->has_init, is_traced = ran && job->is_traced;
	int64_t calls = 0;
	for (enum call_class class = 0; class < CALL_CLASSES; class ++)
		calls += rank->calls[class];
	return json_pack("{sI so so ss so so so so so so so so so so so so so so so}", "rank",
			 (json_int_t)position, "host",
			 text_json(process ? model_text(job->model, process->host) : NULL), "pid",
			 json_unless_zero(process ? process->pid : 0), "state",
			 rank_state_key(rank->state), "useful_ns", json_if(ran, rank->useful_ns),
			 "mpi_ns", json_if(ran, rank_mpi_ns(rank)), "waited_ns",
			 json_if(is_traced, rank_waited_ns(rank)), "late_sender_ns",
			 json_if(is_traced, rank->waited_ns[LATE_SENDER]), "late_receiver_ns",
			 json_if(is_traced, rank->waited_ns[LATE_RECEIVER]), "collective_wait_ns",
			 json_if(is_traced, rank->waited_ns[LATE_AT_COLLECTIVE]), "caused_ns",
			 json_if(is_traced, rank->caused_ns), "cpu_ns", json_if(ran, rank->work_ns),
			 "io_ns", json_unless_zero(rank->io_ns), "calls", json_if(ran, calls),
			 "sent_messages", json_if(ran, rank->sent_messages), "sent_bytes",
			 json_if(ran, rank->sent_bytes), "peak_bytes",
			 json_unless_zero(rank->peak_bytes), "busy_threads",
			 json_if(ran, rank->busy_threads), "cpus", text_json(rank->cpus));
}

static json_t *site_json(const struct mpi_job *job, size_t position)
{
	const struct call_site *site = &job->sites.items[position];
	json_t *row = json_pack("{so sI sI sI so}", "name", text_json(site->name), "calls",
				(json_int_t)site->calls, "bytes", (json_int_t)site->bytes,
				"total_ns", (json_int_t)site->time.sum, "waited_ns",
				json_if(job->is_traced, site->waited_ns));
	return job_add_spread(json_joined(row, place_json(job->model, site->place)), &site->time,
			      false);
}

static json_t *delay_json(const struct mpi_job *job, size_t position)
{
	const struct delay *delay = &job->delays.items[position];
	json_t *waiter = json_joined(
		json_pack("{so}", "name",
			  text_json(delay->waiter_stack ? job_call_name(job, delay->waiter_stack)
							: NULL)),
		place_json(job->model, job_place(job, delay->waiter_stack)));
	json_t *row =
		json_pack("{ss so so sI sb sb sb}", "kind", lateness_key(delay->kind), "rank",
			  rank_number(delay->rank), "ranks", text_json(delay->ranks), "waited_ns",
			  (json_int_t)delay->waited_ns, "estimated", !job->is_traced, "explained",
			  delay->is_explained, "serial", delay->is_serial);
	return json_joined(json_joined(row, place_json(job->model, delay->place)),
			   json_pack("{so so}", "called_from",
				     place_json(job->model, delay->caller), "waiting_in", waiter));
}

static json_t *peer_json(const struct peer *peer)
{
	return json_pack("{si si sI sI}", "sender", peer->sender, "receiver", peer->receiver,
			 "messages", (json_int_t)peer->messages, "bytes", (json_int_t)peer->bytes);
}

static int compare_volumes(const void *left, const void *right)
{
	const struct peer *a = *(const struct peer *const *)left,
			  *b = *(const struct peer *const *)right;
	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a, b);
}

static json_t *peers_json(const struct mpi_job *job, size_t count)
{
	AUTO(vec_deinit) VEC(const struct peer *) peers = { 0 };
	AUTO(err_release) struct err *err = vec_reserve(&peers, job->peers.count);
	if (err)
		return NULL;
	VEC_FOR(peer, &job->peers)
		peers.items[peers.count++] = peer;
	vec_sort(&peers, compare_volumes);
	json_t *rows = json_array();
	for (size_t i = 0; i < MIN(count, peers.count); i++)
		json_push(&rows, peer_json(peers.items[i]));
	return rows;
}

static json_t *size_json(const struct mpi_job *job, size_t position)
{
	return json_pack("{sI sI sI sI}", "min_bytes", (json_int_t)((UINT64_C(1) << position) >> 1),
			 "max_bytes", (json_int_t)((UINT64_C(1) << position) - 1), "messages",
			 (json_int_t)job->sizes[position].messages, "bytes",
			 (json_int_t)job->sizes[position].bytes);
}

static bool has_row(const struct mpi_job *job, enum grouping by, size_t position)
{
	if (by == BY_RANK && job->model->pid)
		return job->ranks.items[position].process &&
		       model_selects(job->model, job->ranks.items[position].process);
	return by != BY_MPI_SIZE || job->sizes[position].messages;
}

json_t *job_table_json(const struct mpi_job *job, enum grouping by, size_t limit, size_t *all_out)
{
	limit = limit ? limit : SIZE_MAX;
	*all_out = by == BY_MPI_PEER ? job->peers.count : 0;
	if (by == BY_MPI_PEER)
		return peers_json(job, limit);
	const struct {
		size_t count;
		json_t *(*make)(const struct mpi_job *job, size_t position);
	} tables[] = { [BY_RANK] = { job->ranks.count, rank_json },
		       [BY_MPI_CALL] = { job->sites.count, site_json },
		       [BY_MPI_WAIT] = { job->delays.count, delay_json },
		       [BY_MPI_SIZE] = { SIZE_CLASSES, size_json } };
	json_t *rows = json_array();
	for (size_t i = 0; i < tables[by].count; i++)
		if (has_row(job, by, i) && ++*all_out <= limit)
			json_push(&rows, tables[by].make(job, i));
	return rows;
}

static json_t *value_json(enum unit unit, double value)
{
	bool is_whole = unit == UNIT_NS || unit == UNIT_BYTES || unit == UNIT_BYTES_PER_S;
	return is_whole ? json_integer(llround(value)) : json_real(value);
}

static json_t *metric_json(const struct metric *metric)
{
	static const char *const units[] = {
		[UNIT_SHARE] = "share", [UNIT_NS] = "ns",
		[UNIT_BYTES] = "bytes", [UNIT_BYTES_PER_S] = "bytes/s",
		[UNIT_COUNT] = "count", [UNIT_JOULES] = "J",
		[UNIT_WATTS] = "W",
	};
	bool has = metric->has_range;
	return json_pack("{ss so ss so so so ss}", "metric", metric->key, "value",
			 value_json(metric->unit, metric->value), "unit", units[metric->unit],
			 "min", has ? value_json(metric->unit, metric->least) : json_null(), "max",
			 has ? value_json(metric->unit, metric->most) : json_null(), "max_rank",
			 rank_number(has ? metric->most_rank : NO_RANK), "title", metric->title);
}

static json_t *sections_json(const struct mpi_job *job)
{
	json_t *sections = json_array();
	for (const struct section *section = job->sections;
	     job->counted && section < job->sections + SECTIONS; section++) {
		json_t *metrics = json_array();
		VEC_FOR(metric, &section->metrics)
			json_push(&metrics, metric_json(metric));
		json_push(&sections,
			  json_pack("{ss ss ss so}", "section", section->key, "title",
				    section->title, "advice", section->advice, "metrics", metrics));
	}
	return sections;
}

static json_t *problems_json(const struct mpi_job *job)
{
	json_t *problems = json_array();
	VEC_FOR(problem, &job->problems) {
		json_t *ranks = json_array();
		VEC_FOR(rank, &job->ranks)
			if (rank->problem == 1 + (size_t)(problem - job->problems.items))
				json_push(&ranks, json_integer(job_number(job, rank)));
		json_push(&problems,
			  json_pack("{ss so so}", "state", rank_state_key(problem->state), "ranks",
				    ranks, "text", text_json(problem->text)));
	}
	return problems;
}

static json_t *efficiency_json(double value)
{
	return value > 0 ? json_real(value) : json_null();
}

json_t *job_json(const struct mpi_job *job, size_t limit)
{
	size_t all = 0;
	int64_t messages = 0, bytes = 0;
	for (int i = 0; i < SIZE_CLASSES; i++) {
		messages += job->sizes[i].messages;
		bytes += job->sizes[i].bytes;
	}
	json_t *shares = json_object();
	for (enum bound bound = 0; bound < BOUNDS; bound++)
		shares = json_joined(shares,
				     json_pack("{sf}", bound_key(bound), job->bound_shares[bound]));
	return json_pack("{sI sI so ss sI so so so so so so so s{sI sI so so so} so so so so}",
			 "ranks", (json_int_t)job->ranks.count, "nodes", (json_int_t)job->nodes,
			 "library", text_json(job->library), "mode",
			 job->is_traced ? "trace" : "summary", "run_ns", (json_int_t)job->run_ns,
			 "load_balance", efficiency_json(job->load_balance),
			 "communication_efficiency", efficiency_json(job->communication_efficiency),
			 "parallel_efficiency",
			 efficiency_json(job->load_balance * job->communication_efficiency),
			 "bound", text_json(job->counted ? bound_key(job->bound) : NULL), "verdict",
			 text_json(job->verdict), "shares", shares, "problems", problems_json(job),
			 "messages", "count", (json_int_t)messages, "bytes", (json_int_t)bytes,
			 "unmatched_sends", json_if(job->is_traced, job->unmatched_sends),
			 "unmatched_receives", json_if(job->is_traced, job->unmatched_receives),
			 "partial_collectives", json_if(job->is_traced, job->partial_collectives),
			 "sections", sections_json(job), "calls",
			 job_table_json(job, BY_MPI_CALL, limit, &all), "waits",
			 job_table_json(job, BY_MPI_WAIT, limit, &all), "sizes",
			 job_table_json(job, BY_MPI_SIZE, 0, &all));
}

static void push_metric(json_t **rows, const char *section, struct metric metric)
{
	json_push(rows, json_joined(json_pack("{ss}", "section", section), metric_json(&metric)));
}

static void push_text(json_t **rows, const char *section, const char *key, const char *text)
{
	json_push(rows,
		  json_pack("{ss ss so ss sn sn sn sn}", "section", section, "metric", key, "value",
			    text_json(text), "unit", "text", "min", "max", "max_rank", "title"));
}

json_t *job_metrics_json(const struct summary *summary)
{
	const struct mpi_job *job = summary->job;
	const struct metric figures[] = {
		{ "ranks", "Ranks", UNIT_COUNT, .value = (double)job->ranks.count },
		{ "nodes", "Nodes", UNIT_COUNT, .value = (double)job->nodes },
		{ "wall", "Wall time", UNIT_NS, .value = (double)summary->split.wall_ns },
		{ "load_balance", "Load balance", UNIT_SHARE, .value = job->load_balance },
		{ "communication_efficiency", "Communication efficiency", UNIT_SHARE,
		  .value = job->communication_efficiency },
		{ "parallel_efficiency", "Parallel efficiency", UNIT_SHARE,
		  .value = job->load_balance * job->communication_efficiency },
	};
	json_t *rows = json_array();
	for (size_t i = 0; i < COUNT_OF(figures); i++)
		if (figures[i].value > 0)
			push_metric(&rows, "job", figures[i]);
	VEC_FOR(problem, &job->problems)
		push_text(&rows, "problems", rank_state_key(problem->state), problem->text);
	if (!job->counted)
		return rows;
	push_text(&rows, "verdict", "bound", bound_key(job->bound));
	for (enum bound bound = 0; bound < BOUNDS; bound++)
		push_metric(&rows, "verdict",
			    (struct metric){ bound_key(bound), "Of the time after start-up",
					     UNIT_SHARE, .value = job->bound_shares[bound] });
	for (const struct section *section = job->sections; section < job->sections + SECTIONS;
	     section++) {
		VEC_FOR(metric, &section->metrics)
			push_metric(&rows, section->key, *metric);
		push_text(&rows, section->key, "advice", section->advice);
	}
	return rows;
}
