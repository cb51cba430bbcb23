/* Fits candidates side by side, and ranks them on data that they did not see.
 *
 * A trial is one candidate on one fold, in a context of its own. Trials share only the data files, which are
 * all read before they begin. A trial's result does not depend on its threads, nor the ranking on their
 * order. */
#include "compiler/api/assign.h"
#include "compiler/api/candidates.h"
#include "compiler/api/job.h"
#include "compiler/api/standings.h"
#include "runtime/io/holdout.h"
#include "runtime/linalg/dense.h"
#include "runtime/ranks/parcel.h"

#include <math.h>
#include <omp.h>

enum { ALL_DATA = -1 };
static const double SCORE_GRACE = 1.7, ROWS_GRACE = 0.2; /* seconds */

typedef struct Contest Contest;

typedef struct {
    Contest *contest;
    const Candidate *candidate;
    long fold; /* or ALL_DATA */
    Context *context;
    Study *study;
    Study *tester; /* the study that is scored: with --test a second one, so that the first can be saved */
    Model *model;
    const Dim *along; /* of the rehearsal */
    Signature signature;
    const Result *result;
    double train;
    Score score;
    bool scored;
    RunningScore running; /* in the job's context, once the trial is over; empty if it is not known */
    Reliability reliability;
    Status status;
    LIST(Message) messages; /* in the job's context */
} Trial;

struct Contest {
    TacitJob *job;
    DataFiles *files;
    Candidates candidates;
    long folds; /* 1 without --folds */
    int threads;
    Trial *trials;
    Trial *kept;          /* the best trial so far, if it is to be saved; its context is still alive */
    Deadline deadline;    /* as each trial begins with it */
    int abreast;          /* trials that this rank runs at once */
    _Atomic long waiting; /* its trials that have not begun to search */
    long finished;
};

/* Takes turns at the data files and the job's context. A failure must not jump out of the critical section.
 */
static Status attempt_alone(Context *context, void (*body)(void *), Trial *trial) {
    Status status;
#pragma omp critical(tacit_select)
    status = context_attempt(context, body, trial);
    return status;
}

static void run_alone(void (*body)(void *), Trial *trial) {
    Status status = attempt_alone(trial->context, body, trial);
    if (status != STATUS_OK)
        context_abandon(trial->context, status);
}

static Study *declare(const Trial *trial) {
    Context *context = trial->context;
    Options options = trial->contest->job->options;
    Strings fixed = options.set, over = trial->candidate->over;
    options.set = (Strings){0};
    for (long i = 0; i < fixed.count + over.count; i++)
        PUSH(context, options.set, i < fixed.count ? fixed.items[i] : over.items[i - fixed.count]);
    int threads = context->threads;
    Study *study = study_declare(context, &options, trial->contest->files, trial->candidate->model);
    context->threads = threads;
    study->options.holdout = options.holdout; /* a model's own `option holdout` would not be the others' */
    return study;
}

/* A fold is a holdout, so that a factor's labels stand for their rows. */
static void bind_data(void *argument) {
    Trial *trial = argument;
    long folds = trial->contest->folds;
    if (folds > 1 && trial->fold != ALL_DATA && trial->along)
        PUSH(trial->context, trial->study->options.holdout,
             context_format(trial->context, "%s=%ld:%ld", trial->along->name,
                            trial->fold * trial->along->size / folds,
                            (trial->fold + 1) * trial->along->size / folds));
    study_bind(trial->study);
}

static void assign_values(void *argument) {
    Trial *trial = argument;
    assign_options(trial->study, trial->model);
}

static void bind_test_data(void *argument) {
    Trial *trial = argument;
    study_bind(trial->tester);
    study_extend(trial->tester, trial->along->name, trial->tester->options.test, (Strings){0});
}

static void prepare(Trial *trial) {
    trial->study = trial->tester = declare(trial);
    run_alone(bind_data, trial);
    trial->model = check_elaborate(trial->context, trial->study->declarations);
    run_alone(assign_values, trial);
}

static void prepare_test(Trial *trial) {
    if (trial->study->options.test.count == 0)
        return;
    trial->tester = declare(trial);
    run_alone(bind_test_data, trial);
}

static void examine(void *argument) {
    Trial *trial = argument;
    trial->study = declare(trial);
    run_alone(bind_data, trial);
    dataset_reveal(trial->study->dataset, true); /* it is the scores that are compared */
    trial->study->declarations->purpose = PURPOSE_PREDICT;
    trial->model = check_elaborate(trial->context, trial->study->declarations);
    run_alone(assign_values, trial);
    if (trial->study->options.loo)
        pointwise_require_no_params(trial->model);
    trial->signature = candidate_signature(trial->model);
    trial->context->messages.count = 0; /* the fit gives these warnings again */
}

/* With folds, the best candidate is fitted once more, to be saved. */
static bool refits(const Contest *contest) { return contest->folds > 1 && contest->job->options.output; }

static void score_trial(void *argument) {
    Trial *trial = argument;
    prepare_test(trial);
    trial->score = study_score(trial->tester, trial->result->values.items, trial->result->values.count);
}

static void score_rows(void *argument) {
    Trial *trial = argument;
    trial->running = pointwise_held_out(trial->tester, trial->result, trial->score, trial->contest->folds);
}

/* A ranking is worth having without its standard errors. */
static void try_to_score_rows(void *argument) {
    Trial *trial = argument;
    long first = trial->context->messages.count;
    Status status = context_attempt(trial->context, score_rows, trial);
    dataset_reveal(trial->tester->dataset, false);
    if (status != STATUS_OK && !context_excuse(trial->context, status, first, "there is no standard error"))
        context_abandon(trial->context, status);
}

static void leave_one_out(void *argument) {
    Trial *trial = argument;
    Control control = study_scoring_control(trial->study);
    trial->running = pointwise_leave_one_out(trial->study, trial->result, &control, &trial->reliability);
    trial->score = (Score){OBJECTIVE_LOG_LIKELIHOOD, trial->running.items[trial->running.count - 1],
                           .points = trial->result->points};
}

static void compete(void *argument) {
    Trial *trial = argument;
    prepare(trial);
    Contest *contest = trial->contest;
    long turns = trial->fold == ALL_DATA ? 1 : --contest->waiting / contest->abreast + 1 + refits(contest);
    Control control = job_control(contest->job, trial->context, &trial->study->options, turns);
    control.progress = NULL;
    control.means_only = !contest->job->options.output;
    if (trial->fold != ALL_DATA && !contest->job->options.loo)
        control.infer = INFER_APPROXIMATE; /* a score rests on the params alone */
    const Result *result = trial->result = study_fit(trial->study, trial->model, &control);
    trial->train = result->objective;
    if (result->history.reason == STOP_SIGNAL || trial->fold == ALL_DATA)
        return;
    bool loo = contest->job->options.loo;
    trial->scored = context_try(trial->context, SCORE_GRACE, loo ? leave_one_out : score_trial, trial);
    if (trial->scored && !loo && contest->candidates.count > 1)
        context_try(trial->context, ROWS_GRACE, try_to_score_rows, trial);
}

/* Copies a trial's messages and running score out of its context. */
static void copy_out(void *argument) {
    Trial *trial = argument;
    Context *context = trial->contest->job->context;
    for (long i = 0; i < trial->context->messages.count; i++) {
        Message message = job_copy_message(context, trial->context->messages.items[i]);
        message.text = context_format(context, "%s: %s", trial->candidate->name, message.text);
        PUSH(context, trial->messages, message);
    }
    RunningScore own = trial->running;
    trial->running = (RunningScore){0};
    running_append(context, &trial->running, own);
}

static void discard(Trial *trial) {
    if (trial) {
        context_destroy(trial->context);
        trial->context = NULL;
    }
}

static void discard_kept(void *contest) { discard(((Contest *)contest)->kept); }

/* Returns the trial that is no longer needed, if any. Of equal scores, the earlier candidate wins. */
static Trial *keep_if_best(Contest *contest, Trial *trial) {
    Trial *kept = contest->kept;
    if (!contest->job->options.output || trial->status != STATUS_OK)
        return trial;
    bool better = trial->scored && contest->folds == 1 &&
                  (!kept || trial->score.value > kept->score.value ||
                   (trial->score.value == kept->score.value && trial < kept));
    if (!better && trial->fold != ALL_DATA)
        return trial;
    contest->kept = trial;
    return kept;
}

static void run_trial(Trial *trial, void (*body)(void *), int threads) {
    Contest *contest = trial->contest;
    trial->context = context_create(threads);
    if (trial->context)
        trial->context->deadline = contest->deadline;
    if (trial->context && trial->fold == ALL_DATA) /* it is the only trial left, so it has every rank */
        trial->context->ranks = contest->job->context->ranks;
    trial->status = trial->context ? context_attempt(trial->context, body, trial) : STATUS_INPUT;
    if (trial->context && (trial->status == STATUS_STOPPED || trial->context->deadline.cut)) {
        trial->status = STATUS_STOPPED;
        trial->context->messages.count = 0;
    }
    if (trial->context && attempt_alone(contest->job->context, copy_out, trial) != STATUS_OK)
        trial->status = STATUS_INPUT;
    Trial *spent;
    long finished;
#pragma omp critical(tacit_select)
    {
        spent = keep_if_best(contest, trial);
        finished = contest->finished += body == compete;
    }
    discard(spent);
    if (contest->job->progress && omp_get_thread_num() == 0)
        contest->job->progress(contest->job->listener,
                               (double)finished / (double)(contest->candidates.count * contest->folds),
                               finished, NAN, 0, NULL);
}

/* Runs every `stride`th trial from `first` on; the last first, since a grid usually ends with its slowest. */
static void run_trials(Contest *contest, void (*body)(void *), long first, long stride) {
    long count = (contest->candidates.count * contest->folds - first + stride - 1) / stride;
    bool in_turn = contest->threads == 1 || 2 * count <= contest->threads;
    contest->abreast = in_turn ? 1 : contest->threads;
    contest->waiting = count;
    if (in_turn) { /* too few to share out, so each has every thread */
        for (long i = 0; i < count && !deadline_cuts(&contest->deadline); i++)
            run_trial(&contest->trials[first + i * stride], body, contest->threads);
        return;
    }
#pragma omp parallel for schedule(dynamic) num_threads(MIN(contest->threads, count))
    for (long i = count - 1; i >= 0; i--)
        if (!deadline_cuts(&contest->deadline))
            run_trial(&contest->trials[first + i * stride], body, 1);
}

static void carry_trials(Parcel *parcel, void *state) {
    const Contest *contest = state;
    for (long i = 0; i < contest->candidates.count * contest->folds; i++) {
        Trial *trial = &contest->trials[i];
        if (!parcel_has(parcel, i))
            continue;
        CARRY(parcel, trial->status);
        CARRY(parcel, trial->scored);
        CARRY(parcel, trial->train);
        CARRY(parcel, trial->score);
        CARRY(parcel, trial->reliability);
        CARRY_LIST(parcel, trial->running);
        CARRY_LIST(parcel, trial->messages);
        for (long m = 0; m < trial->messages.count; m++)
            parcel_message(parcel, &trial->messages.items[m]);
    }
}

/* Passes on a trial's messages and failure. With `lenient`, a numerical failure only rules the candidate out.
 */
static void settle(Trial *trial, bool lenient) {
    Context *context = trial->contest->job->context;
    bool excused = lenient && (trial->status == STATUS_NUMERICAL || trial->status == STATUS_STOPPED);
    for (long i = 0; i < trial->messages.count; i++) {
        Message message = trial->messages.items[i];
        message.severity =
            excused && message.severity == SEVERITY_ERROR ? SEVERITY_WARNING : message.severity;
        PUSH(context, context->messages, message);
    }
    trial->messages.count = 0;
    if (trial->status != STATUS_OK && !excused)
        context_abandon(context, trial->status);
}

/* Prepares a candidate in the job's own context, which reads its files, and finds the dimension that is
 * tested along. */
static const Dim *rehearse(Contest *contest, const Candidate *candidate) {
    Context *context = contest->job->context;
    const Options *options = &contest->job->options;
    Trial trial = {.contest = contest, .candidate = candidate, .context = context};
    long messages = context->messages.count;
    prepare(&trial);
    if (options->output)
        study_target(trial.study, options->output);
    const char *along = study_choose_along(trial.study, trial.model);
    trial.along = along ? study_find_dim(trial.study, "along", along) : NULL;
    if (trial.along && contest->folds > trial.along->size)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "%s has %ld positions, so it cannot be cut into %ld folds", along, trial.along->size,
                     contest->folds);
    if (!trial.along && options->holdout.count == 0)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "%s has a continuous param over every dimension that it observes; use --holdout",
                     candidate->model);
    prepare_test(&trial);
    context->messages.count = messages;
    return trial.along;
}

static Contest *arrange(TacitJob *job) {
    Context *context = job->context;
    const Options *options = &job->options;
    if ((options->holdout.count > 0) + (options->test.count > 0) + (options->folds > 0) + options->loo != 1)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "select needs exactly one of --holdout DIM=A:B, --test DATA, --folds N and --loo");
    if (job->operand_count < 1)
        context_fail(context, STATUS_USAGE, NOWHERE, "select needs a model");
    context->threads = options->threads ? dense_usable_threads(options->threads) : context->threads;
    Contest *contest = NEW(context, Contest, 1);
    *contest =
        (Contest){.job = job,
                  .files = data_files_create(context),
                  .candidates = candidates_list(context, job->operands, job->operand_count, options->over),
                  .folds = MAX(options->folds, 1),
                  .threads = context->threads};
    context_defer(context, discard_kept, contest);
    contest->trials = NEW(context, Trial, contest->candidates.count * contest->folds);
    const Dim *along = NULL;
    for (long i = 0; i < contest->candidates.count; i++) {
        const Candidate *candidate = &contest->candidates.items[i];
        if (i == 0 || candidate->model != candidate[-1].model || candidate->may_name_files)
            along = rehearse(contest, candidate);
        for (long fold = 0; fold < contest->folds; fold++)
            contest->trials[i * contest->folds + fold] =
                (Trial){.contest = contest, .candidate = candidate, .fold = fold, .along = along};
    }
    return contest;
}

static void require_alike(Contest *contest) {
    run_trials(contest, examine, 0, contest->folds);
    for (long i = 0; i < contest->candidates.count && !contest->deadline.cut; i++) {
        Trial *first = contest->trials, *trial = first + i * contest->folds;
        settle(trial, false);
        if (trial->signature.cells != first->signature.cells)
            context_fail(
                contest->job->context, STATUS_INPUT, NOWHERE,
                "%s and %s observe different expressions or cells, so their scores cannot be compared",
                first->candidate->name, trial->candidate->name);
        if (trial->signature.masses != first->signature.masses)
            context_fail(contest->job->context, STATUS_INPUT, NOWHERE,
                         "of %s and %s, one gives the data a probability and the other a density, which "
                         "changes with their units, so their scores cannot be compared; make both "
                         "distributions discrete, or both continuous",
                         first->candidate->name, trial->candidate->name);
    }
}

/* Over folds, `train` is the mean and `test` the sum, unless it is a mean already. Both are NaN if any fold
 * went unscored. */
static Standing standing_of(Contest *contest, long index) {
    Standing standing = {.candidate = &contest->candidates.items[index],
                         .loo = contest->job->options.loo,
                         .reliability = contest->trials[index * contest->folds].reliability};
    bool by_rows = true;
    for (long fold = 0; fold < contest->folds; fold++) {
        Trial *trial = &contest->trials[index * contest->folds + fold];
        settle(trial, true);
        standing.train += trial->scored ? trial->train / (double)contest->folds : NAN;
        double share = trial->score.kind == OBJECTIVE_CONTRASTIVE ? 1 / (double)contest->folds : 1;
        standing.test += trial->scored ? share * trial->score.value : NAN;
        standing.points += trial->score.points;
        standing.kind = MAX(standing.kind, trial->score.kind);
        by_rows &= trial->scored && trial->running.count;
        running_append(contest->job->context, &standing.running, trial->running);
    }
    standing.running.count = by_rows ? standing.running.count : 0;
    return standing;
}

static void save_kept(void *argument) {
    const Trial *trial = argument;
    const TacitJob *job = trial->contest->job;
    const Study *study = trial->study;
    const FitRecord *record =
        study_record_fit(study, trial->result, study->options.holdout.count ? &trial->score : NULL,
                         omp_get_wtime() - job->started);
    study_save(study, study_target(study, job->options.output), record, study->dataset,
               &trial->result->history);
}

/* Returns false if a stop came before the fit to all the data had a point. */
static bool save_best(Contest *contest, long best) {
    if (contest->folds > 1) {
        Trial *whole = NEW(contest->job->context, Trial, 1);
        *whole = (Trial){.contest = contest, .candidate = &contest->candidates.items[best], .fold = ALL_DATA};
        run_trial(whole, compete, contest->threads);
        if (whole->status == STATUS_STOPPED && ranks_count(contest->job->context->ranks) == 1) {
            context_report(
                contest->job->context, SEVERITY_WARNING, NOWHERE,
                "stopped before the best candidate was fitted to all the data, so nothing is saved");
            return false;
        }
        settle(whole, false);
    }
    job_conclude(contest->job, contest->folds > 1 ? 0 : ranks_owner(contest->job->context->ranks, best));
    Trial *kept = contest->kept;
    kept->status = context_attempt(kept->context, save_kept, kept);
    copy_out(kept);
    settle(kept, false);
    return true;
}

static void select_best(TacitJob *job) {
    Context *context = job->context;
    context->deadline.saves = true;
    Contest *contest = arrange(job);
    contest->deadline = context->deadline;
    context_shelter(context); /* it takes in the trials' results */
    require_alike(contest);
    run_trials(contest, compete, ranks_own(context->ranks), ranks_count(context->ranks));
    parcels_exchange(context, carry_trials, contest);
    StopReason stopped = (StopReason)ranks_most(context, job_stopped(job));
    const char *cause = stopped == STOP_TIME ? "ran out of time" : "interrupted";
    bool unranked = false;
    long count = contest->candidates.count, best = -1;
    Standing *standings = NEW(context, Standing, count);
    for (long i = 0; i < count; i++) {
        standings[i] = standing_of(contest, i);
        unranked |= isnan(standings[i].test);
        if (!isnan(standings[i].test) && (best < 0 || standings[i].test > standings[best].test))
            best = i;
    }
    if (best < 0 && stopped)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s before any candidate was scored", cause);
    if (best < 0)
        context_fail(context, STATUS_NUMERICAL, NOWHERE, "no candidate could be fitted and scored");
    if (stopped && unranked)
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "%s: only the candidates that had finished are ranked", cause);
    standings_warn_of_bounds(context, standings, count);
    bool saved = job->options.output && save_best(contest, best);
    if (job_answer_json(job, standings_json(context, standings, count, best)))
        return;
    standings_write(context, standings, count, best, &job->output);
    if (saved)
        text_append(context, &job->output, "\nSaved the best fit in %s.\n", job->options.output);
}

TacitStatus tacit_select(TacitJob *job, const char *const *models, int count) {
    job->operands = models;
    job->operand_count = count;
    return job_share(job, select_best, NULL);
}
