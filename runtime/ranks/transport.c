#include "runtime/ranks/transport.h"

#include "config.h"

#ifdef MPI_LIBRARY

#include "runtime/support/context.h"
#include "runtime/support/library.h"

#include <dlfcn.h>
#include <mpi.h>
#include <omp.h>
#include <time.h>

enum { LARGEST_MESSAGE = 1 << 30 }; /* MPI counts in int */
static const double EAGER_SECONDS = 2e-3, LONGEST_NAP = 5e-3;

/* Open MPI's handles are the addresses of its globals. */
#define SYMBOLS(X)                                                                                           \
    X(MPI_Initialized)                                                                                       \
    X(MPI_Init_thread)                                                                                       \
    X(MPI_Finalize)                                                                                          \
    X(MPI_Comm_rank)                                                                                         \
    X(MPI_Comm_size)                                                                                         \
    X(MPI_Iallreduce)                                                                                        \
    X(MPI_Test)                                                                                              \
    X(MPI_Send)                                                                                              \
    X(MPI_Recv)                                                                                              \
    X(MPI_Bcast)                                                                                             \
    X(MPI_Allgatherv)                                                                                        \
    X(MPI_Gatherv)                                                                                           \
    X(MPI_Type_contiguous)                                                                                   \
    X(MPI_Type_commit)                                                                                       \
    X(MPI_Type_free)                                                                                         \
    X(ompi_mpi_comm_world)                                                                                   \
    X(ompi_mpi_byte)                                                                                         \
    X(ompi_mpi_long)                                                                                         \
    X(ompi_mpi_op_max)

static struct {
    SYMBOLS(LIBRARY_POINTER)
} mpi;
static int own_rank;

#define WORLD ((MPI_Comm)mpi.ompi_mpi_comm_world)
#define BYTE ((MPI_Datatype)mpi.ompi_mpi_byte)

static int piece(size_t bytes) { return (int)MIN(bytes, LARGEST_MESSAGE); }

const char *transport_open(int *rank, int *count) {
    static const char *const names[] = {SYMBOLS(LIBRARY_NAME) NULL};
    if (!dlopen(MPI_LIBRARY, RTLD_LAZY | RTLD_GLOBAL)) /* for the components that it loads in turn */
        return dlerror();
    const char *fault = library_try(MPI_LIBRARY, names, &mpi);
    if (fault)
        return fault;
    int used, level;
    mpi.MPI_Initialized(&used);
    if (used)
        return "this process has used MPI already";
    mpi.MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    mpi.MPI_Comm_rank(WORLD, &own_rank);
    mpi.MPI_Comm_size(WORLD, count);
    *rank = own_rank;
    return level < MPI_THREAD_FUNNELED ? "this MPI does not allow threads" : NULL;
}

void transport_close(void) { mpi.MPI_Finalize(); }

/* MPI's own waits spin, which would take a core from the ranks that still have work. */
void transport_maximum(long *numbers, int count) {
    MPI_Request request;
    mpi.MPI_Iallreduce(MPI_IN_PLACE, numbers, count, (MPI_Datatype)mpi.ompi_mpi_long,
                       (MPI_Op)mpi.ompi_mpi_op_max, WORLD, &request);
    double began = omp_get_wtime();
    for (int done; mpi.MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;) {
        double waited = omp_get_wtime() - began;
        if (waited > EAGER_SECONDS)
            nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * MIN(waited / 64, LONGEST_NAP))}, NULL);
    }
}

void transport_broadcast(int from, void *memory, size_t bytes) {
    for (size_t done = 0; done < bytes; done += LARGEST_MESSAGE)
        mpi.MPI_Bcast((char *)memory + done, piece(bytes - done), BYTE, from, WORLD);
}

void transport_send(int to, const void *memory, size_t bytes) {
    for (size_t done = 0; done < bytes; done += LARGEST_MESSAGE)
        mpi.MPI_Send((const char *)memory + done, piece(bytes - done), BYTE, to, 0, WORLD);
}

void transport_receive(int from, void *memory, size_t bytes) {
    for (size_t done = 0; done < bytes; done += LARGEST_MESSAGE)
        mpi.MPI_Recv((char *)memory + done, piece(bytes - done), BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
}

void transport_gather(int to, void *items, int item_bytes, const int *firsts, const int *counts) {
    MPI_Datatype item;
    mpi.MPI_Type_contiguous(item_bytes, BYTE, &item);
    mpi.MPI_Type_commit(&item);
    void *own = (char *)items + (size_t)firsts[own_rank] * (size_t)item_bytes;
    if (to == EVERY_RANK)
        mpi.MPI_Allgatherv(MPI_IN_PLACE, 0, item, items, counts, firsts, item, WORLD);
    else
        mpi.MPI_Gatherv(to == own_rank ? MPI_IN_PLACE : own, counts[own_rank], item, items, counts, firsts,
                        item, to, WORLD);
    mpi.MPI_Type_free(&item);
}

#else

const char *transport_open(int *rank, int *count) {
    (void)rank, (void)count;
    return "it was built without Open MPI";
}

/* Nothing calls these unless the transport is open. */
void transport_close(void) {}

void transport_maximum(long *numbers, int count) { (void)numbers, (void)count; }

void transport_broadcast(int from, void *memory, size_t bytes) { (void)from, (void)memory, (void)bytes; }

void transport_send(int to, const void *memory, size_t bytes) { (void)to, (void)memory, (void)bytes; }

void transport_receive(int from, void *memory, size_t bytes) { (void)from, (void)memory, (void)bytes; }

void transport_gather(int to, void *items, int item_bytes, const int *firsts, const int *counts) {
    (void)to, (void)items, (void)item_bytes, (void)firsts, (void)counts;
}

#endif
