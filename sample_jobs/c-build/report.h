void report(long below, long primes);
