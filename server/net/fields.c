#include "server/net/fields.h"

#include <ctype.h>

bool lp_field_equal(lp_view a, lp_view b) {
    return a.len == b.len && (!a.len || strncasecmp((const char *)a.data, (const char *)b.data, a.len) == 0);
}

/* In thousandths, from an item's parameters. */
static unsigned quality_of(lp_view parameters) {
    for (lp_view parameter; lp_view_split(&parameters, ';', &parameter);) {
        parameter = lp_view_trim(parameter);
        if (!lp_take_prefix(&parameter, "q=0"))
            continue;
        unsigned quality = 0;
        for (size_t i = 1; i <= 3; i++)
            quality = quality * 10 +
                      (i < parameter.len && isdigit(parameter.data[i]) ? parameter.data[i] - '0' : 0);
        return quality;
    }
    return 1000;
}

size_t lp_field_negotiate(lp_view header, const char *const *offers, size_t count) {
    size_t best = count;
    unsigned best_quality = 0;
    for (lp_view item, name; lp_view_split(&header, ',', &item) && lp_view_split(&item, ';', &name);) {
        unsigned quality = quality_of(item);
        for (size_t i = 0; quality && i < count; i++) {
            bool is_better = quality > best_quality || (quality == best_quality && i < best);
            if (is_better && lp_view_is_word(name, offers[i])) {
                best = i;
                best_quality = quality;
            }
        }
    }
    return best;
}

lp_view lp_field_bearer(lp_view header) {
    lp_view scheme;
    if (!lp_view_split(&header, ' ', &scheme) || !lp_view_is_word(scheme, "bearer"))
        return (lp_view){0};
    return lp_view_trim(header);
}

lp_view lp_field_host_name(lp_view authority) {
    size_t len = authority.len;
    while (len && isdigit(authority.data[len - 1]))
        len--;
    if (len && authority.data[len - 1] == ':')
        authority.len = len - 1;
    return authority;
}
