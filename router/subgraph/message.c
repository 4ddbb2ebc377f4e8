#include "router/subgraph/message.h"

#include "base/memory.h"

const struct fetch_result fetch_out_of_memory = { .code = "SUBREQUEST_HTTP_ERROR",
                                                  .reason = STR_INIT("memory ran out"),
                                                  .out_of_memory = true };

size_t message_headers_size(struct http_headers headers)
{
    size_t size = headers.count * sizeof(struct http_header);
    for (uint32_t i = 0; i < headers.count; i++)
        size += headers.items[i].name.len + headers.items[i].value.len;
    return size;
}

struct http_headers message_copy_headers(struct http_headers headers, struct http_header *storage,
                                         char **next)
{
    for (uint32_t i = 0; i < headers.count; i++) {
        storage[i].name = str_put(next, headers.items[i].name);
        storage[i].value = str_put(next, headers.items[i].value);
    }
    return (struct http_headers){ storage, headers.count };
}

static size_t outgoing_size(const struct outgoing *outgoing)
{
    return sizeof *outgoing + message_headers_size(outgoing->headers) + outgoing->body.len;
}

const struct outgoing *outgoing_copy(const struct outgoing *outgoing)
{
    struct outgoing *copy = memory_alloc(outgoing_size(outgoing));
    if (!copy)
        return NULL;
    char *next = (char *)(copy + 1) + outgoing->headers.count * sizeof(struct http_header);
    *copy = *outgoing;
    copy->headers = message_copy_headers(outgoing->headers, (void *)(copy + 1), &next);
    copy->body = str_put(&next, outgoing->body);
    body_source_retain(copy->source);
    return copy;
}

void outgoing_free(const struct outgoing *copy)
{
    if (!copy)
        return;
    body_source_release(copy->source);
    memory_free((void *)copy, outgoing_size(copy));
}

static size_t result_size(const struct fetch_result *result)
{
    return sizeof *result + message_headers_size(result->headers) + result->content_type.len +
           result->reason.len;
}

const struct fetch_result *fetch_result_copy(const struct fetch_result *result)
{
    struct fetch_result *copy = memory_alloc(result_size(result));
    if (!copy)
        return &fetch_out_of_memory;
    char *next = (char *)(copy + 1) + result->headers.count * sizeof(struct http_header);
    *copy = *result;
    copy->headers = message_copy_headers(result->headers, (void *)(copy + 1), &next);
    copy->content_type = str_put(&next, result->content_type);
    copy->reason = str_put(&next, result->reason);
    if (copy->body)
        blob_retain(copy->body);
    return copy;
}

void fetch_result_free(const struct fetch_result *copy)
{
    if (!copy || copy == &fetch_out_of_memory)
        return;
    blob_release(copy->body);
    memory_free((void *)copy, result_size(copy));
}
