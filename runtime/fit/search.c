#include "runtime/fit/search.h"

#include "runtime/fit/race.h"
#include "runtime/ranks/ranks.h"

#include <math.h>
#include <string.h>

/* With this many problems, one start of each fills the lanes and the threads. */
enum { MANY_PROBLEMS = 128, WIDEST_WAVE = 8, MOST_INSPECTIONS = 3 };
enum { SELDOM = 3 }; /* a summit that one start in so many has reached is left at random too */
/* In nats: summits that are as good as one another, that are clearly not, and that are still rivals. */
static const double SAME_HEIGHT = 0.05, OTHER_HEIGHT = 1, RIVAL_HEIGHT = 5;
/* A speculative move gets this share of its problem's evaluations, and at least so many. */
static const double PROBATION = 0.06, SHORTEST_PROBATION = 6;
static const double SPARE = 24; /* times the effort's evaluations, for the moves alone */

typedef struct {
    Run leader;  /* its best start */
    Run *summit; /* the leader, or a copy of it, while that is finished */
    Run trial;   /* a move, or the inspection */
    long spent;  /* evaluations */
    long spent_on_starts;
    int arrivals; /* at the leader's summit */
    int starts, failures;
    bool several; /* summits have been found */
    Move move;
    bool rivalled; /* a move has ended at another summit, nearly as high */
    bool risen;    /* by a local move, since the kinds began */
    double *held;  /* the bounds of a move that holds coordinates */
    bool finished;
    long collapsed; /* at its best finished summit */
    StopReason reason;
} Problem;

typedef LIST(Problem *) Problems;

typedef struct {
    Context *context;
    const Search *search;
    Race *race;
    long numbers; /* in a point and its state */
    Problem *problems;
    Runs spare;            /* for the waves */
    LIST(double *) memory; /* of all the runs' points */
    Summit summit;
    Trace *traces; /* of the summits */
    int winner;    /* the rank that reached the latest of them */
} Searcher;

static Run *create_runs(Searcher *searcher, long count) {
    Run *runs = NEW(searcher->context, Run, count);
    Trace *traces = trace_create(searcher->context, count, searcher->search->problems);
    double *points = NEW(searcher->context, double, count * searcher->numbers);
    PUSH(searcher->context, searcher->memory, points);
    for (long i = 0; i < count; i++)
        runs[i] = (Run){.point = points + i * searcher->numbers, .value = -INFINITY, .trace = &traces[i]};
    return runs;
}

static void copy_run(const Searcher *searcher, Run *to, const Run *from) {
    double *point = memcpy(to->point, from->point, (size_t)searcher->numbers * sizeof *point);
    Trace *trace = to->trace;
    trace_copy(trace, from->trace);
    *to = *from;
    to->point = point;
    to->trace = trace;
}

static void swap_runs(Run *a, Run *b) {
    Run first = *a;
    *a = *b;
    *b = first;
}

static bool beats(const Searcher *searcher, const Run *run, double value, long collapsed, double margin) {
    if (!isfinite(value) || !isfinite(run->value))
        return run->value > value;
    long own = race_collapsed(searcher->race, run);
    return own != collapsed ? own < collapsed : run->value > value + margin;
}

static bool beats_run(const Searcher *searcher, const Run *run, const Run *rival, double margin) {
    return beats(searcher, run, rival->value, race_collapsed(searcher->race, rival), margin);
}

static void run_all(Searcher *searcher, const Method *method, Runs runs) {
    if (runs.count)
        race_run(searcher->race, method, runs);
    for (long r = 0; r < runs.count; r++)
        searcher->problems[runs.items[r]->problem].spent += runs.items[r]->evaluations;
    context_release(searcher->context, runs.items);
}

static bool is_summit(const Run *run) { return isfinite(run->value) && run->reason == STOP_CONVERGED; }

static Run *enter_trial(Searcher *searcher, Problem *problem, const Method *method, const Run *rival) {
    Run *trial = &problem->trial;
    const Run *summit = problem->summit;
    memcpy(trial->point, summit->point, (size_t)searcher->numbers * sizeof(double));
    trial->problem = summit->problem;
    trial->start = summit->start;
    trial->rank = summit->rank;
    race_enter(searcher->race, trial, method, rival);
    trial->spent = problem->spent;
    return trial;
}

/* A trial that is kept counts as one more iteration. */
static bool keep_trial(const Searcher *searcher, Problem *problem, double margin) {
    Run *trial = &problem->trial, *summit = problem->summit;
    if (trial->skipped || trial->value < summit->value || !beats_run(searcher, trial, summit, margin))
        return false;
    trial->iterations = summit->iterations + 1;
    trace_copy(trial->trace, summit->trace);
    trace_record(trial->trace, (TracePoint){trial->iterations, race_seconds(searcher->race), trial->value});
    swap_runs(trial, summit);
    return true;
}

static void hold_coordinates(const Searcher *searcher, Problem *problem) {
    const Method *method = searcher->search->method;
    Run *trial = &problem->trial;
    long size = method->size;
    double *bounds = problem->held = problem->held ? problem->held : NEW(searcher->context, double, 2 * size);
    for (long i = 0; i < size; i++) {
        bool held = i >= problem->move.first_held && i < problem->move.first_held + problem->move.held;
        bounds[i] = held ? trial->point[i] : method->lower[i];
        bounds[size + i] = held ? trial->point[i] : method->upper[i];
    }
    trial->lower = bounds;
    trial->upper = bounds + size;
    trial->rival = NULL;
    trial->nested = true;
}

/* The kinds of move from `first` up to `end`, under one method. */
typedef struct {
    const Method *method;
    int first, end;
} Moves;

/* Returns whether there is a move. Where ranks are apart, only one of them knows. */
static bool propose(Searcher *searcher, Moves moves, Problem *problem) {
    const Search *search = searcher->search;
    Move *move = &problem->move;
    if (move->held) { /* the nested model has been fitted, and the whole one sets out from there */
        race_enter(searcher->race, &problem->trial, moves.method, problem->summit);
        move->held = 0;
        return true;
    }
    long next = problem->spent_on_starts / problem->starts;
    move->spare =
        (double)(problem->spent - problem->spent_on_starts + next) < SPARE * search->effort.evaluations;
    move->thorough = problem->several && (double)problem->spent < search->effort.evaluations;
    bool seldom = (problem->several && SELDOM * problem->arrivals <= problem->starts) ||
                  (problem->rivalled && problem->starts >= SELDOM);
    move->at_random = seldom && move->spare ? search->effort.random_moves : 0;
    move->random = (Random){searcher->race->control->seed, (uint64_t)move->tried, 1UL << 41};
    while (move->kind < moves.end) {
        move->speculative = move->local = false;
        if (!search->move(search->self, move,
                          enter_trial(searcher, problem, moves.method, problem->summit)->point)) {
            move->number = 0;
            if (++move->kind == moves.end && problem->risen) {
                move->kind = moves.first;
                problem->risen = false;
            }
            continue;
        }
        if (move->speculative)
            problem->trial.probation = fmax(search->effort.evaluations,
                                            fmax(SHORTEST_PROBATION, PROBATION * (double)problem->spent));
        if (move->held)
            hold_coordinates(searcher, problem);
        move->number++;
        move->tried++;
        return true;
    }
    return false;
}

static void judge_move(const Searcher *searcher, Moves moves, Problem *problem) {
    double gain = problem->trial.value - problem->summit->value;
    bool far = gain > OTHER_HEIGHT;
    problem->rivalled |= !problem->move.local && fabs(gain) > OTHER_HEIGHT && fabs(gain) < RIVAL_HEIGHT;
    if (!keep_trial(searcher, problem, moves.method->least_gain))
        return;
    problem->several |= far;
    problem->arrivals = far ? 1 : problem->arrivals;
    problem->risen = problem->move.local;
    if (!problem->move.local)
        problem->move = (Move){problem->move.problem, moves.first, .tried = problem->move.tried};
}

static void try_moves(Searcher *searcher, Moves moves, Problems problems) {
    Problems active = {COPY(searcher->context, Problem *, problems.items, problems.count), problems.count, 0};
    for (long i = 0; i < active.count; i++) {
        active.items[i]->move = (Move){active.items[i]->summit->problem, moves.first, .tried = 0};
        active.items[i]->rivalled = active.items[i]->risen = false;
    }
    while (active.count && moves.first < moves.end) {
        bool interrupted = race_is_interrupted(searcher->race);
        Runs trials = {0};
        for (long i = 0; i < active.count; i++) {
            Problem *problem = active.items[i];
            bool own = race_prepares(searcher->race, problem->summit);
            if (!own || interrupted || !propose(searcher, moves, problem))
                enter_trial(searcher, problem, moves.method, NULL)->skipped = own;
            PUSH(searcher->context, trials, &problem->trial);
        }
        run_all(searcher, moves.method, trials);
        long left = 0;
        for (long i = 0; i < active.count; i++) {
            Problem *problem = active.items[i];
            if (problem->trial.skipped)
                continue;
            if (!problem->trial.nested)
                judge_move(searcher, moves, problem);
            if (is_summit(problem->summit))
                active.items[left++] = problem;
        }
        active.count = left;
    }
}

/* Returns the problems that have moved to another summit. */
static Problems inspect(Searcher *searcher, Problems problems) {
    const Method *inspection = searcher->search->inspection;
    Runs trials = {0};
    for (long i = 0; i < problems.count; i++) {
        Run *trial = enter_trial(searcher, problems.items[i], inspection, NULL);
        trial->skipped = !is_summit(problems.items[i]->summit);
        PUSH(searcher->context, trials, trial);
    }
    run_all(searcher, inspection, trials);
    Problems moved = {0};
    for (long i = 0; i < problems.count; i++) {
        Problem *problem = problems.items[i];
        bool far = problem->trial.value > problem->summit->value + OTHER_HEIGHT;
        if (keep_trial(searcher, problem, inspection->least_gain) && far && is_summit(problem->summit))
            PUSH(searcher->context, moved, problem);
    }
    return moved;
}

/* Of very many problems, those whose starts agreed are inspected only if a sample of them needed it. */
static Problems inspect_as_needed(Searcher *searcher, Problems problems) {
    Problems first = {0}, rest = {0};
    double before = 0, after = 0;
    for (long i = 0; i < problems.count; i++) {
        Problem *problem = problems.items[i];
        if (problem->arrivals < 2 || i % MAX(problems.count / MANY_PROBLEMS, 1) == 0)
            PUSH(searcher->context, first, problem);
        else
            PUSH(searcher->context, rest, problem);
    }
    for (long i = 0; i < first.count; i++)
        before += first.items[i]->arrivals < 2 ? 0 : first.items[i]->summit->value;
    Problems moved = inspect(searcher, first);
    for (long i = 0; i < first.count; i++)
        after += first.items[i]->arrivals < 2 ? 0 : first.items[i]->summit->value;
    rest = after > before + SAME_HEIGHT ? inspect(searcher, rest) : (Problems){0};
    for (long i = 0; i < rest.count; i++)
        PUSH(searcher->context, moved, rest.items[i]);
    return moved;
}

static void record_summit(Searcher *searcher, Problem *problem) {
    const Method *method = searcher->search->method;
    const Run *run = problem->summit;
    Summit *summit = &searcher->summit;
    if (problem->finished && !beats(searcher, run, summit->value[run->problem], problem->collapsed, 0))
        return;
    memcpy(summit->point + run->problem * method->size, run->point, (size_t)method->size * sizeof(double));
    memcpy(summit->state + run->problem * method->state, run->point + method->size,
           (size_t)method->state * sizeof(double));
    summit->value[run->problem] = run->value;
    trace_copy(&searcher->traces[run->problem], run->trace);
    problem->finished = true;
    problem->collapsed = race_collapsed(searcher->race, run);
    problem->reason = run->reason;
    searcher->race->leading = searcher->search->problems == 1 ? run->value : searcher->race->leading;
    summit->endings[run->problem] = run->reason < STOP_TIME ? ENDED_FINISHED
                                    : run->iterations       ? ENDED_BEGUN
                                                            : ENDED_UNREACHED;
    searcher->winner = run->rank;
}

static Problems at_summits(const Searcher *searcher, Problems problems) {
    Problems open = {0};
    for (long i = 0; i < problems.count; i++)
        if (is_summit(problems.items[i]->summit))
            PUSH(searcher->context, open, problems.items[i]);
    return open;
}

static void leave_rough(Searcher *searcher, Problems problems) {
    const Search *search = searcher->search;
    try_moves(searcher, (Moves){search->rough, 0, search->rough_kinds}, at_summits(searcher, problems));
    Runs whole = {0};
    for (long i = 0; i < problems.count; i++) {
        Run *run = problems.items[i]->summit;
        race_enter(searcher->race, run, search->method, NULL);
        run->needed = true;
        PUSH(searcher->context, whole, run);
    }
    run_all(searcher, search->method, whole);
}

static void finish(Searcher *searcher, Problems problems) {
    const Search *search = searcher->search;
    for (long i = 0; i < problems.count; i++)
        if (problems.items[i]->summit != &problems.items[i]->leader)
            copy_run(searcher, problems.items[i]->summit, &problems.items[i]->leader);
    if (search->rough)
        leave_rough(searcher, problems);
    Moves moves = {search->method, search->rough ? search->rough_kinds : 0, search->kinds_of_move};
    Problems open = at_summits(searcher, problems);
    for (int round = 0; round < MOST_INSPECTIONS && open.count; round++) {
        try_moves(searcher, moves, open);
        open = search->inspection ? inspect_as_needed(searcher, open) : (Problems){0};
        open.count = moves.first < moves.end ? open.count : 0;
    }
    for (long i = 0; i < problems.count; i++)
        record_summit(searcher, problems.items[i]);
}

static int planned_starts(const Searcher *searcher) {
    int restarts = searcher->race->control->restarts;
    return restarts ? restarts : searcher->search->effort.starts;
}

/* How many starts a problem may have, as things stand. */
static int starts_due(const Searcher *searcher, const Problem *problem, int start) {
    const Effort *effort = &searcher->search->effort;
    int planned = planned_starts(searcher);
    if (start < planned || searcher->race->control->restarts)
        return planned;
    if (!isfinite(problem->leader.value))
        return planned + effort->rescue_starts;
    bool doubtful = (problem->arrivals < 2 || 2 * problem->failures > start) && is_summit(&problem->leader);
    double budget = effort->evaluations + (problem->several || effort->unsure ? effort->disputed : 0);
    long next = effort->unsure ? problem->spent / start : 0;
    return doubtful && (double)(problem->spent + next) < budget
               ? planned + effort->further_starts + MIN(problem->failures, effort->rescue_starts)
               : 0;
}

/* A run is dropped only for a rival from an earlier wave, so where each is costly the first goes alone. */
static int wave_width(const Searcher *searcher, int start) {
    const Search *search = searcher->search;
    int first = search->effort.first_wave, planned = planned_starts(searcher);
    if (search->problems >= MANY_PROBLEMS)
        return 1;
    if (start >= planned)
        return MAX(search->method->lanes, MIN(start, 2));
    return MIN(planned - start, !start ? first : start == 1 ? 3 : MAX(first, MIN(start, WIDEST_WAVE)));
}

/* Returns whether the run has taken the lead. */
static bool judge_start(Searcher *searcher, Run *run) {
    Problem *problem = &searcher->problems[run->problem];
    Run *leader = &problem->leader;
    if (run->skipped)
        return false;
    searcher->race->history.starts++;
    searcher->race->history.failed_starts += !isfinite(run->value);
    problem->starts++;
    problem->failures += !isfinite(run->value);
    double apart = run->closed_in ? 0 : fabs(run->value - leader->value);
    problem->spent_on_starts = problem->spent;
    bool leads = !run->start || beats_run(searcher, run, leader, 0);
    bool same = apart < SAME_HEIGHT + searcher->search->method->least_gain;
    problem->arrivals = leads && !same ? 1 : problem->arrivals + same;
    problem->several |= isfinite(apart) && apart > OTHER_HEIGHT;
    if (leads)
        swap_runs(leader, run);
    return leads;
}

static Runs prepare_wave(Searcher *searcher, const Method *method, int first, int width) {
    const Search *search = searcher->search;
    Runs wave = {0};
    for (int start = first; start < first + width; start++)
        for (long p = 0; p < search->problems; p++) {
            if (start >= starts_due(searcher, &searcher->problems[p], first))
                continue;
            if (wave.count == searcher->spare.count) {
                Run *runs = create_runs(searcher, search->problems);
                for (long i = 0; i < search->problems; i++)
                    PUSH(searcher->context, searcher->spare, &runs[i]);
            }
            Run *run = searcher->spare.items[wave.count];
            run->problem = p;
            run->start = start;
            run->rank = ranks_owner(searcher->race->ranks, start * search->problems + p);
            race_enter(searcher->race, run, method, first ? &searcher->problems[p].leader : NULL);
            run->needed = !start;
            PUSH(searcher->context, wave, run);
        }
    bool interrupted = false;
    for (long r = 0; r < wave.count; r++) {
        Run *run = wave.items[r];
        if (run->start && (!r || run->start != wave.items[r - 1]->start))
            interrupted = race_is_interrupted(searcher->race);
        run->skipped = interrupted;
        if (!run->skipped && race_prepares(searcher->race, run))
            search->start(search->self, run->problem, run->start, run->point);
    }
    return wave;
}

/* Where the number of starts is given, each that takes the lead is finished, as it would have been had it
 * been the last. Returns whether there was any start to take. */
static bool run_wave(Searcher *searcher, int first, int width) {
    const Search *search = searcher->search;
    const Method *method = search->rough ? search->rough : search->method;
    Runs wave = prepare_wave(searcher, method, first, width);
    run_all(searcher, method, (Runs){COPY(searcher->context, Run *, wave.items, wave.count), wave.count, 0});
    searcher->race->done += (double)wave.count;
    Problems leaders = {0};
    bool taken = false;
    for (long r = 0; r < wave.count; r++) {
        Problem *problem = &searcher->problems[wave.items[r]->problem];
        bool last = r + 1 == wave.count || wave.items[r + 1]->start != wave.items[r]->start;
        taken |= !wave.items[r]->skipped;
        if (judge_start(searcher, wave.items[r]) && searcher->race->control->restarts)
            PUSH(searcher->context, leaders, problem);
        if (last && leaders.count)
            finish(searcher, leaders);
        leaders.count = last ? 0 : leaders.count;
    }
    double total = 0;
    for (long p = 0; p < search->problems; p++)
        total += searcher->problems[p].leader.value;
    searcher->race->leading =
        !search->rough && isfinite(total) ? fmax(total, searcher->race->leading) : searcher->race->leading;
    return taken && searcher->race->history.reason < STOP_TIME;
}

static void allocate(Searcher *searcher) {
    Context *context = searcher->context;
    const Search *search = searcher->search;
    long count = search->problems;
    searcher->problems = NEW(context, Problem, count);
    Run *leaders = create_runs(searcher, count);
    Run *trials = search->inspection || search->kinds_of_move ? create_runs(searcher, count) : NULL;
    Run *copies = searcher->race->control->restarts ? create_runs(searcher, count) : NULL;
    for (long p = 0; p < count; p++) {
        Problem *problem = &searcher->problems[p];
        problem->leader = leaders[p];
        problem->trial = trials ? trials[p] : (Run){0};
        problem->summit = copies ? &copies[p] : &problem->leader;
    }
    searcher->summit = (Summit){.point = NEW(context, double, count * search->method->size),
                                .state = NEW(context, double, count * search->method->state),
                                .value = NEW(context, double, count),
                                .endings = NEW(context, Ending, count)};
    searcher->traces = trace_create(context, count, count);
}

Summit search_run(Context *context, const Search *search, const Control *control) {
    const Method *method = search->method;
    Searcher searcher = {context, search, race_create(context, search, control),
                         .numbers = method->size + method->state};
    INVARIANT(context, planned_starts(&searcher) > 0 && method->lanes > 0 && method->workers > 0);
    allocate(&searcher);
    searcher.race->planned = (double)search->problems * (planned_starts(&searcher) + (search->rough != NULL));
    for (int start = 0; run_wave(&searcher, start, wave_width(&searcher, start));)
        start += wave_width(&searcher, start);
    Problems all = {0};
    for (long p = 0; p < search->problems && !control->restarts; p++)
        PUSH(context, all, &searcher.problems[p]);
    finish(&searcher, all);

    History *history = &searcher.summit.history;
    *history = searcher.race->history;
    for (long p = 0; p < search->problems; p++)
        history->reason = MAX(history->reason, searcher.problems[p].reason);
    trace_sum(context, searcher.traces, search->problems, history);
    for (long i = 0; i < searcher.memory.count; i++)
        context_release(context, searcher.memory.items[i]);
    if (control->ranks && search->problems == 1) {
        context->ranks = control->ranks;
        ranks_leave_to(context, searcher.winner);
    }
    return searcher.summit;
}
