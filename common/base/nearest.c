#include "common/base/nearest.h"

#include <ctype.h>

enum { MOST_SLIPS = 2, CHARACTERS_A_SLIP = 3, LONGEST_NAME = 128 };

/* False for a name that is too long to have been typed. */
static bool fold(lp_view name, uint8_t space[LONGEST_NAME], lp_view *out) {
    if (name.len > LONGEST_NAME)
        return false;
    size_t len = 0;
    for (size_t i = 0; i < name.len; i++)
        if (name.data[i] != '_' && name.data[i] != '-' && name.data[i] != ' ')
            space[len++] = (uint8_t)tolower(name.data[i]);
    *out = (lp_view){space, len};
    return true;
}

static bool is_within(lp_view a, lp_view b, unsigned slips) {
    while (a.len && b.len && *a.data == *b.data) {
        a = lp_view_from(a, 1);
        b = lp_view_from(b, 1);
    }
    if (!a.len || !b.len)
        return a.len + b.len <= slips;
    if (!slips--)
        return false;
    bool swapped = a.len > 1 && b.len > 1 && a.data[0] == b.data[1] && a.data[1] == b.data[0];
    return is_within(lp_view_from(a, 1), b, slips) || is_within(a, lp_view_from(b, 1), slips) ||
           is_within(lp_view_from(a, 1 + swapped), lp_view_from(b, 1 + swapped), slips);
}

bool lp_nearest_offer(lp_nearest *nearest, const char *name) {
    uint8_t space[2][LONGEST_NAME];
    lp_view typed, known;
    if (!fold(nearest->typed, space[0], &typed) || !fold(lp_view_of(name), space[1], &known))
        return false;
    size_t too_many = nearest->name ? nearest->slips : LP_MIN(typed.len / CHARACTERS_A_SLIP, MOST_SLIPS) + 1;
    for (unsigned slips = 0; slips < too_many; slips++) {
        if (is_within(typed, known, slips)) {
            nearest->name = name;
            nearest->slips = slips;
            return true;
        }
    }
    return false;
}
