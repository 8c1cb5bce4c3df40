/* Source files, by the debugger's paths and by the editor's. */
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "debug/dap/adapter.h"

enum { MAX_SOURCE_BYTES = 16 << 20 };

/* By the map whose side is the most whole folders of `path`. NULL if none is. */
static const char *translate(struct adapter *adapter, const char *path, bool is_outwards)
{
	const char *best = NULL;
	size_t best_length = 0;
	for (char *const *map = adapter->source_maps; map && *map; map++) {
		const char *sides[] = { *map, strchr(*map, '=') + 1 };
		size_t lengths[] = { sides[1] - 1 - sides[0], strlen(sides[1]) };
		for (int i = 0; i < 2; i++)
			while (lengths[i] && sides[i][lengths[i] - 1] == '/')
				lengths[i]--;
		size_t length = lengths[!is_outwards];
		if (strncmp(path, sides[!is_outwards], length) != 0 ||
		    (path[length] && path[length] != '/') || (best && length <= best_length))
			continue;
		best = arena_printf(&adapter->scratch, "%.*s%s", (int)lengths[is_outwards],
				    sides[is_outwards], path + length);
		best_length = length;
	}
	return best;
}

const char *dap_path_there(struct adapter *adapter, const char *path)
{
	return translate(adapter, path, false) ?: path;
}

/* Only files that frames have named can be asked for. */
static json_t *reference_of(struct adapter *adapter, const char *path)
{
	VEC_FOR(sent, &adapter->sent_paths)
		if (strcmp(*sent, path) == 0)
			return json_integer(sent - adapter->sent_paths.items + 1);
	const char *kept = arena_strdup(&adapter->arena, path);
	AUTO(err_release) struct err *err = kept ? vec_push(&adapter->sent_paths, kept) : NULL;
	return kept && !err ? json_integer((json_int_t)adapter->sent_paths.count) : NULL;
}

json_t *dap_source_json(struct adapter *adapter, const char *path)
{
	const char *mapped = path ? translate(adapter, path, true) : NULL;
	if (!path || (!mapped && access(path, R_OK) != 0))
		return NULL;
	bool is_sent = !mapped && adapter->options->sends_sources;
	return json_pack("{so so so*}", "name", dap_text(io_base_name(path)), "path",
			 dap_text(mapped ?: path), "sourceReference",
			 is_sent ? reference_of(adapter, path) : NULL);
}

DAP_REQUEST(dap_source)
{
	uint64_t reference = dap_number(json_object_get(arguments, "source"), "sourceReference",
					dap_number(arguments, "sourceReference", 0));
	if (reference - 1 >= adapter->sent_paths.count)
		return err_new(ERR_NOT_FOUND,
			       "the source is not at that path; \"sourceMap\" says where it is");
	AUTO(vec_deinit) struct bytes text = { 0 };
	TRY(io_load(adapter->sent_paths.items[reference - 1], MAX_SOURCE_BYTES, &text));
	return dap_answer(json_pack("{so}", "content", dap_text((const char *)text.items)),
			  body_out);
}
