# Completion for bash. The commands, flags and examples are read from the program; the rest are files.
# shellcheck shell=bash

_tacit() {
    local program=${1/#\~/$HOME} word=$2 choices
    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
        choices="$("$program" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }') --help --version"
    elif [[ $word == -* ]]; then
        choices=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null | sed -n 's/^  \(-.,\)\? *\(--[a-z-]*\).*/\2/p')
    elif [[ ${COMP_WORDS[1]} == new ]]; then
        choices=$("$program" new 2>/dev/null | awk 'NR > 3 { print $1 }')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _tacit tacit
