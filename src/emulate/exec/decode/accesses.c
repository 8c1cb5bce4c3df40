/* Decodes loads, stores, atomics, fences, asynchronous copies and mbarriers. */
#include <string.h>

#include "emulate/exec/decode/builder.h"

static void take_hints(struct decoder *decoder)
{
	while (take_any(decoder, "weak nc ca cg cs lu cv wb wt") >= 0)
		continue;
	for (unsigned i = 0; i < decoder->word_count; i++) {
		const char *word = decoder->words[i];
		if (word && (strncmp(word, "L1::", 4) == 0 || strncmp(word, "L2::", 4) == 0))
			decoder->words[i] = NULL;
	}
}

static enum ptx_space take_space(struct decoder *decoder)
{
	static const enum ptx_space spaces[] = { PTX_GENERIC, PTX_SHARED, PTX_SHARED, PTX_SHARED,
						 PTX_GLOBAL,  PTX_CONST,  PTX_LOCAL,  PTX_PARAM,
						 PTX_PARAM,   PTX_PARAM };
	return spaces[1 + take_any(decoder,
				   "shared shared::cta shared::cluster global const local param "
				   "param::entry param::func")];
}

static enum access_scope take_scope(struct decoder *decoder, enum access_scope usual)
{
	int scope = take_any(decoder, "cta cluster gpu gl sys");
	return scope < 0 ? usual : scope < 2 ? SCOPE_BLOCK : SCOPE_DEVICE;
}

static int64_t address_row(struct decoder *decoder, const struct ptx_operand *base,
			   struct site *site)
{
	struct builder *builder = decoder->builder;
	struct ptx_operand plain = *base;
	plain.value = 0;
	site->offset = base->value;
	site->is_wide = site->space != PTX_SHARED;
	site->origin.is_unknown = !builder->origins;
	if (base->kind == PTX_REGISTER) {
		site->is_wide = builder->registers.items[base->index].kind == ROW_WIDE;
		site->origin = builder->origins ? builder->origins[base->index] : site->origin;
	}
	if (base->kind != PTX_VARIABLE) {
		if (site->space == PTX_PARAM)
			site->space = builder->routine->function->is_kernel ? PTX_CONST : PTX_LOCAL;
		return source(decoder, &plain, site->is_wide ? PTX_U64 : PTX_U32);
	}
	const struct slot *slot = slots_find(&builder->routine->variables, base->variable);
	site->origin.variable = base->variable;
	site->space = slot				   ? PTX_LOCAL
		      : base->variable->space == PTX_PARAM ? PTX_CONST
							   : base->variable->space;
	site->is_wide = site->space != PTX_SHARED;
	site->offset += slot ? slot->offset : 0;
	return slot ? builder->local_start
		    : source(decoder, &plain, site->is_wide ? PTX_U64 : PTX_U32);
}

struct site *site_new(struct decoder *decoder, const struct ptx_operand *address,
		      enum access_kind kind, int64_t *row_out)
{
	struct builder *builder = decoder->builder;
	struct site *site = builder_alloc(builder, 1, sizeof(*site));
	if (!decoder_need(decoder, site && address->kind == PTX_ADDRESS && address->count == 1) ||
	    err_keep_first(&builder->err, vec_push(&builder->program->sites, site)))
		return NULL;
	site->index = builder->program->sites.count - 1;
	site->instruction = decoder->index;
	site->kind = kind;
	site->space = take_space(decoder);
	site->is_volatile = take(decoder, "volatile") || take(decoder, "mmio");
	site->order = 1 + take_any(decoder, "relaxed acquire release acq_rel");
	if (!site->order && (site->is_volatile || kind == ACCESS_ATOMIC))
		site->order = ORDER_RELAXED;
	site->scope = site->order ? take_scope(decoder, SCOPE_DEVICE) : SCOPE_NONE;
	site->bytes = site->element_bytes = ptx_type_bits(decoder->types[0]) / 8;
	site->is_signed = ptx_is_signed(decoder->types[0]);
	take_hints(decoder);
	*row_out = address_row(decoder, address->items, site);
	int64_t base = site->space <= PTX_GLOBAL ? bases_row(builder, address->items) : 0;
	if (base)
		emit(decoder, op_check_base, 0, OPERANDS(*row_out, base))->site = site;
	return site;
}

static unsigned take_vector(struct decoder *decoder)
{
	return 1u << (1 + take_any(decoder, "v2 v4"));
}

static bool load_parameter(struct decoder *decoder, unsigned count)
{
	struct builder *builder = decoder->builder;
	const struct ptx_operand *address = &decoder->operands[1], *base = address->items;
	if (address->kind != PTX_ADDRESS || address->count != 1 || base->kind != PTX_VARIABLE)
		return false;
	const struct slot *slot = slots_find(&builder->program->parameters, base->variable);
	if (!slot)
		return false;
	take_space(decoder);
	enum ptx_type type = decoder->types[0];
	unsigned bytes = ptx_type_bits(type) / 8;
	uint64_t offset = slot->offset + base->value;
	const struct ptx_operand *items = items_of(decoder, decoder->operands, count);
	struct site *site = builder_alloc(builder, 1, sizeof(*site));
	if (!decoder_need(decoder, site && offset % bytes == 0 &&
					   offset < builder->program->parameter_bytes))
		return true;
	*site = (struct site){ .element_bytes = bytes, .is_signed = ptx_is_signed(type) };
	for (unsigned i = 0; i < count; i++) {
		struct op *op = emit(decoder, op_load_parameter, 1,
				     OPERANDS(result(decoder, &items[i], type)));
		op->site = site;
		op->variant = offset + i * bytes;
	}
	return true;
}

static void decode_transfer(struct decoder *decoder, bool stores)
{
	enum ptx_type type = decoder->types[0];
	unsigned count = take_vector(decoder);
	if (!decoder_need_shape(decoder, 1, 2, 3) ||
	    !decoder_need(decoder, ptx_type_bits(type) >= 8) ||
	    (!stores && load_parameter(decoder, count)))
		return;
	int64_t rows[5];
	const struct ptx_operand *items = items_of(decoder, &decoder->operands[stores], count);
	struct site *site =
		site_new(decoder, &decoder->operands[!stores], stores ? ACCESS_STORE : ACCESS_LOAD,
			 &rows[stores ? 0 : count]);
	if (!site)
		return;
	site->bytes *= count;
	site->address_at = stores ? 0 : count;
	for (unsigned i = 0; i < count; i++)
		rows[stores + i] = stores ? source(decoder, &items[i], type)
					  : result(decoder, &items[i], type);
	emit(decoder, stores ? ops_storer(site) : ops_loader(site), site->address_at, rows,
	     count + 1)
		->site = site;
}

void decode_load(struct decoder *decoder)
{
	decode_transfer(decoder, false);
}

void decode_store(struct decoder *decoder)
{
	decode_transfer(decoder, true);
}

static void emit_atomic(struct decoder *decoder, struct site *site, enum atomic atomic,
			const int64_t *rows, unsigned count)
{
	site->address_at = 1;
	struct op *op = emit(decoder, op_atomic, 1, rows, count);
	op->site = site;
	op->variant = atomic | decoder->types[0] << 8;
}

static bool is_same_address(const struct ptx_operand *a, const struct ptx_operand *b)
{
	return a->kind == b->kind && a->value == b->value &&
	       (a->kind == PTX_REGISTER ? a->index == b->index
					: a->kind == PTX_VARIABLE && a->variable == b->variable);
}

/* CUDA's guide starts a loop of atomicCAS() with a plain load, whose value is only a guess. */
static void relax_guess(struct decoder *decoder, const struct site *swap,
			const struct ptx_operand *address)
{
	const struct program *program = decoder->builder->program;
	for (size_t i = swap->index; i--;) {
		struct site *site = program->sites.items[i];
		const struct instruction *load = &program->instructions.items[site->instruction];
		if (load->routine != decoder->builder->routine)
			return;
		if (strncmp(load->source->opcode, "ld.", 3) != 0 || site->bytes != swap->bytes ||
		    !is_same_address(load->source->operands[1].items, address->items))
			continue;
		if (!site->order) {
			site->order = ORDER_RELAXED;
			site->scope = swap->scope;
		}
		return;
	}
}

void decode_atomic(struct decoder *decoder)
{
	enum ptx_type type = decoder->types[0];
	int atomic = take_any(decoder, "add and or xor exch cas inc dec min max");
	unsigned gives = strcmp(decoder->name, "atom") == 0,
		 count = gives + 2 + (atomic == ATOMIC_COMPARE);
	take(decoder, "noftz");
	decoder_need(decoder, atomic >= 0 && ptx_type_bits(type) >= 16 &&
				      (atomic == ATOMIC_ADD || ptx_is_integer(type)));
	int64_t rows[4];
	struct site *site =
		decoder_need_shape(decoder, 1, count, count + 1)
			? site_new(decoder, &decoder->operands[gives], ACCESS_ATOMIC, &rows[1])
			: NULL;
	if (!site)
		return;
	rows[0] = gives ? result(decoder, decoder->operands, type) : scratch(decoder, type);
	rows[2] = source(decoder, &decoder->operands[gives + 1], type);
	rows[3] = atomic == ATOMIC_COMPARE ? source(decoder, &decoder->operands[gives + 2], type)
					   : rows[2];
	if (atomic == ATOMIC_COMPARE)
		relax_guess(decoder, site, &decoder->operands[gives]);
	emit_atomic(decoder, site, atomic, rows, 4);
}

void decode_fence(struct decoder *decoder)
{
	/* Proxies are all one here. */
	if (take(decoder, "proxy") || take(decoder, "mbarrier_init")) {
		decoder->word_count = 0;
		return;
	}
	take_any(decoder, "sc acq_rel acquire release");
	decoder->builder->program->signals_in_shared = true;
	emit(decoder, op_fence, 0, NULL, 0)->variant = take_scope(decoder, SCOPE_DEVICE);
}

static struct site *mbarrier_site(struct decoder *decoder, unsigned operand, enum access_kind kind,
				  enum access_order order, int64_t *row_out)
{
	struct site *site = site_new(decoder, &decoder->operands[operand], kind, row_out);
	if (site) {
		take_scope(decoder, SCOPE_BLOCK);
		site->order = order;
		site->scope = SCOPE_BLOCK;
		site->bytes = site->element_bytes = sizeof(uint64_t);
	}
	return site;
}

static void emit_arrival(struct decoder *decoder, unsigned operand, enum atomic atomic,
			 int64_t state, int64_t count)
{
	int64_t address;
	struct site *site = mbarrier_site(decoder, operand, ACCESS_ATOMIC, ORDER_RELEASE, &address);
	if (site)
		emit_atomic(decoder, site, atomic, OPERANDS(state, address, count));
}

/* A copy is done at once, so there is never anything to wait for. */
void decode_copy(struct decoder *decoder)
{
	if (!decoder_need(decoder, take(decoder, "async")) ||
	    take_any(decoder, "commit_group wait_group wait_all") >= 0)
		return;
	if (take(decoder, "mbarrier")) {
		int64_t count = constant(decoder, take(decoder, "noinc"), PTX_U64);
		if (decoder_need(decoder, take(decoder, "arrive")) &&
		    decoder_need_shape(decoder, 1, 1, 1))
			emit_arrival(decoder, 0, ATOMIC_ARRIVE, scratch(decoder, PTX_U64), count);
		return;
	}
	unsigned has_policy = take(decoder, "L2::cache_hint");
	if (!decoder_need_shape(decoder, 0, 3 + has_policy, 4 + has_policy))
		return;
	const struct ptx_operand *used = &decoder->operands[3];
	int64_t bytes = decoder->operands[2].value, rows[6], target;
	struct site *store = site_new(decoder, &decoder->operands[0], ACCESS_STORE, &target);
	struct site *load = site_new(decoder, &decoder->operands[1], ACCESS_LOAD, &rows[4]);
	if (!decoder_need(decoder, store && load && load->is_wide &&
					   (bytes == 4 || bytes == 8 || bytes == 16)))
		return;
	rows[5] = constant(decoder, bytes, PTX_U32);
	if (decoder->instruction->operand_count > 3 + has_policy) {
		bool is_test = used->kind == PTX_REGISTER &&
			       decoder->builder->registers.items[used->index].kind == ROW_PREDICATE;
		rows[5] = is_test ? VALUE(decoder, FORM_select_32, decoder->builder->zero, rows[5],
					  source(decoder, used, PTX_PRED))
				  : source(decoder, used, PTX_U32);
	}
	for (unsigned i = 0; i < 4; i++)
		rows[i] = scratch(decoder, PTX_B32);
	load->bytes = store->bytes = bytes;
	load->element_bytes = store->element_bytes = sizeof(uint32_t);
	emit(decoder, op_load_some, 4, rows, 6)->site = load;
	emit(decoder, ops_storer(store), 0,
	     (int64_t[]){ target, rows[0], rows[1], rows[2], rows[3] }, 1 + bytes / 4)
		->site = store;
}

static void decode_mbarrier_test(struct decoder *decoder)
{
	bool by_parity = take(decoder, "parity");
	int64_t address, word = scratch(decoder, PTX_U64);
	struct site *site =
		decoder_need_shape(decoder, 1, 3, 4)
			? mbarrier_site(decoder, 1, ACCESS_LOAD, ORDER_ACQUIRE, &address)
			: NULL;
	if (!site)
		return;
	site->address_at = 1;
	emit(decoder, ops_loader(site), 1, OPERANDS(word, address))->site = site;
	int64_t then = source(decoder, &decoder->operands[2], by_parity ? PTX_U32 : PTX_U64);
	if (by_parity)
		then = VALUE(decoder, FORM_shl_b64, VALUE(decoder, FORM_from_u32, then),
			     constant(decoder, MBARRIER_PHASE_SHIFT, PTX_U32));
	EMIT(decoder, FORM_less_s64, result(decoder, decoder->operands, PTX_PRED),
	     VALUE(decoder, FORM_xor_b64, word, then), decoder->builder->zero);
}

void decode_mbarrier(struct decoder *decoder)
{
	enum { INIT, INVALIDATE, ARRIVE, DROP, PENDING, TEST, TRY };
	const struct ptx_operand *operands = decoder->operands;
	int action =
		take_any(decoder, "init inval arrive arrive_drop pending_count test_wait try_wait");
	int64_t address;
	if (action == INIT && decoder_need_shape(decoder, 1, 2, 2)) {
		int64_t word =
			VALUE(decoder, FORM_mul_wide_u32, source(decoder, &operands[1], PTX_U32),
			      constant(decoder, 1 + (1 << MBARRIER_EXPECTED_SHIFT), PTX_U32));
		struct site *site = mbarrier_site(decoder, 0, ACCESS_STORE, ORDER_WEAK, &address);
		if (site)
			emit(decoder, ops_storer(site), 0, OPERANDS(address, word))->site = site;
	} else if ((action == ARRIVE || action == DROP) && decoder_need_shape(decoder, 1, 2, 3)) {
		take(decoder, "noComplete");
		int64_t count = decoder->instruction->operand_count == 3
					? VALUE(decoder, FORM_from_u32,
						source(decoder, &operands[2], PTX_U32))
					: constant(decoder, 1, PTX_U64);
		emit_arrival(decoder, 1, action == DROP ? ATOMIC_ARRIVE_AND_DROP : ATOMIC_ARRIVE,
			     result(decoder, operands, PTX_U64), count);
	} else if (action == PENDING && decoder_need_shape(decoder, 1, 2, 2)) {
		EMIT(decoder, FORM_and_b32, result(decoder, operands, PTX_U32),
		     source(decoder, &operands[1], PTX_U32),
		     constant(decoder, MBARRIER_COUNT_MASK, PTX_U32));
	} else if (action >= TEST) {
		decode_mbarrier_test(decoder);
	} else if (decoder_need(decoder, action == INVALIDATE)) {
		take_space(decoder);
	}
}
