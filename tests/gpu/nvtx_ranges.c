/* Uses every form of NVTX range, and no CUDA. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nvtx3/nvToolsExt.h>

static nvtxEventAttributes_t event(nvtxMessageType_t type, nvtxMessageValue_t message)
{
	return (nvtxEventAttributes_t){ .version = NVTX_VERSION,
					.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
					.messageType = type,
					.message = message };
}

static void *end_elsewhere(void *range)
{
	nvtxNameOsThreadA(syscall(SYS_gettid), "ender");
	nvtxRangeEnd(*(nvtxRangeId_t *)range);
	nvtxMarkA("on another thread");
	return NULL;
}

static void use_domain(void)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
	nvtxMessageValue_t message = { .registered = nvtxDomainRegisterStringW(domain, L"régi") };
	nvtxEventAttributes_t registered = event(NVTX_MESSAGE_TYPE_REGISTERED, message);
	nvtxEventAttributes_t plain =
		event(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){ .ascii = "mark in domain" });
	nvtxDomainRangePushEx(domain, &registered);
	nvtxDomainMarkEx(domain, &plain);
	nvtxDomainRangePop(nvtxDomainCreateW(L"solver"));
}

int main(void)
{
	nvtxRangePop();
	nvtxRangePushA("outer");
	usleep(20000);
	nvtxRangePushW(L"wide é€😀");
	use_domain();
	nvtxRangeId_t crossing = nvtxRangeStartA("crossing");
	nvtxRangePop();
	nvtxRangePop();
	pthread_t thread;
	pthread_create(&thread, NULL, end_elsewhere, &crossing);
	pthread_join(thread, NULL);

	char long_name[3001] = { 0 };
	for (size_t i = 0; i + 1 < sizeof(long_name); i += 3)
		memcpy(long_name + i, "€", 4);
	nvtxMarkA(long_name);

	nvtxRangePushA("never popped");
	if (!fork()) {
		nvtxRangePop();
		nvtxRangePushA("in the child");
		nvtxRangePop();
		_exit(0);
	}
	wait(NULL);
	usleep(20000);
	return 0;
}
