#include "runtime/support/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* The words are what Random123's philox2x64 gives for these counters and keys. */
static void bits_are_those_of_philox(void **state) {
    (void)state;
    static const struct {
        Random random;
        uint64_t word;
    } cases[] = {{{0, 0, 0}, 0xca00a0459843d731},
                 {{UINT64_MAX, UINT64_MAX, UINT64_MAX}, 0x65b021d60cd8310f},
                 {{0xa4093822299f31d0, 0x13198a2e03707344, 0x243f6a8885a308d3}, 0x0a5e742c2997341c}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        Random random = cases[i].random;
        assert_int_equal((uint64_t)(random_uniform(&random) * 0x1p52), cases[i].word >> 12);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(bits_are_those_of_philox)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
