/* The builders' simplifications, on random expressions, against the same arithmetic done number by number. */
#include "tests/unit/lower_harness.h"

enum { CELLS = 6, STEPS = 10, SEEDS = 3000 };

typedef struct {
    Node *node;
    double values[CELLS];
} Known;

/* Past these, rounding could pass for a difference, or a rewrite rightly keep what arithmetic loses. */
static bool is_moderate(const Known *known) {
    for (int i = 0; i < CELLS; i++)
        if (!(fabs(known->values[i]) < 12 && (fabs(known->values[i]) > 1e-3 || known->values[i] == 0)))
            return false;
    return true;
}

static Known constant(Graph *graph, double number) {
    Known known = {.node = ir_const(graph, number)};
    for (int i = 0; i < CELLS; i++)
        known.values[i] = number;
    return known;
}

static void check_seed(uint64_t seed) {
    static const Op ops[] = {OP_NEG, OP_ABS, OP_SQRT, OP_EXP, OP_EXP, OP_LOG, OP_LOG,  OP_LOG1P, OP_SIGMOID,
                             OP_ADD, OP_SUB, OP_MUL,  OP_DIV, OP_POW, OP_MAX, OP_GATE, OP_STOP,  OP_SELECT};
    static const double numbers[] = {1, 1, -1, 0, 2, 0.5, -3};
    Bench bench = bench_open(seed);
    Axes axes = AXES(bench_axis(&bench, CELLS));
    Known pool[2 + STEPS];
    int count = 0;
    for (; count < 2; count++) {
        pool[count].node = bench_input(&bench, axes, count ? -2 : 0.1, 2);
        memcpy(pool[count].values, bench.values.items[count], sizeof pool->values);
    }
    for (int step = 0; step < 4 * STEPS && count < COUNT_OF(pool); step++) {
        Op op = ops[random_below(&bench.random, COUNT_OF(ops))];
        Known in[3] = {0}, *made = &pool[count];
        for (int k = 0; k < map_table[op].arity; k++) {
            long choice = random_below(&bench.random, 4);
            in[k] = choice == 0 && map_table[op].arity > 1
                        ? constant(bench.graph, numbers[random_below(&bench.random, COUNT_OF(numbers))])
                        : pool[choice == 1 ? random_below(&bench.random, count) : count - 1];
        }
        for (int i = 0; i < CELLS; i++)
            made->values[i] = map_table[op].scalar(in[0].values[i], in[1].values[i], in[2].values[i]);
        if (!is_moderate(made))
            continue;
        made->node = ir_map(bench.graph, op, in[0].node, in[1].node, in[2].node);
        Node *whole = ir_broadcast(bench.graph, made->node, axes);
        if (!arrays_agree(made->values, *bench_run(&bench, bench_function(&bench, 1, &whole), NULL), CELLS,
                          1e-7))
            fail_msg("%s with seed %d gives\n%s", map_table[op].name, (int)seed,
                     ir_print(bench.graph, 1, &whole));
        count++;
    }
    context_destroy(bench.context);
}

static void simplifying_changes_no_value(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        check_seed(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(simplifying_changes_no_value)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
