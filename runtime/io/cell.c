#include "runtime/io/cell.h"

#include "runtime/support/text.h"

#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { LONGEST_NUMBER = 400, LONGEST_QUOTE = 60, LONGEST_LIST = 20 };

static const char DIGITS[] = "0123456789";

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool cell_is_missing(const char *text) {
    static const char *const marks[] = {"", "NA", "NaN", "-NaN", "N/A", "#N/A", "<NA>", "null"};
    for (int i = 0; i < COUNT_OF(marks) && !is_digit(*text); i++)
        if (!strcasecmp(text, marks[i]))
            return true;
    return false;
}

/* Most cells hold at most 15 digits. Those and their power of ten are both exact doubles, so one division
 * rounds correctly, at a fraction of the cost of strtod. */
static bool short_decimal(const char *text, char mark, double *number) {
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const char *first = text + (*text == '-');
    const char *at = first;
    uint64_t digits = 0;
    while (is_digit(*at))
        digits = 10 * digits + (uint64_t)(*at++ - '0');
    long whole = at - first;
    const char *fraction = at += *at == mark;
    while (is_digit(*at))
        digits = 10 * digits + (uint64_t)(*at++ - '0');
    long decimals = at - fraction;
    if (*at || !whole || whole + decimals >= COUNT_OF(powers))
        return false;
    *number = (first == text ? 1 : -1) * ((double)(int64_t)digits / powers[decimals]);
    return true;
}

static bool any_decimal(const char *text, char mark, double *number) {
    char copy[LONGEST_NUMBER];
    if (mark == ',') {
        if (strchr(text, '.') || snprintf(copy, sizeof copy, "%s", text) >= LONGEST_NUMBER)
            return false;
        char *comma = strchr(copy, ',');
        if (comma)
            *comma = '.';
        text = copy;
    }
    char *end;
    *number = strtod(text, &end);
    return end != text && !*end && !isnan(*number) && !strpbrk(text, "xX");
}

bool cell_number(const char *text, char mark, double *number) {
    if (short_decimal(text, mark, number) || any_decimal(text, mark, number))
        return true;
    const size_t minus = strlen("−"); /* which spreadsheets write in Nordic locales */
    if (!strncmp(text, "−", minus) && is_digit(text[minus]) && any_decimal(text + minus, mark, number)) {
        *number = -*number;
        return true;
    }
    bool truth = !strcasecmp(text, "true");
    *number = truth ? 1 : strcasecmp(text, "false") ? NAN : 0;
    return !isnan(*number) || cell_is_missing(text);
}

/* Returns what follows the date, or NULL. A year has four digits. */
static const char *read_day(const char *text, bool day_first, struct tm *date) {
    size_t lead = strspn(text, DIGITS);
    if (lead == 4)
        return strptime(text, text[4] == '/' ? "%Y/%m/%d" : strlen(text) == 7 ? "%Y-%m" : "%Y-%m-%d", date);
    const char *const patterns[] = {day_first ? "%d/%m/%Y" : "%m/%d/%Y",
                                    day_first ? "%d-%m-%Y" : "%m-%d-%Y",
                                    "%d.%m.%Y",
                                    "%d %b %Y",
                                    "%d-%b-%Y",
                                    "%b %d, %Y"};
    for (int i = 0; i < COUNT_OF(patterns); i++) {
        const char *rest = strptime(text, patterns[i], date);
        if (rest && rest - text > 4 && strspn(rest - 4, DIGITS) == 4)
            return rest;
    }
    return NULL;
}

bool cell_date(const char *text, bool day_first, double *days) {
    struct tm date = {.tm_mday = 1};
    const char *rest = read_day(text, day_first, &date);
    bool timed = rest && (*rest == 'T' || *rest == ' ');
    rest = timed ? strptime(rest + 1, "%H:%M", &date) : rest;
    double seconds = 0;
    if (timed && rest && *rest == ':' && is_digit(rest[1]))
        seconds = strtod(rest + 1, (char **)&rest);
    if (timed && rest && (!strcmp(rest, " AM") || !strcmp(rest, " PM")) && date.tm_hour <= 12) {
        date.tm_hour = date.tm_hour % 12 + 12 * (rest[1] == 'P');
        rest = "";
    }
    if (timed && rest && *rest)
        rest = strptime(rest, "%z", &date);
    long zone = date.tm_gmtoff;
    int day = date.tm_mday;
    *days = ((double)(timegm(&date) - zone) + seconds) / SECONDS_A_DAY;
    return rest && !*rest && seconds < 61 && date.tm_mday == day; /* 30 February becomes a day of March */
}

const char *cell_spell_date(Context *context, double days, const char *pattern) {
    time_t seconds = (time_t)llround(fmax(fmin(days, 1e9), -1e9) * SECONDS_A_DAY);
    struct tm date;
    char text[64] = "";
    pattern = pattern ? pattern : seconds % SECONDS_A_DAY ? "%Y-%m-%dT%H:%M:%S" : "%Y-%m-%d";
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    (void)strftime(text, sizeof text, pattern, gmtime_r(&seconds, &date));
#pragma GCC diagnostic pop
    return context_format(context, "%s", text);
}

bool cell_looks_numeric(const char *text) {
    double number;
    if (cell_number(text, '.', &number) || cell_number(text, ',', &number))
        return !isnan(number);
    text += strspn(text, "+-(<>$€£− ");
    return is_digit(*text) && !text[strspn(text, "0123456789.,' %)€\u00a0\u202f")];
}

bool cell_integer(const char *text, long *integer) {
    const char *digits = text + (*text == '-');
    size_t length = strspn(digits, DIGITS);
    if (!length || length > 18 || digits[length])
        return false;
    *integer = strtol(text, NULL, 10);
    return true;
}

const char *cell_spell(Context *context, double number, bool single) {
    if (number == floor(number) && fabs(number) < 1e18)
        return context_format(context, "%ld", (long)number);
    char text[32];
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, number);
        if ((single ? strtof(text, NULL) : strtod(text, NULL)) == number)
            break;
    }
    return context_format(context, "%s", text);
}

const char *cell_label(Context *context, const char *text, char mark) {
    const char *digits = text + (*text == '-' || *text == '+');
    const char *rest = digits + strspn(digits, DIGITS);
    if (rest == digits || !*rest || (*digits == '0' && rest > digits + 1))
        return text;
    if (*rest == mark && !rest[1 + strspn(rest + 1, "0")] && *digits != '0' && *text != '+')
        return context_format(context, "%.*s", (int)(rest - text), text); /* exact at any length */
    const char *exponent = strpbrk(rest, "eE");
    double number;
    if ((exponent && is_digit(exponent[1])) || !any_decimal(text, mark, &number) || isinf(number))
        return text;
    return cell_spell(context, number, false);
}

const char *cell_quote(Context *context, const char *text) {
    int length = (int)strnlen(text, LONGEST_QUOTE);
    while (length && (text[length] & 0xC0) == 0x80) /* not inside a character */
        length--;
    char *quoted = context_format(context, "'%.*s%s'", length, text, text[length] ? "..." : "");
    for (char *at = quoted; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = ' ';
    return quoted;
}

const char *cell_quote_list(Context *context, const char *const *texts, long count) {
    Text list = {0};
    for (long i = 0; i < MIN(count, LONGEST_LIST); i++)
        text_append(context, &list, "%s%s", i ? ", " : "", cell_quote(context, texts[i]));
    if (count > LONGEST_LIST)
        text_append(context, &list, " and %ld more", count - LONGEST_LIST);
    return text_string(&list);
}

static void close_encoder(void *encoder) { iconv_close(encoder); }

Encoder *encoder_create(Context *context, const char *from, const char *to) {
    iconv_t encoder = iconv_open(to, from);
    INVARIANT(context, (intptr_t)encoder != -1);
    context_defer(context, close_encoder, encoder);
    return encoder;
}

long encoder_run(Encoder *encoder, const void *input, long bytes, void *output, long room) {
    char *from = (char *)input;
    char *to = output;
    size_t unread = (size_t)bytes;
    size_t unwritten = (size_t)room;
    return iconv(encoder, &from, &unread, &to, &unwritten) == (size_t)-1 ? -1 : room - (long)unwritten;
}

const char *cell_find_bad_utf8(Context *context, const char *text, long bytes) {
    unsigned char all_bits = 0;
#pragma omp simd reduction(| : all_bits)
    for (long i = 0; i < bytes; i++)
        all_bits |= (unsigned char)text[i];
    if (all_bits < 0x80)
        return NULL;
    iconv_t encoder = iconv_open("UTF-8", "UTF-8");
    INVARIANT(context, (intptr_t)encoder != -1);
    char *from = (char *)text, scratch[1 << 14];
    size_t unread = (size_t)bytes;
    while (iconv(encoder, &from, &unread, &(char *){scratch}, &(size_t){sizeof scratch}) == (size_t)-1 &&
           errno == E2BIG)
        continue;
    iconv_close(encoder);
    return unread ? from : NULL;
}

long cell_count_lines(const char *text, const char *end) {
    long lines = 1;
    for (; text < end; text++)
        lines += *text == '\n';
    return lines;
}
