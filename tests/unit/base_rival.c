/* When a rank takes another process to be a rival for its core. */
#include "base/rival.h"
#include "unit.h"

static struct keel_rival rival;
static uint64_t now_ns;

static void yield_for(uint64_t ns)
{
    keel_rival_note_yield(&rival, now_ns, now_ns + ns);
    now_ns += ns;
}

static int start(void **state)
{
    (void)state;
    rival = (struct keel_rival){0};
    now_ns = 100 * KEEL_SECOND;
    return 0;
}

static void quick_yields_and_lone_slow_ones_prove_nothing(void **state)
{
    (void)state;
    for (int round = 0; round < 5; round++) {
        yield_for(3 * KEEL_MS);
        for (int quick = 0; quick < 300; quick++) {
            assert_false(keel_rival_is_there(&rival, now_ns));
            yield_for(100 * KEEL_US);
        }
    }
}

static void two_slow_yields_prove_one_and_a_third_keeps_it(void **state)
{
    (void)state;
    yield_for(3 * KEEL_MS);
    yield_for(3 * KEEL_MS);
    assert_true(keel_rival_is_there(&rival, now_ns));
    assert_false(keel_rival_is_there(&rival, KEEL_SECOND)); /* on a host that was started later */
    now_ns += KEEL_RIVAL_STAY_NS;
    assert_false(keel_rival_is_there(&rival, now_ns));
    yield_for(3 * KEEL_MS);
    assert_true(keel_rival_is_there(&rival, now_ns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(quick_yields_and_lone_slow_ones_prove_nothing, start),
        cmocka_unit_test_setup(two_slow_yields_prove_one_and_a_third_keeps_it, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
