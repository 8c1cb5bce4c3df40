#include "agent/cuda/session.h"

#include <errno.h>

#include "agent/cuda/activity.h"
#include "agent/cuda/calls.h"
#include "agent/cuda/collectors.h"
#include "agent/cuda/cubins.h"
#include "agent/cuda/find_cupti.h"
#include "agent/cuda/flusher.h"

#define SUBJECT "GPU work"

struct session session;

void session_send(enum cuda_message type, const void *head, size_t head_bytes, const void *tail,
		  size_t tail_bytes)
{
	char *message = session.agent->reserve_waiting(type, head_bytes + tail_bytes);
	if (!message)
		return;
	memcpy(message, head, head_bytes);
	memcpy(message + head_bytes, tail, tail_bytes);
	session.agent->commit();
}

void session_name(uint64_t key, const char *text)
{
	size_t length = strnlen(text, CUDA_MAX_SYMBOL_BYTES);
	struct cuda_name *message =
		session.agent->reserve_waiting(CUDA_MESSAGE_NAME, sizeof(*message) + length + 1);
	if (!message)
		return;
	message->key = key;
	*(char *)mempcpy(message + 1, text, length) = '\0';
	session.agent->commit();
}

bool session_check(CUptiResult result, const char *subject)
{
	if (result == CUPTI_SUCCESS)
		return true;
	const char *name = "an unknown error";
	session.cupti.GetResultString(result, &name);
	char reason[128];
	snprintf(reason, sizeof(reason), "CUPTI answered %s", name);
	const char *remedy = "check that this GPU and its driver are supported by this libcupti; "
			     "WARPLINE_CUPTI names another";
	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
		snprintf(reason, sizeof(reason), "another profiler or debugger already uses CUPTI");
		remedy = "run without torch.profiler, Nsight and cuda-gdb";
	}
	session.agent->note(NOTE_NOT_MEASURED, subject, reason, remedy);
	return false;
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *data)
{
	(void)unused;
	if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
		calls_on_callback(domain, id, data);
	} else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
		const CUpti_ResourceData *resource = data;
		const CUpti_ModuleResourceData *module = resource->resourceDescriptor;
		int saved_errno = errno;
		if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED)
			cubins_send(module->pCubin, module->cubinSize);
		else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
			activity_trace_migrations();
		collectors_on_resource(id, resource);
		errno = saved_errno;
	}
}

struct code_search {
	uint64_t address;
	struct agent_range code;
};

static int match_code(struct dl_phdr_info *library, size_t size, void *context)
{
	(void)size;
	struct code_search *search = context;
	struct agent_range all = { UINT64_MAX, 0 };
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &library->dlpi_phdr[i];
		if (segment->p_type != PT_LOAD)
			continue;
		all.start = MIN(all.start, library->dlpi_addr + segment->p_vaddr);
		all.end = MAX(all.end, library->dlpi_addr + segment->p_vaddr + segment->p_memsz);
	}
	if (search->address < all.start || search->address >= all.end)
		return 0;
	search->code = all;
	return 1;
}

/* The addresses of the library that defines `symbol`; empty if there is none. */
static struct agent_range code_of(void *library, const char *symbol)
{
	struct code_search search = { .address = library ? (uintptr_t)dlsym(library, symbol) : 0 };
	if (search.address)
		dl_iterate_phdr(match_code, &search);
	return search.code;
}

static bool load_cupti(int driver_version)
{
	session.library = cupti_open(driver_version);
	bool is_whole = session.library;
#define LOAD(name)                                                                                 \
	is_whole = is_whole && (session.cupti.name = dlsym(session.library, "cupti" #name));
	CUPTI_FUNCTIONS(LOAD)
#undef LOAD
	if (is_whole)
		session.cupti.GetGraphExecId = dlsym(session.library, "cuptiGetGraphExecId");
	return is_whole;
}

static void start(void)
{
	/* What cuptiGetVersion() says for CUDA 12.0; from 13.0 on it is 10000 * major and more. */
	enum { OLDEST_VERSION = 18, NEXT_MAJOR_VERSION = 10000 * (CUPTI_NEWEST_MAJOR + 1) };

	struct cuda_versions versions = { .driver = cuda_driver_version() };
	if (!load_cupti((int)versions.driver)) {
		session.agent->note(NOTE_NOT_MEASURED, SUBJECT,
				    "no libcupti for CUDA 12 or 13 could be loaded", CUPTI_REMEDY);
		return;
	}
	session.cupti.GetVersion(&versions.cupti);
	session_send(CUDA_MESSAGE_VERSIONS, &versions, sizeof(versions), "", 0);
	if (versions.cupti < OLDEST_VERSION || versions.cupti >= NEXT_MAJOR_VERSION) {
		session.agent->note(NOTE_NOT_MEASURED, SUBJECT,
				    "the program's libcupti is not that of CUDA 12 or 13",
				    CUPTI_REMEDY);
		return;
	}
	session.internals[0] = code_of(session.library, "cuptiSubscribe");
	session.internals[1] = code_of(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "cuInit");

	if (!session_check(session.cupti.Subscribe(&session.subscriber, on_callback, NULL),
			   SUBJECT))
		return;
	if (!session_check(activity_start(), SUBJECT)) {
		session.cupti.Unsubscribe(session.subscriber);
		return;
	}
	collectors_start();
	flusher_start();
	calls_subscribe();
	session.cupti.EnableCallback(1, session.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
				     CUPTI_CBID_RESOURCE_MODULE_LOADED);
	session.cupti.EnableCallback(1, session.subscriber, CUPTI_CB_DOMAIN_RESOURCE,
				     CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
}

/* The driver calls this from cuInit(), because CUDA_INJECTION64_PATH names this library. */
EXPORTED int InitializeInjection(void)
{
	int saved_errno = errno;
	if (!session.agent) {
		session.agent = warpline_agent();
		if (session.agent && session.agent->is_recording())
			start();
	}
	errno = saved_errno;
	return 1;
}
