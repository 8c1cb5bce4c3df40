/* A library with one of each kind of function. Tests find lines by their "at:" comments. */
#include <string.h>

#define KEPT __attribute__((noinline, used))
#define INLINED static inline __attribute__((always_inline))

unsigned long library_spin(unsigned long rounds);
unsigned long library_before(unsigned long value);
unsigned long library_place(void);
void library_copy(void *to, const void *from, size_t size);

unsigned long library_before(unsigned long value)
{
	return value + 1;
}

unsigned long library_other(unsigned long value)
{
	return value * 5;
}

unsigned long library_another(unsigned long value)
{
	return value * 7;
}

static KEPT unsigned long hidden_loop(unsigned long rounds) /* at: hidden_loop */
{
	volatile unsigned long sum = 1;
	for (unsigned long i = 1; i <= rounds; i++)
		sum = sum * 3 + sum / i; /* at: division */
	return sum;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the name that should lose to its alias */
unsigned long __library_spin_internal(unsigned long rounds)
{
	return hidden_loop(rounds) + 1;
}
unsigned long library_spin(unsigned long) __attribute__((weak, alias("__library_spin_internal")));

void library_copy(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
	__asm__ volatile("");
}

static KEPT unsigned long return_address(void)
{
	__asm__ volatile("");
	return (unsigned long)__builtin_return_address(0);
}

INLINED unsigned long inner(void) /* at: inner */
{
	return return_address() - 1; /* at: inner's call */
}

INLINED unsigned long outer(void) /* at: outer */
{
	unsigned long address = inner(); /* at: outer's call */
	__asm__ volatile("");
	return address;
}

unsigned long (*library_inner)(void) = inner;

/* Gives an address inside `inner`, inlined twice over. */
unsigned long library_place(void) /* at: library_place */
{
	return outer(); /* at: library_place's call */
}

__asm__(".pushsection .text\n"
	".globl library_sizeless\n"
	"library_sizeless:\n"
	"	nop\n"
	"	nop\n"
	"	ret\n"
	".popsection\n");
