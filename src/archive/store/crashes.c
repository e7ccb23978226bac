// Preloaded into a writer. It kills the process at its $CRASH_AT-th change to the disk, and keeps in the folder
// $SYNCED what a power cut could not take: each file as of its last sync, by inode, and a link for each synced name.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int steps, ticks;

static void step(void) {
    if (++steps == atoi(getenv("CRASH_AT"))) raise(SIGKILL);
}

// Each tick takes half a second.
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    long nanos = time->tv_nsec + ticks % 2 * 500000000L;
    time->tv_sec += ticks / 2 + nanos / 1000000000, time->tv_nsec = nanos % 1000000000;
    return result;
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    step();
    ticks += count == 64;
    return syscall(SYS_pwrite64, fd, bytes, count, offset);
}

int fsync(int fd) {
    step();
    static char bytes[1 << 20];
    char own[32], kept[4096];
    struct stat file;
    snprintf(own, sizeof own, "/proc/self/fd/%d", fd);
    if (fstat(fd, &file)) abort();
    if (S_ISDIR(file.st_mode)) {
        DIR *folder = opendir(own);
        for (struct dirent *entry; (entry = readdir(folder));) {
            snprintf(kept, sizeof kept, "%s/names/%s", getenv("SYNCED"), entry->d_name);
            linkat(fd, entry->d_name, AT_FDCWD, kept, 0);
        }
        return closedir(folder);
    }
    snprintf(kept, sizeof kept, "%s/%lu", getenv("SYNCED"), (unsigned long)file.st_ino);
    int from = open(own, O_RDONLY), to = creat(kept, 0600);
    if (write(to, bytes, read(from, bytes, sizeof bytes)) != file.st_size) abort();
    return close(from) | close(to);
}

int fdatasync(int fd) { return fsync(fd); }

int ftruncate64(int fd, off64_t length) { return step(), syscall(SYS_ftruncate, fd, length); }

int rename(const char *from, const char *to) { return step(), renameat(AT_FDCWD, from, AT_FDCWD, to); }

int unlink(const char *path) { return step(), unlinkat(AT_FDCWD, path, 0); }
