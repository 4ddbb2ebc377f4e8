/* What the whole process has learnt about how many connections one server attends to at once.
 *
 * A prefork worker serves one connection until it closes, so a connection that is kept can starve a new one.
 * No server says so, but two things can be seen. Proof: a server that answers on a new connection while it
 * holds N others has more than N workers. Starvation: new connections wait, and the number held does not
 * rise, while the held ones are served again and again or sit idle. net/client/pool.h acts on both.
 *
 * Threads: any. Updates may race, which at worst closes a connection early or a moment late. */
#ifndef NET_CLIENT_CAPACITY_H
#define NET_CLIENT_CAPACITY_H

#include <stdatomic.h>

#include "base/list.h"
#include "net/client/address.h"

struct capacity {
    atomic_uint waiting; /* new connections that the server may not have accepted */
    atomic_uint held;    /* open connections that it has accepted */
    atomic_uint proven;  /* the most that it has held since it last starved one */

    _Atomic uint64_t opened;          /* numbers the connections */
    _Atomic uint64_t newest_answered; /* servers accept in order, so all before this one have a worker */

    _Atomic uint64_t progress_ms;        /* when the wait began, or `held` last rose above `level` */
    atomic_uint peak;                    /* of `held` during this wait */
    atomic_int level;                    /* likewise, less the idle connections closed to make way since */
    _Atomic uint64_t made_way_ms;        /* when the first of those was; 0 if there are none */
    _Atomic uint64_t suspected_stall_ms; /* the wait during which held connections were served */
    _Atomic uint64_t contended_until_ms, doubted_until_ms;
    atomic_uint contention_doublings;

    _Atomic uint64_t closes_second;
    atomic_uint closes;

    struct address address;
    unsigned references;
    struct list_link link;
};

/* The one record of this address. NULL if memory ran out. */
struct capacity *capacity_acquire(const struct address *address);
void capacity_release(struct capacity *capacity);

/* Returns the connection's number. */
uint64_t capacity_note_opened(struct capacity *capacity, uint64_t now_ms);
void capacity_note_answered(struct capacity *capacity, uint64_t number);
/* A waiting connection is now held. One that was opened under contention is about to close, so it shows
 * nothing. */
void capacity_note_accepted(struct capacity *capacity, uint64_t opened_ms, uint64_t now_ms);
void capacity_note_closed(struct capacity *capacity, bool was_waiting);

/* Since when new connections have waited in vain; later than now if none do, or if that is already known. */
uint64_t capacity_stalled_since_ms(const struct capacity *capacity);
/* Whether fewer idle connections have made way than `most`, and than there are waiting ones. */
bool capacity_needs_way(const struct capacity *capacity, uint64_t most);
void capacity_note_idle_closed(struct capacity *capacity, uint64_t now_ms);
/* Takes what is held now to be all that the server can hold, for a while. */
void capacity_note_starvation(struct capacity *capacity, uint64_t now_ms);
bool capacity_is_contended(const struct capacity *capacity, uint64_t now_ms);
/* Whether a connection must make way for those that wait. */
bool capacity_is_exceeded(const struct capacity *capacity, uint64_t now_ms);

/* For a while, the proof counts for little: the address may stand for several servers, one of them full. */
void capacity_doubt(struct capacity *capacity, uint64_t until_ms);
bool capacity_is_doubted(const struct capacity *capacity, uint64_t now_ms);
/* How many times the shortest lease on a connection may be doubled. */
unsigned capacity_trust(const struct capacity *capacity, uint64_t now_ms);

/* Whoever closes a connection first ties up a port for a minute. Counts such a close, and returns false if
 * there are so many that it must be a reset instead. */
bool capacity_spend_port(struct capacity *capacity, uint64_t now_ms);

#endif
