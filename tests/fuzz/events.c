/* Events files, which keel report reads and draws. No text of the input may become a tag of the page, and no
 * number of it may leave a shape without a place. */
#include <math.h>

#include "cli/report/page.h"
#include "fuzz.h"

static void require_own_tags(const char *page)
{
    static const char known[] =
        " !DOCTYPE html head meta title style body header h1 h2 p b i span small dl dt dd div "
        "section svg pattern path rect text table tr th td details summary ";
    for (const char *tag = page; (tag = strchr(tag, '<'));) {
        tag += tag[1] == '/' ? 2 : 1;
        char name[16];
        snprintf(name, sizeof name, " %.*s ", (int)strcspn(tag, " >"), tag);
        REQUIRE(strstr(known, name));
        const size_t length = strcspn(tag, ">");
        REQUIRE(!memmem(tag, length, "nan", 3) && !memmem(tag, length, "inf", 3));
    }
}

static void require_whole_account(const struct keel_story *story)
{
    struct keel_course course;
    REQUIRE(keel_course_follow(&course, story));
    const struct keel_account *parts = &course.account;
    const double sum = parts->work + parts->checkpoints + parts->log_memory + parts->recovery + parts->undone;
    REQUIRE(fabs(sum - story->end) <= 1e-9 * story->end + 1e-9);
    keel_buffer_free(&course.spans);
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_story story;
    struct keel_error why;
    const bool accepted = fuzz_accepted(keel_story_read(&story, bytes, size, &why), &why);
    if (accepted) {
        char *page;
        size_t page_bytes;
        FILE *out = open_memstream(&page, &page_bytes);
        REQUIRE(out && keel_page_write(out, &story) && fclose(out) == 0);
        require_own_tags(page);
        require_whole_account(&story);
        free(page);
    }
    keel_story_fini(&story);
    return accepted;
}

#define LINE(...) #__VA_ARGS__ "\n"

void fuzz_make_seeds(void)
{
    /* clang-format off */
    fuzz_seed_text(
        LINE({"event":"job","time":0,"command":["./a","<u>"],"ranks":2,"aggregators":1,"protect":"replay"})
        LINE({"event":"started","time":0.1,"rank":0,"host":"<one>"})
        LINE({"event":"started","time":0.1,"rank":1,"host":"two"})
        LINE({"event":"log","time":1,"bytes":9000,"spilt_bytes":70,"limit_bytes":9999,"growth_seconds":0.1})
        LINE({"event":"checkpoint","time":1,"number":1,"bytes":4096,"seconds":0.2})
        LINE({"event":"died","time":2,"rank":1,"cause":"\"><a"})
        LINE({"event":"started","time":2.1,"rank":1,"host":"two"})
        LINE({"event":"recovered","time":2.5,"rank":1,"seconds":0.5})
        LINE({"event":"cover_lost","time":3,"cause":"threads"})
        LINE({"event":"rollback","time":4,"cause":"a host was lost"})
        LINE({"event":"moved","time":4,"from":"two","to":"<one>"})
        LINE({"event":"deadlock","time":5,"waits":[{"rank":1,"call":"MPI_Recv","detail":"tag 7"}]})
        LINE({"event":"cover_regained","time":5})
        LINE({"event":"traffic","time":6,"flows":[[0,1,640],[1,2,64]]})
        LINE({"event":"finished","time":6,"status":0,"replay_cover":0.5,"offloaded":3}));
    fuzz_seed_text(LINE({"event":"traffic","time":1e5,"flows":[[300,1,1e9]]}) "{\"event\":\"di");
    /* clang-format on */
}
