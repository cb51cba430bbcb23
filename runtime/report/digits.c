/* A number times a power of ten, both with 64 significant bits, is within 0.001 of its first 15 digits and
 * their remainder. That settles the rounding unless the remainder is near a half, which is left to printf. */
#include "runtime/report/digits.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
    PRECISION = 15,
    FRACTION_BITS = 10,
    LEAST_EXPONENT = DBL_MIN_10_EXP - 2,
    MOST_EXPONENT = DBL_MAX_10_EXP + 1,
    LEAST_PLAIN = -4
};

static const long FIRST = 100000000000000, PAST_LAST = 1000000000000000;

/* significand * 2^(exponent - 64) */
typedef struct {
    uint64_t significand;
    int exponent;
} Scale;

struct Digits {
    Scale scales[MOST_EXPONENT - LEAST_EXPONENT + 1]; /* for a number of each decimal exponent */
    char triples[1000][4];
};

const Digits *digits_create(Context *context) {
    Digits *digits = NEW(context, Digits, 1);
    for (int i = 0; LDBL_MANT_DIG >= 64 && i < COUNT_OF(digits->scales); i++) {
        Scale *scale = &digits->scales[i];
        scale->significand =
            (uint64_t)(frexpl(exp10l(PRECISION - 1 - (LEAST_EXPONENT + i)), &scale->exponent) * 0x1p64L);
    }
    for (int i = 0; i < COUNT_OF(digits->triples); i++)
        (void)snprintf(digits->triples[i], sizeof *digits->triples, "%03u", (unsigned)i % 1000);
    return digits;
}

/* The number with those bits times the scale, with FRACTION_BITS after the point. */
static uint64_t scaled(uint64_t bits, Scale scale) {
    uint64_t significand = bits << 11 | 1ULL << 63;
    int exponent = (int)(bits >> 52) - 1022;
    return (uint64_t)((__uint128_t)significand * scale.significand >>
                      (128 - FRACTION_BITS - exponent - scale.exponent));
}

/* Returns 0 if the rounding is in doubt. */
static long round_to_precision(const Digits *digits, double size, int *exponent) {
    enum { HALF = 1 << (FRACTION_BITS - 1), DOUBT = 2 };
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    int place = (int)((double)((int)(bits >> 52) - 1023) * (M_LN2 / M_LN10) - LEAST_EXPONENT);
    place += (long)(scaled(bits, digits->scales[place]) >> FRACTION_BITS) >= PAST_LAST;
    *exponent = place + LEAST_EXPONENT;
    long raised = (long)scaled(bits, digits->scales[place]) + HALF, whole = raised >> FRACTION_BITS;
    return (raised + DOUBT) % (2L * HALF) >= 2L * DOUBT && whole >= FIRST && whole < PAST_LAST ? whole : 0;
}

/* `before` of the figures go before the point. Each copy has a fixed length, and may write past the end. */
static char *write_decimal(const char *figures, int count, int before, char *at) {
    memcpy(at, figures, PRECISION + 1);
    at[before] = '.';
    memcpy(at + before + 1, figures + before, PRECISION + 1);
    return at + (count > before ? count + 1 : before);
}

char *digits_write(const Digits *digits, double number, char *at) {
    int exponent = 0, count = PRECISION;
    long whole =
        LDBL_MANT_DIG >= 64 && isnormal(number) ? round_to_precision(digits, fabs(number), &exponent) : 0;
    if (!whole && (number != 0 || signbit(number)))
        return at + snprintf(at, DIGITS_ROOM, "%.15g", number);
    char figures[2 * (PRECISION + 1)] = "";
    uint32_t high = (uint32_t)(whole / 1000000), low = (uint32_t)(whole % 1000000);
    const uint32_t groups[] = {high / 1000000, high / 1000 % 1000, high % 1000, low / 1000, low % 1000};
#pragma GCC unroll 5
    for (long i = 0; i < COUNT_OF(groups); i++)
        memcpy(figures + 3 * i, digits->triples[groups[i]], sizeof *digits->triples);
    while (count > 1 && figures[count - 1] == '0')
        count--;
    *at = '-';
    at += number < 0;
    if (exponent >= 0 && exponent < PRECISION)
        return write_decimal(figures, count, exponent + 1, at);
    if (exponent < 0 && exponent >= LEAST_PLAIN) {
        memcpy(at, "0.000", sizeof "0.000");
        return mempcpy(at + 1 - exponent, figures, (size_t)count);
    }
    at = stpcpy(write_decimal(figures, count, 1, at), exponent < 0 ? "e-" : "e+");
    int size = exponent < 0 ? -exponent : exponent;
    memcpy(at, digits->triples[size] + (size < 100), 3);
    return at + 3 - (size < 100);
}
