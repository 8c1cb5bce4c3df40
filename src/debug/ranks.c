#include "debug/ranks.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

size_t ranks_next(const struct ranks *set, size_t rank)
{
	while (rank < RANKS_MAX) {
		uint64_t rest = set->words[rank / 64] >> rank % 64;
		if (rest)
			return rank + (size_t)__builtin_ctzll(rest);
		rank = align_up(rank + 1, 64);
	}
	return RANKS_MAX;
}

size_t ranks_count(const struct ranks *set)
{
	size_t count = 0;
	for (size_t i = 0; i < COUNT_OF(set->words); i++)
		count += (size_t)__builtin_popcountll(set->words[i]);
	return count;
}

struct ranks ranks_all(size_t count)
{
	struct ranks set = { 0 };
	for (size_t rank = 0; rank < MIN(count, RANKS_MAX); rank++)
		ranks_add(&set, rank);
	return set;
}

static bool take_rank(const char **at, size_t *rank_out)
{
	char *end;
	*at += strspn(*at, " ");
	if (!isdigit((unsigned char)**at))
		return false;
	*rank_out = strtoul(*at, &end, 10);
	*at = end + strspn(end, " ");
	return true;
}

struct err *ranks_parse(const char *text, size_t count, struct ranks *set_out)
{
	struct ranks set = { 0 };
	if (strcmp(text, "all") == 0) {
		*set_out = ranks_all(count);
		return NULL;
	}
	for (const char *at = text;; at++) {
		size_t first = 0, last = 0;
		bool is_read = take_rank(&at, &first);
		last = first;
		if (is_read && *at == '-') {
			at++;
			is_read = take_rank(&at, &last);
		}
		if (!is_read || last < first || (*at && *at != ','))
			return err_new(ERR_USAGE, "'%s' is not a set of ranks, such as 0-3,7",
				       text);
		if (last >= MIN(count, RANKS_MAX))
			return err_new(ERR_USAGE, "there is no rank %zu: the last is %zu", last,
				       count - 1);
		while (first <= last)
			ranks_add(&set, first++);
		if (!*at)
			break;
	}
	*set_out = set;
	return NULL;
}

void ranks_put(FILE *out, const struct ranks *set)
{
	const char *comma = "";
	for (size_t first = ranks_next(set, 0); first < RANKS_MAX; comma = ",") {
		size_t last = first;
		while (ranks_has(set, last + 1))
			last++;
		fprintf(out, "%s%zu", comma, first);
		if (last > first)
			fprintf(out, "-%zu", last);
		first = ranks_next(set, last + 1);
	}
}
