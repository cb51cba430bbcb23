/* For tests of the front end: a model from a string, data from arrays, and values by the interpreter. */
#ifndef TACIT_TESTS_CHECK_FIXTURE_H
#define TACIT_TESTS_CHECK_FIXTURE_H

#include "compiler/check/check.h"
#include "compiler/ir/passes.h"
#include "compiler/syntax/message.h"
#include "tests/unit/io_fixture.h"

#define CELLS(...)                                                                                           \
    COUNT_OF(((double[]){__VA_ARGS__})), (double[]) { __VA_ARGS__ }

static Declarations *declarations;
static Model *model;

typedef struct {
    const char *path;
    int count;
    const Setting *settings;
} Request;

static inline void run_declare(void *argument) {
    const Request *request = argument;
    declarations = check_declare(context, request->path, request->count, request->settings);
}

static inline void run_elaborate(void *unused) {
    (void)unused;
    model = check_elaborate(context, declarations);
}

/* The messages so far, which are then forgotten. */
static inline const char *take_messages(void) {
    Text text = {0};
    for (long i = 0; i < context->messages.count; i++)
        text_append(context, &text, "%s\n", message_render(context, &context->messages.items[i]));
    context->messages.count = 0;
    return text.count ? text_string(&text) : "";
}

static inline Status declare_with(const char *text, int count, const Setting *settings) {
    write_bytes("model.tacit", text, strlen(text));
    return context_attempt(context, run_declare, &(Request){"model.tacit", count, settings});
}

static inline void declare_model(const char *text) {
    declare_with(text, 0, NULL);
    assert_string_equal(take_messages(), "");
}

/* Returns the errors. */
static inline const char *try_elaborate(void) {
    context_attempt(context, run_elaborate, NULL);
    return take_messages();
}

static inline void elaborate(void) { assert_string_equal(try_elaborate(), ""); }

static inline void compile(const char *text) {
    declare_model(text);
    elaborate();
}

/* Binds data by its place in the model. Only its first dimension may still lack a size. */
static inline void give(int place, long count, const double *cells) {
    DataVariable *variable = declarations->dataset.variables.items[place];
    variable->values = (Array){.rank = variable->rank, .data = COPY(context, double, cells, count)};
    for (int i = variable->rank - 1; i >= 0; count /= variable->dims[i--]->size)
        variable->values.shape[i] = variable->dims[i]->size = i ? variable->dims[i]->size : count;
}

static inline const double *values_of(Node *node, Axes axes) {
    double *values = NEW(context, double, axes_size(node->axes));
    ir_verify(model->graph, 1, &node);
    ir_interpret(model->graph, (Function){0, NULL, 1, &node}, NULL, &values);
    return ir_arrange(context, values, node->axes, axes);
}

static inline void assert_near(const char *what, double got, double expected, double tolerance) {
    if (got != expected && !(fabs(got - expected) <= tolerance * (1 + fabs(expected)) && isfinite(expected)))
        fail_msg("%s: got %.15g, expected %.15g", what, got, expected);
}

static inline void assert_cells(const char *what, Node *node, Axes axes, long count, const double *expected) {
    assert_int_equal(axes_size(axes), count);
    const double *got = values_of(node, axes);
    for (long i = 0; i < count; i++)
        assert_near(what, got[i], expected[i], 1e-12);
}

static inline void assert_output(int place, long count, const double *expected) {
    const Output *output = model->outputs.items[place];
    assert_cells(output->name, output->value, output->axes, count, expected);
}

#endif
