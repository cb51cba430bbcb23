#include "runtime/support/memory.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A thread maps a stack, an arena for malloc and a buffer for OpenBLAS, which tries for ever if it cannot. */
static const double THREAD_ADDRESSES = 220e6;

static double limit;
static int most_threads = INT_MAX;
static atomic_size_t claimed;

double system_file_number(const char *path, int place) {
    char line[256] = "", *end = line;
    FILE *file = fopen(path, "re");
    if (file) {
        (void)!fgets(line, sizeof line, file);
        (void)fclose(file);
    }
    double number = 0;
    for (int i = 0; i <= place; i++)
        number = strtod(end, &end);
    return end == line ? INFINITY : number;
}

static double tightest_above(const char *root, const char *controller, const char *own, const char *name) {
    double bytes = INFINITY;
    char group[PATH_MAX];
    (void)snprintf(group, sizeof group, "%s", own);
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        char path[2 * PATH_MAX];
        *end = 0;
        (void)snprintf(path, sizeof path, "%s%s%s/%s", root, controller, group, name);
        bytes = fmin(bytes, system_file_number(path, 0));
    }
    return bytes;
}

double memory_group_limit(const char *membership, const char *root) {
    static const char unified[] = "0::", separate[] = ":memory:";
    /* Past the first a process is killed, and past the second it is stalled. */
    static const char *const ceilings[] = {"memory.max", "memory.high"};
    FILE *file = fopen(membership, "re");
    if (!file)
        return INFINITY;
    double bytes = INFINITY;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *own = strstr(line, separate);
        if (own)
            bytes =
                fmin(bytes, tightest_above(root, "/memory", own + strlen(separate), "memory.limit_in_bytes"));
        else if (strncmp(line, unified, strlen(unified)) == 0)
            for (size_t i = 0; i < sizeof ceilings / sizeof *ceilings; i++)
                bytes = fmin(bytes, tightest_above(root, "", line + strlen(unified), ceilings[i]));
    }
    (void)fclose(file);
    return bytes;
}

/* `place` is where /proc/self/statm counts the pages that this limit covers. */
static double unmapped_under(int resource, int place) {
    struct rlimit cap;
    if (getrlimit(resource, &cap) != 0 || cap.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    double pages = system_file_number("/proc/self/statm", place);
    return (double)cap.rlim_cur - (isfinite(pages) ? pages * (double)sysconf(_SC_PAGESIZE) : 0);
}

static void find_limit(void) {
    limit = fmin((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
                 memory_group_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
    double room = fmin(unmapped_under(RLIMIT_AS, 0), unmapped_under(RLIMIT_DATA, 5));
    if (isinf(room))
        return;
    most_threads = (int)fmax(1, fmin(omp_get_num_procs(), room / 3 / THREAD_ADDRESSES));
    limit = fmin(limit, fmax(0, room - most_threads * THREAD_ADDRESSES));
}

double memory_limit(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_limit);
    return limit;
}

double memory_left(void) { return fmax(0, memory_limit() - (double)claimed); }

int memory_most_threads(void) {
    memory_limit();
    return most_threads;
}

bool memory_claim(size_t bytes, size_t grace) {
    if ((double)(claimed += bytes) <= memory_limit() + (double)grace)
        return true;
    memory_return(bytes);
    return false;
}

void memory_return(size_t bytes) { claimed -= bytes; }

static void read_kilobytes(const char *line, const char *key, double *bytes) {
    if (strncmp(line, key, strlen(key)) == 0)
        *bytes = 1024 * strtod(line + strlen(key), NULL);
}

Resident memory_resident(void) {
    Resident resident = {0};
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return resident;
    for (char line[256]; fgets(line, sizeof line, file);) {
        read_kilobytes(line, "VmRSS:", &resident.now);
        read_kilobytes(line, "VmHWM:", &resident.peak);
    }
    (void)fclose(file);
    return resident;
}
