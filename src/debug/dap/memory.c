/* Memory and instructions. A reference is an address, and in a job "ADDRESS@RANK". */
#include <inttypes.h>
#include <nettle/base64.h>
#include <stdlib.h>

#include "debug/dap/adapter.h"
#include "present/json.h"

enum { MAX_READ_BYTES = 4 << 20, PAGE_BYTES = 4096, MAX_INSTRUCTIONS = 10000 };

static json_t *hex(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

json_t *dap_address(const struct adapter *adapter, unsigned rank, uint64_t address)
{
	return adapter->session.is_job ? json_sprintf("0x%" PRIx64 "@%u", address, rank)
				       : hex(address);
}

static struct err *locate(struct adapter *adapter, const json_t *arguments,
			  struct target **target_out, uint64_t *address_out)
{
	const char *reference = dap_string(arguments, "memoryReference") ?: "";
	char *end = NULL;
	*address_out = strtoull(reference, &end, 0) + dap_number(arguments, "offset", 0);
	uint64_t rank = *end == '@' ? strtoull(end + 1, &end, 10) : adapter->own_rank;
	if (end == reference || *end || rank >= adapter->session.processes.count)
		return err_new(ERR_USAGE, "\"%s\" is not an address", reference);
	const struct debuggee *process = &adapter->session.processes.items[rank];
	*target_out = process->target;
	return process->state == DEBUGGEE_STOPPED
		       ? NULL
		       : err_new(ERR_USAGE, "the process is not stopped");
}

static bool can_read(struct target *target, uint64_t address, size_t size_bytes, void *bytes_out)
{
	char text[24];
	snprintf(text, sizeof(text), "0x%" PRIx64, address);
	AUTO(err_release)
	struct err *err = TARGET(target, read_memory, text, size_bytes, bytes_out);
	return !err;
}

static size_t rest_of_page(uint64_t address, size_t most_bytes)
{
	return MIN(PAGE_BYTES - address % PAGE_BYTES, most_bytes);
}

DAP_REQUEST(dap_read_memory)
{
	struct target *target = adapter->session.processes.items[0].target;
	uint64_t address = 0, count = dap_number(arguments, "count", -1);
	TRY(locate(adapter, arguments, &target, &address));
	if (count > MAX_READ_BYTES)
		return err_new(ERR_UNSUPPORTED, "\"count\" must be from 0 to %d", MAX_READ_BYTES);
	uint8_t *bytes = arena_alloc(&adapter->scratch, count + 1, 1);
	char *text = arena_alloc(&adapter->scratch, BASE64_ENCODE_RAW_LENGTH(count) + 1, 1);
	if (!bytes || !text)
		return err_no_memory();
	size_t done = count && can_read(target, address, count, bytes) ? count : 0;
	while (done < count && can_read(target, address + done,
					rest_of_page(address + done, count - done), bytes + done))
		done += rest_of_page(address + done, count - done);
	base64_encode_raw(text, done, bytes);
	return dap_answer(json_pack("{so ss sI}", "address", hex(address), "data", text,
				    "unreadableBytes",
				    (json_int_t)rest_of_page(address + done, count - done)),
			  body_out);
}

static json_t *instruction_json(struct adapter *adapter,
				const struct debug_instruction *instruction)
{
	json_t *source = instruction->line ? dap_source_json(adapter, instruction->path) : NULL;
	return json_pack("{so so so* so* so*}", "address", hex(instruction->address), "instruction",
			 dap_text(instruction->text), "symbol",
			 dap_optional_text(instruction->function), "location", source, "line",
			 source ? json_integer(instruction->line - 1 + adapter->first_line) : NULL);
}

/* The protocol wants exactly as many as were asked for; beyond the function they are fillers. */
DAP_REQUEST(dap_disassemble)
{
	struct target *target = adapter->session.processes.items[0].target;
	uint64_t address = 0, count = dap_number(arguments, "instructionCount", -1);
	TRY(locate(adapter, arguments, &target, &address));
	if (count > MAX_INSTRUCTIONS)
		return err_new(ERR_UNSUPPORTED, "\"instructionCount\" must be from 0 to %d",
			       MAX_INSTRUCTIONS);
	struct debug_instructions code = { 0 };
	TRY(TARGET(target, disassemble, address, &adapter->scratch, &code));
	if (!code.count)
		return err_new(ERR_NOT_FOUND, "there is no code at 0x%" PRIx64, address);
	int64_t at = 0, last = (int64_t)code.count - 1;
	while (at < last && code.items[at + 1].address <= address)
		at++;
	at += dap_number(arguments, "instructionOffset", 0);

	json_t *rows = json_array();
	for (uint64_t i = 0; i < count; i++, at++) {
		int64_t nearest = at < 0 ? 0 : MIN(at, last);
		json_push(&rows,
			  at == nearest
				  ? instruction_json(adapter, &code.items[at])
				  : json_pack("{so ss ss}", "address",
					      hex(code.items[nearest].address + at - nearest),
					      "instruction", "", "presentationHint", "invalid"));
	}
	return dap_answer(json_pack("{so}", "instructions", rows), body_out);
}
