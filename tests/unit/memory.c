/* The limit on memory: where it comes from, and that every context counts against it. */
#include "runtime/support/memory.h"
#include "compiler/ir/scratch.h"
#include "compiler/lower/evaluate.h"

#include <ftw.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static void write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void the_tightest_group_above_the_process_counts(void **state) {
    (void)state;
    char folder[] = "/tmp/tacit-groups-XXXXXX";
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    for (const char *const *name = (const char *[]){"job", "job/step", "memory", "memory/job", NULL}; *name;
         name++)
        assert_int_equal(mkdir(*name, S_IRWXU), 0);
    write_text("job/step/memory.max", "max\n");
    write_text("unified", "0::/job/step\n");
    assert_true(isinf(memory_group_limit("unified", ".")) && isinf(memory_group_limit("absent", ".")));
    write_text("job/memory.max", "4000000000\n");
    assert_true(memory_group_limit("unified", ".") == 4e9);
    write_text("job/step/memory.high", "3000000000\n");
    assert_true(memory_group_limit("unified", ".") == 3e9);

    write_text("separate", "5:cpu:/job\n4:memory:/job\n0::/\n");
    write_text("memory/job/memory.limit_in_bytes", "9223372036854771712\n");
    write_text("memory/memory.limit_in_bytes", "2000000000\n"); /* as a container sees its own */
    assert_true(memory_group_limit("separate", ".") == 2e9);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

enum { ROOM = 1 << 20 };

static void take_most(void *context) { NEW((Context *)context, char, ROOM * 2 / 3); }

static void contexts_share_the_limit(void **state) {
    (void)state;
    size_t taken = (size_t)memory_left() - ROOM;
    assert_true(memory_claim(taken, 0));
    Context *first = context_create(1), *second = context_create(1);
    assert_int_equal(context_attempt(first, take_most, first), STATUS_OK);
    assert_int_equal(context_attempt(second, take_most, second), STATUS_INPUT);
    assert_non_null(strstr(second->messages.items[0].text, "out of memory"));
    context_destroy(first);
    assert_int_equal(context_attempt(second, take_most, second), STATUS_OK);
    context_destroy(second);
    assert_true(memory_left() == ROOM);
    memory_return(taken);
}

static void sum_squares(void *argument) {
    Graph *graph = argument;
    Axis *axis = axis_new(graph, "i", 3000, NULL);
    Node *squares = evaluate_node(graph, ir_square(graph, ir_iota(graph, axis)));
    assert_true(evaluate_number(graph, ir_sum(graph, squares, AXES(axis))) == 2999.0 * 3000 * 5999 / 6);
}

static void refuse(void *graph) { context_fail(((Graph *)graph)->context, STATUS_NUMERICAL, NOWHERE, "no"); }

static void refuse_in_scratch(void *graph) { graph_scratch(graph, refuse, graph); }

static void scratch_work_leaves_nothing_but_its_failure(void **state) {
    (void)state;
    Context *context = context_create(1);
    Graph *graph = graph_create(context);
    Node *two = ir_const(graph, 2);
    double left = memory_left();
    for (int i = 0; i < 3; i++)
        graph_scratch(graph, sum_squares, graph);
    assert_true(memory_left() == left);
    assert_int_equal(context_attempt(context, refuse_in_scratch, graph), STATUS_NUMERICAL);
    assert_string_equal(context->messages.items[0].text, "no");
    assert_ptr_equal(ir_const(graph, 2), two);
    context_destroy(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tightest_group_above_the_process_counts),
                                       cmocka_unit_test(contexts_share_the_limit),
                                       cmocka_unit_test(scratch_work_leaves_nothing_but_its_failure)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
