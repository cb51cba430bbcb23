/* Convolutions by transforms, against the plain sums that they replace. */
#include "compiler/ir/convolution.h"
#include "compiler/ir/spectrum.h"
#include "compiler/lower/evaluate.h"
#include "runtime/linalg/spectral.h"
#include "tests/unit/lower_harness.h"

typedef enum { GUARD_INSIDE, GUARD_OUTSIDE, TAPS_REVERSED, GUARD_BY_WINDOW, UNGUARDED, WORDINGS } Wording;

typedef struct {
    long length, taps, dilation, channels, outputs, windows;
} Sizes;

typedef struct {
    Axis *time, *channel, *window;
    Node *x, *starts;
} Sequence;

static Sequence sequence_of(Bench *bench, Sizes sizes) {
    Sequence sequence = {bench_axis(bench, sizes.length), bench_axis(bench, sizes.channels),
                         .window = bench_axis(bench, sizes.windows)};
    sequence.x = bench_input(bench, AXES(sequence.time, sequence.channel, sequence.window), -1, 1);
    sequence.starts = bench_table(bench, AXES(sequence.window), 0, 9);
    return sequence;
}

static Node *convolution(Bench *bench, const Sequence *sequence, Sizes sizes, Axis *output, Wording wording) {
    Graph *graph = bench->graph;
    Axis *tap = bench_axis(bench, sizes.taps), *channel = bench_axis(bench, sizes.channels);
    Node *weights = bench_input(bench, AXES(output, channel, tap), -0.1, 0.1), *zero = ir_const(graph, 0);
    Node *time = ir_iota(graph, sequence->time), *back = ir_iota(graph, tap);
    if (wording == TAPS_REVERSED)
        back = ir_sub(graph, ir_const(graph, (double)sizes.taps - 1), back);
    back = ir_scale(graph, (double)sizes.dilation, back);
    Node *indices[] = {ir_sub(graph, time, back), ir_iota(graph, channel)};
    Node *read = ir_gather(graph, sequence->x, AXES(sequence->time, sequence->channel), indices);
    if (wording == GUARD_OUTSIDE) {
        Node *inner = ir_sum(graph, ir_mul(graph, weights, read), AXES(channel));
        return ir_sum(graph, ir_select(graph, ir_binary(graph, OP_LESS, time, back), zero, inner), AXES(tap));
    }
    if (wording != UNGUARDED)
        read = ir_where(
            graph,
            ir_binary(graph, OP_LESS_EQUAL, wording == GUARD_BY_WINDOW ? sequence->starts : zero, indices[0]),
            read);
    return ir_sum(graph, ir_mul(graph, weights, read), AXES(tap, channel));
}

/* Two convolutions of one signal. Returns the value and gradients by transforms, having checked them. */
static Function check_gated_pair(Bench *bench, Sizes sizes, Wording wording, int derivatives) {
    Graph *graph = bench->graph;
    Sequence sequence = sequence_of(bench, sizes);
    Axis *output = bench_axis(bench, sizes.outputs);
    Node *filter = ir_unary(graph, OP_TANH, convolution(bench, &sequence, sizes, output, wording));
    Node *plain =
             ir_mul(graph, filter, ir_sigmoid(graph, convolution(bench, &sequence, sizes, output, wording))),
         *fast = plain;
    ir_convolutions(graph, 1, &fast);
    for (int i = 1; i < derivatives; i++) {
        plain = bench_penalty(bench, plain);
        fast = bench_penalty(bench, fast);
    }
    Function direct = bench_with_gradient(bench, plain), transformed = bench_with_gradient(bench, fast);
    double **expected = bench_run(bench, direct, program_workspace(program_lower(graph, direct), 1));
    double **found = bench_run(bench, transformed, NULL);
    for (int i = 0; i < direct.output_count; i++)
        assert_true(arrays_agree(expected[i], found[i], axes_size(direct.outputs[i]->axes), 1e-11));
    return transformed;
}

static void every_wording_is_transformed(void **state) {
    for (Wording wording = 0; wording < WORDINGS; wording++) {
        Bench *bench = *state;
        bench->inputs.count = bench->values.count = 0;
        Function function = check_gated_pair(bench, (Sizes){631, 50, 1 + wording, 7, 13, 3}, wording, 1);
        /* The signal and its adjoint go once each, and each sibling's weights and result both ways. */
        assert_int_equal(bench_count_calls(bench, function, transform_routines), 2 + 2 * 4);
        if (wording < 2)
            assert_compiles_in(bench, function.output_count, function.outputs,
                               wording ? PRECISION_MIXED : PRECISION_DOUBLE);
    }
}

static void awkward_sizes_match(void **state) {
    static const Sizes cases[] = {
        {1500, 27, 1, 17, 33, 1}, {90, 128, 1, 9, 16, 7}, {400, 100, 4, 16, 20, 3}, {5000, 600, 3, 1, 9, 1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Bench *bench = *state;
        bench->inputs.count = bench->values.count = 0;
        Function function = check_gated_pair(bench, cases[i], GUARD_INSIDE, 1);
        assert_true(bench_count_calls(bench, function, transform_routines) > 0);
        if (i == 0)
            assert_compiles_in(bench, function.output_count, function.outputs, PRECISION_MIXED);
    }
}

static void an_even_count_of_windows_runs_by_halves(void **state) {
    for (long windows = 2; windows <= 6; windows += 4) {
        Bench *bench = *state;
        bench->inputs.count = bench->values.count = 0;
        Sizes sizes = {1203, 50, 2, 7, 13, windows};
        Function function = check_gated_pair(bench, sizes, GUARD_BY_WINDOW, 1);
        Program *program = assert_compiles_in(bench, function.output_count, function.outputs,
                                              windows > 2 ? PRECISION_MIXED : PRECISION_DOUBLE);
        assert_non_null(strstr(program_emit(program, EMIT_LOOPS), "in halves"));
    }
}

/* Whatever the costs would choose, with two axes of channels. */
static void any_block_size_matches(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    for (int round = 0; round < 60; round++) {
        static const long most[] = {70, 15, 5, 2, 19, 2};
        Axis *axes[COUNT_OF(most)];
        for (int i = 0; i < COUNT_OF(most); i++)
            axes[i] = bench_axis(bench, 1 + random_below(&bench->random, most[i]));
        long dilation = 1 + random_below(&bench->random, 5), reach = dilation * (axes[1]->extent - 1);
        Axis *sample = bench_axis(bench, axes[0]->extent + reach);
        bench->inputs.count = bench->values.count = 0;
        Node *x = bench_input(bench, AXES(sample, axes[2], axes[3], axes[5]), -1, 1);
        Node *weights = bench_input(bench, AXES(axes[1], axes[2], axes[3], axes[4]), -1, 1);
        Node *index = ir_sub(graph, ir_shift(graph, (double)reach, ir_iota(graph, axes[0])),
                             ir_scale(graph, (double)dilation, ir_iota(graph, axes[1])));
        Node *plain = ir_sum(graph, ir_mul(graph, weights, ir_gather(graph, x, AXES(sample), &index)),
                             AXES(axes[1], axes[2], axes[3]));
        Convolution shape = {
            x,       weights, sample, axes[1], axes[0], AXES(axes[2], axes[3]), AXES(axes[4]), AXES(axes[5]),
            dilation};
        Node *fast = spectrum_convolve(graph, &shape, 16 << round % 3, &(Table){0});
        double **expected = bench_run(bench, bench_with_gradient(bench, ir_square(graph, plain)), NULL);
        Function function = bench_with_gradient(bench, ir_square(graph, fast));
        double **found = bench_run(bench, function, NULL);
        for (int i = 0; i < function.output_count; i++)
            assert_true(arrays_agree(expected[i], found[i], axes_size(function.outputs[i]->axes), 1e-12));
    }
}

static void second_derivatives_match(void **state) {
    Function function = check_gated_pair(*state, (Sizes){600, 50, 2, 7, 13, 2}, GUARD_INSIDE, 2);
    assert_true(bench_count_calls(*state, function, transform_routines) > 0);
}

static void few_taps_stay_direct_and_go_by_vectors(void **state) {
    Bench *bench = *state;
    Function function = check_gated_pair(bench, (Sizes){331, 3, 2, 7, 13, 2}, GUARD_INSIDE, 1);
    assert_int_equal(bench_count_calls(bench, function, transform_routines), 0);
    const char *listing = program_emit(
        assert_compiles_in(bench, function.output_count, function.outputs, PRECISION_MIXED), EMIT_LOOPS);
    assert_non_null(strstr(listing, "slide"));
    assert_null(strstr(listing, "lookup"));
}

static void a_guard_on_the_tap_and_time_apart_is_no_convolution(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Sizes sizes = {500, 64, 1, 8, 16, 2};
    Sequence sequence = sequence_of(bench, sizes);
    Node *sum = convolution(bench, &sequence, sizes, bench_axis(bench, 16), GUARD_INSIDE);
    Node *reach = bench_table(bench, AXES(sequence.time), 0, 64);
    Node *near = ir_binary(graph, OP_LESS, ir_iota(graph, sum->bound.at[1]), reach);
    Node *limited = ir_sum(graph, ir_where(graph, near, sum->operands[0]), sum->bound), *after = limited;
    ir_convolutions(graph, 1, &after);
    assert_ptr_equal(after, limited);
}

static void the_future_changes_the_past_only_by_rounding(void **state) {
    Bench *bench = *state;
    Sizes sizes = {1000, 64, 2, 8, 16, 1};
    Sequence sequence = sequence_of(bench, sizes);
    Node *sum = convolution(bench, &sequence, sizes, bench_axis(bench, 16), GUARD_INSIDE);
    ir_convolutions(bench->graph, 1, &sum);
    Function function = bench_function(bench, 1, &sum);
    Workspace *workspace = program_workspace(program_lower_single(bench->graph, function), 1);
    const double *before = *bench_run(bench, function, workspace);
    bench->values.items[0][601] += 1;
    const double *after = *bench_run(bench, function, workspace);
    assert_true(arrays_agree(before, after, 601, 1e-5));
    assert_true(fabs(after[601] - before[601]) > 1e-4);
}

static void zero_weights_that_are_known_give_zero(void **state) {
    Bench *bench = *state;
    Sizes sizes = {500, 64, 1, 8, 16, 2};
    Sequence sequence = sequence_of(bench, sizes);
    Node *sum = convolution(bench, &sequence, sizes, bench_axis(bench, 16), GUARD_INSIDE),
         *weights = bench->inputs.items[1];
    Node *zeros = bench_table(bench, weights->axes, 0, 1);
    sum = ir_replace(bench->graph, sum, 1, &weights, &zeros);
    ir_convolutions(bench->graph, 1, &sum);
    evaluate_hoist(bench->graph, 1, &sum);
    const double *found = *bench_run(bench, bench_function(bench, 1, &sum), NULL);
    assert_true(arrays_agree(NEW(bench->context, double, 500 * 32), found, 500L * 32, 0));
}

/* A transform, a product with the adjoint, and the way back, on the engine for each width of vector. */
static void narrow_engines_agree(void **state) {
    Bench *bench = *state;
    SpectrumShape shape = {32, 19, 19, false};
    Transform transform = {{32, 27, 1, 32, 0, 1, false}, shape, spectral_roots(bench->context, 32), false};
    long count = 19L * 19 * 27;
    double *samples = bench_uniform(bench, count, -1, 1), *expected = NULL;
    for (int variant = 0; variant < 6; variant++) {
        bool single = variant % 2;
        const SpectralEngine *engine = spectral_engine_within(single, 64 >> variant / 2);
        double *cells = COPY(bench->context, double, samples, count);
        float *singles = NEW(bench->context, float, count);
        for (long i = 0; i < count; i++)
            singles[i] = (float)samples[i];
        double *spectrum = NEW(bench->context, double, spectrum_cells(shape)),
               *product = NEW(bench->context, double, spectrum_cells(shape));
        Signal signal = {single ? (void *)singles : cells, 1, {1, {19}, {27}}, {1, {19}, {19L * 27}}};
        transform.transposed = false;
        engine->transform(&transform, &signal, spectrum, 2);
        engine->multiply(&(SpectralProduct){PRODUCT_RIGHT_ADJOINT, shape, shape, shape}, spectrum, spectrum,
                         product, 2);
        transform.transposed = true;
        engine->transform(&transform, &signal, product, 2);
        for (long i = 0; single && i < count; i++)
            cells[i] = singles[i];
        expected = expected ? expected : cells;
        assert_true(arrays_agree(expected, cells, count, single ? 1e-5 : 1e-13));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(every_wording_is_transformed),
        BENCH_TEST(awkward_sizes_match),
        BENCH_TEST(an_even_count_of_windows_runs_by_halves),
        BENCH_TEST(any_block_size_matches),
        BENCH_TEST(second_derivatives_match),
        BENCH_TEST(few_taps_stay_direct_and_go_by_vectors),
        BENCH_TEST(a_guard_on_the_tap_and_time_apart_is_no_convolution),
        BENCH_TEST(the_future_changes_the_past_only_by_rounding),
        BENCH_TEST(zero_weights_that_are_known_give_zero),
        BENCH_TEST(narrow_engines_agree),
    };
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
