#include "record/mpi/tickets.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "format/reader.h"

/* Tickets stay below 2^53, so that JSON carries them exactly. */
enum { RANK_BITS = 20, JOB_BITS = 32 };

/* The size counts too, since Hydra's key repeats where its port is fixed. */
int64_t ticket_of(const struct job *job, int rank)
{
	uint64_t number = UINT64_C(1) << JOB_BITS | (uint32_t)(job->key + job->size);
	return (int64_t)(number << RANK_BITS | (rank & ((1 << RANK_BITS) - 1)));
}

/* No other fact is likely to have such a number, so the keys' texts need not be read. */
bool tickets_await(const char *path, const struct job *job)
{
	struct stat status;
	if (job->rank < 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return false;
	int fd = io_open(path, O_RDONLY);
	if (fd < 0)
		return false;
	struct reader reader;
	AUTO(err_release) struct err *err = reader_open(fd, &reader);
	if (err)
		return false;

	int64_t own = ticket_of(job, job->rank);
	bool has_job = false, has_rank = false;
	AUTO(vec_deinit) struct cells cells = { 0 };
	VEC_FOR(chunk, &reader.chunks) {
		if (chunk->header.table != TABLE_FACTS)
			continue;
		if ((err = reader_load(&reader, chunk, &cells, &(struct cursor){ 0 })))
			break;
		const struct fact_row *facts = (const struct fact_row *)cells.items;
		for (size_t i = 0; i < cells.count * sizeof(*cells.items) / sizeof(*facts); i++) {
			has_job |= facts[i].number >> RANK_BITS == own >> RANK_BITS;
			has_rank |= facts[i].number == own;
		}
	}
	reader_close(&reader);
	return has_job && !has_rank;
}
