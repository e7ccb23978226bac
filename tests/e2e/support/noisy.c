// Stands in for a GPU's library, which prints to stdout as it loads. With $ABORT set, it then aborts.
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void load(void) {
    puts("Opening in BLOCKING MODE");
    fflush(stdout);
    if (getenv("ABORT")) {
        fputs("Assertion '__n < this->size()' failed.\n", stderr);
        abort();
    }
}
