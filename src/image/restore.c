/* Restoring: the order of its steps, and the exchange of this process's memory for the image's. */
#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>

#include "image/machine.h"
#include "image/maps.h"
#include "image/restorer.h"
#include "image/sys.h"
#include "image/threads.h"

#define COMPLAINT "keel: cannot restore the image's memory to its addresses\n"

/* How far the kernel moves the main stack at random. */
#define STACK_RANDOM_BYTES ((uint64_t)0x3fffff * KEEL_PAGE_BYTES)

/* The start of the stage: all that the exchange needs while neither process's memory is there. */
struct bridge {
    char code[KEEL_PAGE_BYTES];
    char stack[64 * 1024];
    struct keel_image_handover handover;
    char complaint[sizeof COMPLAINT];
    size_t step_count;
    struct keel_machine_step steps[];
};

static size_t count_of(const struct keel_restorer *restorer, enum keel_image_table table, size_t item_bytes)
{
    return restorer->reader.image.tables[table].bytes / item_bytes;
}

static size_t region_count(const struct keel_restorer *restorer)
{
    return count_of(restorer, KEEL_IMAGE_REGIONS, sizeof(struct keel_image_region));
}

static size_t fd_count(const struct keel_restorer *restorer)
{
    return count_of(restorer, KEEL_IMAGE_FILES, sizeof(struct keel_image_file)) +
           count_of(restorer, KEEL_IMAGE_DESCRIPTORS, sizeof(struct keel_image_descriptor));
}

static enum keel_status make_arrays(struct keel_restorer *restorer)
{
    size_t regions = region_count(restorer);
    restorer->staged =
        keel_table_reserve(&restorer->arrays, regions * sizeof(uint64_t) + fd_count(restorer) * sizeof(int));
    if (!restorer->staged)
        return keel_reader_fail(&restorer->reader, -ENOMEM, "restore", restorer->reader.path);
    restorer->file_fds = (int *)(restorer->staged + regions);
    restorer->spare_fds =
        restorer->file_fds + count_of(restorer, KEEL_IMAGE_FILES, sizeof(struct keel_image_file));
    memset(restorer->file_fds, -1, fd_count(restorer) * sizeof(int));
    return KEEL_OK;
}

static void add_step(struct bridge *bridge, long call, const uint64_t arguments[6])
{
    struct keel_machine_step *step = &bridge->steps[bridge->step_count++];
    step->call = call;
    memcpy(step->arguments, arguments, sizeof step->arguments);
}

static void add_move(struct bridge *bridge, uint64_t from, uint64_t bytes, uint64_t to)
{
    add_step(bridge, SYS_mremap, (uint64_t[6]){from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to});
}

static void add_reservation(struct bridge *bridge, const struct keel_image_region *region)
{
    add_step(bridge, SYS_mmap,
             (uint64_t[6]){region->start, region->bytes, PROT_NONE, keel_region_map_flags(region), -1});
}

/* The kernel places mappings downwards from an address that it chose at exec. If ours is the higher one,
 * reserving the difference makes it choose as it would have in the saved process. */
static void level_mapping_top(const struct keel_restorer *restorer, struct bridge *bridge)
{
    const struct keel_image_header *header = &restorer->reader.image.header;
    uint64_t start = header->mapping_top;
    uint64_t end = restorer->reader.mapping_top;
    struct rlimit limit = {0};
    KEEL_SYS(getrlimit, RLIMIT_AS, &limit);
    if (!start || end <= start || end > header->stack_floor || limit.rlim_cur != RLIM_INFINITY ||
        (restorer->stage < end && start < restorer->stage + restorer->stage_bytes))
        return;
    add_reservation(bridge, &(struct keel_image_region){
                                .start = start, .bytes = end - start, .flags = KEEL_REGION_NO_RESERVE});
}

static void plan_exchange(const struct keel_restorer *restorer, struct bridge *bridge)
{
    const struct keel_image *image = &restorer->reader.image;

    /* The vDSO goes by way of the stage, since its old and new places may overlap. If it is not the image's,
     * it stays there. */
    const struct keel_mapping *own = restorer->reader.maps.items;
    KEEL_TABLE_EACH(struct keel_mapping, part, &restorer->reader.maps)
        add_move(bridge, part->start, part->end - part->start, keel_staged_vdso(restorer, part->start));
    if (own && !restorer->reader.same_vdso)
        bridge->handover.stage_bytes = keel_staged_vdso(restorer, own->start) - restorer->stage;

    uint64_t stage_end = restorer->stage + restorer->stage_bytes;
    add_step(bridge, SYS_munmap, (uint64_t[6]){0, restorer->stage});
    add_step(bridge, SYS_munmap, (uint64_t[6]){stage_end, KEEL_ADDRESS_END - stage_end});
    level_mapping_top(restorer, bridge);
    for (size_t i = 0; i < region_count(restorer); i++) {
        const struct keel_image_region *region = keel_image_region(image, i);
        if (region->kind == KEEL_REGION_KERNEL && own && restorer->reader.same_vdso)
            add_move(bridge, keel_staged_vdso(restorer, own++->start), region->bytes, region->start);
        else if (restorer->staged[i])
            add_move(bridge, restorer->staged[i], region->bytes, region->start);
        else
            add_reservation(bridge, region);
    }
    add_step(bridge, SYS_arch_prctl, (uint64_t[6]){ARCH_SET_FS, image->header.thread_pointer});
    add_step(bridge, -1,
             (uint64_t[6]){image->header.entry, (uint64_t)&bridge->handover,
                           (uint64_t)(bridge->stack + sizeof bridge->stack), (uint64_t)bridge->complaint,
                           strlen(COMPLAINT)});
}

static uint64_t bridge_bytes(const struct keel_restorer *restorer)
{
    size_t most_steps =
        region_count(restorer) + KEEL_TABLE_COUNT(&restorer->reader.maps, struct keel_mapping) + 5;
    return keel_round_up(sizeof(struct bridge) + most_steps * sizeof(struct keel_machine_step),
                         KEEL_PAGE_BYTES);
}

static enum keel_status build_bridge(struct keel_restorer *restorer, const char *note)
{
    struct bridge *bridge = keel_pointer(restorer->stage);
    long result = KEEL_SYS(mmap, bridge, bridge_bytes(restorer), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
    if (result >= 0) {
        memcpy(bridge->code, keel_machine_stepper_start,
               (uintptr_t)keel_machine_stepper_end - (uintptr_t)keel_machine_stepper_start);
        result = KEEL_SYS(mprotect, bridge->code, sizeof bridge->code, PROT_READ | PROT_EXEC);
    }
    if (result < 0)
        return keel_reader_fail(&restorer->reader, result, "map", "the code that restores memory");
    bridge->handover.stage = restorer->stage;
    bridge->handover.stage_bytes = restorer->stage_bytes;
    bridge->handover.streams = keel_image_present_streams();
    if (note)
        memcpy(bridge->handover.note, note, sizeof bridge->handover.note);
    memcpy(bridge->complaint, COMPLAINT, sizeof COMPLAINT);
    plan_exchange(restorer, bridge);
    return KEEL_OK;
}

static enum keel_status prepare(struct keel_restorer *restorer, const char *note)
{
    enum keel_status status = make_arrays(restorer);
    if (status == KEEL_OK)
        status = keel_make_unlinked_files(restorer);
    if (status == KEEL_OK)
        status = keel_stage_memory(restorer, bridge_bytes(restorer));
    if (status == KEEL_OK)
        status = build_bridge(restorer, note);
    if (status == KEEL_OK)
        status = keel_stage_descriptors(restorer);
    return status;
}

static _Noreturn void commit(struct keel_restorer *restorer)
{
    const struct bridge *bridge = keel_pointer(restorer->stage);
    keel_frozen_dismiss();
    keel_commit_descriptors(restorer);
    keel_thread_detach();
    keel_machine_stepper *stepper =
        (keel_machine_stepper *)(uintptr_t)bridge->code; /* NOLINT(performance-no-int-to-ptr) */
    stepper(bridge->steps);
    __builtin_unreachable();
}

static void give_up(struct keel_restorer *restorer)
{
    for (size_t i = 0; restorer->file_fds && i < fd_count(restorer); i++)
        if (restorer->file_fds[i] >= 0)
            KEEL_SYS(close, restorer->file_fds[i]);
    if (restorer->folder_fd >= 0)
        KEEL_SYS(close, restorer->folder_fd);
    if (restorer->stage)
        KEEL_SYS(munmap, restorer->stage, restorer->stage_bytes);
    keel_table_fini(&restorer->arrays);
    keel_lookup_fini(&restorer->channels);
    keel_reader_close(&restorer->reader);
}

enum keel_status keel_image_restore(const char *path, const char *stand_ins,
                                    const char note[KEEL_IMAGE_NOTE_BYTES], struct keel_error *why)
{
    /* Some descriptors exist twice for a moment. */
    struct rlimit descriptors = {0};
    KEEL_SYS(getrlimit, RLIMIT_NOFILE, &descriptors);
    KEEL_SYS(setrlimit, RLIMIT_NOFILE, (&(struct rlimit){descriptors.rlim_max, descriptors.rlim_max}));

    struct keel_restorer restorer = {.folder_fd = -1};
    enum keel_status status = keel_reader_open(&restorer.reader, path, stand_ins, why);
    if (status == KEEL_OK)
        status = prepare(&restorer, note);
    if (status == KEEL_OK)
        status = keel_image_freeze(why);
    if (status == KEEL_OK)
        commit(&restorer);
    give_up(&restorer);
    KEEL_SYS(setrlimit, RLIMIT_NOFILE, &descriptors);
    return status;
}

static bool addresses_are_random(long persona)
{
    char setting = '0';
    int fd = keel_sys_open("/proc/sys/kernel/randomize_va_space", O_RDONLY);
    KEEL_SYS(read, fd, &setting, 1);
    KEEL_SYS(close, fd);
    return setting != '0' && persona >= 0 && !(persona & ADDR_NO_RANDOMIZE);
}

/* At exec the kernel starts the mappings below the room for the stack. This has it choose the highest address
 * that it could have drawn for the saved process: no random shift, but the room that it leaves for the
 * stack's. The restore puts both settings back, and judges the image. */
void keel_image_prepare_exec(const char *path)
{
    struct keel_image_header header = {0};
    int fd = keel_sys_open(path, O_RDONLY | O_NONBLOCK);
    KEEL_SYS(read, fd, &header, sizeof header);
    KEEL_SYS(close, fd);
    struct rlimit stack = {0};
    if (header.header_hash != keel_image_header_hash(&header) ||
        KEEL_SYS(getrlimit, RLIMIT_STACK, &stack) < 0)
        return;
    stack.rlim_cur = keel_min(header.stack_limit, stack.rlim_max);
    KEEL_SYS(setrlimit, RLIMIT_STACK, &stack);

    long persona = KEEL_SYS(personality, -1);
    if (!addresses_are_random(persona))
        return;
    stack.rlim_cur += keel_min(STACK_RANDOM_BYTES, RLIM_INFINITY - stack.rlim_cur);
    if (KEEL_SYS(setrlimit, RLIMIT_STACK, &stack) == 0)
        KEEL_SYS(personality, persona | ADDR_NO_RANDOMIZE);
}
