#include "compiler/plan/drive/batches.h"

#include "compiler/ir/trim.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/noise.h"
#include "compiler/plan/drive/stream.h"
#include "runtime/support/team.h"
#include "runtime/support/text.h"

#include <math.h>

enum { ROWS = 256, ROWS_WITH_NEGATIVES = 1024, WINDOW = 256, WINDOWS = 8, MEMORY = 64, ROUNDING = 32 };
enum { FEWEST_TO_VALIDATE = 100, MOST_VALIDATED = 8192, TRAINING_SURPLUS = 8, FINAL_SURPLUS = 64 };
enum { FEWEST_FINAL_DRAWS = 2, MOST_FINAL_DRAWS = 256 };
enum { WORTH_THREADS = 4096 }; /* negatives */
enum { INPUT_POSITION, INPUT_WEIGHT, INPUT_OTHERS, INPUT_RAMP };
static const double FINAL_WORK = 2e9;

static bool has_param_over(const Plan *plan, const Dim *dim) {
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *variable = plan->model->variables.items[i];
        if (variable->role == ROLE_PARAM && long_axes(dim, variable->axes).count)
            return true;
    }
    return false;
}

/* A contrast's; else the longest plate of an observation or a factor, one without params if there is any. */
const Dim *batches_dim(const Plan *plan) {
    const Dim *best = NULL;
    double best_rank = 0;
    for (long t = 0; t < plan->terms.count && !plan->problem; t++) {
        const Term *term = &plan->terms.items[t];
        for (int i = 0; !term->prior_of && i < term->plates.count; i++) {
            const Dim *dim = term->plates.at[i]->dim;
            if (!dim || dim->size < 2 || long_axes(dim, term->plates).count != 1)
                continue;
            if (term->factor && term->factor->kind == FACTOR_CONTRAST)
                return dim;
            double rank = has_param_over(plan, dim) ? 1 - 1 / (double)dim->size : (double)dim->size;
            best = rank > best_rank ? dim : best;
            best_rank = fmax(rank, best_rank);
        }
    }
    return best;
}

/* The positions that the goal counts. */
static Positions batches_population(const Plan *plan, const Dim *dim) {
    const double *mask = dataset_only_mask(plan->model->dataset) == dim ? dim->held_out : NULL;
    Positions positions = {0};
    bool scoring = plan->goal == GOAL_SCORE && plan->alone,
         fitting = plan->goal == GOAL_FIT || plan->goal == GOAL_BASE;
    for (long i = scoring ? dim->first_new : 0; i < dim->size; i++)
        if (!mask || (mask[i] != 0 ? !fitting : !scoring))
            PUSH(plan->context, positions, i);
    return positions;
}

/* Where `where` rules many pairs out, more are drawn, so that about as many as were asked for remain. */
static long negatives_drawn(Plan *plan, double most_surplus) {
    return lround((double)plan_negatives(plan) * fmin(most_surplus, 1 / contrast_share(plan)));
}

/* The terms that lie along the dimension, over the cells. Adds the others to `rest`. `ramp` may be NULL. */
static Node *row_terms(Plan *plan, Windows *windows, Reach *reach, Node *ramp, Node **rest) {
    Graph *graph = plan->graph;
    Node *rows = ir_const(graph, 0);
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        Axes own = long_axes(windows->shape.dim, term->plates);
        if (own.count != 1) {
            *rest = ir_add(graph, *rest, term_total(graph, term, NO_AXES));
            continue;
        }
        Node *log = windows_restrict(windows, term_total(graph, term, own), reach);
        bool thinned = ramp && term->factor && term->factor->kind == FACTOR_CONTRAST;
        rows = ir_add(graph, rows, thinned ? contrast_thinned(graph, log, ramp) : log);
    }
    return windows_keep(windows, rows);
}

/* A window is long enough that at most about half of it is burn-in. */
static WindowShape choose_shape(Batches *batches, WindowShape shape, bool negatives) {
    Training training = batches->plan->training;
    long margin = batches->reach.back + batches->reach.ahead, size = shape.dim->size;
    if (!margin) {
        shape.scattered = true;
        shape.length = training.batch ? training.batch : negatives ? ROWS_WITH_NEGATIVES : ROWS;
        shape.length = MIN(shape.length, batches->portions[PORTION_TRAINING].count);
        batches->useful = 1;
        return shape;
    }
    long wanted = training.window ? training.window : MAX(WINDOW, margin);
    shape.length = margin + wanted;
    if (!training.window)
        shape.length = (shape.length + ROUNDING - 1) / ROUNDING * ROUNDING;
    shape.length = MIN(shape.length, size);
    batches->useful = shape.length == size ? size : shape.length - margin;
    if (shape.length < size && !batches->reach.recurrent && !batches->reach.sampled) {
        shape.lead = batches->reach.back;
        shape.trail = batches->reach.ahead;
    }
    shape.count = training.batch ? training.batch : MAX(2, lround(WINDOWS * WINDOW / (double)wanted));
    shape.count = MIN(shape.count, (size + batches->useful - 1) / batches->useful);
    return shape;
}

/* A sequence is validated on its end. Rows, which may be sorted, give every tenth. */
static void divide(Batches *batches, const Dim *dim, bool validate) {
    Context *context = batches->plan->context;
    Positions all = batches_population(batches->plan, dim);
    bool sequence = batches->reach.back + batches->reach.ahead > 0;
    validate &= all.count >= FEWEST_TO_VALIDATE;
    if (!all.count)
        context_fail(context, STATUS_INPUT, dim->location,
                     "every position of %s is held out, so nothing is left to fit", dim->name);
    batches->portion_of = NEW(context, signed char, dim->size);
    for (long i = 0; i < dim->size; i++)
        batches->portion_of[i] = -1;
    for (long i = 0; i < all.count; i++) {
        Portion portion = validate && (sequence ? i >= all.count - all.count / 10 : i % 10 == 9)
                              ? PORTION_VALIDATION
                              : PORTION_TRAINING;
        batches->portion_of[all.items[i]] = (signed char)portion;
        PUSH(context, batches->portions[portion], all.items[i]);
    }
    context_release(context, all.items);
}

Batches *batches_create(Plan *plan, const Dim *dim, bool validate) {
    Graph *graph = plan->graph;
    Batches *batches = NEW(plan->context, Batches, 1);
    *batches = (Batches){.plan = plan, .ramp = 1, .same_window = contrast_share(plan) < 1};
    WindowShape shape = {dim, 1, dim->size, .memory = MEMORY,
                         .negatives = negatives_drawn(plan, TRAINING_SURPLUS)};
    Windows *trial = windows_create(graph, shape);
    Node *rest = ir_const(graph, 0);
    row_terms(plan, trial, &batches->reach, NULL, &rest);
    divide(batches, dim, validate);
    Windows *windows = batches->windows =
        windows_create(graph, choose_shape(batches, shape, trial->picks.count > 0));

    rest = ir_const(graph, 0);
    Node *inputs[] = {windows->input, ir_input(graph, "weight", windows->cells),
                      ir_input(graph, "others", NO_AXES), ir_input(graph, "ramp", NO_AXES)};
    Node *rows =
        row_terms(plan, windows, &(Reach){0}, plan->training.ramp ? inputs[INPUT_RAMP] : NULL, &rest);
    if (windows->kept != windows->time)
        rows = ir_trim(graph, rows, windows->time);
    batches->total =
        ir_add(graph, ir_sum(graph, ir_binary(graph, OP_GATE, inputs[INPUT_WEIGHT], rows), windows->cells),
               ir_mul(graph, inputs[INPUT_OTHERS], rest));
    batches->values = NEW(plan->context, double *, COUNT_OF(inputs) + windows->picks.count);
    for (long i = 0; i < COUNT_OF(inputs) + windows->picks.count; i++) {
        PUSH(plan->context, batches->inputs,
             i < COUNT_OF(inputs) ? inputs[i] : windows->picks.items[i - COUNT_OF(inputs)].input);
        batches->values[i] =
            NEW(plan->context, double, MAX(LANES, axes_size(batches->inputs.items[i]->axes)));
    }
    batches->window_step = axes_stride(inputs[INPUT_WEIGHT]->axes, windows->window);
    batches->kept_step = axes_stride(inputs[INPUT_WEIGHT]->axes, windows->kept);
    batches->eligible = NEW(plan->context, long, axes_size(windows->cells) + 1);
    return batches;
}

const char *batches_describe(const Batches *batches) {
    Context *context = batches->plan->context;
    WindowShape shape = batches->windows->shape;
    Text text = {0};
    if (shape.scattered)
        text_append(context, &text, "on %ld row%s a step", shape.length, shape.length > 1 ? "s" : "");
    else
        text_append(context, &text, "on %ld window%s of %ld a step", shape.count, shape.count > 1 ? "s" : "",
                    batches->useful);
    if (!shape.scattered && batches->useful < shape.length)
        text_append(context, &text, ", with a burn-in of %ld", batches->reach.back);
    if (batches->windows->picks.count)
        text_append(context, &text, ", against %ld negatives", plan_negatives(batches->plan));
    if (batches->portions[PORTION_VALIDATION].count)
        text_append(context, &text, ", validated on a tenth");
    return text_string(&text);
}

/* One filling of the inputs. */
typedef struct {
    Batches *batches;
    Portion portion;
    double weight;
    long eligible;
} Filling;

/* The rows or windows in a batch. */
static long unit_count(const Batches *batches) {
    WindowShape shape = batches->windows->shape;
    return shape.scattered ? shape.length : shape.count;
}

static void weigh_cell(Filling *filling, long window, long kept, bool counts) {
    Batches *batches = filling->batches;
    const Windows *windows = batches->windows;
    batches->values[INPUT_WEIGHT][window * batches->window_step + kept * batches->kept_step] =
        counts ? filling->weight : 0;
    batches->eligible[filling->eligible] = window * windows->kept->extent + kept;
    filling->eligible += counts;
}

/* `place` counts from the portion's first position, and may lie past either end. */
static void place_unit(Filling *filling, long unit, long place) {
    Batches *batches = filling->batches;
    const Windows *windows = batches->windows;
    Positions portion = batches->portions[filling->portion];
    if (windows->shape.scattered) {
        batches->values[INPUT_POSITION][unit] = (double)portion.items[MIN(place, portion.count - 1)];
        weigh_cell(filling, 0, unit, place < portion.count);
        return;
    }
    long first = portion.items[0] + place, start = windows_start(windows, batches->reach, first);
    batches->values[INPUT_POSITION][unit] = (double)start;
    for (long kept = 0, at = start + windows->shape.lead; kept < windows->kept->extent; kept++, at++)
        weigh_cell(filling, unit, kept,
                   at >= first && at < first + batches->useful &&
                       batches->portion_of[at] == (int)filling->portion);
}

/* The places that a unit can cover: a sequence's include any gaps in it. */
static long span_of(const Batches *batches, Portion portion) {
    Positions positions = batches->portions[portion];
    return batches->windows->shape.scattered ? positions.count
                                             : positions.items[positions.count - 1] + 1 - positions.items[0];
}

/* Windows are drawn independently, so cells of the other windows are a fair sample of all positions. */
static void draw_negatives(const Filling *filling, Random *random) {
    const Batches *batches = filling->batches;
    const Windows *windows = batches->windows;
    for (long p = 0; p < windows->picks.count; p++) {
        Picks picks = windows->picks.items[p];
        double *values = batches->values[batches->inputs.count - windows->picks.count + p];
        long negatives = windows->negative->extent, tiles = windows_tiles(windows);
        long distinct = MAX(1, lround((double)negatives * *batches->values[INPUT_RAMP]));
        long tile_step = axes_stride(picks.input->axes, windows->tile),
             negative_step = axes_stride(picks.input->axes, windows->negative);
        for (long w = 0, begin = 0, end = 0; w < windows->shape.count; w++, begin = end) {
            while (end < filling->eligible && batches->eligible[end] < (w + 1) * windows->kept->extent)
                end++;
            long own = batches->same_window || end - begin == filling->eligible ? 0 : end - begin;
#pragma omp parallel for num_threads(                                                                        \
        tiles *negatives > WORTH_THREADS ? team_size(batches->plan->context->threads) : 1)
            for (long tile = w * tiles; tile < (w + 1) * tiles; tile++) {
                Random own_draws = {random->seed, random->stream,
                                    random->position + (uint64_t)(tile * negatives)};
                double *value = values + tile * tile_step;
                for (long k = 0; k < negatives; k++, value += negative_step) {
                    long pick =
                        random_below(&own_draws, picks.extent ? picks.extent : filling->eligible - own);
                    pick = picks.extent ? pick : batches->eligible[pick < begin ? pick : pick + own];
                    *value = k < distinct ? (double)pick : value[-distinct * negative_step];
                }
            }
        }
        random->position += (uint64_t)(windows->tile->extent * negatives);
    }
}

/* Rows are drawn one from each of equal stretches. */
void batches_draw(Batches *batches, uint64_t stream, long step) {
    WindowShape shape = batches->windows->shape;
    Random random = {batches->plan->seed, stream, (uint64_t)step << 32};
    bool whole = !shape.scattered && shape.length == shape.dim->size;
    long units = unit_count(batches),
         places = whole ? 1 : span_of(batches, PORTION_TRAINING) + batches->useful - 1;
    Filling filling = {batches, PORTION_TRAINING,
                       whole ? 1 : (double)places / (double)(units * batches->useful), 0};
    for (long u = 0; u < units; u++) {
        long place = random_below(&random, places);
        place_unit(&filling, u,
                   whole             ? 0
                   : shape.scattered ? (u * places + place) / units
                                     : place + 1 - batches->useful);
    }
    *batches->values[INPUT_OTHERS] = 1;
    *batches->values[INPUT_RAMP] = batches->ramp;
    draw_negatives(&filling, &random);
}

static Portion judged_portion(const Batches *batches) {
    return batches->portions[PORTION_VALIDATION].count ? PORTION_VALIDATION : PORTION_TRAINING;
}

long batches_judged(const Batches *batches) {
    long span = span_of(batches, judged_portion(batches)), each = unit_count(batches) * batches->useful;
    span = judged_portion(batches) == PORTION_VALIDATION ? MIN(span, MOST_VALIDATED) : span;
    return (span + each - 1) / each;
}

void batches_judge(Batches *batches, uint64_t stream, long run) {
    Portion portion = judged_portion(batches);
    long runs = batches_judged(batches), units = unit_count(batches), span = span_of(batches, portion);
    double stride = fmax((double)batches->useful, (double)span / (double)(runs * units));
    double share =
        (double)batches->portions[portion].count / (double)batches->portions[PORTION_TRAINING].count;
    Filling filling = {batches, portion, (double)runs * stride / (double)batches->useful / share, 0};
    for (long u = 0; u < units; u++)
        place_unit(&filling, u, (long)((double)(u * runs + run % runs) * stride));
    *batches->values[INPUT_OTHERS] = portion == PORTION_TRAINING;
    *batches->values[INPUT_RAMP] = 1;
    Random random = {batches->plan->seed, stream, (uint64_t)run << 32};
    draw_negatives(&filling, &random);
}

typedef struct {
    Plan *plan;
    const Dim *dim;
    Axis *negative, *pool;
    Table pools; /* by the extent that they are drawn from */
} Drawer;

static Node *pool_for(Drawer *drawer, Axis *sampled) {
    Plan *plan = drawer->plan;
    long extent = long_axes(drawer->dim, AXES(sampled)).count ? 0 : sampled->extent;
    Node **pool = (Node **)table_value(plan->context, &drawer->pools, &extent, sizeof extent);
    if (*pool)
        return *pool;
    Positions population = batches_population(plan, drawer->dim);
    double *picks = NEW(plan->context, double, drawer->pool->extent);
    Random random = {.seed = plan->seed, .stream = (uint64_t)extent};
    for (long i = 0; population.count && i < drawer->pool->extent; i++)
        picks[i] = (double)(extent ? random_below(&random, extent)
                                   : population.items[random_below(&random, population.count)]);
    return *pool = ir_array(plan->graph, AXES(drawer->pool), picks);
}

/* Position i takes its negatives from place i on, in one list of independent draws. */
static Node *estimate_sample(Graph *graph, Node *node, void *state) {
    Drawer *drawer = state;
    Axes own = long_axes(drawer->dim, node->axes);
    Axis *sampled = own.count == 1 ? sampled_axis(node, drawer->dim, drawer->negative->extent) : NULL;
    if (!sampled)
        return node;
    Node *place = ir_add(graph, ir_iota(graph, own.at[0]), ir_iota(graph, drawer->negative));
    Node *terms = ir_at1(graph, node->operands[0], sampled,
                         ir_gather(graph, pool_for(drawer, sampled), AXES(drawer->pool), &place));
    return sample_reduce(graph, node, terms, sampled, drawer->negative);
}

double batches_final(Plan *plan, const Dim *dim, bool single, const double *point) {
    Graph *graph = plan->graph;
    bool contrastive = plan->kind == OBJECTIVE_CONTRASTIVE;
    Node *total = ir_const(graph, 0);
    for (long t = 0; t < plan->terms.count; t++)
        if (plan->terms.items[t].factor || !(contrastive || (plan->alone && plan->goal == GOAL_SCORE)))
            total = ir_add(graph, total, term_total(graph, &plan->terms.items[t], NO_AXES));
    if (plan->sampling) {
        long draws = MOST_FINAL_DRAWS;
        for (double work = noise_work(plan, total);
             draws > FEWEST_FINAL_DRAWS && (double)draws * work > FINAL_WORK;)
            draws /= 2;
        Axis *draw = noise_axis(plan, draws);
        total = ir_scale(graph, 1 / (double)draws,
                         ir_sum(graph, noise_bind(plan, total, draw, DRAWS_FRESH), AXES(draw)));
    }
    total = coordinates_bind(plan, total, point, NULL);
    if (plan->sampling && !single &&
        !has_sample(graph, total)) /* streaming would keep each draw of each row */
        return evaluate_number(graph, total) / (contrastive ? contrast_count(plan) : 1);
    stream_nodes(graph, dim, single, 1, &total);
    long negatives = negatives_drawn(plan, FINAL_SURPLUS);
    Drawer drawer = {plan, dim, axis_new(graph, "negative", negatives, NULL),
                     .pool = axis_new(graph, "pool", dim->size + negatives, NULL)};
    total = ir_rewrite(graph, total, 0, estimate_sample, &drawer);
    stream_nodes(graph, dim, false, 1, &total);
    double value = evaluate_number(graph, total);
    return contrastive ? value / contrast_count(plan) : value;
}
