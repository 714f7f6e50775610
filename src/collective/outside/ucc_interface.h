/* As much of UCC's binary interface as Keel uses, which is the same from version 1.2 on. Few systems have its
 * headers, and Keel should work with a UCC that comes later. tests/job/test_providers.py holds this against
 * the real ones. */
#ifndef KEEL_COLLECTIVE_OUTSIDE_UCC_INTERFACE_H
#define KEEL_COLLECTIVE_OUTSIDE_UCC_INTERFACE_H

#include <stddef.h>
#include <stdint.h>

enum {
    KEEL_UCC_OK = 0,
    KEEL_UCC_INPROGRESS = 1,
    KEEL_UCC_ERR_NOT_SUPPORTED = -1,
    KEEL_UCC_ERR_NO_MESSAGE = -6,

    KEEL_UCC_LIB_PARAM_FIELD_THREAD_MODE = 1 << 0,
    KEEL_UCC_THREAD_MULTIPLE = 2,
    KEEL_UCC_CONTEXT_PARAM_FIELD_OOB = 1 << 2,
    KEEL_UCC_TEAM_PARAM_FIELD_EP = 1 << 2,
    KEEL_UCC_TEAM_PARAM_FIELD_EP_RANGE = 1 << 4,
    KEEL_UCC_TEAM_PARAM_FIELD_EP_MAP = 1 << 10,
    KEEL_UCC_TEAM_PARAM_FIELD_ID = 1 << 11,
    KEEL_UCC_COLLECTIVE_EP_RANGE_CONTIG = 0,
    KEEL_UCC_EP_MAP_ARRAY = 3,
    KEEL_UCC_MEMORY_TYPE_HOST = 0,

    KEEL_UCC_COLL_TYPE_ALLREDUCE = 1 << 2,
    KEEL_UCC_COLL_TYPE_BARRIER = 1 << 5,
    KEEL_UCC_COLL_TYPE_BCAST = 1 << 6,
    KEEL_UCC_COLL_TYPE_REDUCE = 1 << 11,

    KEEL_UCC_DT_INT8 = 0 << 3,
    KEEL_UCC_DT_INT16 = 1 << 3,
    KEEL_UCC_DT_INT32 = 2 << 3,
    KEEL_UCC_DT_INT64 = 3 << 3,
    KEEL_UCC_DT_UINT8 = 5 << 3,
    KEEL_UCC_DT_UINT16 = 6 << 3,
    KEEL_UCC_DT_UINT32 = 7 << 3,
    KEEL_UCC_DT_UINT64 = 8 << 3,
    KEEL_UCC_DT_FLOAT32 = 11 << 3,
    KEEL_UCC_DT_FLOAT64 = 12 << 3,

    KEEL_UCC_OP_SUM = 0,
    KEEL_UCC_OP_PROD = 1,
    KEEL_UCC_OP_MAX = 2,
    KEEL_UCC_OP_MIN = 3,
    KEEL_UCC_OP_LAND = 4,
    KEEL_UCC_OP_LOR = 5,
    KEEL_UCC_OP_LXOR = 6,
    KEEL_UCC_OP_BAND = 7,
    KEEL_UCC_OP_BOR = 8,
    KEEL_UCC_OP_BXOR = 9,
};

/* The library copies these structures whole, so each ends with room for what later versions add. */
enum { KEEL_UCC_SPARE_WORDS = 32 };

struct keel_ucc_lib_params {
    uint64_t mask;
    int thread_mode;
    uint64_t spare[KEEL_UCC_SPARE_WORDS];
};

struct keel_ucc_oob_coll {
    int (*allgather)(void *mine, void *all, size_t bytes, void *info, void **request);
    int (*req_test)(void *request);
    int (*req_free)(void *request);
    void *coll_info;
    uint32_t n_oob_eps, oob_ep;
};

struct keel_ucc_context_params {
    uint64_t mask;
    uint64_t spare_before[1];
    struct keel_ucc_oob_coll oob;
    uint64_t spare[KEEL_UCC_SPARE_WORDS];
};

struct keel_ucc_ep_map {
    int type;
    uint64_t ep_num;
    const void *table;
    size_t entry_bytes;
};

struct keel_ucc_team_params {
    uint64_t mask;
    uint64_t spare_before_ep[3];
    uint64_t ep;
    uint64_t spare_before_range[1];
    int ep_range;
    uint64_t spare_before_map[14];
    struct keel_ucc_ep_map ep_map;
    uint64_t id;
    uint64_t spare[KEEL_UCC_SPARE_WORDS];
};

struct keel_ucc_coll_buffer_info {
    const void *buffer;
    uint64_t count, datatype;
    int mem_type;
    uint64_t spare[1];
};

struct keel_ucc_coll_args {
    uint64_t mask;
    int coll_type;
    struct keel_ucc_coll_buffer_info src, dst;
    int op;
    uint64_t flags, root;
    uint64_t spare[KEEL_UCC_SPARE_WORDS];
};

struct keel_ucc_coll_req {
    volatile int status;
};

#endif
