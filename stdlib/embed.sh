#!/bin/sh
# Writes the C file that holds the given Tacit files: embed.sh FILE... > library.c
set -eu
echo '#include "stdlib/library.h"'
echo 'const Source library_sources[] = {'
for file in "$@"; do
    echo "{\"stdlib/$(basename "$file")\","
    sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' "$file"
    echo ", $(wc -c <"$file"), true},"
done
echo '};'
echo 'const int library_source_count = COUNT_OF(library_sources);'
