// Preloaded into the daemon. It counts the writes and syncs in its `models` folder, and at the step that the file
// $FAULT names ("kill 3" or "full 3") kills the process, or fails that step and all later ones as a full disk does.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails(int fd, char call) {
    char link[32], step[4096] = {call}, kind[8] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, step + 1, sizeof step - 2) < 0 || !strstr(step, "/data/models")) return 0;
    static char last[4096];
    static int count, repeats, counting_to;
    int at = 0;
    FILE *plan = fopen(getenv("FAULT"), "r");
    if (!plan) return 0;
    if (fscanf(plan, "%7s %d", kind, &at) != 2) abort();
    fclose(plan);
    if (at != counting_to) count = 0, counting_to = at;
    // A run of writes to one file is two steps: before it, and within it.
    repeats = strcmp(step, last) ? 0 : repeats + 1;
    strcpy(last, step);
    if ((count += repeats < 2) < at) return 0;
    if (!strcmp(kind, "kill")) raise(SIGKILL);
    errno = ENOSPC;
    return 1;
}

ssize_t write(int fd, const void *bytes, size_t count) { return fails(fd, 'w') ? -1 : syscall(SYS_write, fd, bytes, count); }

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t at) {
    return fails(fd, 'w') ? -1 : syscall(SYS_pwrite64, fd, bytes, count, at);
}

int fsync(int fd) { return fails(fd, 's') ? -1 : syscall(SYS_fsync, fd); }

int fdatasync(int fd) { return fails(fd, 's') ? -1 : syscall(SYS_fdatasync, fd); }
