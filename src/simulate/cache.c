#include "simulate/cache.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Valgrind needs the widest register to fit in a line, and keeps sizes in an int. */
enum { MIN_LINE_BYTES = 32, MAX_BYTES = 1 << 30 };

const struct cache cache_defaults[CACHE_COUNT] = {
	[CACHE_I1] = { 32 << 10, 8, 64 },
	[CACHE_D1] = { 32 << 10, 8, 64 },
	[CACHE_LL] = { 8 << 20, 16, 64 },
};

static bool is_power_of_two(int64_t number)
{
	return number > 0 && !(number & (number - 1));
}

static struct err *check(const struct cache *cache)
{
	if (cache->line_bytes < MIN_LINE_BYTES || !is_power_of_two(cache->line_bytes))
		return err_new(ERR_USAGE, "the line must be a power of two, from %d bytes",
			       MIN_LINE_BYTES);
	if (cache->size_bytes <= cache->line_bytes)
		return err_new(ERR_USAGE, "the cache must hold more than one line");
	int64_t set_bytes = cache->ways * cache->line_bytes, sets = 1;
	if (cache->size_bytes % set_bytes == 0 && is_power_of_two(cache->size_bytes / set_bytes))
		return NULL;
	while (sets * 2 * set_bytes <= cache->size_bytes)
		sets *= 2;
	return err_new(
		ERR_USAGE,
		"the number of sets, SIZE / (WAYS * LINE), must be a power of two; with %" PRId64
		" ways, SIZE can be %" PRId64 " or %" PRId64,
		cache->ways, sets * set_bytes, 2 * sets * set_bytes);
}

struct err *cache_parse(const char *text, struct cache *cache)
{
	static const char units[] = "KMG";
	struct cache parsed = *cache;
	int64_t *const fields[] = { &parsed.size_bytes, &parsed.ways, &parsed.line_bytes };
	for (size_t i = 0; i < COUNT_OF(fields) && isdigit((unsigned char)*text); i++) {
		char *end = NULL;
		int64_t number = strtoll(text, &end, 10);
		const char *unit =
			i == 0 && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
		int shift = unit ? 10 * (int)(unit - units + 1) : 0;
		if (number < 1 || number > MAX_BYTES >> shift)
			return err_new(ERR_USAGE, "each number must be from 1 to 1G");
		*fields[i] = number << shift;
		end += unit != NULL;
		if (!*end) {
			TRY(check(&parsed));
			*cache = parsed;
			return NULL;
		}
		text = *end == ',' ? end + 1 : "";
	}
	return err_new(ERR_USAGE, "expected SIZE[,WAYS[,LINE]], such as 48K,12,64");
}
