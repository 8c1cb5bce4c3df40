#include "convert/decimal.h"

/* Past this an exponent only decides between too large and zero. */
enum { MAX_EXPONENT = 1 << 28 };

static const char *skip_digits(const char *at, const char *end)
{
	while (at < end && *at >= '0' && *at <= '9')
		at++;
	return at;
}

static bool parse_exponent(const char *at, const char *end, int64_t *exponent_out)
{
	if (at == end)
		return true;
	if ((*at != 'e' && *at != 'E') || ++at == end)
		return false;
	bool is_negative = *at == '-';
	at += is_negative || *at == '+';
	if (at == end || skip_digits(at, end) != end)
		return false;
	int64_t exponent = 0;
	for (; at < end; at++)
		exponent = MIN(exponent * 10 + (*at - '0'), MAX_EXPONENT);
	*exponent_out = is_negative ? -exponent : exponent;
	return true;
}

enum decimal decimal_parse(const char *text, size_t length, int shift, int64_t *number_out)
{
	const char *end = text + length;
	bool is_negative = length && *text == '-';
	const char *first = text + is_negative, *point = skip_digits(first, end), *last = point;
	if (point < end && *point == '.')
		last = skip_digits(point + 1, end);
	int64_t exponent = 0, number = 0;
	if (point == first || !parse_exponent(last, end, &exponent))
		return DECIMAL_INVALID;

	int64_t whole_digits = point - first + exponent + shift;
	bool is_exact = true;
	for (const char *at = first; at < last; at++) {
		if (at == point)
			continue;
		int digit = *at - '0';
		bool overflows = false;
		if (whole_digits > 0)
			overflows = __builtin_mul_overflow(number, 10, &number) ||
				    __builtin_add_overflow(number, digit, &number);
		else if (whole_digits == 0 && digit >= 5)
			overflows = __builtin_add_overflow(number, 1, &number);
		if (overflows)
			return DECIMAL_TOO_LARGE;
		is_exact &= whole_digits-- > 0 || !digit;
	}
	for (; number && whole_digits > 0; whole_digits--)
		if (__builtin_mul_overflow(number, 10, &number))
			return DECIMAL_TOO_LARGE;
	*number_out = is_negative ? -number : number;
	return is_exact ? DECIMAL_EXACT : DECIMAL_ROUNDED;
}
