# Reads the paths of automake's .trs files, counts the cmocka and pytest cases in the logs beside them, and
# prints "N passed, N failed". `status` is the exit status of `make check`.

# A cmocka case that began and never reported, as in a crash, has failed.
function failures_in(path,    line, begun, ended, running) {
    while ((getline line < path) > 0) {
        if (line ~ /\[ RUN +\]/) {
            begun++
            running = 1
        } else if (running && line ~ /\[ +(OK|SKIPPED) +\]/) {
            passed += line ~ /\[ +OK \]/
            ended++
            running = 0
        } else if (line ~ /^PASSED [^ ]+\.py/) {
            passed++
        } else if (line ~ /^(FAILED|ERROR) [^ ]+\.py/) {
            begun++
        }
    }
    close(path)
    return begun - ended
}

function program_failed(path,    line, bad) {
    while ((getline line < path) > 0)
        if (line ~ /^:test-result: (FAIL|ERROR|XPASS)/)
            bad = 1
    close(path)
    return bad
}

{
    failures = failures_in(substr($0, 1, length($0) - 3) "log")
    failed += failures ? failures : program_failed($0)
}

END {
    if (!failed && (status || !passed))
        failed = 1
    printf "%d passed, %d failed\n", passed, failed
    exit (failed > 0)
}
