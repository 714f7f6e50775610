/* A checkpoint's file of frames in flight: loaded into a new log, taken by its reader, and saved again. */
#include "pair.h"

static bool take_loaded(struct keel_keeper *keeper)
{
    struct keel_buffer saved = {0};
    struct keel_error why;
    struct side side;
    REQUIRE(
        fuzz_accepted(keel_keeper_save(keeper, 1, (struct keel_sink){write_to_buffer, &saved}, &why), &why));
    keel_buffer_free(&saved);
    start_side(&side, keeper->arena, 0, NULL);
    listen_as_first(&side);
    const bool sound = run_side(&side);
    if (sound)
        receive_the_rest(&side);
    const bool received = sound && run_side(&side) && side.requests[0].done;
    keel_engine_fini(&side.engine);
    return received;
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_arena arena;
    struct keel_keeper keeper;
    struct keel_error why;
    char *file = malloc(keel_max(size, 1));
    REQUIRE(file);
    mark_frames_in_flight(memcpy(file, bytes, size), size);
    open_arena(&arena, &keeper, (struct keel_sink){0});
    const bool accepted =
        fuzz_accepted(keel_keeper_load(&keeper, 1, file, size, &why), &why) && take_loaded(&keeper);
    close_arena(&arena);
    free(file);
    return accepted;
}

void fuzz_make_seeds(void)
{
    const size_t sizes[] = {100, KEEL_PIECE_BYTES + 8};
    for (size_t i = 0; i < KEEL_COUNT_OF(sizes); i++) {
        struct keel_arena arena;
        struct keel_keeper keeper;
        struct keel_buffer seed = {0};
        struct side side;
        open_arena(&arena, &keeper, (struct keel_sink){0});
        start_side(&side, &arena, 1, NULL);
        speak_as_second(&side, sizes[i]);
        keel_engine_pause(&side.engine);
        REQUIRE(!keel_keeper_save(&keeper, 1, (struct keel_sink){write_to_buffer, &seed}, NULL));
        keel_engine_fini(&side.engine);
        close_arena(&arena);
        fuzz_seed(&seed);
    }
}
