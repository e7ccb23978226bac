// Preloaded into the daemon. The file $FAULT says what ails its machine now: "full", "hung" or "clock SECONDS".
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int ails(const char *fault, long *amount) {
    char text[32] = "";
    int before = errno, fd = open(getenv("FAULT"), O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && (read(fd, text, sizeof text - 1) < 0 || close(fd))) abort();
    errno = before;
    if (amount) *amount = atol(text + strlen(fault));
    return !strncmp(text, fault, strlen(fault));
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    while (ails("hung", NULL)) usleep(50000);
    if (ails("full", NULL)) return errno = ENOSPC, -1;
    return syscall(SYS_pwrite64, fd, bytes, count, offset);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    long seconds = 0;
    int shifted = clock == CLOCK_REALTIME && ails("clock", &seconds), result = syscall(SYS_clock_gettime, clock, time);
    if (shifted) time->tv_sec += seconds;
    return result;
}
