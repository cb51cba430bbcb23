#include "compiler/tools/tex_name.h"

#include "runtime/support/text.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *letter, *name;
} greek[] = {{"α", "alpha"},  {"β", "beta"},  {"γ", "gamma"},  {"δ", "delta"}, {"ε", "epsilon"},
             {"ζ", "zeta"},   {"η", "eta"},   {"θ", "theta"},  {"ι", "iota"},  {"κ", "kappa"},
             {"λ", "lambda"}, {"μ", "mu"},    {"µ", "mu"},     {"ν", "nu"},    {"ξ", "xi"},
             {"π", "pi"},     {"ρ", "rho"},   {"σ", "sigma"},  {"τ", "tau"},   {"υ", "upsilon"},
             {"φ", "phi"},    {"χ", "chi"},   {"ψ", "psi"},    {"ω", "omega"}, {"Γ", "Gamma"},
             {"Δ", "Delta"},  {"Θ", "Theta"}, {"Λ", "Lambda"}, {"Ξ", "Xi"},    {"Π", "Pi"},
             {"Σ", "Sigma"},  {"Φ", "Phi"},   {"Ψ", "Psi"},    {"Ω", "Omega"}, {"ℓ", "ell"}};

/* The letter that `text` starts with, as a command's name; or NULL. */
static const char *greek_letter(const char *text) {
    for (int i = 0; i < COUNT_OF(greek); i++)
        if (strncmp(text, greek[i].letter, strlen(greek[i].letter)) == 0)
            return greek[i].name;
    return NULL;
}

/* The accented letters of Latin-1, less the few that the default fonts lack. */
static bool is_accented(long code) {
    return code >= 0xC0 && code <= 0xFF && !strchr("\xD0\xDE\xF0\xFE", (int)code);
}

static void append_ascii(Context *context, Text *text, char byte) {
    if (strchr("#$%&_{}", byte))
        text_append(context, text, "\\%c", byte);
    else if (strchr("\\^~<>|\"`", byte))
        text_append(context, text, "\\texttt{\\symbol{%d}}", byte);
    else
        text_append(context, text, byte == '-' ? "%c{}" : "%c", byte);
}

const char *tex_text(Context *context, const char *text) {
    Text result = {0};
    while (*text) {
        long code;
        int length = text_character(text, &code);
        if (code >= ' ' && code <= '~')
            append_ascii(context, &result, *text);
        else if (greek_letter(text))
            text_append(context, &result, "\\ensuremath{\\%s}", greek_letter(text));
        else if (length == 2 && is_accented(code))
            text_append(context, &result, "%.2s", text);
        else
            text_append(context, &result, "[U+%04lX]", code);
        text += length;
    }
    return context_format(context, "\\text{%s}", text_string(&result));
}

const char *tex_name(Context *context, const char *name) {
    if (isalpha((unsigned char)name[0]) && !name[1])
        return name;
    for (int i = 0; i < COUNT_OF(greek); i++)
        if (strcmp(name, greek[i].name) == 0 || strcmp(name, greek[i].letter) == 0)
            return context_format(context, "{\\%s}", greek[i].name);
    return tex_text(context, name);
}
