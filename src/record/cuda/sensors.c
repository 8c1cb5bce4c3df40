#include "record/cuda/sensors.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "format/gpu_metrics.h"

#define FLUSH_INTERVAL_NS (700 * NS_PER_MS)

/* From nvml.h, which toolkits need not have. A result of 0 is a success. */
enum { NVML_TEMPERATURE_GPU = 0, NVML_CLOCK_SM = 1, NVML_CLOCK_MEM = 2 };

struct nvml_memory {
	unsigned version;
	unsigned long long total, reserved, free, used;
};

struct nvml {
	int (*start)(void);
	int (*stop)(void);
	int (*find)(const char *uuid, void **device_out);
	int (*memory)(void *device, struct nvml_memory *memory);
	int (*clock)(void *device, int which, unsigned *mhz_out);
	int (*power)(void *device, unsigned *mw_out);
	int (*temperature)(void *device, int which, unsigned *celsius_out);
	int (*throttling)(void *device, unsigned long long *reasons_out);
};

enum sensor { MEMORY, CLOCK, MEMORY_CLOCK, POWER, TEMPERATURE, THROTTLING, SENSOR_COUNT };

static const char *const tracks[SENSOR_COUNT][2] = {
	{ GPU_TRACK_MEMORY, "bytes" },	   { GPU_TRACK_CLOCK, "MHz" },
	{ GPU_TRACK_MEMORY_CLOCK, "MHz" }, { GPU_TRACK_POWER, "mW" },
	{ GPU_TRACK_TEMPERATURE, "C" },	   { GPU_TRACK_THROTTLING, "reasons" },
};

struct watched {
	uint32_t number;
	char uuid[96];
	/* The thread's. */
	bool was_sought;
	void *device;
	int64_t written[SENSOR_COUNT]; /* 1 + the last value */
};

struct sensors {
	struct writer *writer;
	const struct run *run; /* for its clock, which never changes */
	pthread_t thread;
	sem_t wake;
	atomic_bool is_over;
	struct nvml nvml;
	struct watched gpus[SENSORS_MAX_GPUS];
	atomic_size_t count; /* stored after its GPU is filled in, and loaded before it is read */
};

static bool load(struct nvml *nvml)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
	return library && (nvml->start = dlsym(library, "nvmlInit_v2")) &&
	       (nvml->stop = dlsym(library, "nvmlShutdown")) &&
	       (nvml->find = dlsym(library, "nvmlDeviceGetHandleByUUID")) &&
	       (nvml->memory = dlsym(library, "nvmlDeviceGetMemoryInfo_v2")) &&
	       (nvml->clock = dlsym(library, "nvmlDeviceGetClockInfo")) &&
	       (nvml->power = dlsym(library, "nvmlDeviceGetPowerUsage")) &&
	       (nvml->temperature = dlsym(library, "nvmlDeviceGetTemperature")) &&
	       (nvml->throttling = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons")) &&
	       !nvml->start();
}

/* Negative if this GPU does not say. */
static int64_t read_sensor(const struct nvml *nvml, void *device, enum sensor sensor)
{
	struct nvml_memory memory = { .version = sizeof(memory) | 2u << 24 };
	unsigned long long reasons = 0;
	unsigned value = 0;
	switch (sensor) {
	case MEMORY:
		return nvml->memory(device, &memory) ? -1 : (int64_t)memory.used;
	case CLOCK:
		return nvml->clock(device, NVML_CLOCK_SM, &value) ? -1 : (int64_t)value;
	case MEMORY_CLOCK:
		return nvml->clock(device, NVML_CLOCK_MEM, &value) ? -1 : (int64_t)value;
	case POWER:
		return nvml->power(device, &value) ? -1 : (int64_t)value;
	case TEMPERATURE:
		return nvml->temperature(device, NVML_TEMPERATURE_GPU, &value) ? -1
									       : (int64_t)value;
	default:
		return nvml->throttling(device, &reasons) ? -1
							  : (int64_t)(reasons & GPU_THROTTLE_ANY);
	}
}

static void read_gpu(struct sensors *sensors, struct watched *gpu)
{
	struct writer *writer = sensors->writer;
	if (!gpu->was_sought && sensors->nvml.find(gpu->uuid, &gpu->device)) {
		gpu->device = NULL;
		writer_note(writer, NOTE_NOT_MEASURED, 0, GPU_SUBJECT_SENSORS,
			    "NVML does not know this GPU, as with a MIG instance", NULL);
	}
	gpu->was_sought = true;
	for (enum sensor sensor = 0; sensor < SENSOR_COUNT && gpu->device; sensor++) {
		int64_t time_ns = run_now_ns(sensors->run);
		int64_t value = read_sensor(&sensors->nvml, gpu->device, sensor);
		if (value < 0 || gpu->written[sensor] == 1 + value)
			continue;
		gpu->written[sensor] = 1 + value;
		struct clock_row clock = { writer_text(writer, sensors->run->host),
					   writer_text(writer, "monotonic") };
		struct track_row track = { .kind = TRACK_COUNTER,
					   .clock = writer_intern(writer, TABLE_CLOCKS, &clock),
					   .device = 1 + (int64_t)gpu->number,
					   .name = writer_text(writer, tracks[sensor][0]),
					   .unit = writer_text(writer, tracks[sensor][1]) };
		writer_add(writer, TABLE_COUNTERS,
			   &(struct counter_row){
				   time_ns, writer_intern(writer, TABLE_TRACKS, &track), value });
	}
}

static void *run_thread(void *argument)
{
	struct sensors *sensors = argument;
	if (!load(&sensors->nvml)) {
		writer_note(sensors->writer, NOTE_NOT_MEASURED, 0, GPU_SUBJECT_SENSORS,
			    "the driver's libnvidia-ml.so.1 could not be started",
			    "in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES");
		return NULL;
	}
	int64_t flushed_ns = run_now_ns(sensors->run);
	while (!sensors->is_over) {
		for (size_t i = 0; i < sensors->count; i++)
			read_gpu(sensors, &sensors->gpus[i]);
		if (run_now_ns(sensors->run) - flushed_ns > FLUSH_INTERVAL_NS) {
			writer_flush(sensors->writer);
			flushed_ns = run_now_ns(sensors->run);
		}
		int64_t until_ns = clock_read_ns(CLOCK_REALTIME) + SENSORS_PERIOD_MS * NS_PER_MS;
		sem_timedwait(&sensors->wake,
			      &(struct timespec){ until_ns / NS_PER_S, until_ns % NS_PER_S });
	}
	sensors->nvml.stop();
	return NULL;
}

struct err *sensors_start(struct run *run, struct sensors **sensors_out)
{
	AUTO(mem_release) struct sensors *sensors = mem_alloc(1, sizeof(*sensors));
	if (!sensors)
		return err_no_memory();
	sensors->run = run;
	TRY(writer_new(run->sink, &sensors->writer));
	sem_init(&sensors->wake, 0, 0);
	int number = pthread_create(&sensors->thread, NULL, run_thread, sensors);
	if (number) {
		writer_free(sensors->writer);
		return err_os(number, "cannot start a thread");
	}
	*sensors_out = TAKE(sensors);
	return NULL;
}

void sensors_watch(struct sensors *sensors, uint32_t number, const char *uuid)
{
	size_t count = sensors->count;
	for (size_t i = 0; i < count; i++) {
		if (!strncmp(sensors->gpus[i].uuid, uuid, sizeof(sensors->gpus[i].uuid) - 1))
			return;
	}
	if (count == SENSORS_MAX_GPUS)
		return;
	sensors->gpus[count].number = number;
	snprintf(sensors->gpus[count].uuid, sizeof(sensors->gpus[count].uuid), "%s", uuid);
	sensors->count = count + 1;
	sem_post(&sensors->wake);
}

void sensors_finish(struct sensors *sensors)
{
	if (!sensors)
		return;
	sensors->is_over = true;
	sem_post(&sensors->wake);
	pthread_join(sensors->thread, NULL);
	writer_free(sensors->writer);
	mem_free(sensors);
}
