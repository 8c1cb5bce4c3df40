#include "debug/gpu.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *triple_parse(const char *text, struct triple *triple_out)
{
	uint32_t parts[3] = { 0 };
	bool is_enclosed = *text == '(';
	text += is_enclosed;
	for (size_t i = 0;; i++) {
		char *end;
		text += strspn(text, " ");
		unsigned long long part = strtoull(text, &end, 10);
		if (!isdigit((unsigned char)*text) || part > UINT32_MAX || i == COUNT_OF(parts))
			return NULL;
		parts[i] = (uint32_t)part;
		text = end + strspn(end, " ");
		if (*text != ',')
			break;
		text++;
	}
	if (is_enclosed && *text++ != ')')
		return NULL;
	*triple_out = (struct triple){ parts[0], parts[1], parts[2] };
	return text;
}

struct triple_text triple_text(struct triple triple)
{
	struct triple_text text;
	snprintf(text.text, sizeof(text.text), "(%u,%u,%u)", triple.x, triple.y, triple.z);
	return text;
}

struct err *gpu_block_read(struct target *target, struct arena *arena, struct gpu_block *block_out)
{
	struct gpu_block block = { 0 };
	struct gpu_kernels kernels;
	TRY(TARGET(target, gpu_focus, &block.focus));
	TRY(TARGET(target, gpu_kernels, arena, &kernels));
	for (size_t i = 0; block.focus.is_set && i < kernels.count; i++) {
		if (kernels.items[i].id != block.focus.kernel)
			continue;
		block.kernel = kernels.items[i];
		TRY(TARGET(target, gpu_threads, arena, &block.threads));
		*block_out = block;
		return NULL;
	}
	return err_new(ERR_NOT_FOUND, "%s",
		       kernels.count ? "the focus is on the host; `cuda kernel N` moves it"
				     : "no kernel is on the GPU");
}
