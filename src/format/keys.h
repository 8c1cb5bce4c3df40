/* Keys of facts and of span attributes. Keys are only ever added. Times are on the host clock. */
#pragma once

/* Facts about the run. */
#define FACT_VERSION "warpline.version"
#define FACT_ARGUMENT "run.argument" /* text; the number is its position */
#define FACT_DIRECTORY "run.directory"
#define FACT_NO_SOURCE "run.no_source" /* present if source text was left out on request */
#define FACT_START_NS "run.start_ns"
#define FACT_END_NS "run.end_ns"
#define FACT_IDLE_NS "run.idle_ns" /* it still went on then, though nothing had happened lately */
#define FACT_DATE_NS "run.date_ns" /* the start, since 1970 */
#define FACT_EXIT_CODE "run.exit_code"
#define FACT_SIGNAL "run.signal"
#define FACT_USER_NS "run.user_ns" /* as wait4 reported */
#define FACT_SYSTEM_NS "run.system_ns"
#define FACT_RECORDER_CPU_NS "recorder.cpu_ns"
#define FACT_RECORDER_PEAK_BYTES "recorder.peak_bytes"
#define FACT_SAMPLER "cpu.sampler" /* one of SAMPLER_; the number is the rate asked for, in Hz */
#define FACT_KERNEL_SAMPLED                                                                        \
	"cpu.kernel_sampled"		     /* 0 if kernel time comes from gaps between samples */
#define FACT_AGENT_PULSES "cpu.agent_pulses" /* if perf_event times the agent's samples: in Hz */
#define FACT_PYTHON_OFF "run.python_off"     /* present if Python frames were left out on request */
#define FACT_ENVIRONMENT "env."		     /* + the name; the number is 1 if the value was kept */
#define FACT_HOST "host.name"
#define FACT_KERNEL "host.kernel"
#define FACT_ARCH "host.arch"
#define FACT_CPU_MODEL "cpu.model"
#define FACT_CPU_COUNT "cpu.count" /* those that the program may run on */
#define FACT_CPU_GOVERNOR "cpu.governor"
/* The time for which those CPUs had worked, for anyone, when the run began and when it ended. */
#define FACT_BUSY_BEFORE_NS "host.busy_before_ns"
#define FACT_BUSY_AFTER_NS "host.busy_after_ns"
#define FACT_GPU "gpu." /* + the GPU's number + ".name", ".memory_bytes", … */
#define FACT_CUDA_DRIVER "cuda.driver_version"
#define FACT_CUPTI "cuda.cupti_version"

/* + a metric of the totals that is a counted event, in the order of columns. */
#define FACT_EVENT "event."

/* The number of FACT_EVENT; those of repeated facts are joined. With none, counts are exact. */
enum event_flag {
	EVENT_SAMPLED = 1 << 0, /* each row stands for the events since the last sample */
	EVENT_SCALED = 1 << 1,	/* it shared a counter, so its values are estimates */
	EVENT_PRECISE = 1 << 2, /* samples name the very instruction */
	EVENT_IS_TIME = 1 << 3, /* it counts nanoseconds */
	EVENT_IS_BYTES = 1 << 4,
};

#define FACT_ATTACHED "run.attached" /* one for each pid that was attached to; 0 for all */

/* One for each function that --trace named; the number is an enum trace_method. */
#define FACT_TRACED "trace.function"
enum trace_method { TRACED_BY_HOOKS = 1, TRACED_BY_UPROBES };
/* What each method adds to a call, measured on an empty function. */
#define FACT_HOOK_COST_NS "trace.hook_cost_ns"
#define FACT_UPROBE_COST_NS "trace.uprobe_cost_ns"

/* When measuring stopped and went on, in turn. The model leaves the time between them out. */
#define FACT_PAUSE_NS "run.pause_ns"
#define FACT_RESUME_NS "run.resume_ns"

/* Of a bounded recording. The model leaves out the time that these say is not whole. */
#define FACT_KEEP_LAST_NS "run.keep_last_ns" /* a duration */
#define FACT_MAX_BYTES "run.max_bytes"
#define FACT_KEPT_FROM_NS "run.kept_from_ns" /* events up to then were dropped */
#define FACT_FULL_NS "run.full_ns"	     /* when it ended for its size */

/* Of a recording that was imported. */
#define FACT_IMPORT_FORMAT "import.format"
#define FACT_IMPORT_START_NS "import.start_ns" /* the start, as the foreign file gives it */
#define FACT_IMPORT_HEADER "import.header."    /* + the key of a value in that file's header */
#define FACT_IMPORT_COUNTED "import.counted"   /* present if totals stand in for CPU time */
#define FACT_IMPORT_NO_TASKS "import.no_tasks" /* present if its one thread stands for all */

#define IMPORT_CALLGRIND "callgrind" /* counted, even without the fact */

/* Of a recording whose totals were simulated. It has no samples, and no time passes in it. */
#define FACT_SIMULATOR "cpu.simulator" /* the engine and its version */
#define FACT_EMULATOR "gpu.emulator"   /* "PTX": kernels ran on the CPU, and nothing has a time */
#define FACT_CACHE "cpu.cache."	       /* + the cache's name; the text is its geometry */

#define SAMPLER_CYCLES "cycles"
#define SAMPLER_CLOCK "clock"
#define SAMPLER_AGENT "agent"

/* Facts about a process; with a tid, about a thread. The last of a key counts. */
#define FACT_NAME "name"
#define FACT_COMMAND "command"
#define FACT_BIRTH_NS "birth_ns" /* of a thread other than the first */
#define FACT_EXIT_NS "exit_ns"
#define FACT_OUTLIVED "outlived"		  /* still running when the command ended */
#define FACT_DEFAULT_STREAM "cuda.default_stream" /* one for each legacy stream, by its number */
#define FACT_LOADED "loaded"			  /* one for each module that it mapped */

/* Facts about a module. */
#define FACT_COMPILER "compiler" /* one for each distinct compiler line that was met */
#define FACT_DEBUG_FILE "debug_file"

/* Attributes of a kernel. */
#define ATTRIBUTE_GRID_X "grid_x"
#define ATTRIBUTE_GRID_Y "grid_y"
#define ATTRIBUTE_GRID_Z "grid_z"
#define ATTRIBUTE_BLOCK_X "block_x"
#define ATTRIBUTE_BLOCK_Y "block_y"
#define ATTRIBUTE_BLOCK_Z "block_z"
#define ATTRIBUTE_REGISTERS "registers"
#define ATTRIBUTE_STATIC_SHARED "static_shared_bytes"
#define ATTRIBUTE_DYNAMIC_SHARED "dynamic_shared_bytes"
#define ATTRIBUTE_SHARED "shared_bytes" /* their sum, where only that is known */
#define ATTRIBUTE_LOCAL "local_bytes"	/* a thread */

/* Of device work that a graph ran. */
#define ATTRIBUTE_GRAPH "graph"
#define ATTRIBUTE_GRAPH_NODE "graph_node"

/* Of a copy or migration. */
#define ATTRIBUTE_DIRECTION "direction" /* "HtoD", "DtoH", "DtoD", "HtoH" or "PtoP" */
#define ATTRIBUTE_SOURCE "source"	/* "pageable", "pinned", "device", "array" or "managed" */
#define ATTRIBUTE_DESTINATION "destination"
#define ATTRIBUTE_SOURCE_DEVICE "source_device"
#define ATTRIBUTE_DESTINATION_DEVICE "destination_device"

/* Of an allocation or fill: the same words as ATTRIBUTE_SOURCE. */
#define ATTRIBUTE_MEMORY "memory"

/* Of a traced call. */
#define ATTRIBUTE_RECURSIVE "recursive"	  /* 1 inside another call of the same function */
#define ATTRIBUTE_UNFINISHED "unfinished" /* 1 if no return was seen: its end is only a bound */

/* The causes of a wait. */
#define CAUSE_LOCK "lock"
#define CAUSE_CONDITION "condition"
#define CAUSE_SEMAPHORE "semaphore"
#define CAUSE_BARRIER "barrier"
#define CAUSE_JOIN "join"
#define CAUSE_PIPE "pipe"
#define CAUSE_CHILD "child"
#define CAUSE_FILE "file"
#define CAUSE_NETWORK "network"
#define CAUSE_SLEEP "sleep"
#define CAUSE_GPU "gpu"
#define CAUSE_IDLE "idle" /* a runtime's worker has nothing to do */
#define CAUSE_OTHER "other"

/* Of a wait. */
#define ATTRIBUTE_OBJECT "object"     /* text or number: the lock, file or thread waited for */
#define ATTRIBUTE_SPINNING "spinning" /* 1 if the thread may have kept its core */
