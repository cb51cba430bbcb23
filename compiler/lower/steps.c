/* Runs a recurrence. A few batch cells at a time go into the lanes, and a stretch of their steps is copied
 * to where each step's slice is contiguous. Before the first step, the recurrence's own array is 0. */
#include "compiler/jit/loops.h"
#include "compiler/lower/program.h"
#include "compiler/lower/scan.h"
#include "runtime/linalg/spectral.h"

#include <omp.h>
#include <string.h>

enum {
    STRETCH_BYTES = 1 << 18,
    SHORT_STRETCH = 16,
    LONG_STRETCH = 1024,
    WIDE = 4 * SINGLE_LANES,
    THREAD_CELLS = 1 << 14
};

/* An operand, or the result, as a step sees it. */
typedef struct {
    Axes axes;  /* without time or the lanes */
    long lanes; /* 1 if it is the same in every lane */
    long pitch; /* in bytes, from one step's slice to the next; 0 if it does not vary over time */
    long start; /* in bytes, in a thread's memory */
} Track;

typedef struct {
    Workspace *workspace;
    char *memory;
    double **slices; /* the step's inputs */
} Walker;

typedef struct {
    long cell_size, width, stretch, reach;
    Track *tracks; /* the operands, then the result */
    int walker_count;
    Walker *walkers;
    const SpectralEngine *engine; /* for its copies into and out of the lanes */
} Runner;

static Axes with_lanes(Graph *graph, Axes axes, Axis *lanes) {
    return lanes ? axes_union(graph, axes, AXES(lanes)) : axes;
}

/* Its inputs are the operands' slices, then the result's for each recall. */
static Program *step_program(const Node *node, const Runner *runner) {
    const Scan *scan = node->payload;
    Graph *graph = scan->graph;
    Axis *lanes = runner->width > 1 ? axis_new(graph, "cell", runner->width, NULL) : NULL;
    if (lanes)
        lanes->lanes = true;
    int count = node->count + (int)scan->recalls.count;
    Node **inputs = NEW(graph->context, Node *, count), **from = NEW(graph->context, Node *, count),
         **to = NEW(graph->context, Node *, count);
    for (int i = 0; i < node->count; i++) {
        const Track *track = &runner->tracks[i];
        from[i] = scan->holes.items[i];
        to[i] = inputs[i] =
            ir_input(graph, "slice", with_lanes(graph, track->axes, track->lanes > 1 ? lanes : NULL));
    }
    Axes state = with_lanes(graph, scan->across, lanes);
    for (int i = node->count; i < count; i++) {
        Node *read = from[i] = scan->recalls.items[i - node->count].node, *indices[MAX_AXES];
        for (int k = 0; k < scan->across.count; k++)
            indices[k] = ir_replace(graph, read->operands[k], node->count, from, to);
        inputs[i] = ir_input(graph, "earlier", state);
        to[i] = ir_gather(graph, inputs[i], scan->across, indices);
    }
    Node *step = ir_replace(graph, scan->body, count, from, to);
    ir_optimise(graph, 1, &step);
    step = ir_broadcast(graph, step, state);
    Program *program =
        program_lower_in(graph, (Function){count, inputs, 1, &step},
                         runner->cell_size == sizeof(float) ? PRECISION_SINGLE : PRECISION_DOUBLE);
    double steps =
        (double)scan->time->extent * MAX((double)axes_size(call_batch_axes(node)) / (double)runner->width, 1);
    program_expect_runs(program, steps * (node->uses ? USUAL_RUNS : 1) * LANES);
    return program;
}

/* Slices are an odd number of vectors apart, lest a cell's steps share cache sets. */
static Track track_of(const Scan *scan, Axes axes, long lanes, long cell_size) {
    Track track = {axes_canonical(axes_minus(axes, AXES(scan->time))), .lanes = lanes};
    long bytes = axes_size(track.axes) * lanes * cell_size;
    if (axes_has(axes, scan->time))
        track.pitch = ((bytes + VECTOR_BYTES - 1) / VECTOR_BYTES | 1) * VECTOR_BYTES;
    return track;
}

/* Returns the bytes that a thread needs. The result keeps `reach` steps from before the stretch. */
static long lay_out_tracks(const Node *node, Runner *runner) {
    const Scan *scan = node->payload;
    long pitches = 0, bytes = 0;
    for (int i = 0; i <= node->count; i++) {
        bool shared = i < node->count && !axes_common(node->operands[i]->axes, call_batch_axes(node)).count;
        Axes axes = i < node->count ? scan->holes.items[i]->axes
                                    : axes_union(scan->graph, scan->across, AXES(scan->time));
        runner->tracks[i] = track_of(scan, axes, shared ? 1 : runner->width, runner->cell_size);
        pitches += runner->tracks[i].pitch;
    }
    runner->reach = scan->recalls.items[scan->recalls.count - 1].lag;
    runner->stretch = MAX(MIN(STRETCH_BYTES / MAX(pitches, 1), LONG_STRETCH), SHORT_STRETCH) / SHORT_STRETCH *
                      SHORT_STRETCH;
    runner->stretch = MIN(MAX(runner->stretch, runner->reach), scan->time->extent);
    for (int i = 0; i <= node->count; i++) {
        Track *track = &runner->tracks[i];
        track->start = bytes;
        long steps = runner->stretch + (i == node->count ? runner->reach : 0);
        bytes += MAX(track->pitch * steps, axes_size(track->axes) * track->lanes * runner->cell_size);
        bytes += -bytes & (VECTOR_BYTES - 1);
    }
    return bytes;
}

void *scan_workspace(Context *context, const Node *node, long batch_size) {
    const Scan *scan = node->payload;
    Runner *runner = NEW(context, Runner, 1);
    runner->cell_size = node->routine == scan_routines ? sizeof(double) : sizeof(float);
    runner->engine = spectral_engine_within(runner->cell_size == sizeof(float), VECTOR_BYTES);
    bool slight = axes_size(scan->across) < LANES && batch_size >= 2 * WIDE; /* a step is mostly its calls */
    runner->width = batch_size == 1 ? 1 : slight ? WIDE : VECTOR_BYTES / runner->cell_size;
    runner->tracks = NEW(context, Track, node->count + 1);
    long bytes = lay_out_tracks(node, runner), key[] = {node->id, runner->width};
    Program *program = *table_value(context, scan->programs, key, sizeof key);
    if (!program) {
        program = step_program(node, runner);
        *table_value(context, scan->programs, key, sizeof key) = program;
    }
    runner->walker_count = (int)MIN(context->threads, (batch_size + runner->width - 1) / runner->width);
    runner->walkers = NEW(context, Walker, runner->walker_count);
    for (int i = 0; i < runner->walker_count; i++)
        runner->walkers[i] = (Walker){program_workspace(program, 1), NEW(context, char, bytes),
                                      NEW(context, double *, node->count + scan->recalls.count)};
    return runner;
}

/* Some batch cells, and some times. */
typedef struct {
    long cell, cells, time, times;
} Patch;

static long slice_offset(const Scan *scan, const Track *track, const View *view, long cell) {
    long offset = 0;
    for (int i = track->axes.count - 1; i >= 0; cell /= track->axes.at[i--]->extent)
        offset += cell % track->axes.at[i]->extent * view->core[axes_find(scan->bound, track->axes.at[i])];
    return offset;
}

/* Copies a patch of an operand into its track, or of the result out of its track, a vector at a time. */
static void copy_patch(const Frame *frame, int which, char *slices, Patch patch) {
    const Scan *scan = frame->node->payload;
    const Runner *runner = frame->workspace;
    const Track *track = &runner->tracks[which];
    bool outward = which == frame->node->count;
    const View *view = outward ? &frame->result : &frame->operands[which];
    LaneCopy copy = outward ? runner->engine->out_of_lanes : runner->engine->into_lanes;
    long size = runner->cell_size, entries = axes_size(track->axes) * track->lanes, offsets[WIDE] = {0};
    for (long lane = 0; lane < MIN(track->lanes, patch.cells); lane++)
        offsets[lane] = frame_offset(frame, view, patch.cell + lane);
    Rows rows = {.step = view->core[0]};
    for (long entry = 0; entry < entries; entry += runner->engine->lanes) {
        long lane = entry % track->lanes, cell = entry / track->lanes,
             offset = slice_offset(scan, track, view, cell);
        bool by_cells = track->lanes == 1;
        rows.count = MIN(runner->engine->lanes, by_cells ? entries - entry : patch.cells - lane);
        for (long i = 0; i < rows.count; i++)
            rows.at[i] =
                (char *)view->data + size * (by_cells ? offsets[0] + slice_offset(scan, track, view, cell + i)
                                                      : offsets[lane + i] + offset);
        copy(slices + entry * size, track->pitch / size, &rows, patch.time, track->pitch ? patch.times : 1);
    }
}

static void run_stretch(const Node *node, const Runner *runner, const Walker *walker, char *states,
                        long times) {
    const Scan *scan = node->payload;
    long pitch = runner->tracks[node->count].pitch, back = scan->backward ? pitch : -pitch;
    for (long step = 0; step < times; step++) {
        long time = scan->backward ? times - 1 - step : step;
        char *state = states + time * pitch;
        for (int i = 0; i < node->count; i++)
            walker->slices[i] =
                (double *)(walker->memory + runner->tracks[i].start + time * runner->tracks[i].pitch);
        for (long i = 0; i < scan->recalls.count; i++)
            walker->slices[node->count + i] = (double *)(state + scan->recalls.items[i].lag * back);
        program_run(walker->workspace, (const double *const *)walker->slices, (double *[]){(double *)state});
    }
}

/* The steps from before a stretch lie next to it, on the side that it starts from. */
static void run_cells(const Frame *frame, const Walker *walker, long first) {
    const Node *node = frame->node;
    const Runner *runner = frame->workspace;
    const Track *result = &runner->tracks[node->count];
    bool backward = ((const Scan *)node->payload)->backward;
    long length = node->made.at[0]->extent, kept = runner->reach * result->pitch,
         last = (length - 1) / runner->stretch;
    char *history = walker->memory + result->start + (backward ? runner->stretch * result->pitch : 0);
    memset(history, 0, (size_t)kept);
    for (long stretch = 0; stretch <= last && !deadline_cuts(frame->deadline); stretch++) {
        long time = (backward ? last - stretch : stretch) * runner->stretch;
        Patch patch = {first, MIN(runner->width, frame_cells(frame) - first), time,
                       MIN(runner->stretch, length - time)};
        for (int i = 0; i < node->count; i++)
            if (stretch == 0 || runner->tracks[i].pitch)
                copy_patch(frame, i, walker->memory + runner->tracks[i].start, patch);
        long bytes = patch.times * result->pitch;
        char *states = backward ? history - bytes : history + kept;
        run_stretch(node, runner, walker, states, patch.times);
        copy_patch(frame, node->count, states, patch);
        memmove(history, backward ? states : history + bytes, (size_t)kept);
    }
}

void scan_run(const Frame *frame) {
    const Runner *runner = frame->workspace;
    long cells = frame_cells(frame);
    int threads = MIN(frame->threads, runner->walker_count);
    if (threads == 1 || cells * axes_size(frame->node->made) < THREAD_CELLS) {
        for (long first = 0; first < cells; first += runner->width)
            run_cells(frame, runner->walkers, first);
        return;
    }
#pragma omp parallel for schedule(static) num_threads(threads)
    for (long first = 0; first < cells; first += runner->width)
        run_cells(frame, &runner->walkers[omp_get_thread_num()], first);
}
