#include "indexer/sort/radix.h"

enum { FEW = 40, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void insertion_sort(lp_ranked *items, size_t count) {
    for (size_t i = 1; i < count; i++) {
        lp_ranked item = items[i];
        size_t at = i;
        for (; at && items[at - 1].rank > item.rank; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Splits on the highest bits that differ, so that shared leading bits cost nothing. */
void lp_radix_sort(lp_ranked *items, lp_ranked *scratch, size_t count) {
    if (count <= FEW) {
        insertion_sort(items, count);
        return;
    }
    uint64_t differing = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing |= items[i].rank ^ items[0].rank;
        sorted &= items[i - 1].rank <= items[i].rank;
    }
    if (sorted)
        return;
    int shift = LP_MAX(0, 64 - __builtin_clzll(differing) - DIGIT_BITS);
    size_t ends[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        ends[(items[i].rank >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        ends[digit] += ends[digit - 1];
    for (size_t i = 0; i < count; i++)
        scratch[ends[(items[i].rank >> shift) % DIGITS]++] = items[i];
    memcpy(items, scratch, count * sizeof *items);
    for (size_t digit = 0, start = 0; shift && digit < DIGITS; start = ends[digit++])
        lp_radix_sort(items + start, scratch, ends[digit] - start);
}
