/* Networks through the interpreter: gradients against finite differences, causality, and sharing. */
#include "runtime/support/random.h"
#include "tests/unit/check_fixture.h"

enum { STEPS = 9, FEATURES = 3, MOST_INPUTS = 64 };

static const char *const sequence_nets[] = {"conv(3, 2, 2, trial)",
                                            "moving_mean(3, trial) >> dense(2)",
                                            "wavenet([2, 3], [1, 2], 3, 2, 2, trial)",
                                            "rnn(3, trial)",
                                            "gru(3, trial)",
                                            "lstm(2, trial)",
                                            "attention(3, 4, trial)",
                                            "transformer(2, 2, 4, 3, 2, trial)",
                                            "conv(2, 1, 3, trial) >> gru(2, trial) >> dense(2)"};

/* The model's one output as a function of all its unknowns, each at random values. The first is `x`. */
typedef struct {
    int count;
    Node *inputs[MOST_INPUTS], *output;
    double *values[MOST_INPUTS];
    Axes axes;
} Network;

static double *draw(Random *random, long count) {
    double *values = NEW(context, double, count);
    for (long i = 0; i < count; i++)
        values[i] = 0.7 * random_normal(random);
    return values;
}

static Network network_of(const char *x, const char *net, const char *call, const char *trial) {
    compile(context_format(context,
                           "import nets\ndim T = %d\ndim F = %d\ndim G = 2\n%s\nlet trial = %s\n"
                           "net f = %s\noutput h = %s",
                           STEPS, FEATURES, x, trial, net, call));
    Network network = {.output = model->outputs.items[0]->value, .axes = model->outputs.items[0]->axes};
    Random random = {.seed = 1};
    for (; network.count < model->variables.count; network.count++) {
        const Variable *variable = model->variables.items[network.count];
        assert_int_equal(variable->weight, network.count > 0);
        Node *input = network.inputs[network.count] = ir_input(model->graph, variable->name, variable->axes);
        network.values[network.count] =
            ir_arrange(context, draw(&random, axes_size(variable->axes)), variable->axes, input->axes);
        network.output = variable_bind(model->graph, network.output, variable, input);
    }
    return network;
}

static const char *const PARAM = "param x[T, F]: real";

static double *run(const Network *network, Node *node, Axes axes) {
    double *values = NEW(context, double, axes_size(node->axes));
    ir_verify(model->graph, 1, &node);
    ir_interpret(model->graph, (Function){network->count, network->inputs, 1, &node},
                 (const double *const *)network->values, &values);
    return ir_arrange(context, values, node->axes, axes);
}

static void move(double *values, const double *direction, long count, double by) {
    for (long i = 0; i < count; i++)
        values[i] += by * direction[i];
}

static void check_gradients(const char *net, const char *call) {
    const double step = 1e-6;
    Network network = network_of(PARAM, net, call, "[t >= 5 for t in T]");
    Graph *graph = model->graph;
    Random random = {.seed = 2};
    Node *mix = ir_array(graph, network.axes, draw(&random, axes_size(network.axes)));
    Node *total = ir_sum(graph, ir_mul(graph, mix, network.output), network.axes), *gradients[MOST_INPUTS];
    ir_gradient(graph, total, ir_const(graph, 1), network.count, network.inputs, gradients);
    for (int i = 0; i < network.count; i++) {
        long size = axes_size(network.inputs[i]->axes);
        const double *direction = draw(&random, size),
                     *gradient = run(&network, gradients[i], network.inputs[i]->axes);
        double slope = 0;
        for (long j = 0; j < size; j++)
            slope += gradient[j] * direction[j];
        move(network.values[i], direction, size, step);
        double above = *run(&network, total, NO_AXES);
        move(network.values[i], direction, size, -2 * step);
        double below = *run(&network, total, NO_AXES);
        move(network.values[i], direction, size, step);
        assert_near(context_format(context, "%s, %s", net, model->variables.items[i]->name), slope,
                    (above - below) / (2 * step), 1e-6);
    }
}

TEST(every_net_has_the_right_gradient) {
    static const char *const cases[][2] = {{"project(2)", "f(x)"},
                                           {"mlp([4, 3], 2)", "f(x)"},
                                           {"layer_norm()", "f(x)"},
                                           {"residual(dense(F) >> tanh)", "f(x)"},
                                           {"embedding(G, F)", "[x[t] * f(t % 2) for t in T]"},
                                           {"mlp_by(G, [4], 2)", "[f(x[t], t % 2) for t in T]"},
                                           {"waveform([3, 2], 4, 2)", "f(x)"},
                                           {"bilinear()", "[f(x[s], x[t]) for s in T, t in T]"},
                                           {"dot_product()", "f(x, x[0])"},
                                           {"dense_pair(4)", "f(x, x[0])"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_gradients(cases[i][0], cases[i][1]);
    for (int i = 0; i < COUNT_OF(sequence_nets); i++)
        check_gradients(sequence_nets[i], "f(x)");
}

/* Changing the input at `changed` must move the result there, and nowhere outside `changed` to `end`. */
static void check_reach(const char *net, const char *trial, long changed, long end) {
    Network network = network_of(PARAM, net, "f(x)", trial);
    const double *before = run(&network, network.output, network.axes);
    network
        .values[0][changed * axes_stride(network.inputs[0]->axes, model->variables.items[0]->axes.at[0])] +=
        1;
    const double *after = run(&network, network.output, network.axes);
    long width = axes_size(network.axes) / STEPS;
    for (long t = 0; t < STEPS; t++) {
        bool moved = memcmp(before + t * width, after + t * width, (size_t)width * sizeof *before) != 0;
        if (t == changed ? !moved : moved && (t < changed || t >= end))
            fail_msg("%s: a change at %ld %s %ld", net, changed, moved ? "reaches" : "misses", t);
    }
}

TEST(sequence_nets_are_causal_and_keep_to_their_trials) {
    for (int i = 0; i < COUNT_OF(sequence_nets); i++) {
        check_reach(sequence_nets[i], "0", 4, STEPS);
        check_reach(sequence_nets[i], "0", STEPS - 1, STEPS);
        check_reach(sequence_nets[i], "[t >= 5 for t in T]", 3, 5);
    }
}

/* Indices move inward along a latent's axes, and not along a param's. */
TEST(a_latent_input_gives_what_a_param_gives) {
    for (int i = 0; i < COUNT_OF(sequence_nets); i++) {
        const char *call = "[f([x, 2 * x])[1, t] for t in T]";
        Network network = network_of(PARAM, sequence_nets[i], "f(2 * x)", "0");
        const double *expected = run(&network, network.output, network.axes);
        network = network_of("latent x[T, F] ~ normal(0, 1)", sequence_nets[i], call, "0");
        const double *got = run(&network, network.output, network.axes);
        for (long j = 0; j < axes_size(network.axes); j++)
            assert_near(sequence_nets[i], got[j], expected[j], 1e-12);
    }
}

static long count_nodes(const char *net, const char *call) {
    Node *output = network_of(PARAM, net, call, "0").output;
    return ir_postorder(model->graph, 1, &output).count;
}

TEST(an_application_is_one_subgraph) {
    long two = count_nodes("wavenet([2, 2], [1, 2], 3, 2, 2)", "f(x)");
    assert_in_range(count_nodes("wavenet([2, 2, 2, 2, 2, 2], [1, 2, 1, 2, 1, 2], 3, 2, 2)", "f(x)"), two,
                    3 * two);
    assert_in_range(count_nodes("wavenet([2, 2], [1, 2], 3, 2, 2)", "[f(x)[s] * f(x)[t] for s in T, t in T]"),
                    two, two + 8);
}

TEST(calls_share_weights_under_readable_names) {
    compile(
        "import nets\ndim N = 4\ndim D = 3\nlatent z[N, D] ~ normal(0, 1)\nnet trunk = mlp([5], D)\n"
        "net whole = trunk >> relu >> rnn(2)\noutput a = whole(z)\noutput b[n in N] = trunk(trunk(z[n]))");
    Text names = {0};
    for (long i = 1; i < model->variables.count; i++)
        text_append(context, &names, "%s ", model->variables.items[i]->name);
    assert_string_equal(
        text_string(&names),
        "trunk.1.b trunk.1.w trunk.2.b trunk.2.w whole.3.input.b whole.3.input.w whole.3.state.w ");
    /* The planner must see the latent at the output's own position. */
    Nodes parts = ir_postorder(model->graph, 1, &model->outputs.items[1]->value);
    for (long i = 0; i < parts.count; i++)
        if (node_variable(parts.items[i]) == model->variables.items[0])
            assert_ptr_equal(parts.items[i]->operands[0],
                             ir_iota(model->graph, model->outputs.items[1]->axes.at[0]));
}

TEST(a_sample_is_a_mean_over_a_marked_axis) {
    compile("dim N = 4\nparam a: real\nfactor f = 2 * mean(exp(a * j) for j in sample(N))");
    Node *value = model->factors.items[0]->value;
    Nodes parts = ir_postorder(model->graph, 1, &value);
    int sampled = 0;
    for (long i = 0; i < parts.count; i++)
        sampled += parts.items[i]->op == OP_SUM && parts.items[i]->bound.at[0]->sampled;
    assert_int_equal(sampled, 1);
    value = variable_bind(model->graph, value, model->variables.items[0], ir_const(model->graph, log(2)));
    assert_cells("f", value, NO_AXES, CELLS(7.5));
}

TEST(each_hazard_is_minus_the_slope_of_its_log_survival) {
    static const char *const cases[][2] = {
        {"exponential(2)", "-2 * t"},
        {"weibull(2, 1.5)", "-(2 * t)^1.5"},
        {"log_logistic(2, 1.5)", "-log(1 + (2 * t)^1.5)"},
        {"gompertz(2, 0.5)", "-4 * (exp(0.5 * t) - 1)"},
        {"gompertz(2, 0)", "-2 * t"},
        {"competing(weibull(2, 1.5), competing(exponential(1), gompertz(1, -1)))",
         "-(2 * t)^1.5 - t + exp(-t) - 1"},
        {"active_or_silent(0.3, weibull(2, 1.5))", "log(0.3 * exp(-(2 * t)^1.5) + 0.7)"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        compile(context_format(
            context,
            "let t = [0.01, 0.3, 1, 4]\nlet d = %s\nlatent wait ~ d\nlet hazard = exp(log_hazard(d, t))\n"
            "let slope = (log_survival(d, t + 1e-6) - log_survival(d, t - 1e-6)) / 2e-6\n"
            "output errors = [hazard + slope, log_survival(d, t) - (%s), logpdf(d, t) - log(hazard) - "
            "log_survival(d, t)]",
            cases[i][0], cases[i][1]));
        const double *errors = values_of(model->outputs.items[0]->value, model->outputs.items[0]->axes);
        for (long j = 0; j < axes_size(model->outputs.items[0]->axes); j++)
            assert_near(cases[i][0], errors[j], 0, 1e-7);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {IN_SCRATCH(every_net_has_the_right_gradient),
                                       IN_SCRATCH(sequence_nets_are_causal_and_keep_to_their_trials),
                                       IN_SCRATCH(a_latent_input_gives_what_a_param_gives),
                                       IN_SCRATCH(an_application_is_one_subgraph),
                                       IN_SCRATCH(calls_share_weights_under_readable_names),
                                       IN_SCRATCH(a_sample_is_a_mean_over_a_marked_axis),
                                       IN_SCRATCH(each_hazard_is_minus_the_slope_of_its_log_survival)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
