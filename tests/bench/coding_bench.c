/* What compressing an answer costs its sender and its receiver, beside sending it plain over loopback TCP. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/http/coding.h"

enum { ANSWER_BYTES = 32 * 1024, REPEATS = 1000 };

static double cpu_us(void)
{
    return (double)clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_US;
}

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void measure_loopback(struct str answer)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int sender = socket(AF_INET, SOCK_STREAM, 0);
    require(listener >= 0 && sender >= 0);
    require(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 1) &&
            !getsockname(listener, (struct sockaddr *)&address, &size) &&
            !connect(sender, (struct sockaddr *)&address, size));
    int receiver = accept(listener, NULL, NULL);
    static char received[ANSWER_BYTES];
    double started = cpu_us();
    for (int i = 0; i < REPEATS; i++) {
        require(send(sender, answer.ptr, answer.len, 0) == (ssize_t)answer.len);
        require(recv(receiver, received, answer.len, MSG_WAITALL) == (ssize_t)answer.len);
    }
    printf("plain    %6zu bytes, %4.0f us to send and receive\n", answer.len, (cpu_us() - started) / REPEATS);
    close(receiver);
    close(sender);
    close(listener);
}

static void measure_coding(enum coding coding, struct str answer)
{
    struct buffer packed = { 0 };
    struct buffer plain = { 0 };
    double started = cpu_us();
    for (int i = 0; i < REPEATS; i++) {
        packed.len = 0;
        require(coding_compress(coding, answer, &packed));
    }
    double compressed = cpu_us();
    for (int i = 0; i < REPEATS; i++) {
        plain.len = 0;
        require(coding_decompress(coding, buffer_str(&packed), ANSWER_BYTES, &plain) == CODING_DONE);
    }
    printf("%-8s %6zu bytes, %4.0f us to compress, %3.0f us to decompress\n", coding_name(coding).ptr,
           packed.len, (compressed - started) / REPEATS, (cpu_us() - compressed) / REPEATS);
    buffer_free(&packed);
    buffer_free(&plain);
}

int main(void)
{
    struct buffer answer = { 0 };
    for (unsigned id = 1; answer.len < ANSWER_BYTES && !answer.failed; id++)
        buffer_format(&answer, "{\"id\":\"%u\",\"name\":\"Product %x\",\"price\":%u,\"inStock\":true},", id,
                      id * 2654435761U, id * 7919 % 10000);
    require(!answer.failed);
    answer.len = ANSWER_BYTES;
    measure_loopback(buffer_str(&answer));
    measure_coding(CODING_GZIP, buffer_str(&answer));
    measure_coding(CODING_ZSTD, buffer_str(&answer));
    buffer_free(&answer);
    return 0;
}
