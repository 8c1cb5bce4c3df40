#include "convert/args.h"

#include "convert/decimal.h"

bool args_next(struct cursor *args, struct arg *arg_out)
{
	if (!cursor_left(args))
		return false;
	struct arg arg = { .key = (const char *)args->at };
	arg.key_length = strlen(arg.key);
	arg.type = args->at[arg.key_length + 1];
	arg.value = arg.key + arg.key_length + 2;
	arg.length = strlen(arg.value);
	cursor_take(args, arg.key_length + arg.length + 3);
	*arg_out = arg;
	return true;
}

struct err *args_add(struct bytes *args, const struct arg *arg)
{
	size_t length = MIN(arg->length, ARGS_MAX_VALUE_BYTES);
	size_t total = args->count + arg->key_length + length + 3;
	if (total > ARGS_MAX_BYTES)
		return NULL;
	if (total > args->capacity)
		TRY(vec_reserve(args, total));
	uint8_t *at = mempcpy(args->items + args->count, arg->key, arg->key_length);
	*at++ = 0;
	*at++ = length < arg->length ? ARG_TEXT : arg->type;
	at = mempcpy(at, arg->value, length);
	*at = 0;
	if (length < arg->length)
		memset(at - 3, '.', 3);
	args->count = total;
	return NULL;
}

struct err *args_add_text(struct bytes *args, const char *key, enum arg_type type,
			  const char *value, size_t length)
{
	return args_add(args, &(struct arg){ key, value, strlen(key), length, type });
}

bool arg_integer(const struct arg *arg, int64_t *number_out)
{
	int64_t number = 0;
	if (decimal_parse(arg->value, arg->length, 0, &number) != DECIMAL_EXACT)
		return false;
	*number_out = number;
	return true;
}
