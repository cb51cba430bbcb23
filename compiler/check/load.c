/* Reads and parses a model, the files that it imports, and the library. */
#include "compiler/check/checker.h"
#include "stdlib/library.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FILES = 256 };

static const Source *find_source(Context *context, const Units *units, const char *path, Location wanted_at) {
    for (long i = 0; i < units->drafts.count; i++)
        if (strcmp(units->drafts.items[i]->path, path) == 0)
            return units->drafts.items[i];
    return source_read(context, path, wanted_at);
}

/* `name`, in the folder that holds `path`. */
static const char *beside(Context *context, const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return context_format(context, "%.*s%s", slash ? (int)(slash - path + 1) : 0, path, name);
}

static _Noreturn void refuse(Context *context, Location location, const char *text, const char *fix) {
    context_report(context, SEVERITY_ERROR, location, "%s", text)->fix = fix;
    context_abandon(context, STATUS_INPUT);
}

static bool has_model_ending(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ".tacit") == 0;
}

/* A stranger's model may import any file near it, and a model's file may be a link to anything. Such a file
 * is never quoted in a message, or copied into a fit, unless it is a model. */
static Module *parse_in_private(Context *context, const Source *source, Location wanted_at) {
    long messages = context->messages.count;
    Module *module = syntax_parse(context, source);
    if (!module->broken && module->statements.count)
        return module;
    context->messages.count = messages;
    refuse(context, wanted_at, context_format(context, "%s does not hold a model", source->path),
           "if it should, give the file a name that ends in .tacit, to see its errors");
}

static void add_file(Context *context, Units *units, const char *path, const char *relative,
                     Location wanted_at) {
    char real[PATH_MAX];
    struct stat status;
    bool foreign =
        (wanted_at.source || has_model_ending(path)) && realpath(path, real) && !has_model_ending(real);
    if (wanted_at.source && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        refuse(context, wanted_at, context_format(context, "cannot import %s: it is not a file", path), NULL);
    const Source *source = find_source(context, units, path, wanted_at);
    Unit *unit = NEW(context, Unit, 1);
    *unit = (Unit){.module =
                       foreign ? parse_in_private(context, source, wanted_at) : syntax_parse(context, source),
                   .relative = relative};
    PUSH(context, units->files, unit);
}

/* A fit keeps its imports under the same relative paths, so they may not lead out of the model's folder. */
static long import_file(Context *context, Units *units, const Unit *importer, const Expr *path) {
    const char *name = path->text;
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    if (name[0] == '/' || strstr(context_format(context, "/%s/", name), "/../"))
        refuse(context, path->location, "an imported file must lie in the model's folder, or below it",
               "copy it there, or link to it");
    const char *relative = beside(context, importer->relative, name);
    for (long i = 0; i < units->files.count; i++)
        if (strcmp(units->files.items[i]->relative, relative) == 0)
            return i;
    if (units->files.count == MAX_FILES)
        refuse(context, path->location,
               context_format(context, "a model may have at most %d files", MAX_FILES), NULL);
    add_file(context, units, beside(context, importer->module->source->path, name), relative, path->location);
    return units->files.count - 1;
}

const char *module_name(Context *context, const Module *module) {
    const char *file = strrchr(module->source->path, '/') + 1;
    return context_format(context, "%.*s", (int)strcspn(file, "."), file);
}

static long import_module(Context *context, const Units *units, const Expr *name) {
    for (long i = 0; i < units->library.count; i++)
        if (strcmp(module_name(context, units->library.items[i]), name->text) == 0)
            return i;
    refuse(context, name->location, context_format(context, "the library has no module `%s`", name->text),
           context_format(context, "for a file of your own, write `import \"%s.tacit\"`", name->text));
}

static void follow_imports(Context *context, Units *units, Unit *unit) {
    for (long i = 0; i < unit->module->statements.count; i++) {
        const Statement *statement = unit->module->statements.items[i];
        bool imports_module = statement->kind == STATEMENT_IMPORT && statement->value->kind == EXPR_NAME;
        if (imports_module) {
            long place = import_module(context, units, statement->value);
            PUSH(context, unit->modules, place);
        } else if (statement->kind == STATEMENT_IMPORT) {
            long place = import_file(context, units, unit, statement->value);
            PUSH(context, unit->imports, place);
        }
    }
}

static void load_library(Context *context, Units *units, const Source *sources, int count) {
    for (int i = 0; i < count; i++) {
        Module *module = syntax_parse(context, &sources[i]);
        INVARIANT(context, !module->broken);
        PUSH(context, units->library, module);
    }
}

void units_load(Context *context, Units *units, const char *path) {
    load_library(context, units, prelude_sources, prelude_source_count);
    units->prelude = units->library.count;
    load_library(context, units, module_sources, module_source_count);
    add_file(context, units, path, path + strlen(beside(context, path, "")), NOWHERE);
    for (long i = 0; i < units->files.count; i++) {
        units->broken |= units->files.items[i]->module->broken;
        follow_imports(context, units, units->files.items[i]);
    }
}
