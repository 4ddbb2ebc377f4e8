#include "net/server/server.h"

#include "net/server/channel.h"
#include "net/server/handshake.h"
#include "net/server/http1.h"

void server_serve(struct http_service *service, int fd, const struct tls_context *tls)
{
    if (tls)
        handshake_begin(service, fd, tls);
    else
        http1_serve(service, fd);
}

void server_dismiss(struct http_service *service)
{
    struct list_link *next;
    for (struct list_link *link = list_first(&service->connections); link; link = next) {
        next = list_next(&service->connections, link);
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        channel->is_dismissed = true;
        channel->owner->stop(channel);
    }
}

void server_stop(struct http_service *service)
{
    service->is_stopping = true;
    server_dismiss(service);
}

void server_abort(struct http_service *service)
{
    for (struct list_link *link; (link = list_first(&service->connections));) {
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        channel->owner->abort(channel);
    }
}
