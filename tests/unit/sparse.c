/* The sparse routines, through the interpreter, against dense LAPACK and finite differences. */
#include "compiler/ir/sparse.h"

#include "runtime/linalg/lanes.h"
#include "tests/unit/matrix_check.h"
#include "tests/unit/sparse_system.h"

#include <string.h>

static const double TOLERANCE = 1e-10;
enum { SLOTS = 3, QUERIES = 40 };

static const Shape SMALL_SHAPES[] = {{1, 1, 1, 0, 0, false, 0},    {1, 40, 1, 0, 0.05, false, 0},
                                     {1, 12, 2, 3, 0.1, false, 0}, {3, 3, 4, 4, 0.1, true, 0},
                                     {14, 2, 5, 3, 0.2, true, 0},  {5, 2, 3, 0, 0.3, true, 0},
                                     {4, 2, 8, 6, 0.1, false, 0},  {1, 4, 13, 2, 0.02, false, 0},
                                     {2, 2, 24, 9, 0.02, true, 0}, {30, 1, 2, 12, 0, false, 0}};
static const Shape LARGE_SHAPES[] = {{1, 1, 150, 0, 1, false, 0},   {1, 3, 90, 6, 0.1, false, 0},
                                     {3, 2, 45, 80, 0.05, true, 0}, {140, 1, 4, 4, 0, true, 0},
                                     {1, 200, 2, 0, 1, false, 1},   {2, 90, 2, 3, 0.9, true, 3}};

/* Enough distinct fronts to be shared out: leaves with and without a boundary, and their parents. */
static const Shape MANY_FRONTS = {800, 3, 1, 1, 0.08, false, 0};

/* A batch of systems, each with the same number of right sides. */
typedef struct {
    System system;
    Graph *graph;
    Axis *systems, *sides, *entry, *unknown;
    Given inputs[2]; /* [system][entry] and [system][side][unknown] */
    SparseMatrix matrix;
} Problem;

/* `systems` of LANES makes a lane axis. */
static Problem problem_of(System matrix, long systems, long sides) {
    Problem problem = {.system = matrix, .graph = graph_create(matrix.context)};
    System *system = &problem.system;
    Graph *graph = problem.graph;
    problem.systems = axis_new(graph, "system", systems, NULL);
    problem.systems->lanes = systems == LANES;
    problem.sides = axis_new(graph, "side", sides, NULL);
    problem.entry = axis_new(graph, "entry", system->entries, NULL);
    problem.unknown = axis_new(graph, "unknown", system->unknowns, NULL);
    problem.inputs[0] = given(graph, AXES(problem.systems, problem.entry), random_entries(system, systems));
    problem.inputs[1] = given(graph, AXES(problem.systems, problem.sides, problem.unknown),
                              random_values(system, systems * sides * system->unknowns));
    problem.matrix =
        ir_sparse_matrix(graph, system->pattern, problem.inputs[0].node, problem.entry, problem.unknown);
    return problem;
}

static Problem make_problem(uint64_t seed, Shape shape, long systems, long sides, int threads) {
    return problem_of(random_system(context_create(threads), seed, shape), systems, sides);
}

/* Every operation's result, with the system as its first axis. */
enum { LOGDET, SOLUTION, QUADRATIC, PROBE, LOGDET_SLOPE, QUADRATIC_SLOPE, SOLVE_SLOPE, RESULT_COUNT };

typedef struct {
    double *of[RESULT_COUNT];
    long size[RESULT_COUNT];           /* for one system */
    const double *positions, *weights; /* [query][slot] */
} Results;

static Node *make_probe(Problem *problem, Axis *query, Results *results) {
    Graph *graph = problem->graph;
    Axis *slot = axis_new(graph, "slot", SLOTS, NULL);
    double *positions = NEW(graph->context, double, QUERIES *SLOTS);
    for (int i = 0; i < QUERIES * SLOTS; i++) /* the second half start alike, and so go together */
        positions[i] = i >= QUERIES / 2 * SLOTS
                           ? positions[i - SLOTS]
                           : (double)random_below(&problem->system.random, problem->system.unknowns + 2) - 2;
    results->positions = positions;
    results->weights = random_values(&problem->system, (long)QUERIES * SLOTS);
    return ir_sparse_probe(graph, &problem->matrix, ir_array(graph, AXES(query, slot), positions),
                           ir_array(graph, AXES(query, slot), results->weights), slot);
}

static Results run_all(Problem *problem) {
    Graph *graph = problem->graph;
    Results results;
    Axis *query = axis_new(graph, "query", QUERIES, NULL);
    Node *right = problem->inputs[1].node, *solution = ir_sparse_solve(graph, &problem->matrix, right);
    Node *values[] = {ir_sparse_logdet(graph, &problem->matrix), solution,
                      ir_sparse_quadratic(graph, &problem->matrix, right),
                      make_probe(problem, query, &results)};
    Axes layouts[] = {AXES(problem->systems), problem->inputs[1].layout,
                      AXES(problem->systems, problem->sides), AXES(problem->systems, query)};
    for (int i = 0; i < COUNT_OF(values); i++) {
        results.of[i] = evaluate(graph, values[i], layouts[i], 2, problem->inputs);
        results.size[i] = axes_size(layouts[i]) / problem->systems->extent;
    }
    Node *differentiated[] = {values[LOGDET], values[QUADRATIC], ir_square(graph, solution)};
    for (int i = 0; i < COUNT_OF(differentiated); i++) {
        results.of[LOGDET_SLOPE + i] = evaluate_gradient(graph, differentiated[i], 0, 2, problem->inputs);
        results.size[LOGDET_SLOPE + i] = problem->system.entries;
    }
    return results;
}

static double *part(const Results *results, int which, long system) {
    return results->of[which] + system * results->size[which];
}

static void check_probes(const Results *results, long number, Dense dense) {
    for (long query = 0; query < QUERIES; query++) {
        const double *positions = results->positions + query * SLOTS,
                     *weights = results->weights + query * SLOTS;
        double sum = 0;
        for (int i = 0; i < SLOTS; i++)
            for (int j = 0; j < SLOTS; j++)
                if (positions[i] >= 0 && positions[j] >= 0)
                    sum += weights[i] * weights[j] *
                           dense.inverse[(long)positions[i] * dense.size + (long)positions[j]];
        assert_close(1, part(results, PROBE, number) + query, &sum, TOLERANCE);
    }
}

static void check_system(const Problem *problem, const Results *results, long number) {
    const System *system = &problem->system;
    Dense dense = dense_oracle(system, problem->inputs[0].values + number * system->entries);
    assert_close(1, part(results, LOGDET, number), &dense.logdet, TOLERANCE);
    assert_close(system->entries, part(results, LOGDET_SLOPE, number), dense_logdet_gradient(system, dense),
                 TOLERANCE);
    check_probes(results, number, dense);
    double *quadratic_slope = NEW(system->context, double, system->entries);
    double *solve_slope = NEW(system->context, double, system->entries);
    for (long side = 0, sides = problem->sides->extent; side < sides; side++) {
        const double *right = problem->inputs[1].values + (number * sides + side) * dense.size;
        double *solution = dense_solve(system, dense, right), quadratic = dot(dense.size, right, solution);
        assert_close(dense.size, part(results, SOLUTION, number) + side * dense.size, solution, TOLERANCE);
        assert_close(1, part(results, QUADRATIC, number) + side, &quadratic, TOLERANCE);
        add_dense_outer(system, -1, solution, solution, quadratic_slope);
        add_dense_outer(system, -2, dense_solve(system, dense, solution), solution, solve_slope);
    }
    assert_close(system->entries, part(results, QUADRATIC_SLOPE, number), quadratic_slope, TOLERANCE);
    assert_close(system->entries, part(results, SOLVE_SLOPE, number), solve_slope, TOLERANCE);
}

static void check_against_lapack(uint64_t seed, Shape shape, long systems, long sides) {
    Problem problem = make_problem(seed, shape, systems, sides, 1);
    Results results = run_all(&problem);
    for (long number = 0; number < systems; number++)
        check_system(&problem, &results, number);
    context_destroy(problem.graph->context);
}

static void small_systems_match_lapack(void **state) {
    (void)state;
    static const long batches[][2] = {{1, 1}, {LANES, 1}, {LANES, 3}, {11, 2}, {2, 70}, {3, 1}};
    uint64_t seed = 0;
    for (int round = 0; round < 3; round++)
        for (int shape = 0; shape < COUNT_OF(SMALL_SHAPES); shape++)
            for (int batch = 0; batch < COUNT_OF(batches); batch++)
                check_against_lapack(seed++, SMALL_SHAPES[shape], batches[batch][0], batches[batch][1]);
}

static void large_systems_match_lapack(void **state) {
    (void)state;
    for (int shape = 0; shape < COUNT_OF(LARGE_SHAPES); shape++) {
        check_against_lapack(shape, LARGE_SHAPES[shape], 1, 1);
        check_against_lapack(100 + shape, LARGE_SHAPES[shape], 1, 13);
    }
    check_against_lapack(7, (Shape){1, 120, 1, 2, 1, false, 2}, LANES, 1);
}

static void many_fronts_match_lapack(void **state) {
    (void)state;
    Problem problem = make_problem(0, MANY_FRONTS, 1, 2, 3);
    assert_true(pattern_cost(problem.system.pattern).distinct_fronts > 2048);
    Results results = run_all(&problem);
    check_system(&problem, &results, 0);
    context_destroy(problem.graph->context);
}

/* Copies of a ring of negative unknowns, each tied to its next few, and of a positive one between each two.
 */
static System rings(int copies, int length, bool shuffled) {
    System system = {context_create(1), {.seed = 1}, .entries = 2};
    int *place = NEW(system.context, int, length);
    for (int i = 0; i < length; i++) {
        long other = shuffled ? random_below(&system.random, i + 1) : i;
        place[i] = place[other];
        place[other] = i;
    }
    for (int i = 0; i < 2 * copies * length; i++)
        add_unknown(&system, i >= copies * length);
    for (int copy = 0; copy < copies; copy++)
        for (int i = 0, ring = (copies + copy) * length; i < length; i++)
            for (int step = 0; step < 2; step++) {
                tie(&system, copy * length + i, ring + place[(i + step) % length], 2 + 4 * i + step);
                tie(&system, ring + place[i], ring + place[(i + 3 * step + 4) % length], 4 + 4 * i + step);
            }
    system.pattern = pattern_analyse(system.context, system.unknowns, system.negative.items, system.entries,
                                     system.triplets.count, system.triplets.items);
    return system;
}

static void shuffled_unknowns_cost_what_sorted_ones_do(void **state) {
    (void)state;
    System sorted = rings(1, 400, false), copies = rings(5, 400, true);
    Problem problem = problem_of(rings(1, 400, true), 2, 3);
    PatternCost cost = pattern_cost(problem.system.pattern);
    assert_true(cost.flops < 1.5 * pattern_cost(sorted.pattern).flops);
    assert_true(pattern_cost(copies.pattern).distinct_fronts < 2 * cost.distinct_fronts);
    Results results = run_all(&problem);
    check_system(&problem, &results, 1);
    context_destroy(problem.graph->context);
    context_destroy(sorted.context);
    context_destroy(copies.context);
}

static void gradients_match_differences(void **state) {
    (void)state;
    for (int i = 0; i < 2 * COUNT_OF(SMALL_SHAPES); i++) {
        Problem problem = make_problem(i, SMALL_SHAPES[i / 2], i % 2 ? LANES : 2, 3, 1);
        Graph *graph = problem.graph;
        const SparseMatrix *matrix = &problem.matrix;
        Node *right = problem.inputs[1].node,
             *common = ir_sum(graph, right, AXES(problem.systems, problem.unknown));
        Node *terms[] = {ir_sparse_logdet(graph, matrix), ir_sparse_quadratic(graph, matrix, right),
                         ir_sparse_solve(graph, matrix, right), ir_sparse_quadratic(graph, matrix, common),
                         ir_sparse_solve(graph, matrix, common)};
        for (int k = 0; k < COUNT_OF(terms); k++) {
            Node *output = ir_sum(graph, ir_unary(graph, OP_SIN, terms[k]), terms[k]->axes);
            for (int which = 0; which < 2; which++)
                assert_slope(graph, output, which, 2, problem.inputs,
                             random_values(&problem.system, axes_size(problem.inputs[which].layout)));
        }
        context_destroy(graph->context);
    }
}

static void assert_same_bits(const Results *a, long in_a, const Results *b, long in_b) {
    for (int i = 0; i < RESULT_COUNT; i++)
        assert_memory_equal(part(a, i, in_a), part(b, i, in_b), a->size[i] * sizeof(double));
}

static void threads_give_the_same_bits(void **state) {
    (void)state;
    const struct {
        Shape shape;
        long systems, sides;
    } cases[] = {{{1, 2, 420, 40, 0.2, false, 0}, 1, 70},
                 {SMALL_SHAPES[3], 203, 1},
                 {MANY_FRONTS, 1, 1},
                 {MANY_FRONTS, LANES, 2},
                 {{150, 2, 12, 30, 0.1, false, 0}, 1, 1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Problem alone = make_problem(i, cases[i].shape, cases[i].systems, cases[i].sides, 1);
        Problem shared = make_problem(i, cases[i].shape, cases[i].systems, cases[i].sides, 3);
        Results expected = run_all(&alone), found = run_all(&shared);
        for (long number = 0; number < cases[i].systems; number++) {
            assert_true(isfinite(*part(&found, LOGDET, number)));
            assert_same_bits(&found, number, &expected, number);
        }
        context_destroy(alone.graph->context);
        context_destroy(shared.graph->context);
    }
}

static void bits_do_not_depend_on_the_lane(void **state) {
    (void)state;
    Problem problem = make_problem(5, SMALL_SHAPES[3], 11, 1, 1);
    for (int i = 0; i < 2; i++) {
        long size = axes_size(problem.inputs[i].layout) / 11;
        for (long copy = 5; copy < 11; copy += 5)
            memcpy(problem.inputs[i].values + copy * size, problem.inputs[i].values, size * sizeof(double));
    }
    Results results = run_all(&problem);
    assert_same_bits(&results, 0, &results, 5);
    assert_same_bits(&results, 0, &results, 10);
    context_destroy(problem.graph->context);
}

static void check_failure(Shape shape, long systems, double spoil) {
    Problem good = make_problem(1, shape, systems, 2, 1), bad = make_problem(1, shape, systems, 2, 1);
    bad.inputs[0].values[bad.system.entries + bad.system.negative.items[0]] *= spoil;
    Results expected = run_all(&good), found = run_all(&bad);
    for (long number = 0; number < systems; number++)
        if (number != 1)
            assert_same_bits(&found, number, &expected, number);
    for (int i = 0; i < RESULT_COUNT; i++)
        for (long k = 0; k < found.size[i]; k++)
            if (part(&expected, i, 1)[k] != 0) /* an entry that no cell names has no slope */
                assert_true(isnan(part(&found, i, 1)[k]));
    context_destroy(good.graph->context);
    context_destroy(bad.graph->context);
}

static void failure_stays_in_its_cell(void **state) {
    (void)state;
    const double spoils[] = {-1, NAN, INFINITY};
    for (int i = 0; i < COUNT_OF(spoils); i++) {
        check_failure(SMALL_SHAPES[5], LANES, spoils[i]);
        check_failure(SMALL_SHAPES[5], 3, spoils[i]);
        check_failure(LARGE_SHAPES[0], 3, spoils[i]);
    }
}

static void copies_are_factorised_once(void **state) {
    (void)state;
    Context *context = context_create(1);
    PatternCost few = pattern_cost(random_system(context, 2, (Shape){5, 3, 6, 4, 0.2, true, 0}).pattern);
    PatternCost many = pattern_cost(random_system(context, 2, (Shape){500, 3, 6, 4, 0.2, true, 0}).pattern);
    assert_true(many.fronts >= 500);
    assert_int_equal(many.distinct_fronts, few.distinct_fronts);
    context_destroy(context);
}

static void the_quadratic_is_differentiated_with_one_solve(void **state) {
    (void)state;
    Problem problem = make_problem(3, SMALL_SHAPES[3], 2, 3, 1);
    Node *inputs[] = {problem.inputs[0].node, problem.inputs[1].node}, *roots[3];
    roots[2] = ir_sparse_quadratic(problem.graph, &problem.matrix, inputs[1]);
    ir_gradient(problem.graph, roots[2], ir_const(problem.graph, 1), 2, inputs, roots);
    const struct Routine *solve = ir_sparse_solve(problem.graph, &problem.matrix, inputs[1])->routine;
    Nodes nodes = ir_postorder(problem.graph, 3, roots);
    int solves = 0;
    for (long i = 0; i < nodes.count; i++)
        solves += nodes.items[i]->routine == solve;
    assert_int_equal(solves, 1);
    context_destroy(problem.graph->context);
}

/* With 2 on the diagonal and -1 beside it, the determinant is n + 1, and the inverse has (i + 1) (n - i) / (n
 * + 1) on its diagonal. */
static void a_long_chain_has_its_known_inverse(void **state) {
    (void)state;
    enum { LENGTH = 300000 };
    System system = {.context = context_create(1)};
    for (int i = 0; i < LENGTH; i++)
        if (add_unknown(&system, false))
            tie(&system, i - 1, i, 1);
    Graph *graph = graph_create(system.context);
    Axis *entry = axis_new(graph, "entry", 2, NULL);
    Given entries = given(graph, AXES(entry), (double[]){2, -1});
    const Pattern *pattern = pattern_analyse(system.context, LENGTH, system.negative.items, 2,
                                             system.triplets.count, system.triplets.items);
    SparseMatrix matrix =
        ir_sparse_matrix(graph, pattern, entries.node, entry, axis_new(graph, "unknown", LENGTH, NULL));
    assert_close(1, evaluate(graph, ir_sparse_logdet(graph, &matrix), NO_AXES, 1, &entries),
                 &(double){log(LENGTH + 1)}, 1e-6);
    Axis *query = axis_new(graph, "query", LENGTH, NULL);
    Node *probe = ir_sparse_probe(graph, &matrix, ir_iota(graph, query), ir_const(graph, 1),
                                  axis_new(graph, "slot", 1, NULL));
    const double *diagonal = evaluate(graph, probe, AXES(query), 1, &entries);
    for (long i = 0; i < LENGTH; i++)
        assert_close(1, &diagonal[i], &(double){(double)((i + 1) * (LENGTH - i)) / (LENGTH + 1)}, 1e-5);
    context_destroy(system.context);
}

static void an_empty_system_has_determinant_one(void **state) {
    (void)state;
    Graph *graph = graph_create(context_create(1));
    Axis *entry = axis_new(graph, "entry", 0, NULL), *unknown = axis_new(graph, "unknown", 0, NULL);
    Given entries = given(graph, AXES(entry), (double[]){0});
    SparseMatrix matrix =
        ir_sparse_matrix(graph, pattern_analyse(graph->context, 0, (bool[1]){0}, 0, 0, (Triplet[1]){0}),
                         entries.node, entry, unknown);
    Node *both = ir_add(graph, ir_sparse_logdet(graph, &matrix),
                        ir_sparse_quadratic(graph, &matrix, ir_const(graph, 1)));
    assert_close(1, evaluate(graph, both, NO_AXES, 1, &entries), &(double){0}, 0);
    context_destroy(graph->context);
}

/* A smooth kernel with little noise, as a Gaussian process gives, against LAPACK's Cholesky factor. */
static void a_nearly_singular_kernel_keeps_its_accuracy(void **state) {
    (void)state;
    for (int size = 12; size < 400; size *= 5) {
        System system = {.context = context_create(1)};
        double *kernel = NEW(system.context, double, size *size),
               *copy = NEW(system.context, double, size *size);
        for (int i = 0; i < size; i++) {
            PUSH(system.context, system.negative, false);
            for (int j = 0; j <= i; j++) {
                tie(&system, i, j, i * size + j);
                kernel[i * size + j] = copy[i * size + j] =
                    exp(-pow((double)(i - j) / size, 2)) + (i == j) * 1e-10;
            }
        }
        assert_int_equal(LAPACKE_dpotrf(LAPACK_ROW_MAJOR, 'L', size, copy, size), 0);
        double logdet = 0;
        for (int i = 0; i < size; i++)
            logdet += 2 * log(copy[i * size + i]);
        const Pattern *pattern = pattern_analyse(system.context, size, system.negative.items, system.entries,
                                                 system.triplets.count, system.triplets.items);
        double *factor = NEW(system.context, double, engine_factor_size(pattern));
        scalar_engine.factorise(
            (Work){pattern, NEW(system.context, double, engine_front_scratch(pattern)), 1, NULL}, kernel,
            factor);
        assert_close(1, factor, &logdet, 1e-6);
        context_destroy(system.context);
    }
}

/* [cell][lane], with the same values in each lane. */
static double *spread(System *system, const double *values, long count, int width) {
    double *lanes = NEW(system->context, double, count *width);
    for (long i = 0; i < count * width; i++)
        lanes[i] = values[i / width];
    return lanes;
}

static void check_engine(const Engine *engine, uint64_t seed, Shape shape) {
    System system = random_system(context_create(1), seed, shape);
    long width = engine->width;
    double *entries = random_entries(&system, 1), *right = random_values(&system, system.unknowns);
    Dense dense = dense_oracle(&system, entries);
    double *solution = dense_solve(&system, dense, right), *expected = dense_logdet_gradient(&system, dense);
    add_dense_outer(&system, 1, solution, solution, expected);

    Work work = {system.pattern, NEW(system.context, double, engine_front_scratch(system.pattern) * width), 1,
                 NULL};
    double *factor = NEW(system.context, double, engine_factor_size(system.pattern) * width);
    double *gradient = NEW(system.context, double, system.entries *width);
    double *vector = spread(&system, right, system.unknowns, engine->width);
    engine->factorise(work, spread(&system, entries, system.entries, engine->width), factor);
    engine->logdet_gradient(work, factor, gradient);
    engine->solve(work, factor, 1, vector);
    engine->add_outer(work, 1, vector, vector, gradient);
    assert_close(width, factor, spread(&system, &dense.logdet, 1, engine->width), TOLERANCE);
    assert_close(system.entries * width, gradient, spread(&system, expected, system.entries, engine->width),
                 TOLERANCE);
    context_destroy(system.context);
}

/* The routines only ever meet the best of them. */
static void the_other_engines_match_lapack(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        check_engine(&portable_engine, i, SMALL_SHAPES[i]);
#ifdef __x86_64__
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
            check_engine(&avx2_engine, i, SMALL_SHAPES[i]);
#endif
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_systems_match_lapack),
        cmocka_unit_test(large_systems_match_lapack),
        cmocka_unit_test(many_fronts_match_lapack),
        cmocka_unit_test(shuffled_unknowns_cost_what_sorted_ones_do),
        cmocka_unit_test(gradients_match_differences),
        cmocka_unit_test(threads_give_the_same_bits),
        cmocka_unit_test(bits_do_not_depend_on_the_lane),
        cmocka_unit_test(failure_stays_in_its_cell),
        cmocka_unit_test(copies_are_factorised_once),
        cmocka_unit_test(the_quadratic_is_differentiated_with_one_solve),
        cmocka_unit_test(a_long_chain_has_its_known_inverse),
        cmocka_unit_test(an_empty_system_has_determinant_one),
        cmocka_unit_test(a_nearly_singular_kernel_keeps_its_accuracy),
        cmocka_unit_test(the_other_engines_match_lapack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
