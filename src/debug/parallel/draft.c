#include "debug/parallel/draft.h"

#include "base/io.h"
#include "base/mem.h"

struct err *draft_open(struct draft *draft)
{
	draft->out = open_memstream(&draft->text, &draft->length);
	return draft->out ? NULL : err_no_memory();
}

struct err *draft_keep(struct draft *draft, struct arena *arena, const char **text_out)
{
	if (fflush(draft->out) != 0 || ferror(draft->out))
		return err_no_memory();
	size_t length = draft->length;
	while (length && draft->text[length - 1] == '\n')
		length--;
	*text_out = arena_copy(arena, draft->text, length);
	return *text_out ? NULL : err_no_memory();
}

void draft_deinit(struct draft *draft)
{
	file_release(&draft->out);
	mem_free(draft->text);
}
