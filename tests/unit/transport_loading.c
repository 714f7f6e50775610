/* What is said of a library that is missing, incomplete or too old, and where the automatic choice goes then.
 */
#include "variants.h"

#if defined(KEEL_HAVE_UCX) && defined(KEEL_HAVE_OFI) && !defined(KEEL_LINK_NETWORKS)

static struct keel_error why;

/* Returns the name of the transport that opened, or NULL. */
static const char *try_open(const char *name, const char *ucx_file, const char *ofi_file)
{
    const struct keel_transport_options options = {.ranks = 2, .interface = "lo"};
    struct keel_transport *transport;
    setenv("KEEL_UCX_LIBRARY", ucx_file, true);
    setenv("KEEL_OFI_LIBRARY", ofi_file, true);
    if (keel_transport_open(name, &options, &transport, &why))
        return NULL;
    name = transport->name;
    transport->ops->close(transport);
    return name;
}

static void assert_said(const char *words)
{
    if (!strstr(why.text, words))
        fail_msg("'%s' lacks '%s'", why.text, words);
}

static void missing_libraries_are_both_named_with_remedies(void **state)
{
    (void)state;
    assert_null(try_open(NULL, "libnone-1.so", "libnone-2.so"));
    assert_said("ucx: libnone-1.so: cannot open");
    assert_said("install UCX 1.12 or later (libucx0), or set KEEL_UCX_LIBRARY");
    assert_said("ofi: libnone-2.so: cannot open");
    assert_said("install libfabric 1.11 or later (libfabric1), or set KEEL_OFI_LIBRARY to its file");
}

static void a_missing_symbol_is_named(void **state)
{
    (void)state;
    assert_null(try_open("ucx", STUB_NEW, ""));
    assert_said("has no symbol ucp_init_version; install UCX");
    assert_null(try_open("ofi", "", STUB_NEW));
    assert_said("has no symbol fi_getinfo; install libfabric");
    assert_null(try_open("ucx", "libm.so.6", ""));
    assert_said("libm.so.6 has no symbol ucp_get_version");
}

static void an_old_version_is_named(void **state)
{
    (void)state;
    assert_null(try_open("ucx", STUB_OLD, ""));
    assert_said("is version 1.5, which is too old; install UCX");
    assert_null(try_open("ofi", "", STUB_OLD));
    assert_said("is version 1.5, which is too old; install libfabric");
}

static void the_automatic_choice_takes_the_first_that_works(void **state)
{
    (void)state;
    const char *const unusable[] = {"libnone.so", STUB_OLD, STUB_NEW};
    for (size_t i = 0; i < KEEL_COUNT_OF(unusable); i++)
        assert_string_equal(try_open(NULL, unusable[i], ""), "ofi");
    assert_string_equal(try_open(NULL, "", ""), "ucx");
}

static void bad_settings_are_named(void **state)
{
    (void)state;
    assert_null(try_open("tcp", "", ""));
    assert_said("there is no transport 'tcp'; choose ucx or ofi");
    setenv("KEEL_RDMA", "yes", true);
    assert_null(try_open(NULL, "", ""));
    assert_said("KEEL_RDMA is 'yes'; set it to auto, on or off");
    unsetenv("KEEL_RDMA");
    setenv("UCX_NET_DEVICES", "none0", true);
    assert_null(try_open("ucx", "", ""));
    assert_said("UCX cannot start on the devices none0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_libraries_are_both_named_with_remedies),
        cmocka_unit_test(a_missing_symbol_is_named),
        cmocka_unit_test(an_old_version_is_named),
        cmocka_unit_test(the_automatic_choice_takes_the_first_that_works),
        cmocka_unit_test(bad_settings_are_named),
    };
    setenv("UCX_NET_DEVICES", "lo", true);
    setenv("FI_PROVIDER", "tcp,net", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    puts("skipped: this build does not load both libraries at run time");
    return SKIPPED;
}

#endif
