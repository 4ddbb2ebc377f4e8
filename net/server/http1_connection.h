/* The state of an inbound HTTP/1.x connection, and the ways in which it ends. Private to net/server/.
 *
 * A function that says so may free the connection: its caller must not touch it again. */
#ifndef NET_SERVER_HTTP1_CONNECTION_H
#define NET_SERVER_HTTP1_CONNECTION_H

#include "net/server/channel.h"

enum http1_state {
    HTTP1_HANDSHAKE, /* of TLS                          -> IDLE, LINGERING */
    HTTP1_IDLE,      /* no byte of a request yet        -> HEAD */
    HTTP1_HEAD,      /*                                 -> BODY, LINGERING */
    HTTP1_BODY,      /* owns an exchange                -> HANDLING, LINGERING */
    HTTP1_HANDLING,  /* the handler owns it             -> ANSWERED, WRITING, IDLE, LINGERING */
    HTTP1_ANSWERED,  /* sends later in this turn        -> WRITING, IDLE, LINGERING */
    HTTP1_WRITING,   /* the socket is full              -> HANDLING, IDLE, LINGERING */
    HTTP1_LINGERING, /* all is sent; input is discarded */
};

struct http1_exchange {
    struct server_exchange exchange;
    struct http1_connection *connection; /* NULL once the response is complete or the client has gone */
    struct buffer body;
    enum http_framing framing;
    uint64_t content_length; /* of an unread body, what is left */
    struct http_chunked chunked;
    bool is_http_1_0, is_head;
    bool expects_continue; /* before it sends its unread body */
};

/* A payload between its framing. The parts go out in one system call, with no copy. */
struct http1_output {
    struct buffer before, payload;
    struct str after;
    size_t sent;
};

enum http1_ending {
    HTTP1_KEEP_ALIVE,
    HTTP1_CLOSE_AS_ASKED, /* the client will send no more */
    HTTP1_CLOSE_UNASKED,
};

struct http1_connection {
    struct channel channel;
    enum http1_state state;
    enum http1_ending ending;
    bool is_past_start;
    bool is_streaming, is_endless; /* of the latest response */
    struct pacer_ticket next_request;

    struct buffer input;
    size_t consumed;
    struct http_head_scanner scanner;
    struct http1_exchange *exchange;
    struct http1_output output;
};

static inline void http1_enter(struct http1_connection *connection, enum http1_state state,
                               uint32_t timeout_ms)
{
    connection->state = state;
    channel_arm(&connection->channel, timeout_ms);
}

static inline struct str http1_unread(const struct http1_connection *connection)
{
    return (struct str){ str_bytes(buffer_str(&connection->input)) + connection->consumed,
                         connection->input.len - connection->consumed };
}

void http1_free_input(struct http1_connection *connection);

/* Answers "Expect: 100-continue". False if the connection is of no more use. */
bool http1_send_continue(struct http1_connection *connection);

/* For a client that has ended its input while its request is handled. One that has gone altogether answers
 * any byte with a reset, so this sends the next of those that every response starts with. */
void http1_probe(struct http1_connection *connection);

/* Frees the connection, without a word to the handler. */
void http1_close(struct http1_connection *connection);

/* Sends the refusal, as far as the socket takes it at once. Allocates nothing. `exchange` is NULL unless the
 * request's head has been read, and `sent` bytes of the status line have gone ahead. */
void http1_write_refusal(struct channel *channel, struct http_refusal refusal,
                         const struct server_exchange *exchange, size_t sent);
/* The same, then lingers. */
void http1_refuse(struct http1_connection *connection, struct http_refusal refusal);

extern const struct server_protocol http1_protocol;

/* Writes what is waiting, and moves on if that was all. May free the connection, if it returns ENDED. */
enum http_flow http1_flush(struct http1_connection *connection);

#endif
