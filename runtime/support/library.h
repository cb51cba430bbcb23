/* Libraries that are loaded only when a file needs them, since loading takes longer than a small fit. */
#ifndef TACIT_SUPPORT_LIBRARY_H
#define TACIT_SUPPORT_LIBRARY_H

/* Applied to a list of symbols, these make a struct of pointers and the names to fill it from. A header may
 * define a symbol as a macro for its latest version, which is why the name is expanded first. */
#define LIBRARY_POINTER(symbol) __typeof__(symbol) *(symbol);
#define LIBRARY_NAME(symbol) LIBRARY_QUOTE(symbol),
#define LIBRARY_QUOTE(symbol) #symbol

/* `names` ends with NULL. The library stays loaded. Returns NULL, or else what went wrong. */
const char *library_try(const char *library, const char *const *names, void *pointers);

#endif
