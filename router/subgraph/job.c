#include "router/subgraph/job.h"

/* All of this is exact memory, not blocks: those would pile up as spares on the thread that frees them. */

static size_t headers_size(struct http_headers headers)
{
    size_t size = headers.count * sizeof(struct http_header);
    for (uint32_t i = 0; i < headers.count; i++)
        size += headers.items[i].name.len + headers.items[i].value.len;
    return size;
}

static struct str copy_text(struct str text, char **next)
{
    struct str copy = { text.ptr ? *next : NULL, text.len };
    memcpy(*next, str_bytes(text), text.len);
    *next += text.len;
    return copy;
}

/* Sets `next` to the end of what it has used. */
static struct http_headers copy_headers(struct http_headers headers, struct http_header *storage, char **next)
{
    *next = (char *)(storage + headers.count);
    for (uint32_t i = 0; i < headers.count; i++) {
        storage[i].name = copy_text(headers.items[i].name, next);
        storage[i].value = copy_text(headers.items[i].value, next);
    }
    return (struct http_headers){ storage, headers.count };
}

struct job *job_create(const struct http_request *request, uint64_t deadline_ms)
{
    size_t size = sizeof(struct job) + headers_size(request->headers) + request->body.len;
    struct job *job = memory_alloc(size);
    if (!job)
        return NULL;
    char *next;
    job->references = 1;
    job->size = size;
    job->deadline_ms = deadline_ms;
    job->request = *request;
    job->request.headers = copy_headers(request->headers, job->headers, &next);
    job->request.body = copy_text(request->body, &next);
    return job;
}

void job_retain(struct job *job)
{
    atomic_fetch_add(&job->references, 1);
}

void job_release(struct job *job)
{
    if (atomic_fetch_sub(&job->references, 1) > 1)
        return;
    blob_release(job->outcome.body);
    memory_free(job->outcome_storage, job->outcome_size);
    memory_free(job, job->size);
}

void job_set_outcome(struct job *job, const struct http_outcome *outcome)
{
    job->outcome_size = headers_size(outcome->headers) + outcome->content_type.len + outcome->reason.len;
    job->outcome_storage = memory_alloc(job->outcome_size);
    if (!job->outcome_storage) {
        job->outcome = http_outcome_out_of_memory;
        return;
    }
    char *next;
    job->outcome = *outcome;
    job->outcome.headers = copy_headers(outcome->headers, job->outcome_storage, &next);
    job->outcome.content_type = copy_text(outcome->content_type, &next);
    job->outcome.reason = copy_text(outcome->reason, &next);
    if (outcome->body)
        blob_retain(outcome->body);
}
