/* C's binary operators, with its conversions. */
#include "debug/emulated/value.h"

static bool is(const char *sign, const char *spelling)
{
	return strcmp(sign, spelling) == 0;
}

static bool compares(const char *sign)
{
	return strchr("<>=!", *sign) && !is(sign, "<<") && !is(sign, ">>");
}

static struct value comparison(struct viewpoint *view, const char *sign, bool is_less,
			       bool is_equal, bool is_more)
{
	bool holds = *sign == '!' ? !is_equal
				  : (*sign == '<' && is_less) || (*sign == '>' && is_more) ||
					    (sign[1] == '=' && is_equal);
	return value_of_integer(view, &type_bool, holds);
}

static struct value with_reals(struct viewpoint *view, const char *sign, struct value left,
			       struct value right)
{
	bool is_wide = (value_is_real(left) && type_size(left.type) == sizeof(double)) ||
		       (value_is_real(right) && type_size(right.type) == sizeof(double));
	const struct type *type = is_wide ? &type_double : &type_float;
	double a = value_real(view, value_cast(view, left, type)),
	       b = value_real(view, value_cast(view, right, type));
	if (compares(sign))
		return comparison(view, sign, (a < b), a == b, (a > b));
	if (!strchr("+-*/", *sign))
		return value_fail(view, "Integer-only operation %s.", sign);
	return value_of_real(view, type,
			     *sign == '+'   ? a + b
			     : *sign == '-' ? a - b
			     : *sign == '*' ? a * b
					    : a / b);
}

static const struct type *promoted(const struct type *type)
{
	type = type_plain(type);
	if (type->size_bytes < sizeof(int) ||
	    (type->kind == TYPE_ENUM && type->size_bytes == sizeof(int)))
		return &type_int;
	if (type->size_bytes == sizeof(int))
		return type->is_signed ? &type_int : &type_unsigned;
	return type->is_signed ? &type_long : &type_unsigned_long;
}

static uint64_t divide(uint64_t a, uint64_t b, bool is_signed, bool wants_rest)
{
	if (!b)
		return 0;
	if (!is_signed)
		return wants_rest ? a % b : a / b;
	if ((int64_t)b == -1)
		return wants_rest ? 0 : -a;
	return wants_rest ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b;
}

static uint64_t compute(char sign, uint64_t a, uint64_t b, bool is_signed)
{
	switch (sign) {
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	case '&':
		return a & b;
	case '|':
		return a | b;
	case '^':
		return a ^ b;
	case '<':
		return b < 64 ? a << b : 0;
	case '>':
		return is_signed ? (uint64_t)((int64_t)a >> MIN(b, 63)) : b < 64 ? a >> b : 0;
	default:
		return divide(a, b, is_signed, sign == '%');
	}
}

static struct value with_integers(struct viewpoint *view, const char *sign, struct value left,
				  struct value right)
{
	const struct type *type = promoted(left.type), *other = promoted(right.type);
	bool shifts = strchr("<>", *sign) && !compares(sign);
	if (!shifts && (other->size_bytes > type->size_bytes ||
			(other->size_bytes == type->size_bytes && !other->is_signed)))
		type = other;
	uint64_t a = value_integer(view, left), b = value_integer(view, right);
	if (type == &type_unsigned) {
		a = (uint32_t)a;
		b = (uint32_t)b;
	}
	if (compares(sign)) {
		bool is_less = type->is_signed ? (int64_t)a < (int64_t)b : a < b;
		return comparison(view, sign, is_less, a == b, !is_less && a != b);
	}
	if (!b && strchr("/%", *sign) && !view->untaken)
		return value_fail(view, "Division by zero");
	return value_of_integer(view, type, compute(*sign, a, b, type->is_signed));
}

static struct value with_pointer(struct viewpoint *view, const char *sign, struct value pointer,
				 struct value other)
{
	const struct type *plain = type_plain(other.type);
	int64_t stride = (int64_t)type_size(type_plain(pointer.type)->target);
	stride = MAX(stride, 1);
	if (plain->kind == TYPE_POINTER && is(sign, "-"))
		return value_of_integer(
			view, &type_long,
			(int64_t)(value_pointer(view, pointer) - value_pointer(view, other)) /
				stride);
	if (!type_is_integral(plain) || !strchr("+-", *sign))
		return value_fail(view,
				  "Argument to arithmetic operation not a number or boolean.");
	return value_of_integer(view, pointer.type,
				compute(*sign, value_integer(view, pointer),
					value_integer(view, other) * stride, false));
}

struct value value_binary(struct viewpoint *view, const char *sign, struct value left,
			  struct value right)
{
	left = value_decayed(view, left);
	right = value_decayed(view, right);
	bool left_points = type_plain(left.type)->kind == TYPE_POINTER,
	     right_points = type_plain(right.type)->kind == TYPE_POINTER;
	if ((left_points || right_points) && compares(sign)) {
		uint64_t a = value_pointer(view, left), b = value_pointer(view, right);
		return comparison(view, sign, (a < b), a == b, (a > b));
	}
	if (left_points)
		return with_pointer(view, sign, left, right);
	if (right_points && is(sign, "+"))
		return with_pointer(view, sign, right, left);
	return value_is_real(left) || value_is_real(right) ? with_reals(view, sign, left, right)
							   : with_integers(view, sign, left, right);
}
