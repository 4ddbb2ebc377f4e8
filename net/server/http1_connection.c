#include "net/server/http1_connection.h"

#include <stdio.h>

#include "net/http/status.h"

void http1_exchange_free(struct http1_exchange *exchange)
{
    buffer_free(&exchange->body);
    arena_free(&exchange->exchange.arena);
}

void http1_free_input(struct http1_connection *connection)
{
    buffer_free(&connection->input);
    connection->consumed = 0;
}

void http1_free_output(struct http1_connection *connection)
{
    struct http1_output *output = &connection->output;
    buffer_free(&output->before);
    buffer_free(&output->payload);
    output->after.len = 0;
    output->sent = 0;
}

static void let_go(struct http1_connection *connection)
{
    if (connection->state == HTTP1_BODY)
        http1_exchange_free(connection->exchange);
    else if (connection->exchange)
        connection->exchange->connection = NULL;
    connection->exchange = NULL;
    http1_free_input(connection);
    http1_free_output(connection);
}

void http1_close(struct http1_connection *connection)
{
    struct loop *loop = connection->channel.service->loop;
    bool is_complete = !connection->exchange;
    let_go(connection);
    loop_cancel_task(&connection->more_input);
    loop_cancel_timer(loop, &connection->timer);
    channel_close(&connection->channel, is_complete);
    memory_free(connection, sizeof *connection);
}

void http1_linger(struct http1_connection *connection)
{
    let_go(connection);
    http1_enter(connection, HTTP1_LINGERING, channel_linger(&connection->channel));
    if (connection->channel.may_read)
        loop_defer(connection->channel.service->loop, &connection->more_input);
}

void http1_write_refusal(struct channel *channel, struct http_refusal refusal)
{
    struct http_service *service = channel->service;
    char body[HTTP_MAX_REFUSAL_BYTES];
    service->describe_refusal(service, refusal, body);

    int status = http_refusal_status(refusal);
    struct str phrase = http_reason_phrase(status);
    char message[HTTP_MAX_REFUSAL_BYTES + 256];
    int length = snprintf(message, sizeof message,
                          "HTTP/1.1 %d %.*s\r\ncontent-type: " HTTP_REFUSAL_CONTENT_TYPE "\r\ndate: %s\r\n"
                          "content-length: %zu\r\nconnection: close\r\n\r\n%s",
                          status, STR_ARG(phrase), http_service_date(service).ptr, strlen(body), body);
    (void)channel_send_text(channel, (struct str){ message, (size_t)length });
}

void http1_refuse(struct http1_connection *connection, struct http_refusal refusal)
{
    http1_write_refusal(&connection->channel, refusal);
    http1_linger(connection);
}
