/* Intrusive doubly linked lists. A list must be initialised and must not move; a zeroed link is in none. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* The `type` whose `member` is at `pointer`. */
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct list_link {
    struct list_link *next, *previous;
};

struct list {
    struct list_link ends;
};

static inline void list_init(struct list *list)
{
    list->ends.next = list->ends.previous = &list->ends;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->ends.next == &list->ends;
}

static inline bool list_is_linked(const struct list_link *link)
{
    return link->next != NULL;
}

/* These three return NULL where the list ends. */
static inline struct list_link *list_next(const struct list *list, const struct list_link *link)
{
    return link->next == &list->ends ? NULL : link->next;
}

static inline struct list_link *list_first(const struct list *list)
{
    return list_next(list, &list->ends);
}

static inline struct list_link *list_last(const struct list *list)
{
    return list_is_empty(list) ? NULL : list->ends.previous;
}

static inline void list_insert_after(struct list_link *place, struct list_link *link)
{
    *link = (struct list_link){ place->next, place };
    place->next->previous = link;
    place->next = link;
}

static inline void list_push_front(struct list *list, struct list_link *link)
{
    list_insert_after(&list->ends, link);
}

static inline void list_push_back(struct list *list, struct list_link *link)
{
    list_insert_after(list->ends.previous, link);
}

/* Accepts a link that is in no list. */
static inline void list_remove(struct list_link *link)
{
    if (!list_is_linked(link))
        return;
    link->next->previous = link->previous;
    link->previous->next = link->next;
    *link = (struct list_link){ 0 };
}

/* Initialises `to` with the links of `from`, which is left empty. */
static inline void list_move(struct list *to, struct list *from)
{
    list_insert_after(&from->ends, &to->ends);
    list_remove(&from->ends);
    list_init(from);
}

#endif
