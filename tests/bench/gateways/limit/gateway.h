/* The speed limit: gateways that are each written for one operation. They make the router's fetches, check
 * the JSON that they read with the router's own primitives, and give its bytes. They have no schema,
 * time-outs, limits or error handling, and die on anything unexpected, such as keys in another order. */
#ifndef TESTS_BENCH_GATEWAYS_LIMIT_GATEWAY_H
#define TESTS_BENCH_GATEWAYS_LIMIT_GATEWAY_H

#include "base/json_scan.h"
#include "tests/bench/gateways/native/util.h"

enum { MAX_FETCHES = 4 };

/* One client request. Jobs are recycled with their memory, the most recently used first. */
struct job {
    struct job *next_free;
    struct peer *client;
    struct str tag;
    unsigned open_fetches;
    size_t answer_bytes;
    struct bytes answers[MAX_FETCHES];
    void *state; /* the workload's */
};

struct workload {
    const char *name;
    size_t state_size;
    void (*start)(struct job *job);
    /* Reads the value of `data` in the answer to fetch `number`, and returns the byte after it. */
    const char *(*read)(struct job *job, int number, const char *at);
    /* Called when no fetch is open, `number` being the last that was answered. */
    void (*proceed)(struct job *job, int number);
    void (*configure)(char **arguments); /* may be NULL; they end with NULL */
};

extern const struct workload blocks_workload, heavy_workload, small_workload, wide_workload;

/* Where to write a body that is at most `size` bytes longer than the job's answers together. */
char *gateway_begin(const struct job *job, size_t size);
/* Each sends the body that ends at `end`. A fetch's still lacks its last variable, the tag. */
void gateway_fetch(struct job *job, int number, struct str subgraph, char *end);
void gateway_respond(struct job *job, char *end);

static ALWAYS_INLINE char *put(char *out, struct str text)
{
    return (char *)memcpy(out, text.ptr, text.len) + text.len;
}

#define PUT(out, literal) put(out, STR(literal))
/* It is compiled for the machine at hand, so that it has all that the router chooses at run time. */
#ifdef __AVX2__
enum { HAS_AVX2 = true };
#else
enum { HAS_AVX2 = false };
#endif

static ALWAYS_INLINE char *put_padded(char *out, const char *text, size_t len)
{
    if (UNLIKELY(len > SIMD_PADDING))
        return simd_copy_long(out, text, len, HAS_AVX2);
    simd_copy_short(out, text, HAS_AVX2);
    return out + len;
}

static ALWAYS_INLINE const char *skip_short_plain(const char *at)
{
    return HAS_AVX2 ? simd_skip_short_wide_plain(at) : simd_skip_short_plain(at);
}

#define PUT_VALUE(out, literal, value) put_padded(PUT(out, literal), (value).ptr, (value).len)

/* The start of a fetch's body, up to its variables or its first representation. */
#define ROOT_FETCH(name, selection)                                                                          \
    "{\"query\":\"query " name "($tag:String){" selection "}\",\"operationName\":\"" name "\","              \
    "\"variables\":{"
#define ENTITY_FETCH(name, selection, fragments)                                                             \
    "{\"query\":\"query " name "($representations:[_Any!]!,$tag:String){_entities(representations:"          \
    "$representations){" selection "}}" fragments "\",\"operationName\":\"" name                             \
    "\",\"variables\":{\"representations\":["

/* Replaces the comma after a list's last item, if it has one, by the closing bracket. */
static inline char *close_list(char *out)
{
    out -= out[-1] == ',';
    return PUT(out, "]");
}

static inline void gateway_fetch_entities(struct job *job, int number, struct str subgraph, char *end)
{
    gateway_fetch(job, number, subgraph, PUT(close_list(end), ","));
}

static ALWAYS_INLINE const char *checked(const char *at)
{
    if (!LIKELY(at))
        die("unexpected JSON");
    return at;
}

static ALWAYS_INLINE const char *expect(const char *at, const char *text, size_t length)
{
    return checked(memcmp(at, text, length) == 0 ? at + length : NULL);
}

#define EXPECT(at, literal) expect(at, literal, sizeof(literal) - 1)

/* Steps from a list's opening bracket, or from the end of an item, to the next item or past the list. */
static ALWAYS_INLINE bool next_item(const char **at, bool is_first)
{
    if (is_first) {
        *at = EXPECT(*at, "[");
        if (**at != ']')
            return true;
    } else if (**at == ',') {
        ++*at;
        return true;
    }
    *at = EXPECT(*at, "]");
    return false;
}

#define FOR_EACH_ITEM(at) for (bool more = next_item(&(at), true); more; more = next_item(&(at), false))

/* The next index of an array, whose size is `limit`. */
static ALWAYS_INLINE size_t next_index(size_t *count, size_t limit)
{
    if (*count == limit)
        die("too many objects");
    return (*count)++;
}

static ALWAYS_INLINE const char *scan_string(const char *at)
{
    return *at == '"' ? checked(json_scan_string(at)) : EXPECT(at, "null");
}

static ALWAYS_INLINE const char *scan_number(const char *at)
{
    return checked(json_scan_short_number(at, true));
}

static ALWAYS_INLINE const char *scan_boolean(const char *at)
{
    return checked(json_scan_boolean(at));
}

static ALWAYS_INLINE const char *note_value(const char *at, const char *(*scan)(const char *at),
                                            struct str *value)
{
    const char *end = scan(at);
    *value = (struct str){ at, (size_t)(end - at) };
    return end;
}

/* Reads `literal` and the value after it. */
#define READ(at, literal, scan, value) note_value(EXPECT(at, literal), scan, value)

static ALWAYS_INLINE const char *note_string(const char *at, struct json_usual_length *usual,
                                             struct str *value)
{
    const char *text = at + 1;
    const char *end =
        *at == '"' ? text + json_foresee_length((size_t)(skip_short_plain(text) - text), usual) : NULL;
    end = !end ? EXPECT(at, "null") : LIKELY(*end == '"') ? end + 1 : checked(json_scan_string_rest(end));
    *value = (struct str){ at, (size_t)(end - at) };
    return end;
}

#define READ_STRING(at, literal, value)                                                                      \
    __extension__({                                                                                          \
        static struct json_usual_length usual_;                                                              \
        note_string(EXPECT(at, literal), &usual_, value);                                                    \
    })

static ALWAYS_INLINE const char *expect_value(const char *at, struct str value)
{
    return checked(simd_starts_with(at, value.ptr, value.len) ? at + value.len : NULL);
}

/* Reads `literal`, and after it the key that was sent. */
#define EXPECT_KEY(at, literal, key) expect_value(EXPECT(at, literal), key)

#endif
