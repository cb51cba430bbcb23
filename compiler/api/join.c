/* A job on several ranks: joining them, and giving all of them one outcome. */
#include "compiler/api/job.h"

#include "compiler/jit/jit.h"
#include "config.h"
#include "runtime/linalg/dense.h"
#include "runtime/ranks/launch.h"
#include "runtime/ranks/parcel.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static uint64_t hash_text(const char *text, uint64_t earlier) { return XXH64(text, strlen(text), earlier); }

static void join(TacitJob *job) {
    char directory[PATH_MAX];
    uint64_t command = hash_text(getcwd(directory, sizeof directory) ? directory : "", 0);
    for (int i = 0; i < job->operand_count; i++)
        command = hash_text(job->operands[i], command);
    const Target *target = jit_target();
    job->ranks =
        launch_join(job->context, command,
                    context_format(job->context, "%s on %s (vectors of %d, OpenBLAS %s)", PACKAGE_VERSION,
                                   target->cpu, target->width, dense_kernel_name()));
    job->rank = job->ranks ? job->ranks->own : 0;
}

TacitStatus tacit_join(TacitJob *job, const char *const *words, int count) {
    if (launch_rank() < 0)
        return TACIT_OK;
    job->rank = launch_rank();
    job->operands = words;
    job->operand_count = count;
    return job_attempt(job, join, NULL);
}

int tacit_rank(const TacitJob *job) { return job->rank; }

int tacit_ranks(const TacitJob *job) { return job->ranks ? job->ranks->count : 1; }

void job_conclude(TacitJob *job, int rank) {
    ranks_leave_to(job->context, rank);
    ranks_call_roll(job->context, job->ranks);
}

typedef struct {
    TacitJob *job;
    int speaker;
} Verdict;

static void carry_verdict(Parcel *parcel, void *state) {
    const Verdict *verdict = state;
    TacitJob *job = verdict->job;
    if (parcel->from != verdict->speaker)
        return;
    CARRY(parcel, job->status);
    job->final_output = parcel_text(parcel, job->final_output);
    job->final_messages = parcel_text(parcel, job->final_messages);
}

static void hear_verdict(void *argument) {
    const Verdict *verdict = argument;
    TacitJob *job = verdict->job;
    parcels_exchange(job->context, carry_verdict, argument);
    if (job->status != STATUS_OK && verdict->speaker)
        job->final_messages = context_format(job->context, "%snote: this happened on rank %d\n",
                                             job->final_messages, verdict->speaker);
}

static TacitStatus finish(TacitJob *job) {
    if (!job->ranks)
        return (TacitStatus)job->status;
    Verdict verdict = {job, ranks_finish(job->ranks, job->status != STATUS_OK)};
    job->context->ranks = job->ranks;
    Status heard = context_attempt(job->context, hear_verdict, &verdict);
    job->context->ranks = NULL;
    return (TacitStatus)MAX(job->status, heard);
}

TacitStatus job_share(TacitJob *job, void (*command)(TacitJob *), const char *subject) {
    job->context->ranks = job->ranks;
    job_attempt(job, command, subject);
    return finish(job);
}

TacitStatus job_run(TacitJob *job, void (*command)(TacitJob *), const char *subject) {
    if (job->rank == 0)
        job_attempt(job, command, subject);
    else if (job->ranks)
        job->ranks->excused = true;
    return finish(job);
}
