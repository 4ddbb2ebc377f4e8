/* Prints the CPU time of the processes, ended threads included, in nanoseconds. /proc has it only
 * in ticks, which is too coarse for short rounds.
 *
 * Usage: cputime PID... */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
    long long total = 0;
    for (int i = 1; i < argc; i++) {
        clockid_t clock;
        struct timespec used;
        if (clock_getcpuclockid((int)strtol(argv[i], NULL, 10), &clock) == 0 &&
            clock_gettime(clock, &used) == 0)
            total += used.tv_sec * 1000000000LL + used.tv_nsec;
    }
    printf("%lld\n", total);
    return 0;
}
