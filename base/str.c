#include "base/str.h"

#include <sys/param.h>

int str_compare(struct str a, struct str b)
{
    size_t shared = a.len < b.len ? a.len : b.len;
    int order = shared ? memcmp(a.ptr, b.ptr, shared) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

bool str_ends_with(struct str s, struct str suffix)
{
    return suffix.len == 0 ||
           (s.len >= suffix.len && memcmp(s.ptr + s.len - suffix.len, suffix.ptr, suffix.len) == 0);
}

bool str_equal_ignoring_case(struct str a, struct str b)
{
    if (a.len != b.len)
        return false;
    /* Mostly the case is the same too. */
    size_t i = 0;
    while (i + 8 <= a.len && memcmp(a.ptr + i, b.ptr + i, 8) == 0)
        i += 8;
    for (; i < a.len; i++)
        if (a.ptr[i] != b.ptr[i] && str_lower_char(a.ptr[i]) != str_lower_char(b.ptr[i]))
            return false;
    return true;
}

bool str_starts_with_ignoring_case(struct str s, struct str prefix)
{
    return s.len >= prefix.len && str_equal_ignoring_case((struct str){ s.ptr, prefix.len }, prefix);
}

size_t str_count_digits(struct str s, size_t start)
{
    size_t end = start;
    while (end < s.len && s.ptr[end] >= '0' && s.ptr[end] <= '9')
        end++;
    return end - start;
}

struct str str_folder(struct str path)
{
    while (path.len > 0 && path.ptr[path.len - 1] != '/')
        path.len--;
    return path;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct str str_trim(struct str s)
{
    while (s.len && is_blank(s.ptr[0]))
        s = (struct str){ s.ptr + 1, s.len - 1 };
    while (s.len && is_blank(s.ptr[s.len - 1]))
        s.len--;
    return s;
}

static bool same_letter(char a, char b)
{
    return str_lower_char(a) == str_lower_char(b);
}

size_t edit_distance(struct str a, struct str b)
{
    a.len = MIN(a.len, EDIT_DISTANCE_MAX_LENGTH);
    b.len = MIN(b.len, EDIT_DISTANCE_MAX_LENGTH);
    size_t rows[3][EDIT_DISTANCE_MAX_LENGTH + 1];
    for (size_t j = 0; j <= b.len; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.len; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b.len; j++) {
            size_t replaced = above[j - 1] + !same_letter(a.ptr[i - 1], b.ptr[j - 1]);
            row[j] = MIN(replaced, MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a.ptr[i - 1], b.ptr[j - 2]) &&
                same_letter(a.ptr[i - 2], b.ptr[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a.len % 3][b.len];
}
