/* Intrusive, circular, doubly linked lists. A list's head is a link that belongs to no item. */
#ifndef KEEL_BASE_LIST_H
#define KEEL_BASE_LIST_H

#include <stdbool.h>

struct keel_link {
    struct keel_link *next, *previous;
};

/* The body may remove `link`, and no other. */
#define KEEL_LIST_EACH(link, list)                                                                 \
    for (struct keel_link * (link) = (list)->next, *link##_after = (link)->next; (link) != (list); \
         (link) = link##_after, link##_after = (link)->next)

static inline void keel_list_init(struct keel_link *list)
{
    list->next = list->previous = list;
}

static inline bool keel_list_empty(const struct keel_link *list)
{
    return list->next == list;
}

static inline void keel_list_append(struct keel_link *list, struct keel_link *link)
{
    link->next = list;
    link->previous = list->previous;
    list->previous->next = link;
    list->previous = link;
}

static inline void keel_list_remove(struct keel_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

#endif
