/* The ranks' reports, and their sum. */
#include <stdlib.h>
#include <string.h>

#include "job/deadlock/deadlock.h"

void keel_stalls_forget(struct keel_stalls *stalls, int rank)
{
    if (!stalls->reports || !stalls->reports[rank].text)
        return;
    stalls->count--;
    stalls->balance -= stalls->reports[rank].balance;
    free(stalls->reports[rank].text);
    stalls->reports[rank].text = NULL;
}

void keel_stalls_note(struct keel_stalls *stalls, int rank, uint64_t balance, const char *text)
{
    keel_stalls_forget(stalls, rank);
    if (!stalls->reports)
        stalls->reports = calloc((size_t)stalls->ranks, sizeof *stalls->reports);
    if (!stalls->reports || !(stalls->reports[rank].text = strdup(text)))
        return;
    stalls->reports[rank].balance = balance;
    stalls->balance += balance;
    stalls->count++;
}

void keel_stalls_fini(struct keel_stalls *stalls)
{
    for (int rank = 0; rank < stalls->ranks; rank++)
        keel_stalls_forget(stalls, rank);
    free(stalls->reports);
    stalls->reports = NULL;
}
