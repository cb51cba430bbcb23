/* The library against closed forms: functions, kernels, and densities with their entries. */
#include "tests/unit/check_fixture.h"

static void assert_value(const char *expr, long count, const double *expected) {
    compile(context_format(context, "output value = %s", expr));
    assert_cells(expr, model->outputs.items[0]->value, model->outputs.items[0]->axes, count, expected);
}

TEST(functions_match_closed_forms) {
    assert_value("round([-1.5, -0.4, 0.5, 1.5, 2.6])", CELLS(-2, 0, 0, 2, 3));
    assert_value("[ceil(1.2), log2(8), log10(100), relu(-1), clip(5, 0, 2)]", CELLS(2, 3, 2, 0, 2));
    assert_value("[asinh(-3), acosh(2), atanh(0.3), logit(sigmoid(2)), softplus(800)]",
                 CELLS(asinh(-3), acosh(2), atanh(0.3), 2, 800));
    assert_value("softmax([[0, log(3)], [900, 900]])", CELLS(0.25, 0.75, 0.5, 0.5));
    assert_value("concat(standardize([1, 3]), standardize([0.1, 0.1, 0.1]))", CELLS(-1, 1, 0, 0, 0));
    assert_value("concat(linspace(1, 2, 3), linspace(5, 6, 1))", CELLS(1, 1.5, 2, 5));
    assert_value("[median([3, 1, 2]), median([4, 1, 2, 9]), var([1, 5]), trace(diag([2, 3]))]",
                 CELLS(2, 3, 4, 5));
    assert_value("intervals([0, 4, 4, 6, 14])", CELLS(3, 4, 1, 2, 8));
    assert_value("cumsum([1, 2, 3])", CELLS(1, 3, 6));
    assert_value("solve([[1, 2], [3, 4]], [5, 11])", CELLS(1, 2));
    assert_value("logdet([[1, 2], [3, 4]] + identity(2))", CELLS(log(4)));
    assert_value("[log_hazard(exponential(3), 2), log_hazard(weibull(1, 2), 3)]", CELLS(log(3), log(6)));
    assert_value("log_survival(normal(0, 1), 31)", CELLS(log(0.5 * erfc(31 / sqrt(2)))));
}

TEST(kernels_match_closed_forms) {
    double r = 1.5, s = sqrt(3) * r, t = sqrt(5) * r;
    assert_value(
        "[rbf(2, 2)(1, 4), matern12(2, 2)(1, 4), matern32(2, 2)(4, 1), matern52(2, 2)(1, 4)]",
        CELLS(2 * exp(-r * r / 2), 2 * exp(-r), 2 * (1 + s) * exp(-s), 2 * (1 + t + t * t / 3) * exp(-t)));
    assert_value("[rational_quadratic(2, 2, 3)(1, 4), periodic(2, 3, 5)(1, 2), cosine(2, 6)(1, 2)]",
                 CELLS(2 * pow(1 + r * r / 6, -3), 2 * exp(-2 * pow(sin(M_PI / 5), 2) / 9), 1));
    assert_value("[rbf(1, [1, 2])([0, 0], [1, 4]), linear([2, 3])([1, 2], [3, 4]), periodic(1, 1, [2, "
                 "4])([0, 0], [1, 1])]",
                 CELLS(exp(-2.5), 30, exp(-3)));
    assert_value(
        "[white(2)([1, 2], [1, 2]), white(2)([1, 2], [1, 3]), (constant(3) * linear() / 2 + 1)(2, 4)]",
        CELLS(2, 0, 13));
}

TEST(edges_of_supports_are_not_nan) {
    assert_value(
        "[logpdf(poisson(0), 0), logpdf(bernoulli(0), 0), logpdf(bernoulli(1), 1), logpdf(binomial(3, 0), 0),"
        " logpdf(binomial(3, 1), 3), logpdf(neg_binomial(0, 2), 0), logpdf(categorical([0, 2]), 1),"
        " logpdf(gamma(1, 1), 0), logpdf(beta(1, 1), 0), logpdf(beta(1, 1), 1), logpdf(dirichlet(1), [0, "
        "1])]",
        CELLS(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
    assert_value("[logpdf(poisson(0), 1), logpdf(binomial(3, 1), 4), logpdf(categorical([0, 2]), 0)]",
                 CELLS(-INFINITY, -INFINITY, -INFINITY));
}

TEST(joint_densities_match_closed_forms) {
    assert_value("logpdf(multi_normal([1, 0], [[2, 1], [1, 2]]), [2, 2])",
                 CELLS(-1 - 0.5 * log(3) - log(2 * M_PI)));
    assert_value("logpdf(dirichlet([1, 2, 3]), [0.2, 0.3, 0.5])", CELLS(log(60 * 0.3 * 0.25)));
    double constant = 4 * log(2) + 0.5 * log(M_PI) + lgamma(2) + lgamma(1.5);
    assert_value("logpdf(wishart(4, [[2, 1], [1, 2]]), [[1, 0], [0, 2]])",
                 CELLS(0.5 * log(2) - 1 - 2 * log(3) - constant));
    assert_value("logpdf(inverse_wishart(4, [[2, 1], [1, 2]]), [[1, 0], [0, 2]])",
                 CELLS(-3.5 * log(2) - 1.5 + 2 * log(3) - constant));
    /* The 3 by 3 correlation matrices fill a volume of pi^2 / 2. */
    assert_value("[logpdf(lkj(1), identity(3)), logpdf(lkj(2), [[1, 0.5], [0.5, 1]])]",
                 CELLS(-log(M_PI * M_PI / 2), log(0.75 * 0.75)));
    assert_value("logpdf(spike_slab(0.25, 1), [0, 1])",
                 CELLS(log(0.75), log(0.25) - 0.5 - 0.5 * log(2 * M_PI)));
}

static double law_at(const Law *law, Node *node, double point) {
    return *values_of(variable_bind(model->graph, node, law->point, ir_const(model->graph, point)), NO_AXES);
}

static void check_tails(const Law *law) {
    const Entry *cdf = law_entry(law, "cdf"), *tail = law_entry(law, "log_survival"),
                *median = law_entry(law, "median");
    double x = 0.7, step = 1e-5;
    if (cdf)
        assert_near(law->text,
                    (law_at(law, cdf->node, x + step) - law_at(law, cdf->node, x - step)) / (2 * step),
                    exp(law_at(law, law->logpdf, x)), 1e-8);
    if (cdf && law->type.support != SUPPORT_INTERVAL)
        assert_near(law->text, law_at(law, cdf->node, 1e15), 1, 1e-12);
    if (cdf && tail)
        assert_near(law->text, exp(law_at(law, tail->node, x)) + law_at(law, cdf->node, x), 1, 1e-12);
    if (cdf && median)
        assert_near(law->text, law_at(law, cdf->node, law_at(law, median->node, 0)), 0.5, 1e-12);
}

TEST(densities_sum_to_one_and_agree_with_their_entries) {
    static const char *const line = "let x = sinh(u)\nlet width = cosh(u) * step";
    static const char *const half = "let x = exp(u)\nlet width = x * step";
    static const char *const unit = "let x = sigmoid(u)\nlet width = x * sigmoid(-u) * step";
    static const char *const counts = "let x = [i for i in 200]\nlet width = 1";
    const char *const cases[][2] = {
        {"normal(1, 2)", line},
        {"cauchy(1, 2)", line},
        {"student_t(3, 1, 2)", line},
        {"laplace(0, 2)", line},
        {"log_normal(0.3, 0.5)", half},
        {"half_normal(2)", half},
        {"half_cauchy(2)", half},
        {"exponential(2)", half},
        {"gamma(2.5, 3)", half},
        {"inverse_gamma(2.5, 3)", half},
        {"weibull(0.5, 1.5)", half},
        {"beta(2, 3.5)", unit},
        {"uniform(-1, 2)", "let x = 3 * sigmoid(u) - 1\nlet width = 3 * sigmoid(u) * sigmoid(-u) * step"},
        {"poisson(3.5)", counts},
        {"binomial(9, 0.3)", counts},
        {"neg_binomial(4, 2.5)", counts},
        {"bernoulli(0.3)", "let x = [0, 1]\nlet width = 1"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        compile(context_format(
            context,
            "let u = linspace(-25, 25, 10001)\nconst step = 0.005\n%s\nlet d = %s\nlatent z ~ d\n"
            "let p = exp(logpdf(d, x)) * width\nlet m = sum(p * x)\n"
            "output moments = [sum(p), m, sum(p * (x - m)^2)]",
            cases[i][1], cases[i][0]));
        Law *law = model->variables.items[0]->law;
        law->text = cases[i][0];
        const double *moments = values_of(model->outputs.items[0]->value, model->outputs.items[0]->axes);
        assert_near(law->text, moments[0], 1, 1e-5);
        for (int order = 1; order <= 2; order++) {
            const Entry *moment = law_entry(law, order == 1 ? "mean" : "variance");
            if (moment)
                assert_near(law->text, law_at(law, moment->node, 0), moments[order], 1e-5);
        }
        check_tails(law);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(functions_match_closed_forms), IN_SCRATCH(kernels_match_closed_forms),
        IN_SCRATCH(edges_of_supports_are_not_nan), IN_SCRATCH(joint_densities_match_closed_forms),
        IN_SCRATCH(densities_sum_to_one_and_agree_with_their_entries)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
