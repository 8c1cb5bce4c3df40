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

/* Digits and at most `shift` decimals, too few to overflow: nearly every number of a trace. */
static bool parse_plain(const char *text, size_t length, int shift, int64_t *number_out)
{
	if (!length || shift < 0 || length > 20)
		return false;
	uint64_t number = 0;
	size_t point = length;
	for (size_t i = 0; i < length; i++) {
		unsigned digit = (uint8_t)text[i] - '0';
		if (digit < 10)
			number = number * 10 + digit;
		else if (text[i] == '.' && i && point == length)
			point = i;
		else
			return false;
	}
	int missing = shift - (point < length ? (int)(length - point - 1) : 0);
	/* Nanoseconds since 1970 have 19 digits, which fit without a sign. */
	if (missing < 0 || point + shift > 19)
		return false;
	while (missing--)
		number *= 10;
	if (number > INT64_MAX)
		return false;
	*number_out = (int64_t)number;
	return true;
}

enum decimal decimal_parse(const char *text, size_t length, int shift, int64_t *number_out)
{
	if (parse_plain(text, length, shift, number_out))
		return DECIMAL_EXACT;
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
