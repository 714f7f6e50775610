#include "job/stdio/output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"

/* After this much silence, rank 0's unfinished line on a terminal is taken for a prompt. */
#define PROMPT_SECONDS 0.2

static void append_tag(struct keel_buffer *to, const char *tag, int rank, enum keel_stream stream)
{
    char number[16];
    snprintf(number, sizeof number, "%d", rank);
    for (; *tag; tag++) {
        const bool marked = *tag == '%' && tag[1];
        tag += marked;
        const char *word = !marked || *tag == '%'  ? NULL
                           : *tag == 'r'           ? number
                           : stream == KEEL_STDOUT ? "stdout"
                                                   : "stderr";
        keel_buffer_append(to, word ? word : tag, word ? strlen(word) : 1);
    }
}

/* The rest of a line gets the tag again only if another's has come in between. */
static void tag_lines(struct keel_output *output, int rank, enum keel_stream stream)
{
    const struct keel_buffer *plain = &output->show;
    bool continued = output->console->of[stream]->open_line == &output->streams[rank][stream];
    for (size_t at = 0, size; at < plain->size; at += size, continued = false) {
        const char *end = memchr(plain->bytes + at, '\n', plain->size - at);
        size = end ? (size_t)(end + 1 - plain->bytes) - at : plain->size - at;
        if (!continued)
            append_tag(&output->tagged, output->tag, rank, stream);
        keel_buffer_append(&output->tagged, plain->bytes + at, size);
    }
}

static void show(struct keel_output *output, int rank, enum keel_stream stream)
{
    const struct keel_buffer *text = output->tag ? &output->tagged : &output->show;
    if (output->tag)
        tag_lines(output, rank, stream);
    keel_console_write(output->console, stream, &output->streams[rank][stream], text->bytes, text->size);
    if (output->show.failed || text->failed)
        output->console->of[KEEL_STDOUT]->error = ENOMEM;
    output->show.size = output->tagged.size = 0;
}

static void show_partial(struct keel_output *output, int rank, enum keel_stream stream)
{
    keel_lines_show_partial(&output->streams[rank][stream], &output->show);
    show(output, rank, stream);
}

static void on_prompt(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    struct keel_output *output = KEEL_CONTAINER_OF(watcher, struct keel_output, prompt);
    ev_timer_stop(loop, watcher);
    for (int stream = 0; stream < KEEL_STREAMS; stream++)
        if (output->console->of[stream]->terminal)
            show_partial(output, 0, stream);
}

enum keel_status keel_output_init(struct keel_output *output, struct keel_console *console, int ranks,
                                  bool repeatable, struct keel_error *why)
{
    *output = (struct keel_output){.console = console,
                                   .repeatable = repeatable,
                                   .streams = calloc((size_t)ranks, sizeof *output->streams)};
    ev_timer_init(&output->prompt, on_prompt, 0, PROMPT_SECONDS);
    if (!output->streams)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the output of %d ranks", ranks);
    output->ranks = ranks;
    return KEEL_OK;
}

void keel_output_fini(struct keel_output *output)
{
    if (!output->streams)
        return;
    ev_timer_stop(output->console->loop, &output->prompt);
    for (int rank = 0; rank < output->ranks; rank++)
        for (int stream = 0; stream < KEEL_STREAMS; stream++)
            keel_lines_fini(&output->streams[rank][stream]);
    free(output->streams);
    keel_buffer_free(&output->show);
    keel_buffer_free(&output->tagged);
}

void keel_output_take(struct keel_output *output, int rank, enum keel_stream stream, const char *bytes,
                      size_t size)
{
    struct keel_lines *lines = &output->streams[rank][stream];
    if (keel_lines_feed(lines, bytes, size, &output->show))
        keel_console_say(
            output->console,
            "rank %d writes other lines to standard %s than before its recovery; they are shown from "
            "the first that differs",
            rank, stream == KEEL_STDOUT ? "output" : "error");
    show(output, rank, stream);
    if (!output->repeatable && !lines->partial.size)
        keel_lines_commit(lines);
    if (rank == 0 && lines->partial.size && output->console->of[stream]->terminal)
        ev_timer_again(output->console->loop, &output->prompt);
}

void keel_output_check_complete(struct keel_output *output)
{
    for (int rank = 0; rank < output->ranks; rank++)
        for (int stream = 0; stream < KEEL_STREAMS; stream++) {
            struct keel_lines *lines = &output->streams[rank][stream];
            const uint64_t written = lines->at.lines, shown = lines->shown.lines;
            if (keel_lines_fall_short(lines))
                keel_console_say(output->console,
                                 "rank %d wrote fewer lines to standard %s than before its recovery; "
                                 "disregard the last %" PRIu64 " shown",
                                 rank, stream == KEEL_STDOUT ? "output" : "error", shown - written);
        }
}

void keel_output_finish(struct keel_output *output)
{
    for (int rank = 0; rank < output->ranks; rank++)
        for (int stream = 0; stream < KEEL_STREAMS; stream++)
            show_partial(output, rank, stream);
}

void keel_output_commit(struct keel_output *output)
{
    for (int rank = 0; rank < output->ranks; rank++)
        for (int stream = 0; stream < KEEL_STREAMS; stream++)
            keel_lines_commit(&output->streams[rank][stream]);
}

void keel_output_rewind(struct keel_output *output, int rank)
{
    for (int stream = 0; stream < KEEL_STREAMS; stream++)
        keel_lines_rewind(&output->streams[rank][stream]);
}

void keel_output_save(const struct keel_output *output, struct keel_buffer *to)
{
    for (int rank = 0; rank < output->ranks; rank++)
        for (int stream = 0; stream < KEEL_STREAMS; stream++)
            keel_lines_save(&output->streams[rank][stream], to);
}

void keel_output_load(struct keel_output *output, struct keel_reader *from)
{
    for (int rank = 0; rank < output->ranks; rank++)
        for (int stream = 0; stream < KEEL_STREAMS; stream++)
            keel_lines_load(&output->streams[rank][stream], from);
}
