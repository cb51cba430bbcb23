#include "runtime/io/library.h"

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

void library_load(const DataFile *file, const char *library, const char *const *names, void *pointers) {
    const char *fault = library_try(library, names, pointers);
    if (fault)
        data_file_refuse(file, NULL, context_format(file->context, "it needs %s (%s)", library, fault));
}

const char *library_path(const DataFile *file) {
    return context_format(file->context, "/dev/fd/%d", file->descriptor);
}
