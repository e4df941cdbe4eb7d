long count_primes(long below);
