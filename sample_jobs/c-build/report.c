#include <stdio.h>

#include "report.h"

void report(long below, long primes)
{
    printf("{\"below\": %ld, \"primes\": %ld}\n", below, primes);
}
