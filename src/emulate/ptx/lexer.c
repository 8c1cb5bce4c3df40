#include "emulate/ptx/lexer.h"

#include <locale.h>
#include <stdlib.h>

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
	return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$';
}

static const char *skip_blanks(const char *at, uint32_t *line)
{
	for (;;) {
		if (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n') {
			*line += *at++ == '\n';
		} else if (at[0] == '/' && at[1] == '/') {
			at = strchrnul(at, '\n');
		} else if (at[0] == '/' && at[1] == '*') {
			for (at += 2; *at && !(at[0] == '*' && at[1] == '/'); at++)
				*line += *at == '\n';
			at += *at ? 2 : 0;
		} else if (strncmp(at, "\xef\xbb\xbf", 3) == 0) {
			at += 3;
		} else {
			return at;
		}
	}
}

static const char *scan_word(const char *at, bool joins_dots)
{
	for (at++;; at++) {
		if (joins_dots && at[0] == ':' && at[1] == ':')
			at++;
		else if (!is_letter(*at) && !is_digit(*at) && !(joins_dots && *at == '.'))
			return at;
	}
}

/* The program may have chosen a locale with a decimal comma. */
static double read_decimal(const char *at, char **end_out)
{
	locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
	double value = plain ? strtod_l(at, end_out, plain) : strtod(at, end_out);
	if (plain)
		freelocale(plain);
	return value;
}

static const char *scan_number(const char *at, struct token *token)
{
	char *end;
	char prefix = at[0] == '0' ? at[1] | 0x20 : 0;
	if (prefix == 'f' || prefix == 'd' || prefix == 'b') {
		token->kind = prefix == 'f'   ? TOKEN_FLOAT
			      : prefix == 'd' ? TOKEN_DOUBLE
					      : TOKEN_INTEGER;
		token->value = strtoull(at + 2, &end, prefix == 'b' ? 2 : 16);
		return end + (*end == 'U');
	}
	const char *after = at + strspn(at, "0123456789");
	if (*after == '.' || (*after | 0x20) == 'e') {
		double value = read_decimal(at, &end);
		token->kind = TOKEN_DOUBLE;
		memcpy(&token->value, &value, sizeof(value));
		return end;
	}
	token->kind = TOKEN_INTEGER;
	token->value = strtoull(at, &end, 0);
	return end + (*end == 'U');
}

void lexer_advance(struct lexer *lexer)
{
	const char *at = skip_blanks(lexer->at, &lexer->line), *end = at + 1;
	struct token *token = &lexer->token;
	*token = (struct token){ .kind = (unsigned char)*at, .text = at, .line = lexer->line };
	if (!*at) {
		token->kind = TOKEN_END;
		end = at;
	} else if (is_letter(*at) || *at == '%') {
		token->kind = TOKEN_NAME;
		end = scan_word(at, true);
	} else if (*at == '.' && is_letter(at[1])) {
		token->kind = TOKEN_DIRECTIVE;
		end = scan_word(at, false);
	} else if (is_digit(*at)) {
		end = scan_number(at, token);
	} else if (*at == '"') {
		while (*end && *end != '"' && *end != '\n')
			end += end[0] == '\\' && end[1] ? 2 : 1;
		token->kind = TOKEN_STRING;
		token->length = end - ++token->text;
		lexer->at = end + (*end == '"');
		return;
	}
	token->length = end - at;
	lexer->at = end;
}
