#include "runtime/support/library.h"

#include <dlfcn.h>
#include <string.h>

const char *library_try(const char *library, const char *const *names, void *pointers) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    for (long i = 0; names[i]; i++) {
        void *symbol = handle ? dlsym(handle, names[i]) : NULL;
        if (!symbol)
            return dlerror();
        memcpy((char *)pointers + i * sizeof symbol, (const void *)&symbol, sizeof symbol);
    }
    return NULL;
}
