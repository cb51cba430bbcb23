#include "runtime/ranks/launch.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME_BYTES = 128 };

typedef struct {
    uint64_t command;
    char arithmetic[NAME_BYTES], host[NAME_BYTES];
    cpu_set_t cores;
} Member;

static long number_in(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    return text && *text ? strtol(text, NULL, 10) : otherwise;
}

int launch_rank(void) {
    long count = number_in("OMPI_COMM_WORLD_SIZE", number_in("SLURM_STEP_NUM_TASKS", 1));
    return count > 1 && number_in("TACIT_MPI", 1) ? (int)number_in("PMIX_RANK", -1) : -1;
}

static void close_transport(void *unused) {
    (void)unused;
    transport_close();
}

/* The cores that a rank may use, divided among all the ranks that may use any of them. */
static int cores_for(const Member *own, const Member *members, int count) {
    int sharers = 0;
    for (const Member *other = members; other < members + count; other++) {
        cpu_set_t both;
        CPU_AND(&both, &own->cores, &other->cores);
        sharers += strcmp(own->host, other->host) == 0 && CPU_COUNT(&both);
    }
    return MAX(CPU_COUNT(&own->cores) / MAX(sharers, 1), 1);
}

static const Member *meet(Context *context, Ranks *ranks, uint64_t command, const char *arithmetic) {
    Member *members = NEW(context, Member, ranks->count), *own = &members[ranks->own];
    own->command = command;
    (void)snprintf(own->arithmetic, NAME_BYTES, "%s", arithmetic);
    gethostname(own->host, NAME_BYTES - 1);
    sched_getaffinity(0, sizeof own->cores, &own->cores);
    context->ranks = ranks;
    ranks_gather(context, EVERY_RANK, (Portions){members, ranks->count, sizeof *members, 1, 0, share_evenly});
    context->ranks = NULL;
    return members;
}

Ranks *launch_join(Context *context, uint64_t command, const char *arithmetic) {
    Ranks *ranks = NEW(context, Ranks, 1);
    const char *fault = transport_open(&ranks->own, &ranks->count);
    if (fault)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "Tacit cannot run on several ranks: %s; with TACIT_MPI=0, each is a run of its own",
                     fault);
    context_defer(context, close_transport, NULL);
    ranks->firsts = NEW(context, int, ranks->count);
    ranks->counts = NEW(context, int, ranks->count);
    const Member *members = meet(context, ranks, command, arithmetic);
    context->threads = MIN(context->threads, cores_for(&members[ranks->own], members, ranks->count));
    for (int rank = 1; rank < ranks->count; rank++)
        if (members[rank].command != members->command)
            return NULL;
    for (const Member *other = members + 1; other < members + ranks->count; other++)
        if (strcmp(other->arithmetic, members->arithmetic) != 0)
            context_fail(
                context, STATUS_USAGE, NOWHERE,
                "the ranks need one version of Tacit and one kind of processor, but %s has %s and %s "
                "has %s",
                members->host, members->arithmetic, other->host, other->arithmetic);
    return ranks;
}
