/*
 * The work of the programs that exist before and after a fix:
 *
 *   PROGRAM SCENE before|after [SCALE]
 *   PROGRAM factor                       prints how much faster the fixed checksum is, by itself
 *
 * Amounts of work are about milliseconds. The usual fix gives checksum() a table.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART static __attribute__((noinline, unused))
#define INSIDE static inline __attribute__((always_inline, artificial))

static bool is_fixed;
static double scale = 1;
static uint32_t table[256];

INSIDE double cpu_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A chain of multiplications, which no fix changes. A macro, so that its time is the caller's. */
#define COMPUTE(amount)                                                                            \
	for (uint64_t value = 1, left = (uint64_t)((amount)*scale * 700000); left; left--) {       \
		value = value * value + left;                                                      \
		__asm__ volatile("" : "+r"(value));                                                \
	}

APART void checksum(double amount)
{
	uint32_t sum = 0;
	for (uint64_t left = (uint64_t)(amount * scale * 100000); left; left--) {
		sum ^= left & 0xff;
		for (int bit = 0; bit < (is_fixed ? 0 : 8); bit++)
			sum = sum >> 1 ^ (-(sum & 1) & 0xedb88320);
		if (is_fixed)
			sum = sum >> 8 ^ table[sum & 0xff];
		__asm__ volatile("" : "+r"(sum));
	}
}

APART void render(double amount){ COMPUTE(amount) }

APART void encode(double amount){ COMPUTE(amount * 1.01) }

/* Gives the scene's name. */
APART const char *start(int argc, char **argv)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (-(table[byte] & 1) & 0xedb88320);
	}
	if (argc == 2 && strcmp(argv[1], "factor") == 0) {
		double seconds[2] = { 0 };
		for (int round = 0; round < 40; round++) {
			is_fixed = round % 2;
			seconds[is_fixed] -= cpu_seconds();
			checksum(10);
			seconds[is_fixed] += cpu_seconds();
		}
		printf("%.3f\n", seconds[0] / seconds[1]);
		exit(0);
	}
	if (argc < 3)
		exit(2);
	is_fixed = strcmp(argv[2], "after") == 0;
	scale = argc > 3 ? strtod(argv[3], NULL) : 1;
	return argv[1];
}
