#include "compiler/api/parts.h"

#include "runtime/io/cell.h"

#include <math.h>
#include <omp.h>
#include <string.h>

typedef struct Batch Batch;

/* Everything but `context`, `study` and `own` lives in the job's context. */
typedef struct {
    Batch *batch;
    long label;
    Positions rows;
    long fitted_rows; /* the first of them */
    Context *context;
    Study *study;
    Outcome own;
    Status status;
    bool has_result;
    Result result;
    const char *plan;
    LIST(Message) messages;
} Part;

struct Batch {
    TacitJob *job;
    Study *whole;
    const FitRecord *fit;
    Task *task;
    LIST(Part) parts;
    Deadline deadline; /* as each part begins with it */
    int abreast;       /* parts that run at once, over all the ranks */
    long finished;
    bool failed;
};

static const char *label_of(const Part *part) { return part->batch->whole->by->levels->labels[part->label]; }

static bool has_failed(const Part *part) {
    return part->status != STATUS_OK && part->status != STATUS_STOPPED;
}

static void run_task(void *argument) {
    Part *part = argument;
    const Batch *batch = part->batch;
    const Study *whole = batch->whole;
    Options options = whole->options;
    options.threads = part->context->threads;
    options.given = ~0ULL; /* the model's options are in there already */
    Study *study = part->study = study_declare(part->context, &options, whole->files, whole->path);
    study->along = whole->along;
    study->label = label_of(part);
    dataset_subset(part->context, study->dataset, whole->dataset, whole->by->dims[0], part->rows);
    long waiting = batch->parts.items + batch->parts.count - part;
    Control control = job_control(batch->job, part->context, &options, (waiting - 1) / batch->abreast + 1);
    control.progress = NULL;
    Positions fitted = {part->rows.items, part->fitted_rows, 0};
    part->own = batch->task(
        study, batch->fit ? stack_part(part->context, batch->fit, part->label, &fitted) : (Values){0},
        &control);
}

static void keep_outcome(void *argument) {
    Part *part = argument;
    Study *whole = part->batch->whole;
    Context *context = whole->context;
    for (long i = 0; i < part->context->messages.count; i++)
        PUSH(context, part->messages, job_copy_message(context, part->context->messages.items[i]));
    const Result *result = part->own.result;
    if (part->status != STATUS_OK || !result)
        return;
    part->plan = context_format(context, "for each %s, %s", whole->by->name, part->study->plan);
    part->result = *result;
    part->has_result = true;
    part->result.values.items = NULL;
    part->result.values.count = part->result.values.capacity = 0;
    for (long i = 0; i < result->values.count; i++)
        if (!value_is_draws(&result->values.items[i])) /* their number differs from part to part */
            PUSH(context, part->result.values, stack_copy(context, &result->values.items[i]));
    if (result->diagnostics.unsampled)
        part->result.diagnostics.unsampled = context_format(context, "%s", result->diagnostics.unsampled);
    part->result.by_problem = stack_copy(context, &result->by_problem);
}

static void run_part(Part *part, int threads) {
    Batch *batch = part->batch;
    bool failed;
#pragma omp atomic read
    failed = batch->failed;
    if (failed || !ranks_take(batch->job->context->ranks, part - batch->parts.items))
        return;
    part->status = STATUS_STOPPED;
    if (deadline_cuts(&batch->deadline))
        return;
    part->context = context_create(threads);
    if (part->context)
        part->context->deadline = batch->deadline;
    part->status = part->context ? context_attempt(part->context, run_task, part) : STATUS_INPUT;
    if (part->context && part->context->deadline.cut)
        part->status = STATUS_STOPPED;
    long finished;
#pragma omp critical(tacit_files)
    {
        if (part->context && context_attempt(batch->job->context, keep_outcome, part) != STATUS_OK)
            part->status = STATUS_INPUT;
        finished = ++batch->finished;
    }
    if (has_failed(part)) {
#pragma omp atomic write
        batch->failed = true;
    }
    context_destroy(part->context);
    if (batch->job->progress && omp_get_thread_num() == 0)
        batch->job->progress(batch->job->listener, (double)finished / (double)batch->parts.count, finished,
                             NAN, 0, NULL);
}

static void carry_part(Parcel *parcel, Part *part) {
    CARRY(parcel, part->status);
    CARRY(parcel, part->own.score);
    CARRY(parcel, part->own.scored);
    CARRY_LIST(parcel, part->messages);
    for (long i = 0; i < part->messages.count; i++)
        parcel_message(parcel, &part->messages.items[i]);
    CARRY(parcel, part->has_result);
    if (!part->has_result)
        return;
    CARRY(parcel, part->result);
    part->plan = parcel_text(parcel, part->plan);
    part->result.diagnostics.unsampled = parcel_text(parcel, part->result.diagnostics.unsampled);
    stack_carry(parcel, &part->result.by_problem);
    CARRY_LIST(parcel, part->result.values);
    for (long i = 0; i < part->result.values.count; i++)
        stack_carry(parcel, &part->result.values.items[i]);
}

/* The first rank stacks the results, so it sends none. */
static void carry_parts(Parcel *parcel, void *state) {
    Batch *batch = state;
    for (long i = 0; parcel->from && i < batch->parts.count; i++)
        if (parcel_has(parcel, i)) {
            carry_part(parcel, &batch->parts.items[i]);
            batch->failed |= has_failed(&batch->parts.items[i]);
        }
}

static void list_parts(Batch *batch) {
    const Study *whole = batch->whole;
    const Dim *labels = whole->by->levels;
    long first_new = whole->by->dims[0]->first_new;
    const Positions *rows = dataset_rows_by_label(whole->context, whole->by);
    for (long label = 0; label < labels->size; label++) {
        Part part = {.batch = batch, .label = label, .rows = rows[label]};
        while (part.fitted_rows < part.rows.count &&
               (!first_new || part.rows.items[part.fitted_rows] < first_new))
            part.fitted_rows++;
        if (!part.fitted_rows)
            context_fail(whole->context, STATUS_INPUT, NOWHERE, "there is no fit for %s %s", labels->name,
                         cell_quote(whole->context, labels->labels[label]));
        if (!first_new || part.fitted_rows < part.rows.count)
            PUSH(whole->context, batch->parts, part);
    }
}

/* The study becomes that of the parts' rows alone, whose labels keep their order. */
static void cut_to_parts(Batch *batch) {
    Study *whole = batch->whole;
    Context *context = whole->context;
    long count = whole->by->dims[0]->size, *owners = NEW(context, long, count);
    for (long i = 0; i < batch->parts.count; i++) {
        Part *part = &batch->parts.items[i];
        for (long j = 0; j < part->rows.count; j++)
            owners[part->rows.items[j]] = i + 1;
        part->rows.count = 0;
        part->label = i;
    }
    Positions rows = {0};
    for (long row = 0; row < count; row++)
        if (owners[row]) {
            PUSH(context, batch->parts.items[owners[row] - 1].rows, rows.count);
            PUSH(context, rows, row);
        }
    Options options = whole->options;
    options.given = ~0ULL;
    Study *cut = study_declare(context, &options, whole->files, whole->path);
    study_add_column(cut, whole->by->name, whole->along);
    dataset_subset(context, cut->dataset, whole->dataset, whole->by->dims[0], rows);
    *whole = *cut;
}

/* Only a fit is of use without some of its parts. Returns why there are such, if there are. */
static StopReason drop_unreached(Batch *batch) {
    enum { MOST_NAMED = 5 };
    Context *context = batch->job->context;
    long count = batch->parts.count, kept = 0;
    Text names = {0};
    for (long i = 0; i < count; i++)
        if (batch->parts.items[i].status != STATUS_STOPPED)
            batch->parts.items[kept++] = batch->parts.items[i];
        else if (i - kept < MOST_NAMED)
            text_append(context, &names, "%s%s", i > kept ? ", " : "",
                        cell_quote(context, label_of(&batch->parts.items[i])));
    if (kept == count)
        return STOP_CONVERGED;
    if (!kept || !batch->deadline.saves)
        context_abandon(context, STATUS_STOPPED);
    context_report(
        context, SEVERITY_WARNING, NOWHERE,
        "the fit never reached %ld of the %ld labels of %s, and is saved without them or their rows: "
        "%s%s; go on with --init DIR",
        count - kept, count, batch->whole->by->name, text_string(&names),
        count - kept > MOST_NAMED ? " and more" : "");
    batch->parts.count = kept;
    cut_to_parts(batch);
    return job_stopped(batch->job) == STOP_TIME ? STOP_TIME : STOP_SIGNAL;
}

/* Each message once, with the first label that has it. After a failure, only that part's. */
static void pass_on_messages(const Batch *batch) {
    Context *context = batch->job->context;
    const Part *first = batch->parts.items, *end = first + batch->parts.count;
    while (batch->failed && !has_failed(first))
        first++;
    typedef struct {
        Message message;
        const Part *part, *latest;
        long more;
    } Shared;
    Table seen = {0};
    LIST(Shared) shared = {0};
    for (const Part *part = first; part < (batch->failed ? first + 1 : end); part++)
        for (const Message *message = part->messages.items;
             message < part->messages.items + part->messages.count; message++) {
            long number = table_add(context, &seen, message->text, strlen(message->text));
            if (!shared.items || number == shared.count)
                PUSH(context, shared, (Shared){*message, part, part, 0});
            shared.items[number].more += shared.items[number].latest != part;
            shared.items[number].latest = part;
        }
    for (Shared *item = shared.items; item < shared.items + shared.count; item++) {
        item->message.text = context_format(
            context, "%s %s%s: %s", batch->whole->by->name, cell_quote(context, label_of(item->part)),
            item->more ? context_format(context, " and %ld more", item->more) : "", item->message.text);
        PUSH(context, context->messages, item->message);
    }
    if (batch->failed)
        context_abandon(context, first->status);
}

static Stack stack_for(const Batch *batch) {
    const Study *whole = batch->whole;
    Context *context = whole->context;
    long first_new = whole->by->dims[0]->first_new;
    Positions *rows = NEW(context, Positions, batch->parts.count);
    Stack stack = {context, COPY(context, Dim, whole->by->levels, 1),
                   COPY(context, Dim, whole->by->dims[0], 1), .rows_of = rows};
    stack.labels->size = batch->parts.count;
    stack.labels->labels = NEW(context, const char *, batch->parts.count);
    stack.rows->size -= first_new;
    stack.rows->labels = stack.rows->labels ? stack.rows->labels + first_new : NULL;
    for (long i = 0; i < batch->parts.count; i++) {
        const Part *part = &batch->parts.items[i];
        stack.labels->labels[i] = label_of(part);
        for (long j = first_new ? part->fitted_rows : 0; j < part->rows.count; j++)
            PUSH(context, rows[i], part->rows.items[j] - first_new);
    }
    PUSH(context, stack.dims.dims, stack.labels);
    PUSH(context, stack.dims.dims, stack.rows);
    return stack;
}

/* Returns false if some part lacks it, as when they got different plans. */
static bool gather_value(const Batch *batch, const char *name, Value *values) {
    for (long i = 0; i < batch->parts.count; i++) {
        const Result *result = &batch->parts.items[i].result;
        long found = 0;
        while (found < result->values.count && strcmp(result->values.items[found].name, name) != 0)
            found++;
        if (found == result->values.count)
            return false;
        values[i] = result->values.items[found];
    }
    return true;
}

static void add_totals(Result *total, const Result *part) {
    total->kind = MAX(total->kind, part->kind);
    total->uncertainty = MAX(total->uncertainty, part->uncertainty);
    total->objective += part->objective;
    diagnostics_take_worst(&total->diagnostics, part->diagnostics);
    total->points += part->points;
    total->missing += part->missing;
    total->history.reason = MAX(total->history.reason, part->history.reason);
    total->history.iterations = MAX(total->history.iterations, part->history.iterations);
    total->history.evaluations += part->history.evaluations;
    total->history.starts += part->history.starts;
    total->history.failed_starts += part->history.failed_starts;
}

static void stack_results(const Batch *batch, Outcome *outcome) {
    Context *context = batch->job->context;
    Stack stack = stack_for(batch);
    batch->whole->plan = batch->parts.items->plan;
    Result *result = outcome->result = NEW(context, Result, 1);
    const Result *first = &batch->parts.items->result;
    Value *values = NEW(context, Value, batch->parts.count);
    for (long i = 0; i < first->values.count; i++)
        if (gather_value(batch, first->values.items[i].name, values))
            stack_add(&stack, values);
    for (long i = 0; i < batch->parts.count; i++) {
        values[i] = batch->parts.items[i].result.by_problem;
        add_totals(result, &batch->parts.items[i].result);
    }
    stack_add(&stack, values);
    result->by_problem = stack.values.items[--stack.values.count];
    for (long i = 0; i < stack.values.count; i++)
        PUSH(context, result->values, stack.values.items[i]);
    PUSH(context, result->history.trace,
         (TracePoint){result->history.iterations, omp_get_wtime() - batch->job->started, result->objective});
    outcome->dims = stack.dims;
    for (long i = 0; i < stack.dims.dims.count; i++)
        if (!dataset_find_dim(batch->whole->dataset, stack.dims.dims.items[i]->name))
            PUSH(context, batch->whole->dataset->dims, stack.dims.dims.items[i]);
}

Outcome parts_run(TacitJob *job, Study *study, const FitRecord *fit, Task *task) {
    if (!study->by) {
        Control control = job_control(job, job->context, &study->options, 1);
        return task(study, fit ? (Values){fit->values.items, fit->values.count, 0} : (Values){0}, &control);
    }
    Batch batch = {.job = job, .whole = study, .fit = fit, .task = task};
    list_parts(&batch);
    int threads = job->context->threads;
    bool in_turn = 2 * batch.parts.count <= (long)threads * ranks_count(job->context->ranks) || threads == 1;
    batch.abreast = (in_turn ? 1 : threads) * ranks_count(job->context->ranks);
    batch.deadline = job->context->deadline;
    context_shelter(job->context); /* it takes in the parts' results */
    if (in_turn) {                 /* too few to share out, so each has every thread */
        for (long i = 0; i < batch.parts.count; i++)
            run_part(&batch.parts.items[i], threads);
    } else {
#pragma omp parallel for schedule(dynamic) num_threads(threads)
        for (long i = 0; i < batch.parts.count; i++)
            run_part(&batch.parts.items[i], 1);
    }
    parcels_exchange(job->context, carry_parts, &batch);
    ranks_leave_to(job->context, 0);
    StopReason unreached = batch.failed ? STOP_CONVERGED : drop_unreached(&batch);
    pass_on_messages(&batch);
    job->context->deadline.sheltered = batch.deadline.saves;
    Outcome outcome = {.scored = true};
    for (const Part *part = batch.parts.items; part < batch.parts.items + batch.parts.count; part++) {
        outcome.score.kind = MAX(outcome.score.kind, part->own.score.kind);
        outcome.scored &= part->own.scored;
        outcome.score.value += part->own.score.value;
        outcome.score.points += part->own.score.points;
    }
    if (batch.parts.items->has_result)
        stack_results(&batch, &outcome);
    if (outcome.result)
        outcome.result->history.reason = MAX(outcome.result->history.reason, unreached);
    return outcome;
}
