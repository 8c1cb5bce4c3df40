/* What the events of an OTF2 archive refer to. Each definition follows those that it names. */
#include "base/clock.h"
#include "export/otf2.h"
#include "format/keys.h"
#include "format/mpi_keys.h"

/* A definition must fit in a chunk. */
enum { MAX_STRING_BYTES = 100000, DEFAULT_HZ = 1000 };

struct definer {
	struct otf2 *otf2;
	OTF2_GlobalDefWriter *writer;
	uint32_t strings; /* written so far */
	struct pool hosts, groups;
};

static void definer_deinit(struct definer *definer)
{
	pool_deinit(&definer->hosts);
	pool_deinit(&definer->groups);
}

#define DEFINE(definer, what, ...)                                                                 \
	otf2_check((definer)->otf2,                                                                \
		   OTF2_GlobalDefWriter_Write##what((definer)->writer, __VA_ARGS__))

static uint32_t string_of(struct definer *definer, uint32_t text)
{
	struct otf2 *otf2 = definer->otf2;
	uint32_t reference = otf2_string(otf2, text);
	for (; definer->strings < pool_count(&otf2->strings); definer->strings++) {
		const uint32_t *id = pool_get(&otf2->strings, definer->strings + 1);
		const char *string = export_text(otf2->export, *id);
		if (strlen(string) > MAX_STRING_BYTES)
			string = export_text(otf2->export, export_name(otf2->export, "%.*s",
								       MAX_STRING_BYTES, string));
		DEFINE(definer, String, definer->strings, string);
	}
	return reference;
}

static uint32_t word_of(struct definer *definer, const char *word)
{
	return string_of(definer, export_name(definer->otf2->export, "%s", word));
}

/* Node 0 is the root. */
static uint32_t node_of(struct definer *definer, uint32_t host)
{
	uint32_t count = pool_count(&definer->hosts);
	uint32_t node = otf2_reference(definer->otf2, &definer->hosts, &host, sizeof(host)) + 1;
	if (node > count)
		DEFINE(definer, SystemTreeNode, node,
		       host ? string_of(definer, host) : word_of(definer, "host"),
		       word_of(definer, "node"), 0);
	return node;
}

/* A process is a group, and so is its use of each device. */
static uint32_t group_of(struct definer *definer, uint32_t position, uint32_t device,
			 uint32_t creator)
{
	struct export *export = definer->otf2->export;
	const struct row_process *process = &export->rows.processes.items[position];
	uint32_t key[] = { position, device }, count = pool_count(&definer->groups);
	uint32_t group = otf2_reference(definer->otf2, &definer->groups, key, sizeof(key));
	if (group < count)
		return group;
	uint32_t name = device ? export_name(export, "%s, GPU %u",
					     model_text(export->model, process->name), device - 1)
			       : process->name;
	DEFINE(definer, LocationGroup, group, string_of(definer, name),
	       device ? OTF2_LOCATION_GROUP_TYPE_ACCELERATOR : OTF2_LOCATION_GROUP_TYPE_PROCESS,
	       node_of(definer, process->info->host), creator);
	return group;
}

static uint32_t process_group(struct definer *definer, const struct row *row)
{
	return group_of(definer, row->process, 0, OTF2_UNDEFINED_LOCATION_GROUP);
}

static void define_locations(struct definer *definer, const uint64_t *rank_locations)
{
	const struct otf2 *otf2 = definer->otf2;
	const struct row *rows = otf2->export->rows.list.items;
	DEFINE(definer, SystemTreeNode, 0, string_of(definer, otf2->export->title),
	       word_of(definer, "machine"), OTF2_UNDEFINED_SYSTEM_TREE_NODE);
	/* Readers take a group's number for its rank. */
	for (int64_t rank = 0; rank < otf2->rank_count; rank++)
		process_group(definer, &rows[otf2->locations.items[rank_locations[rank]].row]);
	VEC_FOR(location, &otf2->locations) {
		const struct row *row = &rows[location->row];
		uint32_t group = process_group(definer, row);
		bool is_on_device = row->kind != ROW_COUNTER && row->track.device;
		if (is_on_device)
			group = group_of(definer, row->process, row->track.device, group);
		DEFINE(definer, Location, location - otf2->locations.items,
		       string_of(definer, location->name),
		       row->kind == ROW_COUNTER ? OTF2_LOCATION_TYPE_METRIC
		       : is_on_device		? OTF2_LOCATION_TYPE_ACCELERATOR_STREAM
						: OTF2_LOCATION_TYPE_CPU_THREAD,
		       location->events, group);
	}
}

static uint32_t sampled_region(struct otf2 *otf2, const struct place *site)
{
	const struct function_row *function = model_function(otf2->export->model, site->function);
	struct region region = { function->name, function->file, function->line,
				 OTF2_REGION_ROLE_FUNCTION, OTF2_PARADIGM_SAMPLING };
	return otf2_reference(otf2, &otf2->regions, &region, sizeof(region));
}

static void define_code(struct definer *definer)
{
	struct otf2 *otf2 = definer->otf2;
	const struct calltree *tree = &otf2->tree;
	for (uint32_t id = 1; id <= pool_count(&tree->sites); id++) {
		const struct place *site = calltree_site(tree, id);
		sampled_region(otf2, site);
		DEFINE(definer, SourceCodeLocation, id - 1, string_of(definer, site->file),
		       site->line);
	}
	for (uint32_t id = 1; id <= pool_count(&otf2->regions); id++) {
		const struct region *region = pool_get(&otf2->regions, id);
		uint32_t name = string_of(definer, region->name);
		DEFINE(definer, Region, id - 1, name, name, string_of(definer, 0), region->role,
		       region->paradigm, OTF2_REGION_FLAG_NONE,
		       region->file ? string_of(definer, region->file) : OTF2_UNDEFINED_STRING,
		       region->line, 0);
	}
	for (uint32_t id = 1; id <= pool_count(&tree->nodes); id++) {
		const struct calltree_node *node = calltree_node(tree, id);
		DEFINE(definer, CallingContext, id - 1,
		       sampled_region(otf2, calltree_place(tree, id)), node->site - 1,
		       node->parent ? node->parent - 1 : OTF2_UNDEFINED_CALLING_CONTEXT);
	}
	int64_t hz = model_fact_number(otf2->export->model, FACT_SAMPLER);
	if (pool_count(&tree->nodes))
		DEFINE(definer, InterruptGenerator, 0, word_of(definer, "CPU time"),
		       OTF2_INTERRUPT_GENERATOR_MODE_TIME, OTF2_BASE_DECIMAL, -9,
		       NS_PER_S / (hz > 0 ? hz : DEFAULT_HZ));
	for (uint32_t id = 1; id <= pool_count(&otf2->attributes); id++) {
		const struct attribute *attribute = pool_get(&otf2->attributes, id);
		uint32_t name = string_of(definer, attribute->key);
		DEFINE(definer, Attribute, id - 1, name, string_of(definer, 0),
		       attribute->is_text ? OTF2_TYPE_STRING : OTF2_TYPE_INT64);
	}
}

static void define_counters(struct definer *definer)
{
	const struct otf2 *otf2 = definer->otf2;
	for (uint32_t id = 0; id < otf2->counters.count; id++) {
		uint32_t location = otf2->counters.items[id];
		const struct row *row =
			&otf2->export->rows.list.items[otf2->locations.items[location].row];
		uint32_t name = string_of(definer, row->name),
			 unit = string_of(definer, row->track.unit);
		DEFINE(definer, MetricMember, id, name, string_of(definer, 0),
		       OTF2_METRIC_TYPE_OTHER, OTF2_METRIC_ABSOLUTE_NEXT, OTF2_TYPE_INT64,
		       OTF2_BASE_DECIMAL, 0, unit);
		DEFINE(definer, MetricClass, 2 * id, 1, &id, OTF2_METRIC_ASYNCHRONOUS,
		       OTF2_RECORDER_KIND_ABSTRACT);
		DEFINE(definer, MetricInstance, 2 * id + 1, 2 * id, location,
		       OTF2_SCOPE_LOCATION_GROUP, process_group(definer, row));
	}
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	return a->communicator != b->communicator ? COMPARE(a->communicator, b->communicator)
						  : COMPARE(a->rank, b->rank);
}

/* Events name ranks of the world. Any other communicator has the ranks that were seen to use it. */
static struct err *define_communicators(struct definer *definer, const uint64_t *rank_locations)
{
	struct otf2 *otf2 = definer->otf2;
	AUTO(vec_deinit) VEC(struct member) members = { 0 };
	AUTO(vec_deinit) VEC(uint64_t) ranks = { 0 };
	DEFINE(definer, Paradigm, OTF2_PARADIGM_MPI, word_of(definer, "MPI"),
	       OTF2_PARADIGM_CLASS_PROCESS);
	DEFINE(definer, Group, 0, string_of(definer, 0), OTF2_GROUP_TYPE_COMM_LOCATIONS,
	       OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, otf2->rank_count, rank_locations);
	for (uint32_t id = 1; id <= pool_count(&otf2->members); id++)
		TRY(vec_push(&members, *(const struct member *)pool_get(&otf2->members, id)));
	vec_sort(&members, compare_members);
	for (size_t id = 0, next = 0; id < pool_count(&otf2->communicators); id++) {
		int64_t number = *(const int64_t *)pool_get(&otf2->communicators, id + 1);
		bool is_world = number == MPI_COMMUNICATOR_WORLD;
		for (ranks.count = 0;
		     next < members.count && members.items[next].communicator == id; next++)
			if (!is_world)
				TRY(vec_push(&ranks, members.items[next].rank));
		for (int64_t rank = 0; is_world && rank < otf2->rank_count; rank++)
			TRY(vec_push(&ranks, rank));
		uint32_t name =
			is_world ? word_of(definer, "MPI_COMM_WORLD")
				 : string_of(definer, export_name(otf2->export, "communicator %s",
								  export_decimal(number, 0).text));
		DEFINE(definer, Group, id + 1, name, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI,
		       is_world ? OTF2_GROUP_FLAG_NONE : OTF2_GROUP_FLAG_GLOBAL_MEMBERS,
		       ranks.count, ranks.items);
		DEFINE(definer, Comm, id, name, id + 1, OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
	}
	return NULL;
}

/* Readers expect a file of local definitions for each location, though it is empty. */
static struct err *write_local_definitions(struct otf2 *otf2)
{
	otf2_check(otf2, OTF2_Archive_OpenDefFiles(otf2->archive));
	for (size_t i = 0; i < otf2->locations.count && !otf2->err; i++)
		otf2_check(otf2,
			   OTF2_Archive_CloseDefWriter(
				   otf2->archive, OTF2_Archive_GetDefWriter(otf2->archive, i)));
	otf2_check(otf2, OTF2_Archive_CloseDefFiles(otf2->archive));
	return TAKE(otf2->err);
}

struct err *otf2_write_definitions(struct otf2 *otf2, const uint64_t *rank_locations)
{
	TRY(write_local_definitions(otf2));
	AUTO(definer_deinit)
	struct definer definer = { .otf2 = otf2,
				   .writer = OTF2_Archive_GetGlobalDefWriter(otf2->archive) };
	if (!definer.writer)
		return err_no_memory();
	const struct model *model = otf2->export->model;
	int64_t date_ns = model_fact_number(model, FACT_DATE_NS);
	DEFINE(&definer, ClockProperties, NS_PER_S, 0, MAX(otf2->end_ns, model->wall_ns) + 1,
	       date_ns ? (uint64_t)date_ns : OTF2_UNDEFINED_TIMESTAMP);
	define_locations(&definer, rank_locations);
	define_code(&definer);
	define_counters(&definer);
	if (otf2->rank_count)
		TRY(define_communicators(&definer, rank_locations));
	return TAKE(otf2->err);
}
