/* The driver for UCC: one context for the job, and a UCC team for each of Keel's. The context knows all
 * ranks, as UCC's component for SHARP switches demands. */
#include "collective/outside/driver.h"
#include "collective/outside/ucc_interface.h"
#include "transport/library.h"

enum { LEAST_MAJOR = 1, LEAST_MINOR = 2 };

static struct {
    void (*ucc_get_version)(unsigned *major, unsigned *minor, unsigned *release);
    const char *(*ucc_status_string)(int status);
    int (*ucc_lib_config_read)(const char *prefix, const char *file, void **config);
    void (*ucc_lib_config_release)(void *config);
    int (*ucc_init_version)(unsigned major, unsigned minor, const struct keel_ucc_lib_params *params,
                            void *config, void **library);
    int (*ucc_context_config_read)(void *library, const char *file, void **config);
    void (*ucc_context_config_release)(void *config);
    int (*ucc_context_create)(void *library, const struct keel_ucc_context_params *params, void *config,
                              void **context);
    int (*ucc_context_progress)(void *context);
    int (*ucc_team_create_post)(void **contexts, uint32_t count, const struct keel_ucc_team_params *params,
                                void **team);
    int (*ucc_team_create_test)(void *team);
    int (*ucc_team_destroy)(void *team);
    int (*ucc_collective_init)(struct keel_ucc_coll_args *args, void **request, void *team);
    int (*ucc_collective_post)(void *request);
    int (*ucc_collective_finalize)(void *request);
} lib;

// clang-format off
#define UCC_SYMBOLS(X) \
    X(ucc_get_version) \
    X(ucc_status_string) \
    X(ucc_lib_config_read) \
    X(ucc_lib_config_release) \
    X(ucc_init_version) \
    X(ucc_context_config_read) \
    X(ucc_context_config_release) \
    X(ucc_context_create) \
    X(ucc_context_progress) \
    X(ucc_team_create_post) \
    X(ucc_team_create_test) \
    X(ucc_team_destroy) \
    X(ucc_collective_init) \
    X(ucc_collective_post) \
    X(ucc_collective_finalize)
// clang-format on

static const struct keel_symbol symbols[] = {UCC_SYMBOLS(KEEL_SYMBOL_ENTRY)};

static void *instance, *context;

static void version(unsigned *major, unsigned *minor)
{
    lib.ucc_get_version(major, minor, &(unsigned){0});
}

static const struct keel_library library = {
    .title = "UCC",
    .soname = "libucc.so.1",
    .setting = "KEEL_UCC_LIBRARY",
    .package = "ucc on conda-forge",
    .family = (const char *const[]){"libuc", "libsharp", "libibverbs", "librdmacm", "libmlx", NULL},
    .least_major = LEAST_MAJOR,
    .least_minor = LEAST_MINOR,
    .version = version,
    .symbols = symbols,
    .symbol_count = KEEL_COUNT_OF(symbols)};

static enum keel_status outcome(int status, const char *deed, struct keel_error *why)
{
    if (status >= KEEL_UCC_OK)
        return KEEL_OK;
    return keel_fail(
        why, KEEL_ERR_SYSTEM,
        "UCC cannot %s: %s; set UCC_LOG_LEVEL=info to learn more, or leave ucc out of --collectives", deed,
        lib.ucc_status_string(status));
}

static enum keel_status ucc_load(struct keel_error *why)
{
#ifdef KEEL_LINK_NETWORKS
    return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                     "a Keel built with KEEL_LINK_NETWORKS loads no library, so not UCC");
#endif
    /* Any thread of the program may be the one inside Keel. */
    const struct keel_ucc_lib_params params = {.mask = KEEL_UCC_LIB_PARAM_FIELD_THREAD_MODE,
                                               .thread_mode = KEEL_UCC_THREAD_MULTIPLE};
    void *config;
    if (keel_library_load(&library, why) ||
        outcome(lib.ucc_lib_config_read(NULL, NULL, &config), "read its settings", why))
        return why->status;
    const int status = lib.ucc_init_version(LEAST_MAJOR, LEAST_MINOR, &params, config, &instance);
    lib.ucc_lib_config_release(config);
    return outcome(status, "start", why);
}

/* Only the making of the context calls this, and that waits anyway. */
static int exchange(void *mine, void *all, size_t bytes, void *setup, void **request)
{
    struct keel_error why;
    *request = setup;
    return keel_outside_allgather(setup, mine, all, bytes, &why) ? KEEL_UCC_ERR_NO_MESSAGE : KEEL_UCC_OK;
}

static int exchanged(void *request)
{
    (void)request;
    return KEEL_UCC_OK;
}

static enum keel_status ucc_connect(struct keel_outside_setup *setup, struct keel_error *why)
{
    const struct keel_ucc_context_params params = {.mask = KEEL_UCC_CONTEXT_PARAM_FIELD_OOB,
                                                   .oob = {.allgather = exchange,
                                                           .req_test = exchanged,
                                                           .req_free = exchanged,
                                                           .coll_info = setup,
                                                           .n_oob_eps = (uint32_t)setup->everyone.local.size,
                                                           .oob_ep = (uint32_t)setup->everyone.rank}};
    void *config;
    if (outcome(lib.ucc_context_config_read(instance, NULL, &config), "read its settings", why))
        return why->status;
    const int status = lib.ucc_context_create(instance, &params, config, &context);
    lib.ucc_context_config_release(config);
    keel_library_outlive_exit(&library);
    return outcome(status, "connect the ranks", why);
}

static enum keel_verdict ucc_query(const struct keel_query *query)
{
    const bool reduces = query->kind == KEEL_REDUCE || query->kind == KEEL_ALLREDUCE;
    return reduces && !keel_query_is_plain(query) ? KEEL_DECLINED_OPERATION : KEEL_TAKEN;
}

static enum keel_status ucc_join(struct keel_outside_group *group, struct keel_error *why)
{
    void **team = &group->handles[0];
    const struct keel_ucc_team_params params = {
        .mask = KEEL_UCC_TEAM_PARAM_FIELD_EP | KEEL_UCC_TEAM_PARAM_FIELD_EP_RANGE |
                KEEL_UCC_TEAM_PARAM_FIELD_EP_MAP | KEEL_UCC_TEAM_PARAM_FIELD_ID,
        .ep = (uint64_t)group->rank,
        .ep_range = KEEL_UCC_COLLECTIVE_EP_RANGE_CONTIG,
        .ep_map = {KEEL_UCC_EP_MAP_ARRAY, (uint64_t)group->size, group->ranks, sizeof *group->ranks},
        .id = group->number};
    int status = *team ? KEEL_UCC_OK : lib.ucc_team_create_post(&context, 1, &params, team);
    if (status == KEEL_UCC_OK)
        status = lib.ucc_team_create_test(*team);
    group->joined = status == KEEL_UCC_OK;
    return outcome(status, "make a team", why);
}

static void ucc_leave(struct keel_outside_group *group)
{
    while (lib.ucc_team_destroy(group->handles[0]) == KEEL_UCC_INPROGRESS)
        lib.ucc_context_progress(context);
}

static struct keel_ucc_coll_args describe(const struct keel_outside_run *run)
{
    static const int kinds[] = {[KEEL_BARRIER] = KEEL_UCC_COLL_TYPE_BARRIER,
                                [KEEL_BCAST] = KEEL_UCC_COLL_TYPE_BCAST,
                                [KEEL_REDUCE] = KEEL_UCC_COLL_TYPE_REDUCE,
                                [KEEL_ALLREDUCE] = KEEL_UCC_COLL_TYPE_ALLREDUCE};
    static const int operations[] = {
        [KEEL_MAX] = KEEL_UCC_OP_MAX,   [KEEL_MIN] = KEEL_UCC_OP_MIN,   [KEEL_SUM] = KEEL_UCC_OP_SUM,
        [KEEL_PROD] = KEEL_UCC_OP_PROD, [KEEL_LAND] = KEEL_UCC_OP_LAND, [KEEL_LOR] = KEEL_UCC_OP_LOR,
        [KEEL_LXOR] = KEEL_UCC_OP_LXOR, [KEEL_BAND] = KEEL_UCC_OP_BAND, [KEEL_BOR] = KEEL_UCC_OP_BOR,
        [KEEL_BXOR] = KEEL_UCC_OP_BXOR};
    static const uint64_t types[] = {[KEEL_OPAQUE] = KEEL_UCC_DT_UINT8,  [KEEL_INT8] = KEEL_UCC_DT_INT8,
                                     [KEEL_INT16] = KEEL_UCC_DT_INT16,   [KEEL_INT32] = KEEL_UCC_DT_INT32,
                                     [KEEL_INT64] = KEEL_UCC_DT_INT64,   [KEEL_UINT8] = KEEL_UCC_DT_UINT8,
                                     [KEEL_UINT16] = KEEL_UCC_DT_UINT16, [KEEL_UINT32] = KEEL_UCC_DT_UINT32,
                                     [KEEL_UINT64] = KEEL_UCC_DT_UINT64, [KEEL_FLOAT] = KEEL_UCC_DT_FLOAT32,
                                     [KEEL_DOUBLE] = KEEL_UCC_DT_FLOAT64};
    const struct keel_query *query = run->query;
    struct keel_ucc_coll_args args = {.coll_type = kinds[query->kind],
                                      .src = {.buffer = run->in ? run->in : run->out,
                                              .count = query->bytes / keel_max(query->element_bytes, 1),
                                              .datatype = types[query->element],
                                              .mem_type = KEEL_UCC_MEMORY_TYPE_HOST},
                                      .op = operations[query->operation],
                                      .root = (uint64_t)query->root};
    args.dst = args.src;
    args.dst.buffer = run->out;
    return args;
}

static enum keel_status ucc_post(struct keel_outside_run *run, struct keel_error *why)
{
    struct keel_ucc_coll_args args = describe(run);
    const int status = lib.ucc_collective_init(&args, &run->scratch[0], run->group->handles[0]);
    if (status == KEEL_UCC_ERR_NOT_SUPPORTED)
        return KEEL_ERR_UNSUPPORTED;
    return outcome(status ? status : lib.ucc_collective_post(run->scratch[0]), "start a collective", why);
}

static enum keel_status ucc_progress(struct keel_error *why)
{
    return outcome(lib.ucc_context_progress(context), "make progress", why);
}

static enum keel_status ucc_test(struct keel_outside_run *run, struct keel_error *why)
{
    const int status = ((const struct keel_ucc_coll_req *)run->scratch[0])->status;
    run->done = status == KEEL_UCC_OK;
    return outcome(run->done ? lib.ucc_collective_finalize(run->scratch[0]) : status, "finish a collective",
                   why);
}

/* No signal handlers, and no patches in the C library. */
static const char *const settings[] = {
    "UCX_MEM_EVENTS=n",  "UCX_MEMTYPE_CACHE=n",        "UCX_HANDLE_ERRORS=none", "UCX_ERROR_SIGNALS=",
    "UCX_DEBUG_SIGNO=0", "UCX_WARN_UNUSED_ENV_VARS=n", "UCX_VFS_ENABLE=n",       NULL};

const struct keel_outside_driver keel_ucc_collectives = {.settings = settings,
                                                         .most_groups = 0x7fff, /* a team's id has 15 bits */
                                                         .load = ucc_load,
                                                         .connect = ucc_connect,
                                                         .query = ucc_query,
                                                         .join = ucc_join,
                                                         .leave = ucc_leave,
                                                         .post = ucc_post,
                                                         .progress = ucc_progress,
                                                         .test = ucc_test};
