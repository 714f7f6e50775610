/* Which core is a rank's home on a crowded host. */
#include "base/spread.h"
#include "unit.h"

enum { MOST_CORES = 9 };

/* Of the ranks from 0 to `end`, in steps: how many more the fullest core has than the emptiest. */
static int unevenness(int ranks, int cores, int end, int step)
{
    int counts[MOST_CORES] = {0}, least = ranks, most = 0;
    for (int place = 0; place < end; place += step) {
        assert_in_range(keel_core_of(place, ranks, cores), 0, cores - 1);
        counts[keel_core_of(place, ranks, cores)]++;
    }
    for (int core = 0; core < cores; core++) {
        least = counts[core] < least ? counts[core] : least;
        most = counts[core] > most ? counts[core] : most;
    }
    return most - least;
}

static void any_number_of_ranks_is_spread_evenly(void **state)
{
    (void)state;
    for (int cores = 1; cores <= MOST_CORES; cores++)
        for (int ranks = cores; ranks <= 200; ranks++)
            assert_int_equal(unevenness(ranks, cores, ranks, 1), ranks % cores != 0);
}

static void so_are_the_even_ranks_and_the_first_half(void **state)
{
    (void)state;
    for (int ranks = 4; ranks <= 64; ranks *= 2) {
        assert_int_equal(unevenness(ranks, 2, ranks, 2), 0);
        assert_int_equal(unevenness(ranks, 2, ranks / 2, 1), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_ranks_is_spread_evenly),
        cmocka_unit_test(so_are_the_even_ranks_and_the_first_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
