/*
 * The MPI functions that are measured: X(name, class, shape, arguments). The wrappers, their large-
 * count twins and the recorder's names all come from this table. `arguments` has a letter for each:
 *
 *   b     the send buffer            c  a communicator        r  a new request
 *   n N   a count: sent, received    u  a window or file      P  a new persistent request
 *   v V   the same for each peer     O  a new object          R  requests; k counts them
 *   t T   a datatype                 D  one to be freed       S  statuses
 *   w W   the same for each peer     m  a matched message     x  a flag: something was found
 *   p q   a target or root; a source                          j  an index, or indices
 *   g G   their tags                 e  an error code         o  how many indices there are
 *   -     of no interest
 */
#pragma once

enum mpi_class { CLASS_POINT, CLASS_COLLECTIVE, CLASS_ONE_SIDED, CLASS_FILE, CLASS_SETUP, CLASSES };

/* clang-format off */
#define MPI_SEND_FAMILY(X, Name, name) \
	X(Name, POINT, MESSAGE, "-ntpgc") \
	X(I##name, POINT, MESSAGE, "-ntpgcr") \
	X(Name##_init, POINT, MESSAGE, "-ntpgcP")

#define MPI_COLLECTIVE_FAMILY(X, Name, name, shape, arguments) \
	X(Name, COLLECTIVE, shape, arguments) \
	X(I##name, COLLECTIVE, shape, arguments "r") \
	X(Name##_init, COLLECTIVE, shape, arguments "-P")

#define MPI_FILE_FAMILY(X, verb, SHAPE) \
	X(File_##verb, FILE, SHAPE, "u-ntS") \
	X(File_##verb##_at, FILE, SHAPE, "u--ntS") \
	X(File_##verb##_shared, FILE, SHAPE, "u-ntS") \
	X(File_##verb##_all, FILE, SHAPE##_ALL, "u-ntS") \
	X(File_##verb##_at_all, FILE, SHAPE##_ALL, "u--ntS") \
	X(File_##verb##_ordered, FILE, SHAPE##_ALL, "u-ntS") \
	X(File_i##verb, FILE, SHAPE, "u-ntr") \
	X(File_i##verb##_at, FILE, SHAPE, "u--ntr") \
	X(File_i##verb##_shared, FILE, SHAPE, "u-ntr") \
	X(File_i##verb##_all, FILE, SHAPE, "u-ntr") \
	X(File_i##verb##_at_all, FILE, SHAPE, "u--ntr") \
	X(File_##verb##_all_begin, FILE, SHAPE##_ALL, "u-nt") \
	X(File_##verb##_at_all_begin, FILE, SHAPE##_ALL, "u--nt") \
	X(File_##verb##_ordered_begin, FILE, SHAPE##_ALL, "u-nt") \
	X(File_##verb##_all_end, FILE, PLAIN, "---") \
	X(File_##verb##_at_all_end, FILE, PLAIN, "---") \
	X(File_##verb##_ordered_end, FILE, PLAIN, "---")

#define MPI_CALLS(X) \
	X(Init, SETUP, INIT, "--") \
	X(Init_thread, SETUP, INIT, "----") \
	X(Finalize, SETUP, FINALIZE, "") \
	X(Abort, SETUP, ABORT, "-e") \
	\
	MPI_SEND_FAMILY(X, Send, send) \
	MPI_SEND_FAMILY(X, Bsend, bsend) \
	MPI_SEND_FAMILY(X, Rsend, rsend) \
	MPI_SEND_FAMILY(X, Ssend, ssend) \
	X(Recv, POINT, MESSAGE, "-NTqGcS") \
	X(Irecv, POINT, MESSAGE, "-NTqGcr") \
	X(Recv_init, POINT, MESSAGE, "-NTqGcP") \
	X(Sendrecv, POINT, MESSAGE, "-ntpg-NTqGcS") \
	X(Isendrecv, POINT, MESSAGE, "-ntpg-NTqGcr") \
	X(Sendrecv_replace, POINT, MESSAGE, "-ntpgqGcS") \
	X(Isendrecv_replace, POINT, MESSAGE, "-ntpgqGcr") \
	X(Probe, POINT, PROBE, "--cS") \
	X(Iprobe, POINT, PROBE, "--cxS") \
	X(Mprobe, POINT, PROBE, "--cmS") \
	X(Improbe, POINT, PROBE, "--cxmS") \
	X(Mrecv, POINT, MATCHED, "---m-") \
	X(Imrecv, POINT, MATCHED, "---mr") \
	X(Buffer_detach, POINT, PLAIN, "--") \
	X(Start, POINT, START, "R") \
	X(Startall, POINT, START, "kR") \
	X(Wait, POINT, COMPLETE, "RS") \
	X(Waitall, POINT, COMPLETE, "kRS") \
	X(Waitany, POINT, COMPLETE, "kRjS") \
	X(Waitsome, POINT, COMPLETE, "kRojS") \
	X(Test, POINT, TEST, "RxS") \
	X(Testall, POINT, TEST, "kRxS") \
	X(Testany, POINT, TEST, "kRjxS") \
	X(Testsome, POINT, TEST, "kRojS") \
	X(Request_get_status, POINT, PLAIN, "-x-") \
	X(Cancel, POINT, CANCEL, "R") \
	X(Request_free, POINT, ABANDON, "R") \
	\
	MPI_COLLECTIVE_FAMILY(X, Barrier, barrier, BARRIER, "c") \
	MPI_COLLECTIVE_FAMILY(X, Bcast, bcast, BROADCAST, "-ntpc") \
	MPI_COLLECTIVE_FAMILY(X, Reduce, reduce, REDUCE, "--nt-pc") \
	MPI_COLLECTIVE_FAMILY(X, Allreduce, allreduce, REDUCE, "--nt-c") \
	MPI_COLLECTIVE_FAMILY(X, Scan, scan, SCAN, "--nt-c") \
	MPI_COLLECTIVE_FAMILY(X, Exscan, exscan, SCAN, "--nt-c") \
	MPI_COLLECTIVE_FAMILY(X, Gather, gather, GATHER, "bnt-NTpc") \
	MPI_COLLECTIVE_FAMILY(X, Gatherv, gatherv, GATHER, "bnt-V-Tpc") \
	MPI_COLLECTIVE_FAMILY(X, Allgather, allgather, GATHER, "bnt-NTc") \
	MPI_COLLECTIVE_FAMILY(X, Allgatherv, allgatherv, GATHER, "bnt-V-Tc") \
	MPI_COLLECTIVE_FAMILY(X, Scatter, scatter, SCATTER, "-nt-NTpc") \
	MPI_COLLECTIVE_FAMILY(X, Scatterv, scatterv, SCATTER, "-v-t-NTpc") \
	MPI_COLLECTIVE_FAMILY(X, Alltoall, alltoall, EXCHANGE, "bnt-NTc") \
	MPI_COLLECTIVE_FAMILY(X, Alltoallv, alltoallv, EXCHANGE, "bv-t-V-Tc") \
	MPI_COLLECTIVE_FAMILY(X, Alltoallw, alltoallw, EXCHANGE, "bv-w-V-Wc") \
	MPI_COLLECTIVE_FAMILY(X, Reduce_scatter, reduce_scatter, REDUCE_SCATTER, "--vt-c") \
	MPI_COLLECTIVE_FAMILY(X, Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER, "--nt-c") \
	MPI_COLLECTIVE_FAMILY(X, Neighbor_allgather, neighbor_allgather, SCAN, "-nt---c") \
	MPI_COLLECTIVE_FAMILY(X, Neighbor_allgatherv, neighbor_allgatherv, SCAN, "-nt----c") \
	MPI_COLLECTIVE_FAMILY(X, Neighbor_alltoall, neighbor_alltoall, NEIGHBORS, "-nt---c") \
	MPI_COLLECTIVE_FAMILY(X, Neighbor_alltoallv, neighbor_alltoallv, NEIGHBORS, "-v-t----c") \
	MPI_COLLECTIVE_FAMILY(X, Neighbor_alltoallw, neighbor_alltoallw, NEIGHBORS, "-v-w----c") \
	\
	X(Comm_dup, COLLECTIVE, COPY, "cO") \
	X(Comm_dup_with_info, COLLECTIVE, COPY, "c-O") \
	X(Comm_idup, COLLECTIVE, COPY, "cOr") \
	X(Comm_idup_with_info, COLLECTIVE, COPY, "c-Or") \
	X(Comm_create, COLLECTIVE, MAKE, "c-O") \
	X(Comm_create_group, COLLECTIVE, MAKE, "--gO") \
	X(Comm_create_from_group, COLLECTIVE, MAKE, "----O") \
	X(Comm_split, COLLECTIVE, MAKE, "c--O") \
	X(Comm_split_type, COLLECTIVE, MAKE, "c---O") \
	X(Cart_create, COLLECTIVE, MAKE, "c----O") \
	X(Cart_sub, COLLECTIVE, MAKE, "c-O") \
	X(Graph_create, COLLECTIVE, MAKE, "c----O") \
	X(Dist_graph_create, COLLECTIVE, MAKE, "c-------O") \
	X(Dist_graph_create_adjacent, COLLECTIVE, MAKE, "c--------O") \
	X(Intercomm_create, COLLECTIVE, MAKE, "-----O") \
	X(Intercomm_merge, COLLECTIVE, MAKE, "c-O") \
	X(Comm_spawn, COLLECTIVE, PLAIN, "--------") \
	X(Comm_spawn_multiple, COLLECTIVE, PLAIN, "---------") \
	X(Comm_accept, COLLECTIVE, PLAIN, "-----") \
	X(Comm_connect, COLLECTIVE, PLAIN, "-----") \
	X(Comm_free, COLLECTIVE, FREE, "D") \
	X(Comm_disconnect, COLLECTIVE, FREE, "D") \
	\
	X(Win_create, ONE_SIDED, COPY, "----cO") \
	X(Win_create_dynamic, ONE_SIDED, COPY, "-cO") \
	X(Win_allocate, ONE_SIDED, COPY, "---c-O") \
	X(Win_allocate_shared, ONE_SIDED, COPY, "---c-O") \
	X(Win_free, ONE_SIDED, FREE, "D") \
	X(Put, ONE_SIDED, PUT, "-ntp---u") \
	X(Rput, ONE_SIDED, PUT, "-ntp---ur") \
	X(Accumulate, ONE_SIDED, PUT, "-ntp----u") \
	X(Raccumulate, ONE_SIDED, PUT, "-ntp----ur") \
	X(Get, ONE_SIDED, GET, "-ntp---u") \
	X(Rget, ONE_SIDED, GET, "-ntp---ur") \
	X(Get_accumulate, ONE_SIDED, GET, "----ntp----u") \
	X(Rget_accumulate, ONE_SIDED, GET, "----ntp----ur") \
	X(Fetch_and_op, ONE_SIDED, GET, "--tp--u") \
	X(Compare_and_swap, ONE_SIDED, GET, "---tp-u") \
	X(Win_fence, ONE_SIDED, BARRIER, "-u") \
	X(Win_post, ONE_SIDED, PLAIN, "---") \
	X(Win_start, ONE_SIDED, PLAIN, "---") \
	X(Win_complete, ONE_SIDED, PLAIN, "-") \
	X(Win_wait, ONE_SIDED, PLAIN, "-") \
	X(Win_test, ONE_SIDED, PLAIN, "-x") \
	X(Win_lock, ONE_SIDED, PLAIN, "-p-u") \
	X(Win_unlock, ONE_SIDED, PLAIN, "pu") \
	X(Win_lock_all, ONE_SIDED, PLAIN, "--") \
	X(Win_unlock_all, ONE_SIDED, PLAIN, "-") \
	X(Win_flush, ONE_SIDED, PLAIN, "pu") \
	X(Win_flush_local, ONE_SIDED, PLAIN, "pu") \
	X(Win_flush_all, ONE_SIDED, PLAIN, "-") \
	X(Win_flush_local_all, ONE_SIDED, PLAIN, "-") \
	\
	X(File_open, FILE, COPY, "c---O") \
	X(File_close, FILE, FREE, "D") \
	X(File_delete, FILE, PLAIN, "--") \
	X(File_set_size, FILE, PLAIN, "--") \
	X(File_preallocate, FILE, PLAIN, "--") \
	X(File_set_view, FILE, PLAIN, "------") \
	X(File_seek, FILE, PLAIN, "---") \
	X(File_seek_shared, FILE, PLAIN, "---") \
	X(File_sync, FILE, PLAIN, "-") \
	MPI_FILE_FAMILY(X, read, READ) \
	MPI_FILE_FAMILY(X, write, WRITE)
/* clang-format on */

#define MPI_AS_NUMBER(name, class, shape, arguments) CALL_##name,
enum mpi_function { MPI_CALLS(MPI_AS_NUMBER) MPI_FUNCTIONS };
