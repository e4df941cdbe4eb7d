#include <stdlib.h>

#include "primes.h"
#include "report.h"

int main(int argc, char **argv)
{
    long below = argc > 1 ? atol(argv[1]) : 100;
    report(below, count_primes(below));
    return 0;
}
