#include "primes.h"

static int is_prime(long number)
{
    for (long divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return 0;
    return 1;
}

long count_primes(long below)
{
    long count = 0;
    for (long number = 2; number < below; number++)
        count += is_prime(number);
    return count;
}
