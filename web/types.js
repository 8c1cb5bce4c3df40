// The server's answers. Times are nanoseconds since the run began.

/** @typedef {[number, number]} Range */

/**
 * @typedef {object} Lane
 * @property {number} id
 * @property {string} kind
 * @property {number} track
 * @property {number} depth
 * @property {number} process
 * @property {number} tid
 * @property {number?} device
 * @property {number} stream
 * @property {string?} name
 * @property {string?} unit
 * @property {number} events
 * @property {number} total summed time; of a counter, its least value
 * @property {number} peak
 */

/**
 * @typedef {{start_ns: number, end_ns: number}} Timed
 * @typedef {Timed & {id: number, pid: number, rank: number?, name: string?, command: string?}} Process
 * @typedef {Timed & {process: number, tid: number, name: string?}} Thread
 */

/**
 * @typedef {object} Recording
 * @property {string} file
 * @property {(string | null)[]} arguments
 * @property {number} wall_ns
 * @property {boolean} complete
 * @property {boolean} running its recorder still writes it
 * @property {number} dropped_ns the time before this is not kept
 * @property {number} lost_events
 * @property {Process[]} processes
 * @property {Thread[]} threads
 * @property {Lane[]} lanes
 * @property {string[]} counted its events, if it has them in place of time
 * @property {boolean} has_path whether it has a critical path
 * @property {string?} against the recording that it is compared with
 * @property {boolean} [narrowed] whether a saved report was made for a part of the run
 * @property {number} [processes_left_out] of a saved report's timeline
 */

/**
 * @typedef {[start: number, duration: number, name: number, tint: string]} Slice
 * @typedef {object} Pixels a letter a pixel, and what is wide enough for a label
 * @property {string} [busy]
 * @property {string} [tints]
 * @property {Slice[]} [slices]
 * @property {Pixels} [function]
 * @property {number[][]} [steps] of a counter: [x, least, most], or [x] where it has no value
 * @typedef {{count: number, running: number[], calls: number[], gpu: number[]}} Activity
 */

/**
 * @typedef {object} Picture
 * @property {number} from
 * @property {number} to
 * @property {number} width
 * @property {boolean} exact
 * @property {(string | null)[]} names
 * @property {Record<number, Pixels>} lanes
 * @property {Record<number, Pixels[]>} stacks
 * @property {Record<number, Activity>} activity in hundredths of a thread or stream
 * @property {Record<number, Activity>} families the same, of all processes named as this one
 * @property {[number, number, number, number][]} arrows lane and time of each end
 */

/**
 * @typedef {object} Code
 * @property {string?} name
 * @property {number} [id]
 * @property {string} [role]
 * @property {string?} [module]
 * @property {string?} [file]
 * @property {number?} [line]
 * @property {boolean} [inlined]
 */

/**
 * @typedef {Timed & {lane: number, kind: string, name?: string?}} Span
 * @typedef {Span & {link: string, before: boolean, inferred: boolean}} Link
 * @typedef {Span & {stack: Code[], bytes?: number?, launch_ns?: number?, value?: number?,
 *   attributes?: [string, string | number][]}} Happening
 * @typedef {Timed & {lane: number, position: number}} Hit
 * @typedef {{spans: number, spans_ns: number, samples: number, samples_ns: number, next: Hit?,
 *   previous: Hit?}} Found
 */

/**
 * @typedef {object} Calls nodes come after their parents
 * @property {Code[]} functions
 * @property {number[]} parent
 * @property {number[]} function
 * @property {number[]} self_ns
 * @property {number} omitted_ns
 */

/**
 * @typedef {{function: string?, file: string?, line: number?}} Place
 * @typedef {Place & {title: string, advice: string?, gain_ns: number?, gain_is_bound?: boolean,
 *   start_ns?: number?, end_ns?: number?}} Finding
 * @typedef {{kind?: string, subject: string, reason: string?, remedy: string?}} Note
 * @typedef {{name: string, count: number, total_ns: number, max_ns: number, bytes?: number,
 *   warp_instructions?: number, launched_from: Place}} Work
 */

/** @typedef {Place & {kind: string, name: string, pid: number?, rank: number?, time_ns: number}} Blame */

/**
 * @typedef {object} Difference
 * @property {string} name
 * @property {string} [title]
 * @property {"ns" | "count" | "bytes" | "share"} unit
 * @property {number} before
 * @property {number} after
 * @property {number} change
 * @property {number?} margin
 * @property {"unknown" | "noise" | "real" | "exact"} verdict
 * @property {Record<"before" | "after", {file: string, line: number?, source: string?}?>} [place]
 */

/**
 * @typedef {"totals" | "split" | "kernels" | "kernel_lines" | "copies" | "mpi_calls" | "functions" |
 *   "lines" | "ranges" | "instruction_kinds" | "waits"} DifferenceTable
 * @typedef {Record<DifferenceTable, Difference[]> & Record<"before" | "after", {file: string}> & {
 *   causes: {kind: string, text: string}[], code: string?, verdict: string?, notes: string[],
 *   kernel_code: {name: string, changes: Record<"subject" | "before" | "after", string>[]}[]}} Comparison
 */

/**
 * @typedef {object} Summary
 * @property {number} wall_ns
 * @property {number} run_ns
 * @property {number} process_count
 * @property {number} thread_count
 * @property {number?} exit_code
 * @property {number?} signal
 * @property {string[]} gpus
 * @property {boolean} [emulated]
 * @property {{simulator: string?, event: string, events: Record<string, number>}} [counts]
 * @property {{cpu_ns: number, samples: number}} cpu
 * @property {{kind: string, title: string, time_ns: number}[]} split
 * @property {Summary["split"]?} [waiting] what the waiting in `split` was for
 * @property {(Place & {cause: string, object: string?, total_ns: number, count: number,
 *   holder: Place?})[]} [waits]
 * @property {"critical_path" | "mean_rank" | "priority"} split_basis
 * @property {Blame[]} [critical_path]
 * @property {Blame[]} [gpu_gaps]
 * @property {{count: number, shown: number, mean_ns: number, margin_ns: number?}} [runs]
 * @property {Finding[]} findings
 * @property {(Code & {self_ns: number, total_ns: number})[]} functions
 * @property {Summary["functions"]} [python_lines]
 * @property {{name: string, value: number, unit: string | null, estimated: boolean}[]} [events]
 * @property {({name: string, calls: number, unfinished: number} &
 *   Record<"total_ns" | "mean_ns" | "min_ns" | "max_ns" | "overhead_ns", number | null>)[]} [traced]
 * @property {Job} [mpi]
 * @property {Work[]} kernels
 * @property {Work[]} copies
 * @property {Teams?} [openmp]
 * @property {Region[]} [regions]
 * @property {Region[]} [nccl_calls]
 * @property {Note[]} notes
 * @property {{what: string, reason: string?, count: number}[]} losses
 */

/**
 * @typedef {{processes: number, threads: number, parallel_ns: number, serial_ns: number,
 *   work_ns: number, imbalance_ns: number, lock_ns: number, overhead_ns: number}} Teams
 * @typedef {Place & {name: string, count: number, time_ns: number, threads?: number?,
 *   ranks?: number?, imbalance_ns?: number?, lock_ns?: number?, overhead_ns?: number?,
 *   device_ns: number?, bytes: number?}} Region
 */

/**
 * @typedef {{reason: string, text: string?, share: number}} Stall
 * @typedef {{file: string?, line: number?, self_ns?: number, callee_ns?: number, gpu_ns?: number,
 *   share?: number?, stalls?: Stall[], events?: Record<string, number>}} Cost
 *   a kernel has shares where a function has times
 * @typedef {Cost & {address: number, mnemonic: string?, operands: string?, follows_gap?: boolean,
 *   probable_cause?: number?, waits_for?: number?}} Instruction
 * @typedef {object} Listing
 * @property {string} function
 * @property {string?} module
 * @property {string?} file
 * @property {number?} line
 * @property {number} self_ns
 * @property {number} total_ns
 * @property {number} gpu_ns
 * @property {string?} body
 * @property {boolean} [kernel]
 * @property {boolean} [python]
 * @property {number?} [samples]
 * @property {Note[]} [missing]
 * @property {string} [skid]
 * @property {string?} [event] what a counted recording's shares are of
 * @property {Split[]} [splits] of an MPI job
 * @property {Cost[]} lines
 * @property {Instruction[]} instructions
 * @property {{first_address: number, last_address: number}[]} [loops]
 * @property {[file: string, line: number, text: string][]} source the lines, and those around
 */

/**
 * @typedef {object} Roofline
 * @property {string} precision
 * @property {number} flops_per_byte
 * @property {number} flops_per_s
 * @property {number} peak_flops_per_s
 * @property {number} peak_bytes_per_s
 * @property {number} roof_flops_per_s
 */

/**
 * @typedef {object} Kernel
 * @property {string} name
 * @property {string?} file
 * @property {number?} line
 * @property {string?} gpu
 * @property {number} launches
 * @property {number} timed_launches
 * @property {string} instruction_set
 * @property {number?} samples
 * @property {number} total_ns
 * @property {number} mean_ns
 * @property {number} min_ns
 * @property {number} max_ns
 * @property {{kind: string?, text: string?}?} limit
 * @property {{grid: number[], block: number[], registers: number, shared_bytes: number,
 *   local_bytes: ?number, shapes: number}?} launch
 * @property {{theoretical: number?, achieved: number?, bound_by: string?}?} occupancy
 * @property {Record<string, number?>?} throughput
 * @property {Roofline?} roofline
 * @property {Stall[]} stalls
 * @property {(Place & {share: number})[]} lines
 * @property {Finding[]} findings
 * @property {Note[]} missing
 */

/**
 * @typedef {{file: string?, line: number, work_ns: number, mpi_ns: number, waited_ns: number}} Split
 * @typedef {{title: string, value: number, unit: string, min: number?, max: number?,
 *   max_rank: number?}} Metric
 * @typedef {object} Job
 * @property {number} ranks
 * @property {number} nodes
 * @property {string?} verdict
 * @property {Record<string, number>} shares
 * @property {number?} load_balance
 * @property {number?} communication_efficiency
 * @property {number?} parallel_efficiency
 * @property {{text: string}[]} problems
 * @property {{title: string, advice: string, metrics: Metric[]}[]} sections
 * @property {(Place & {kind: string, ranks: string?, waited_ns: number, called_from: Place,
 *   waiting_in: Place})[]} waits
 * @property {(Place & {name: string, calls: number, bytes: number, total_ns: number,
 *   waited_ns: number?, rank_min_ns: number, rank_mean_ns: number, rank_max_ns: number,
 *   max_rank: number?})[]} calls
 */

/**
 * @typedef {object} Ranks
 * @property {number} from
 * @property {number} to
 * @property {number} count
 * @property {number} group how many ranks share a row
 * @property {[kinds: string, ninths: string][]} rows each pixel's time in MPI; " " outside its life
 * @property {[sender: number, sent: number, receiver: number, received: number, bytes: number][]?} arrows
 * @property {{group: number, cells: [from: number, to: number, messages: number, bytes: number][]}} matrix
 * @property {{rank: number, host: string?, state: string, cpus: string?, useful_ns: number?,
 *   mpi_ns: number?, waited_ns: number?, caused_ns: number?, sent_bytes: number?,
 *   peak_bytes: number?}[]} ranks
 * @property {{min_bytes: number, max_bytes: number, messages: number, bytes: number}[]} sizes
 */

export {};
