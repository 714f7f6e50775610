/* Runs a group of tests on each transport, library and path, over the loopback device. Each variant has a
 * process of its own, since a process can hold only one version of a library. */
#ifndef KEEL_TESTS_VARIANTS_H
#define KEEL_TESTS_VARIANTS_H

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "transport/transport.h"
#include "unit.h"

struct variant {
    const char *transport;
    bool newer;           /* conda-forge's library, which `scripts/setup reference` brings */
    bool rdma;            /* forced */
    const char *provider; /* of libfabric, or NULL for Keel's choice */
};

static const struct variant *running_variant;

static inline struct keel_transport *variant_open(const struct variant *variant,
                                                  struct keel_transport_options options)
{
    struct keel_transport *transport = NULL;
    struct keel_error why;
    options.interface = "lo";
    if (keel_transport_open(variant->transport, &options, &transport, &why))
        fail_msg("%s", why.text);
    return transport;
}

/* Over TCP, UCX aborts a process whose memory a dying peer was reading. */
static inline bool variant_survives_readers(const struct variant *variant)
{
    return !variant->rdma || strcmp(variant->transport, "ucx") != 0;
}

/* Returns why the variant cannot run here, or NULL. */
static inline const char *variant_prepare(const struct variant *variant)
{
    const bool ucx = strcmp(variant->transport, "ucx") == 0;
    (void)ucx; /* some builds do not ask */
    setenv("UCX_NET_DEVICES", "lo", true);
    setenv("FI_PROVIDER", variant->provider ? variant->provider : "tcp,net", true);
    setenv("KEEL_RDMA", variant->rdma ? "on" : "auto", true);
#ifndef KEEL_HAVE_UCX
    if (ucx)
        return "built without UCX";
#endif
#ifndef KEEL_HAVE_OFI
    if (!ucx)
        return "built without libfabric";
#endif
    if (!variant->newer)
        return NULL;
#ifdef KEEL_LINK_NETWORKS
    return "the libraries are linked";
#else
    char path[PATH_MAX];
    const char *peers = getenv("KEEL_PEERS"), *home = getenv("HOME");
    (void)snprintf(path, sizeof path, "%s%s/mpich5/lib/%s",
                   peers  ? peers
                   : home ? home
                          : "",
                   peers ? "" : "/.cache/keel-peers", ucx ? "libucp.so.0" : "libfabric.so.1");
    setenv(ucx ? "KEEL_UCX_LIBRARY" : "KEEL_OFI_LIBRARY", path, true);
    return access(path, R_OK) ? "conda-forge's library is not installed" : NULL;
#endif
}

static inline int variant_give(void **state)
{
    *state = (void *)running_variant;
    return 0;
}

/* Each test's state is the variant. KEEL_TEST_VARIANT chooses those whose names contain it. Returns how many
 * failed. */
static inline int variants_run(const struct CMUnitTest *tests, size_t count)
{
    static const struct variant variants[] = {
        {"ucx", false, false, NULL}, {"ucx", false, true, NULL},  {"ucx", true, false, NULL},
        {"ucx", true, true, NULL},   {"ofi", false, false, NULL}, {"ofi", false, true, NULL},
        {"ofi", true, false, NULL},  {"ofi", true, true, NULL},   {"ofi", false, false, "tcp,ofi_rxm"},
    };
    const char *chosen = getenv("KEEL_TEST_VARIANT");
    int failures = 0;
    for (const struct variant *variant = variants; variant < variants + KEEL_COUNT_OF(variants); variant++) {
        char name[64];
        (void)snprintf(name, sizeof name, "%s %s %s%s", variant->transport,
                       variant->newer ? "newer" : "system", variant->rdma ? "rdma" : "eager",
                       variant->provider ? " rxm" : "");
        if (chosen && !strstr(name, chosen))
            continue;
        printf("[ VARIANT  ] %s\n", name);
        (void)fflush(NULL);
        const pid_t child = fork();
        if (!child) {
            const char *obstacle = variant_prepare(running_variant = variant);
            if (obstacle)
                printf("[  SKIPPED ] %s\n", obstacle);
            exit(!obstacle && _cmocka_run_group_tests(name, tests, count, variant_give, NULL));
        }
        int status = -1;
        if (child < 0 || waitpid(child, &status, 0) < 0 || status) {
            printf("[  FAILED  ] the variant %s, with wait status %#x\n", name, status);
            failures++;
        }
    }
    return failures;
}

#endif
