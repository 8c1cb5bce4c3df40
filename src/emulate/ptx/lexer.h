/* Splits PTX text into tokens. The text must end in a zero byte. */
#pragma once

#include <string.h>

#include "base/macros.h"

/* Any other kind is the character itself. */
enum token_kind {
	TOKEN_END = 256,
	TOKEN_NAME,	 /* with what dots join to it: "ld.global.u32", "%tid.x" */
	TOKEN_DIRECTIVE, /* ".reg" */
	TOKEN_INTEGER,
	TOKEN_FLOAT, /* `value` has the bits */
	TOKEN_DOUBLE,
	TOKEN_STRING, /* without its quotes */
};

struct token {
	int kind;
	const char *text;
	size_t length;
	uint64_t value;
	uint32_t line;
};

struct lexer {
	const char *at;
	uint32_t line;
	struct token token;
};

void lexer_advance(struct lexer *lexer);

static inline bool token_is(const struct token *token, const char *text)
{
	return token->length == strlen(text) && memcmp(token->text, text, token->length) == 0;
}
