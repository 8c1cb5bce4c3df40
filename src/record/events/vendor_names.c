/* libpfm4 declares perf_event's types itself, so this file cannot include the kernel's. */
#include "record/events/vendor_names.h"

#include <perfmon/pfmlib_perf_event.h>

const char *vendor_names_encode(const char *text, struct vendor_event *event_out)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };
	if (pfm_initialize() != PFM_SUCCESS)
		return "";
	int result =
		pfm_get_os_event_encoding(text, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
	if (result != PFM_SUCCESS)
		return result == PFM_ERR_NOTFOUND || result == PFM_ERR_INVAL ? ""
									     : pfm_strerror(result);
	*event_out = (struct vendor_event){ attr.type,
					    { attr.config, attr.config1, attr.config2 },
					    attr.exclude_user,
					    attr.exclude_kernel,
					    attr.precise_ip };
	return NULL;
}

void vendor_names_list(void (*take)(void *context, const char *name), void *context)
{
	if (pfm_initialize() != PFM_SUCCESS)
		return;
	for (int number = PFM_PMU_NONE; number < PFM_PMU_MAX; number++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };
		if (pfm_get_pmu_info(number, &pmu) != PFM_SUCCESS || !pmu.is_present ||
		    pmu.type != PFM_PMU_TYPE_CORE)
			continue;
		for (int at = pmu.first_event; at >= 0; at = pfm_get_event_next(at)) {
			pfm_event_info_t event = { .size = sizeof(event) };
			if (pfm_get_event_info(at, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS)
				take(context, event.name);
		}
	}
}
