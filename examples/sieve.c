/*
 * A sieve of Eratosthenes on a bit set, with a flaw for a profiler to find.
 *
 *   sieve [--fixed] [ROUNDS]
 *
 * The set keeps its word size in a field, so finding a bit takes a real division. With --fixed the
 * size is a constant, and the compiler shifts and masks instead.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The set takes 25 KB and stays in the first-level cache, so no time goes to cache misses. */
enum { LIMIT = 200000, PRIMES_BELOW_LIMIT = 17984, DEFAULT_ROUNDS = 1000 };
enum { WORD_BITS = 64, WORDS = LIMIT / WORD_BITS };
_Static_assert(LIMIT % WORD_BITS == 0, "the set ends with a whole word");

struct bit_set {
	uint64_t word_bits;
	uint64_t words[WORDS];
};

/* Volatile, as if read from a file: the compiler cannot know it. */
static volatile uint64_t configured_word_bits = WORD_BITS;

/* Marks the multiples of a prime, from its square on. */
__attribute__((noinline)) void cross_out(struct bit_set *composite, uint64_t prime)
{
	uint64_t word_bits = composite->word_bits;
	uint64_t word = prime * prime / word_bits, bit = prime * prime % word_bits;
	while (word < WORDS) {
		uint64_t words_ahead = (bit + prime) / word_bits;
		uint64_t next_bit = (bit + prime) % word_bits;
		composite->words[word] |= UINT64_C(1) << bit;
		word += words_ahead;
		bit = next_bit;
	}
}

__attribute__((noinline)) void cross_out_fixed(struct bit_set *composite, uint64_t prime)
{
	for (uint64_t n = prime * prime; n < LIMIT; n += prime)
		composite->words[n / WORD_BITS] |= UINT64_C(1) << (n % WORD_BITS);
}

static int count_primes(bool fixed)
{
	struct bit_set composite = { .word_bits = configured_word_bits };
	for (uint64_t n = 2; n * n < LIMIT; n++) {
		if ((composite.words[n / WORD_BITS] >> (n % WORD_BITS)) & 1)
			continue;
		if (fixed)
			cross_out_fixed(&composite, n);
		else
			cross_out(&composite, n);
	}

	int count = LIMIT - 2; /* 0 and 1 are neither prime nor crossed out */
	for (size_t i = 0; i < WORDS; i++)
		count -= __builtin_popcountll(composite.words[i]);
	return count;
}

int main(int argc, char **argv)
{
	int next = 1;
	bool fixed = next < argc && strcmp(argv[next], "--fixed") == 0;
	next += fixed;
	char *rest = "";
	long rounds = next < argc ? strtol(argv[next++], &rest, 10) : DEFAULT_ROUNDS;
	if (next < argc || *rest || rounds < 1) {
		fprintf(stderr, "usage: sieve [--fixed] [ROUNDS]\n");
		return 2;
	}

	for (long round = 0; round < rounds; round++) {
		int count = count_primes(fixed);
		if (count != PRIMES_BELOW_LIMIT) {
			fprintf(stderr, "sieve: found %d primes, not %d\n", count,
				PRIMES_BELOW_LIMIT);
			return 1;
		}
	}
	printf("%d primes below %d\n", PRIMES_BELOW_LIMIT, LIMIT);
	return 0;
}
