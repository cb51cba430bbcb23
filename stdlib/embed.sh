#!/bin/sh
# Writes the C file that holds the given Tacit files: embed.sh HEADER NAME FILE... > NAME.c
set -eu
name=$2
echo "#include \"$1\""
echo "const Source ${name}_sources[] = {"
shift 2
for file in "$@"; do
    echo "{\"$(basename "$(dirname "$file")")/$(basename "$file")\","
    sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' "$file"
    echo ", $(wc -c <"$file"), true},"
done
echo '};'
echo "const int ${name}_source_count = COUNT_OF(${name}_sources);"
