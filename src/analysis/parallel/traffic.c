/* Who sent how much to whom, and in messages of what size. */
#include <stdlib.h>

#include "analysis/parallel/steps.h"
#include "format/mpi_keys.h"

static struct size_class *size_class_of(struct mpi_job *job, int64_t bytes)
{
	return &job->sizes[bytes > 0 ? 64 - __builtin_clzll(bytes) : 0];
}

static struct err *add_sent(struct mpi_job *job, struct map *positions, struct rank *sender,
			    int64_t receiver, struct size_class amount)
{
	sender->sent_messages += amount.messages;
	sender->sent_bytes += amount.bytes;
	if ((uint64_t)receiver >= job->ranks.count ||
	    !(sender->is_counted || job->ranks.items[receiver].is_counted))
		return NULL;
	uint64_t key = map_key_pair(job_number(job, sender), receiver);
	size_t position = map_get(positions, key);
	if (!position) {
		TRY(vec_push(&job->peers,
			     (struct peer){ job_number(job, sender), (int32_t)receiver, 0, 0 }));
		TRY(map_put(positions, key, position = job->peers.count));
	}
	job->peers.items[position - 1].messages += amount.messages;
	job->peers.items[position - 1].bytes += amount.bytes;
	return NULL;
}

struct err *traffic_add_match(struct mpi_job *job, struct map *positions, const struct match *match)
{
	const struct operation *first = match->items;
	struct rank *rank = &job->ranks.items[first->rank];
	if (!job_selects_time(job, first->begin_ns))
		return NULL;
	job->partial_collectives +=
		match->kind == MATCH_COLLECTIVE && (int64_t)match->count < first->tag;
	job->unequal_messages +=
		match->kind == MATCH_MESSAGE && first[1].span && first[1].bytes != first->bytes;
	if (match->kind == MATCH_UNMATCHED)
		++*(first->kind == OPERATION_SEND ? &job->unmatched_sends
						  : &job->unmatched_receives);
	if (rank->is_counted && (first->kind == OPERATION_READ || first->kind == OPERATION_WRITE))
		*(first->kind == OPERATION_READ ? &job->mpi_read_bytes : &job->mpi_written_bytes) +=
			first->bytes;
	if (first->kind != OPERATION_SEND)
		return NULL;
	if (rank->is_counted) {
		size_class_of(job, first->bytes)->messages++;
		size_class_of(job, first->bytes)->bytes += first->bytes;
	}
	return add_sent(job, positions, rank, first->peer, (struct size_class){ 1, first->bytes });
}

struct err *traffic_add_total(struct mpi_job *job, struct map *positions,
			      const struct total_row *total)
{
	struct rank *rank = job_rank_of(job, total->track);
	const char *metric = model_text(job->model, total->metric);
	int64_t subject = strtoll(model_text(job->model, total->subject), NULL, 10);
	if (strcmp(metric, TOTAL_MPI_SENT_MESSAGES) == 0)
		return add_sent(job, positions, rank, subject,
				(struct size_class){ total->value, 0 });
	if (strcmp(metric, TOTAL_MPI_SENT_BYTES) == 0)
		return add_sent(job, positions, rank, subject,
				(struct size_class){ 0, total->value });
	if (!rank->is_counted)
		return NULL;
	if (strcmp(metric, TOTAL_MPI_SIZE_MESSAGES) == 0)
		size_class_of(job, subject)->messages += total->value;
	else if (strcmp(metric, TOTAL_MPI_SIZE_BYTES) == 0)
		size_class_of(job, subject)->bytes += total->value;
	else if (strcmp(metric, TOTAL_MPI_READ_BYTES) == 0)
		job->mpi_read_bytes += total->value;
	else if (strcmp(metric, TOTAL_MPI_WRITTEN_BYTES) == 0)
		job->mpi_written_bytes += total->value;
	return NULL;
}
