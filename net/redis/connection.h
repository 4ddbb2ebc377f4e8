/* A connection to one Redis server, on which commands are pipelined. It opens when told to, or at a command.
 * A command that is not answered in time, like a connection that cannot be made, fails all that wait and
 * marks the server as down, until the connection has opened again by itself.
 *
 * Threads: that of its loop. Callbacks come from the loop, and may send commands and close the connection. */
#ifndef NET_REDIS_CONNECTION_H
#define NET_REDIS_CONNECTION_H

#include "net/client/stream.h"
#include "net/redis/protocol.h"
#include "net/redis/server.h"

enum { REDIS_MAX_WAITING_COMMANDS = 4096, REDIS_MAX_UNSENT_BYTES = REDIS_MAX_VALUE_BYTES };
enum { REDIS_AUTHORITY_BYTES = 280 };

struct redis_command {
    struct list_link link;
    uint64_t deadline_ms; /* UINT64_MAX until the next flush */
    struct buffer text;   /* a connection reads it only as it takes the command */

    /* The client's. */
    enum redis_purpose { REDIS_FOR_CALLER, REDIS_FOR_TOPOLOGY, REDIS_FOR_REDIRECTION } purpose;
    struct redis_call *call; /* may be NULL */
    uint16_t slot, redirections;
};

void redis_command_free(struct redis_command *command);

enum redis_phase {
    REDIS_PHASE_IDLE,     /* no connection          -> GREETING at a command, or at the timer if it is down */
    REDIS_PHASE_GREETING, /* commands are held back -> SERVING, IDLE */
    REDIS_PHASE_SERVING,  /*                        -> IDLE */
};

struct redis_connection {
    /* Its owner sets these once it is created. */
    void *owner;
    /* Takes over the command. */
    void (*on_reply)(struct redis_connection *connection, struct redis_command *command,
                     const struct redis_reply *reply);
    void (*on_down)(struct redis_connection *connection); /* it may not close the connection */
    const struct redis_greeting *greeting;
    char authority[REDIS_AUTHORITY_BYTES]; /* HOST:PORT, or the path of a socket */
    const struct http_origin *origin;      /* if it is NULL, one is made when it is first needed */

    enum redis_phase phase;
    uint32_t retry_ms; /* 0 unless the server is down */
    uint32_t waiting;

    /* The rest is its own. */
    size_t references;
    struct redis_server *server;
    struct http_origin *own_origin;
    struct loop *loop;
    struct client_stream stream;
    uint32_t unanswered_greetings;
    struct buffer held_back;
    struct loop_task flush;
    struct timer timer;   /* the next retry, the greeting's deadline, or the oldest command's */
    struct list commands; /* the oldest first */
};

/* Retains the server. NULL if memory ran out. */
struct redis_connection *redis_connection_create(struct redis_server *server, struct loop *loop);
/* Frees it, and the commands that wait. No callback follows. Accepts NULL. */
void redis_connection_close(struct redis_connection *connection);

void redis_connection_open(struct redis_connection *connection);

/* Takes over the command, unless the server is down, the queue is full or memory ran out. */
bool redis_connection_send(struct redis_connection *connection, struct redis_command *command);

#endif
