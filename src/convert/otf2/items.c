#include "convert/otf2/items.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <otf2/otf2.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"

/* The child's. */
struct source {
	FILE *out;
	const char *path;
	OTF2_Reader *reader;
	VEC(uint64_t) locations;
	uint64_t passed;
	char message[256]; /* the library's first since the last success */
};

static OTF2_CallbackCode pass_with(struct source *source, struct item item, const void *extra,
				   size_t extra_bytes)
{
	item.extra_bytes = MIN(extra_bytes, ITEM_MAX_EXTRA_BYTES);
	source->passed++;
	if (!fwrite_unlocked(&item, sizeof(item), 1, source->out) ||
	    (extra_bytes && !fwrite_unlocked(extra, item.extra_bytes, 1, source->out)))
		_exit(1);
	return OTF2_CALLBACK_SUCCESS;
}

#define PASS(item_kind, item_id, ...)                                                              \
	pass_with(source, (struct item){ item_kind, .id = (item_id), .values = { __VA_ARGS__ } },  \
		  NULL, 0)
#define PASS_REQUESTED(item_kind, ...)                                                             \
	pass_with(source, (struct item){ item_kind, true, .id = time, .values = { __VA_ARGS__ } }, \
		  NULL, 0)

/* The library fixes the callbacks' parameters. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static OTF2_CallbackCode on_clock(void *source, uint64_t ticks_per_s, uint64_t first,
				  uint64_t length, uint64_t date_ns)
{
	return PASS(ITEM_CLOCK, ticks_per_s, first, date_ns);
}

static OTF2_CallbackCode on_text(void *source, OTF2_StringRef self, const char *text)
{
	return pass_with(source, (struct item){ ITEM_TEXT, .id = self }, text, strlen(text));
}

static OTF2_CallbackCode on_node(void *source, OTF2_SystemTreeNodeRef self, OTF2_StringRef name,
				 OTF2_StringRef kind, OTF2_SystemTreeNodeRef parent)
{
	return PASS(ITEM_NODE, self, name);
}

static OTF2_CallbackCode on_process(void *source, OTF2_LocationGroupRef self, OTF2_StringRef name,
				    OTF2_LocationGroupType type, OTF2_SystemTreeNodeRef node,
				    OTF2_LocationGroupRef creator)
{
	return PASS(ITEM_PROCESS, self, name, node);
}

static OTF2_CallbackCode on_location(void *context, OTF2_LocationRef self, OTF2_StringRef name,
				     OTF2_LocationType type, uint64_t events,
				     OTF2_LocationGroupRef process)
{
	struct source *source = context;
	if (source->locations.count > ITEMS_MAX_LOCATIONS || vec_push(&source->locations, self))
		return OTF2_CALLBACK_INTERRUPT;
	return PASS(ITEM_LOCATION, self, name, process, type);
}

static OTF2_CallbackCode on_region(void *source, OTF2_RegionRef self, OTF2_StringRef name,
				   OTF2_StringRef symbol, OTF2_StringRef description,
				   OTF2_RegionRole role, OTF2_Paradigm paradigm,
				   OTF2_RegionFlag flags, OTF2_StringRef file, uint32_t line,
				   uint32_t last_line)
{
	return PASS(ITEM_REGION, self, name, file, line);
}

static OTF2_CallbackCode on_group(void *source, OTF2_GroupRef self, OTF2_StringRef name,
				  OTF2_GroupType type, OTF2_Paradigm paradigm, OTF2_GroupFlag flags,
				  uint32_t count, const uint64_t *members)
{
	return pass_with(
		source,
		(struct item){ ITEM_GROUP, .id = self, .values = { type, paradigm, flags } },
		members, count * sizeof(*members));
}

static OTF2_CallbackCode on_comm(void *source, OTF2_CommRef self, OTF2_StringRef name,
				 OTF2_GroupRef group, OTF2_CommRef parent, OTF2_CommFlag flags)
{
	return PASS(ITEM_COMM, self, group, parent);
}

static OTF2_CallbackCode on_inter_comm(void *source, OTF2_CommRef self, OTF2_StringRef name,
				       OTF2_GroupRef group, OTF2_GroupRef other,
				       OTF2_CommRef common, OTF2_CommFlag flags)
{
	return PASS(ITEM_COMM, self, group, common, true, other);
}

#define EVENT                                                                                      \
	OTF2_LocationRef location, OTF2_TimeStamp time, uint64_t position, void *source,           \
		OTF2_AttributeList *attributes
#define MESSAGE uint32_t peer, OTF2_CommRef comm, uint32_t tag, uint64_t bytes
#define COLLECTIVE                                                                                 \
	OTF2_CollectiveOp operation, OTF2_CommRef comm, uint32_t root, uint64_t sent,              \
		uint64_t received

static OTF2_CallbackCode on_enter(EVENT, OTF2_RegionRef region)
{
	return PASS(ITEM_ENTER, time, region);
}

static OTF2_CallbackCode on_leave(EVENT, OTF2_RegionRef region)
{
	return PASS(ITEM_LEAVE, time, region);
}

static OTF2_CallbackCode on_send(EVENT, MESSAGE)
{
	return PASS(ITEM_SEND, time, 0, comm, peer, bytes, tag);
}

static OTF2_CallbackCode on_receive(EVENT, MESSAGE)
{
	return PASS(ITEM_RECEIVE, time, 0, comm, peer, bytes, tag);
}

static OTF2_CallbackCode on_collective(EVENT, COLLECTIVE)
{
	return PASS(ITEM_COLLECTIVE, time, 0, comm, root, sent ? sent : received, operation);
}

static OTF2_CallbackCode on_isend(EVENT, MESSAGE, uint64_t request)
{
	return PASS_REQUESTED(ITEM_SEND, request, comm, peer, bytes, tag);
}

static OTF2_CallbackCode on_ireceive(EVENT, MESSAGE, uint64_t request)
{
	return PASS_REQUESTED(ITEM_RECEIVE, request, comm, peer, bytes, tag);
}

static OTF2_CallbackCode on_icollective(EVENT, COLLECTIVE, uint64_t request)
{
	return PASS_REQUESTED(ITEM_COLLECTIVE, request, comm, root, sent ? sent : received,
			      operation);
}

static OTF2_CallbackCode on_request(EVENT, uint64_t request)
{
	return PASS_REQUESTED(ITEM_REQUEST, request);
}

static OTF2_CallbackCode on_sent(EVENT, uint64_t request)
{
	return PASS_REQUESTED(ITEM_SENT, request);
}

static OTF2_CallbackCode on_cancelled(EVENT, uint64_t request)
{
	return PASS_REQUESTED(ITEM_CANCELLED, request);
}

static OTF2_CallbackCode on_instant(EVENT)
{
	return PASS(ITEM_INSTANT, time, 0);
}

static OTF2_CallbackCode on_test(EVENT, uint64_t request)
{
	return PASS(ITEM_INSTANT, time, 0);
}

static OTF2_CallbackCode on_thread(EVENT, OTF2_CommRef team, uint64_t number)
{
	return PASS(ITEM_INSTANT, time, 0);
}

static OTF2_CallbackCode on_begin(EVENT, OTF2_StringRef name, uint32_t count,
				  const OTF2_StringRef *arguments)
{
	return PASS(ITEM_INSTANT, time, 0);
}

static OTF2_CallbackCode on_end(EVENT, int64_t status)
{
	return PASS(ITEM_INSTANT, time, 0);
}

__attribute__((format(printf, 6, 0))) static OTF2_ErrorCode
on_error(void *context, const char *file, uint64_t line, const char *function, OTF2_ErrorCode code,
	 const char *format, va_list arguments)
{
	struct source *source = context;
	if (!*source->message && format)
		vsnprintf(source->message, sizeof(source->message), format, arguments);
	return code;
}

/* NOLINTEND(misc-unused-parameters) */

static bool check(struct source *source, bool is_well)
{
	if (!is_well)
		pass_with(source, (struct item){ .kind = ITEM_FAULT }, source->message,
			  strlen(source->message));
	*source->message = 0;
	return is_well;
}

/* In a file that is cut short the library can go round in circles. No record is under a byte. */
static uint64_t most_records(const struct source *source, const char *ending)
{
	struct stat status;
	AUTO(mem_release)
	char *path = mem_printf("%.*s%s", (int)(strlen(source->path) - strlen(".otf2")),
				source->path, ending);
	return path && stat(path, &status) == 0 ? (uint64_t)status.st_size + 1 : UINT64_MAX;
}

static bool read_definitions(struct source *source)
{
	OTF2_GlobalDefReader *reader = OTF2_Reader_GetGlobalDefReader(source->reader);
	OTF2_GlobalDefReaderCallbacks *calls = OTF2_GlobalDefReaderCallbacks_New();
	if (!reader || !calls)
		return false;
	OTF2_GlobalDefReaderCallbacks_SetClockPropertiesCallback(calls, on_clock);
	OTF2_GlobalDefReaderCallbacks_SetStringCallback(calls, on_text);
	OTF2_GlobalDefReaderCallbacks_SetSystemTreeNodeCallback(calls, on_node);
	OTF2_GlobalDefReaderCallbacks_SetLocationGroupCallback(calls, on_process);
	OTF2_GlobalDefReaderCallbacks_SetLocationCallback(calls, on_location);
	OTF2_GlobalDefReaderCallbacks_SetRegionCallback(calls, on_region);
	OTF2_GlobalDefReaderCallbacks_SetGroupCallback(calls, on_group);
	OTF2_GlobalDefReaderCallbacks_SetCommCallback(calls, on_comm);
	OTF2_GlobalDefReaderCallbacks_SetInterCommCallback(calls, on_inter_comm);
	OTF2_Reader_RegisterGlobalDefCallbacks(source->reader, reader, calls, source);
	uint64_t count = 0, most = most_records(source, ".def");
	return !OTF2_Reader_ReadGlobalDefinitions(source->reader, reader, most, &count) &&
	       count < most;
}

static OTF2_EvtReaderCallbacks *event_callbacks(void)
{
	OTF2_EvtReaderCallbacks *calls = OTF2_EvtReaderCallbacks_New();
	OTF2_EvtReaderCallbacks_SetEnterCallback(calls, on_enter);
	OTF2_EvtReaderCallbacks_SetLeaveCallback(calls, on_leave);
	OTF2_EvtReaderCallbacks_SetMpiSendCallback(calls, on_send);
	OTF2_EvtReaderCallbacks_SetMpiRecvCallback(calls, on_receive);
	OTF2_EvtReaderCallbacks_SetMpiIsendCallback(calls, on_isend);
	OTF2_EvtReaderCallbacks_SetMpiIsendCompleteCallback(calls, on_sent);
	OTF2_EvtReaderCallbacks_SetMpiIrecvRequestCallback(calls, on_request);
	OTF2_EvtReaderCallbacks_SetMpiIrecvCallback(calls, on_ireceive);
	OTF2_EvtReaderCallbacks_SetMpiRequestTestCallback(calls, on_test);
	OTF2_EvtReaderCallbacks_SetMpiRequestCancelledCallback(calls, on_cancelled);
	OTF2_EvtReaderCallbacks_SetMpiCollectiveBeginCallback(calls, on_instant);
	OTF2_EvtReaderCallbacks_SetMpiCollectiveEndCallback(calls, on_collective);
	OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveRequestCallback(calls, on_request);
	OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveCompleteCallback(calls, on_icollective);
	OTF2_EvtReaderCallbacks_SetThreadBeginCallback(calls, on_thread);
	OTF2_EvtReaderCallbacks_SetThreadEndCallback(calls, on_thread);
	OTF2_EvtReaderCallbacks_SetProgramBeginCallback(calls, on_begin);
	OTF2_EvtReaderCallbacks_SetProgramEndCallback(calls, on_end);
	return calls;
}

/* A location's own definitions correct its clock and references. It need not have any. */
static bool read_location(struct source *source, uint64_t location,
			  const OTF2_EvtReaderCallbacks *calls, uint64_t *count_out)
{
	char ending[32];
	uint64_t count = 0;
	OTF2_DefReader *own = OTF2_Reader_GetDefReader(source->reader, location);
	*source->message = 0;
	snprintf(ending, sizeof(ending), "/%" PRIu64 ".def", location);
	if (own) {
		uint64_t most = most_records(source, ending);
		bool is_well = !OTF2_Reader_ReadLocalDefinitions(source->reader, own, most, &count);
		OTF2_Reader_CloseDefReader(source->reader, own);
		if (!is_well || count >= most)
			return false;
	}
	OTF2_EvtReader *reader = OTF2_Reader_GetEvtReader(source->reader, location);
	if (!reader)
		return false;
	OTF2_Reader_RegisterEvtCallbacks(source->reader, reader, calls, source);
	snprintf(ending, sizeof(ending), "/%" PRIu64 ".evt", location);
	uint64_t most = most_records(source, ending);
	bool is_well = !OTF2_Reader_ReadLocalEvents(source->reader, reader, most, count_out);
	OTF2_Reader_CloseEvtReader(source->reader, reader);
	return is_well && *count_out < most;
}

static void read_archive(struct source *source)
{
	OTF2_Error_RegisterCallback(on_error, source);
	source->reader = OTF2_Reader_Open(source->path);
	if (!check(source, source->reader &&
				   !OTF2_Reader_SetSerialCollectiveCallbacks(source->reader) &&
				   read_definitions(source)))
		return;
	VEC_FOR(location, &source->locations)
		OTF2_Reader_SelectLocation(source->reader, *location);
	OTF2_Reader_OpenDefFiles(source->reader);
	if (!check(source, !OTF2_Reader_OpenEvtFiles(source->reader)))
		return;
	const OTF2_EvtReaderCallbacks *calls = event_callbacks();
	VEC_FOR(location, &source->locations) {
		PASS(ITEM_OPEN, *location, 0);
		uint64_t count = source->passed = 0;
		check(source, read_location(source, *location, calls, &count));
		PASS(ITEM_CLOSE, *location, count - MIN(count, source->passed));
	}
}

static _Noreturn void be_child(const char *path, int fd)
{
	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	/* The library takes a buffer of up to 16 MiB for each file: let it have the same pages. */
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 128 << 20);
	dup2(io_open("/dev/null", O_WRONLY), STDERR_FILENO);
	struct source source = { .out = fdopen(fd, "w"), .path = path };
	if (source.out) {
		read_archive(&source);
		pass_with(&source, (struct item){ .kind = ITEM_END }, NULL, 0);
		fflush(source.out);
	}
	_exit(0);
}

struct err *items_open(struct items *items, const char *anchor_path)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_os(errno, "cannot make a pipe");
	pid_t child = fork();
	int number = errno;
	if (!child) {
		close(ends[0]);
		be_child(anchor_path, ends[1]);
	}
	close(ends[1]);
	items->child = MAX(child, 0);
	if (child > 0 && (items->pipe = fdopen(ends[0], "r")))
		return NULL;
	close(ends[0]);
	return child < 0 ? err_os(number, "cannot start a process") : err_no_memory();
}

struct err *items_next(struct items *items, struct item *item_out)
{
	struct item item;
	bool is_whole = fread_unlocked(&item, sizeof(item), 1, items->pipe) &&
			item.extra_bytes <= ITEM_MAX_EXTRA_BYTES;
	if (is_whole) {
		TRY(vec_reserve(&items->extra, item.extra_bytes + 1));
		items->extra.count =
			fread_unlocked(items->extra.items, 1, item.extra_bytes, items->pipe);
		items->extra.items[items->extra.count] = 0;
	}
	if (!is_whole || items->extra.count < item.extra_bytes)
		return err_new(ERR_MALFORMED, "it is damaged: the OTF2 library gave up on it");
	*item_out = item;
	return NULL;
}

void items_close(struct items *items)
{
	if (items->pipe)
		fclose(items->pipe);
	if (items->child) {
		kill(items->child, SIGKILL);
		while (waitpid(items->child, NULL, 0) < 0 && errno == EINTR)
			continue;
	}
	vec_deinit(&items->extra);
}
