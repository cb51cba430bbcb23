#include "runtime/report/digits.h"
#include "runtime/support/random.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

static void expect_printf(const Digits *digits, double number) {
    char ours[DIGITS_ROOM + 1], theirs[DIGITS_ROOM];
    *digits_write(digits, number, ours) = 0;
    (void)snprintf(theirs, sizeof theirs, "%.15g", number);
    assert_string_equal(ours, theirs);
}

static void numbers_are_written_as_printf_does(void **state) {
    (void)state;
    Context *context = context_create(1);
    const Digits *digits = digits_create(context);
    const double edges[] = {
        0, -0.0, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, INFINITY, 100000000000000.5, 999999999999999.4};
    for (int i = 0; i < COUNT_OF(edges); i++)
        expect_printf(digits, edges[i]);
    for (int exponent = -320; exponent <= 308; exponent++)
        for (int nudge = -12; nudge <= 12; nudge++)
            expect_printf(digits, pow(10, exponent) * (1 + nudge * DBL_EPSILON / 2));
    Random random = {0};
    for (int i = 0; i < 50000; i++) {
        expect_printf(digits, random_normal(&random) * exp10(600 * random_uniform(&random) - 300));
        expect_printf(digits, random_normal(&random) * exp10(24 * random_uniform(&random) - 7));
        expect_printf(digits, (double)random_below(&random, 100000) / exp10(i % 9));
    }
    context_destroy(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_are_written_as_printf_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
