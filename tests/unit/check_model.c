/* Accepted models mean what the language says: arrays, guards, laws, random functions and missing values. */
#include "tests/unit/check_fixture.h"

TEST(axes_meet_by_dimension) {
    compile(
        "dim A = 2\ndim B = 3\nlet x[a in A, b in B] = 10 * a + b\nlet v[b in B] = b\n"
        "output p = v * x\noutput q = x - mean(x)\noutput r = sum(x[a] for a in A)\n"
        "output s = dot(x, transpose(x))\noutput t = concat(7, x[1, 1:], x[:, 2])\noutput u = v + [5, 5, 0]\n"
        "fn total(y[I], by) = sum(y) + by\noutput w = total(x, x[:, 0])\noutput z = [c^2 for c in [2, 3]]");
    assert_output(0, CELLS(0, 0, 1, 11, 4, 24));
    assert_output(1, CELLS(-6, -5, -4, 4, 5, 6));
    assert_output(2, CELLS(10, 12, 14));
    assert_output(3, CELLS(5, 35, 35, 365));
    assert_output(4, CELLS(7, 11, 12, 2, 12));
    assert_output(5, CELLS(5, 6, 2));
    assert_output(6, CELLS(3, 43));
    assert_output(7, CELLS(4, 9));
}

TEST(guards_are_understood) {
    declare_model("dim T\ndim L = 2\ndata y[T]: real\n"
                  "output a[t in T] = if t == 0 then 0 else if t == 1 then 0 else y[t - 2]\n"
                  "output b[t in T] = t < size(T) - 1 and y[t + 1] > 2\n"
                  "output c[t in T] = t == 0 or y[t - 1] > 1\n"
                  "output d[t in T] = y[(t + 1) % size(T)] + y[size(T) - 1 - t] + y[max(t - 1, 0)]\n"
                  "output e[t in T] = sum(if t > l then y[t - l - 1] else 0 for l in L)\n"
                  "output f[t in T] = if t != 0 and not t == 1 then f[t - 1] + f[t - 2] else y[t]\n"
                  "output g[t in T] = y[if t > 0 then t - 1 else 0] + y[floor(t / 2)]\n"
                  "observe y[t] ~ normal(y[t - 2] + y[t + 1], 1) where t >= 2 and t + 1 < size(T)");
    elaborate();
    give(0, CELLS(1, 2, 3, 4));
    elaborate();
    assert_output(0, CELLS(0, 0, 1, 2));
    assert_output(1, CELLS(0, 1, 1, 0));
    assert_output(2, CELLS(1, 0, 1, 1));
    assert_output(3, CELLS(7, 7, 8, 5));
    assert_output(4, CELLS(0, 1, 3, 5));
    assert_output(5, CELLS(1, 2, 3, 5));
    assert_output(6, CELLS(2, 2, 4, 5));
}

TEST(laws_split_plates_from_events) {
    compile("dim N, K\ndata Y[N, K]: real\nparam m[K]: real\nparam move[K, K]: simplex ~ dirichlet(2)\n"
            "dist ball(c): real { logpdf(v) = -sqrt(sum((v - c)^2)) }\nlatent x[N, K] ~ ball(m)\n"
            "latent s[t in N] ~ categorical(row[t])\nlet row[t in N] = if t > 0 then move[s[t - 1]] else "
            "move[0]\n"
            "observe Y[n] ~ normal(m, 1)\nobserve Y[n] ~ ball(0)");
    static const int plates[] = {1, 1, 1}, events[] = {1, 1, 0};
    for (int i = 0; i < 3; i++) {
        assert_int_equal(model->variables.items[i + 1]->law->plates.count, plates[i]);
        assert_int_equal(model->variables.items[i + 1]->law->event.count, events[i]);
    }
    assert_string_equal(model->variables.items[3]->type.levels->name, "K");
    assert_int_equal(model->factors.items[0]->law->event.count, 0);
    assert_int_equal(model->factors.items[1]->law->event.count, 1);
}

static double prior_at(int place, double point) {
    const Law *law = model->variables.items[place]->law;
    return *values_of(variable_bind(model->graph, law->logpdf, law->point, ir_const(model->graph, point)),
                      NO_AXES);
}

TEST(types_and_priors_are_reconciled) {
    compile("dim K = 3\nparam a: positive ~ normal(0, 1)\nparam b: real ~ beta(2, 2)\n"
            "param c: interval(1, 2) ~ exponential(1)\nparam d: positive ~ student_t(1, 0, 1)\n"
            "param e[K]: ordered ~ normal(0, 1)\nparam f: positive ~ uniform(-1, 3)");
    double normal = -0.5 - 0.5 * log(2 * M_PI);
    assert_near("a", prior_at(0, 1), normal + log(2), 1e-12);
    assert_null(law_entry(model->variables.items[0]->law, "mean"));
    assert_string_equal(model->variables.items[1]->type_text, "probability");
    assert_near("c", prior_at(2, 1.5), -1.5 - log(exp(-1) - exp(-2)), 1e-12);
    assert_near("d", prior_at(3, 1), -log(M_PI), 1e-12);
    assert_near("e", 3 * prior_at(4, 1), 3 * normal + log(6), 1e-12);
    assert_near("f", prior_at(5, 1), -log(3), 1e-12);
    assert_string_equal(model->variables.items[5]->type_text, "interval(0, 3)");
}

TEST(processes_follow_what_they_need) {
    compile(
        "dim G = 2\nlatent f[n in G] ~ gp(2 * k[n] + constant(1), mean=g)\nlatent g ~ gp(rbf(), mean=line)\n"
        "let k[n in G] = linear([1, n])\nfn line(x) = slope * sum(x)\nparam slope: real\n"
        "latent idle ~ gp(rbf())\noutput o = f[0]([1, 2])");
    static const char *const order[] = {"slope", "g", "f", "idle"};
    for (int i = 0; i < COUNT_OF(order); i++)
        assert_string_equal(model->variables.items[i]->name, order[i]);
    const Variable *f = model->variables.items[2];
    const Process *process = f->process;
    assert_ptr_equal(node_variable(process->mean), model->variables.items[1]);
    assert_null(model->variables.items[3]->process);
    Node *covariance =
        variable_bind(model->graph, process->covariance, process->left, ir_const(model->graph, 3));
    covariance = variable_bind(model->graph, covariance, process->right,
                               ir_iota(model->graph, process->right->axes.at[0]));
    assert_cells("covariance", covariance, f->axes, CELLS(1, 7));
}

TEST(binding_never_captures_an_axis) {
    compile("dim K = 3\nparam a: real\noutput o = sum(abs(a - k) for k in K)");
    Node *total = model->outputs.items[0]->value, *value = ir_iota(model->graph, total->bound.at[0]);
    assert_cells("bound", variable_bind(model->graph, total, model->variables.items[0], value), value->axes,
                 CELLS(3, 2, 3));
}

TEST(reductions_of_data_skip_missing_cells) {
    declare_model("dim N\ndim G = 2\ndata y[N]: real\ndata g[N]: G\n"
                  "output a = [sum(y), mean(y), max(y), min(y), prod(y)]\noutput b = mean_by(y, g)\n"
                  "let z = standardize(y)\nobserve z[i] ~ normal(0, 1)");
    give(0, CELLS(NAN, 2, 4, NAN));
    give(1, CELLS(0, 1, 0, 1));
    elaborate();
    assert_output(0, CELLS(6, 3, 4, 2, 8));
    assert_output(1, CELLS(4, 2));
    const Factor *factor = model->factors.items[0];
    assert_cells("present", factor->present, factor->axes, CELLS(0, 1, 1, 0));
    assert_cells("z", ir_mul(model->graph, factor->present, factor->value), factor->axes, CELLS(0, -1, 1, 0));
    assert_true(declarations->dataset.variables.items[0]->observed &&
                !declarations->dataset.variables.items[1]->observed);
    give(1, CELLS(0, 1, 1, 1));
    assert_non_null(strstr(try_elaborate(), "missing: y[0]"));
}

TEST(a_missing_covariate_matters_only_where_it_is_needed) {
    static const struct {
        const char *statement, *cell;
    } cases[] = {{"observe y[i] ~ normal(x[i], 1)", "x[2]"},
                 {"observe y[i] ~ normal(x[i], 1) where i < 2", NULL},
                 {"observe y[i] ~ normal(if i == 2 then 0 else x[i], 1)", NULL},
                 {"observe y[i] ~ normal(0, 1) where x[i] > 0", "x[2]"},
                 {"param b: real\noutput o = sum(b * x[:2])", "x[0]"},
                 {"factor f[i in N] = x[i] where i == 1", NULL},
                 {"output o = cumsum(y)[2]", "y[0]"},
                 {"latent f ~ gp(rbf(1, x[0]))\noutput o = f(0)", "x[0]"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        declare_model(
            context_format(context, "dim N\ndata x[N]: real\ndata y[N]: real\n%s", cases[i].statement));
        give(0, CELLS(NAN, 1, NAN));
        give(1, CELLS(NAN, 1, 2));
        const char *errors = try_elaborate();
        if (cases[i].cell ? !strstr(errors, context_format(context, "missing: %s", cases[i].cell))
                          : *errors != 0)
            fail_msg("%s: %s", cases[i].statement, errors);
    }
}

TEST(new_rows_change_no_fitted_reduction) {
    declare_model("dim N\ndata x[N]: real\ndata y[N]: real\noutput z = standardize(x)\noutput r = y - x\n"
                  "observe y[i] ~ normal(z[i], 1)");
    give(0, CELLS(1, 3, 10));
    give(1, CELLS(5, 6, NAN));
    assert_non_null(strstr(try_elaborate(), "missing: y[2]"));
    declarations->dataset.dims.items[0]->held_out = COPY(context, double, ((double[]){0, 0, 1}), 3);
    elaborate();
    assert_output(0, CELLS(-1, 1, 8));
    assert_cells("present", model->outputs.items[1]->present, model->outputs.items[1]->axes, CELLS(1, 1, 0));
    assert_cells("held out", model->factors.items[0]->held_out, model->factors.items[0]->axes,
                 CELLS(0, 0, 1));
}

TEST(settings_and_imports_apply) {
    static const char parts[] = "import \"model.tacit\"\nfn twice(x) = 2 * max(softmax([x]))\n";
    static const char text[] =
        "import \"parts.tacit\"\ndim K = 2\nconst w = [1]\nconst kind = \"a\"\nparam p: real\n"
        "let exp = 5\noption seed = 1 + 2\noutput o = [size(K), sum(w), kind == \"b\", twice(0), exp]";
    write_bytes("parts.tacit", parts, strlen(parts));
    const Setting settings[] = {{"K", "4"}, {"w", "[1,-3]"}, {"kind", "b"}, {"p", "1"}};
    assert_int_equal(declare_with(text, COUNT_OF(settings), settings), STATUS_OK);
    elaborate();
    assert_output(0, CELLS(4, -2, 1, 2, 5));
    assert_string_equal(declarations->held.items[0].name, "p");
    assert_string_equal(declarations->options.items[0].value, "3");
    assert_string_equal(declarations->imports.items[0], "parts.tacit");
    assert_int_equal(declare_with(text, 1, &(Setting){"kin", "1"}), STATUS_USAGE);
    assert_non_null(strstr(take_messages(), "did you mean `kind`"));
    assert_int_equal(declare_with(text, 1, &(Setting){"K", "four"}), STATUS_USAGE);
}

TEST(long_chains_of_names_stop_at_the_limit) {
    Text text = {0};
    for (int i = 0; i < 5000; i++)
        text_append(context, &text, "let a%d = a%d\n", i, i + 1);
    declare_model(context_format(context, "%slet a5000 = 1", text_string(&text)));
    assert_non_null(strstr(try_elaborate(), "nested more than"));
}

int main(void) {
    const struct CMUnitTest tests[] = {IN_SCRATCH(axes_meet_by_dimension),
                                       IN_SCRATCH(guards_are_understood),
                                       IN_SCRATCH(laws_split_plates_from_events),
                                       IN_SCRATCH(types_and_priors_are_reconciled),
                                       IN_SCRATCH(processes_follow_what_they_need),
                                       IN_SCRATCH(binding_never_captures_an_axis),
                                       IN_SCRATCH(reductions_of_data_skip_missing_cells),
                                       IN_SCRATCH(a_missing_covariate_matters_only_where_it_is_needed),
                                       IN_SCRATCH(new_rows_change_no_fitted_reduction),
                                       IN_SCRATCH(settings_and_imports_apply),
                                       IN_SCRATCH(long_chains_of_names_stop_at_the_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
