/* MPI_Dims_create: the factors of a number whose largest and smallest are closest. */
#include <limits.h>

#include "mpi/bodies.h"
#include "mpi/topology/topology.h"

enum { MOST_DIVISORS = 1600, MOST_PRIME_FACTORS = 31 }; /* of an int */

struct search {
    int divisors[MOST_DIVISORS]; /* rising */
    int divisor_count;
    int factors;                   /* how many are wanted */
    int tried[MOST_PRIME_FACTORS]; /* never rising */
    int best[MOST_PRIME_FACTORS];
    int best_spread;
};

static int count_prime_factors(int number)
{
    int count = 0;
    for (int prime = 2; prime <= number / prime; prime++)
        for (; number % prime == 0; number /= prime)
            count++;
    return count + (number > 1);
}

static void list_divisors(struct search *search, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int i = count - 1; i >= 0; i--)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[count++] = number / search->divisors[i];
    search->divisor_count = count;
}

static bool power_exceeds(int base, int exponent, int bound)
{
    int64_t power = 1;
    while (exponent-- > 0 && power <= bound)
        power *= base;
    return power > bound;
}

/* For a choice whose spread is no wider than the best's: a tie goes to the larger small factors. */
static bool is_better(const struct search *search)
{
    int place = search->factors - 1;
    if (search->tried[0] - search->tried[place] < search->best_spread)
        return true;
    while (place > 0 && search->tried[place] == search->best[place])
        place--;
    return search->tried[place] > search->best[place];
}

/* Tries every way to finish `tried`, whose factors from `place` on must multiply to `rest`. */
// NOLINTNEXTLINE(misc-no-recursion): at most MOST_PRIME_FACTORS deep
static void complete(struct search *search, int place, int rest)
{
    if (place == search->factors) {
        if (!is_better(search))
            return;
        search->best_spread = search->tried[0] - search->tried[place - 1];
        memcpy(search->best, search->tried, sizeof search->best);
        return;
    }
    int after = search->factors - place - 1;
    for (int i = 0; i < search->divisor_count; i++) {
        int factor = search->divisors[i];
        if (factor > rest || (place > 0 && factor > search->tried[place - 1]))
            break;
        if (rest % factor != 0 || !power_exceeds(factor, after + 1, rest - 1))
            continue;
        search->tried[place] = factor;
        int least_useful = search->tried[0] - search->best_spread;
        if (least_useful > 1 && (factor < least_useful || power_exceeds(least_useful, after, rest / factor)))
            continue;
        complete(search, place + 1, rest / factor);
    }
}

/* Puts factors of `number` where `dims` has one of its `open` zeros. */
static void fill_dimensions(int *dims, int ndims, int open, int number)
{
    int primes = count_prime_factors(number);
    struct search search = {.factors = open < primes ? open : primes, .best_spread = INT_MAX};
    list_divisors(&search, number);
    if (search.factors > 0)
        complete(&search, 0, number);
    for (int i = 0, next = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = next < search.factors ? search.best[next++] : 1;
}

int keel_mpi_dims_create(int nnodes, int ndims, int *dims)
{
    struct keel_call call = keel_query_begin("MPI_Dims_create");
    if (nnodes <= 0)
        keel_call_fail(&call, MPI_ERR_ARG, "nnodes is not positive (%d)", nnodes);
    if (ndims < 0)
        keel_call_fail(&call, MPI_ERR_DIMS, "ndims is negative (%d)", ndims);
    keel_arg_array(&call, dims, ndims, "dims");

    int open = 0;
    int rest = nnodes;
    for (int i = 0; i < ndims && keel_call_ok(&call); i++) {
        if (dims[i] < 0)
            keel_call_fail(&call, MPI_ERR_DIMS, "dims[%d] is negative (%d)", i, dims[i]);
        else if (dims[i] == 0)
            open++;
        else if (rest % dims[i] == 0)
            rest /= dims[i];
        else
            keel_call_fail(&call, MPI_ERR_DIMS,
                           "nnodes (%d) is not a multiple of the product of the given dims", nnodes);
    }
    if (open == 0 && rest > 1)
        keel_call_fail(&call, MPI_ERR_DIMS, "dims are all given, and their product is not nnodes (%d)",
                       nnodes);
    if (keel_call_ok(&call))
        fill_dimensions(dims, ndims, open, rest);
    return keel_call_end(&call);
}
