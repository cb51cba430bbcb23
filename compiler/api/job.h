/* The inside of a job, shared by the commands. */
#ifndef TACIT_API_JOB_H
#define TACIT_API_JOB_H

#include "compiler/api/options.h"
#include "runtime/fit/control.h"
#include "runtime/io/fit_json.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/text.h"

#include <tacit.h>

struct TacitJob {
    Context *context;
    Options options;
    const char *subject; /* the model or fit that the command is about */
    const char *const *operands;
    int operand_count;
    void (*command)(TacitJob *job);
    double started; /* by omp_get_wtime */
    TacitProgress *progress;
    void *listener;
    double began; /* the latest command */
    long earlier_messages;
    bool stopped;             /* by the deadline, with nothing to show */
    FILE *requests, *replies; /* of the language server */
    Ranks *ranks;             /* or NULL */
    int rank;
    Status status;
    Text output;
    const char *final_output, *final_messages;
};

/* Runs a command, catches its failure, and leaves its output and messages ready for the caller. */
TacitStatus job_attempt(TacitJob *job, void (*command)(TacitJob *), const char *subject);
/* The same on the first rank, while any others wait. */
TacitStatus job_run(TacitJob *job, void (*command)(TacitJob *), const char *subject);
/* The same on every rank, in step. */
TacitStatus job_share(TacitJob *job, void (*command)(TacitJob *), const char *subject);
/* Comes before a shared command saves. It returns on that rank, or on the one that is alone already. */
void job_conclude(TacitJob *job, int rank);
/* Makes a document the output, if JSON was asked for, and says whether it was. */
bool job_answer_json(TacitJob *job, const json_t *document);
/* Fails if the output file exists and may not be replaced. */
void job_require_vacant(const TacitJob *job);
/* Writes the file of -o, whole or not at all. */
void job_save(const TacitJob *job, Text bytes);
/* The same in two steps: a name to write to, and the move from there. */
const char *job_stage(const TacitJob *job);
void job_commit(const TacitJob *job, const char *staged);
/* How to run a fit in that context: the options' limits, and the job's progress callback. The time that is
 * left is shared among `turns` fits, one after another, of which this is the first. */
Control job_control(TacitJob *job, Context *context, const Options *options, long turns);
static inline StopReason job_stopped(const TacitJob *job) { return deadline_reason(&job->context->deadline); }
/* A copy that needs nothing from the message's own context. */
Message job_copy_message(Context *context, Message message);
/* "; did you mean `x`?", or else "; the choices are a, b", to end a message about an unknown name. */
const char *job_hint(Context *context, const char *word, Strings choices);

#endif
