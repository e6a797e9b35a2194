/* The half of text.h that is about numbers and quantities. */
#include "common/base/digits.h"
#include "common/base/shortest.h"
#include "common/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

const char lp_digit_pairs[201] =
    "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
    "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
    "8081828384858687888990919293949596979899";

const uint64_t lp_powers_of_ten[20] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                       1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};

#define EIGHT_ZEROS UINT64_C(0x3030303030303030)
#define TEN_TO_THE_8 100000000

/* The eight digits of a number below 10^8, as a byte each from 0 to 9: it is halved three times over. */
static inline uint64_t eight_digits(uint64_t number) {
    uint64_t fours = number / 10000 | number % 10000 << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007f0000007f;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;
    return tens | (twos - 10 * tens) << 8;
}

/* Each of the next three stores eight bytes at a time, whatever its length, and returns the end. */

static inline uint8_t *write_padded(uint8_t *at, uint64_t number) {
    return mempcpy(at, &(uint64_t){eight_digits(number) | EIGHT_ZEROS}, 8);
}

static inline uint8_t *write_unpadded(uint8_t *at, uint64_t number) {
    uint64_t digits = eight_digits(number);
    unsigned zeros = (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    memcpy(at, &(uint64_t){(digits | EIGHT_ZEROS) >> 8 * zeros}, 8);
    return at + 8 - zeros;
}

static inline uint8_t *write_uint(uint8_t *at, uint64_t number) {
    if (number < TEN_TO_THE_8)
        return write_unpadded(at, number);
    uint64_t high = number / TEN_TO_THE_8;
    at = high < TEN_TO_THE_8 ? write_unpadded(at, high)
                             : write_padded(write_unpadded(at, high / TEN_TO_THE_8), high % TEN_TO_THE_8);
    return write_padded(at, number % TEN_TO_THE_8);
}

enum { MOST_INT_BYTES = 24 };

void lp_put_uint(lp_buf *out, uint64_t number) {
    uint8_t *at = lp_buf_reserve(out, MOST_INT_BYTES);
    out->len += (size_t)(write_uint(at, number) - at);
}

void lp_put_int(lp_buf *out, int64_t number) {
    uint8_t *at = lp_buf_reserve(out, MOST_INT_BYTES);
    *at = '-';
    out->len +=
        (size_t)(write_uint(at + (number < 0), number < 0 ? -(uint64_t)number : (uint64_t)number) - at);
}

double lp_half_to_double(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    double magnitude = exponent == 0    ? ldexp(fraction, -24)
                       : exponent == 31 ? (fraction ? NAN : INFINITY)
                                        : ldexp(fraction + 1024, exponent - 25);
    return half & 0x8000 ? -magnitude : magnitude;
}

uint16_t lp_half_from_double(double number) {
    int sign = signbit(number) ? 0x8000 : 0;
    double magnitude = fabs(number);
    if (!(magnitude < 65520))
        return (uint16_t)(sign | (isnan(number) ? 0x7e00 : 0x7c00));
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    /* The significand's leading one, or a carry from rounding, adds itself to the exponent field. */
    return (uint16_t)(sign | (((exponent + 14) << 10) + (int)rint(ldexp(magnitude, 10 - exponent))));
}

/* The decimal with the fewest digits that rounds to this half. At a power of two it may be the farther one.
 */
static double shortest_half(double number) {
    uint16_t half = lp_half_from_double(number);
    int leading = (int)floor(log10(fabs(number)));
    for (int exponent = leading; exponent > leading - 5; exponent--) {
        double unit = (double)lp_powers_of_ten[abs(exponent)];
        double nearest = rint(exponent < 0 ? number * unit : number / unit);
        for (int farther = 0; farther <= 1; farther++) {
            double digits = nearest + copysign(farther, number);
            double candidate = exponent < 0 ? digits / unit : digits * unit;
            if (lp_half_from_double(candidate) == half)
                return candidate;
        }
    }
    return number;
}

/* Prices and measurements mostly have few digits. A decimal of at most 15 that reads back as the double is
 * its shortest, and in this range it is no longer without an exponent than with one. */
static bool put_short_decimal(lp_buf *out, double number) {
    double magnitude = fabs(number);
    if (!(magnitude >= 0.001 && magnitude < 100000))
        return false;
    int64_t scaled = (int64_t)(magnitude * TEN_TO_THE_8 + 0.5);
    if ((double)scaled / TEN_TO_THE_8 != magnitude)
        return false;
    uint8_t *start = lp_buf_reserve(out, MOST_INT_BYTES);
    *start = '-';
    uint8_t *point = write_unpadded(start + (number < 0), (uint64_t)scaled / TEN_TO_THE_8);
    uint64_t fraction = eight_digits((uint64_t)scaled % TEN_TO_THE_8);
    *point = '.';
    memcpy(point + 1, &(uint64_t){fraction | EIGHT_ZEROS}, 8);
    out->len += (size_t)(point - start) + (fraction ? 9 - (unsigned)__builtin_clzll(fraction) / 8 : 0);
    return true;
}

void lp_put_float(lp_buf *out, double number, unsigned bits) {
    if (number == 0) { /* Many parsers take "-0" for an integer and drop its sign. */
        lp_put_text(out, signbit(number) ? "-0.0" : "0");
        return;
    }
    if (bits == 64 && put_short_decimal(out, number))
        return;
    char *text = (char *)lp_buf_reserve(out, LP_SHORTEST_SIZE);
    out->len += bits == 32 ? lp_shortest_float(text, (float)number)
                           : lp_shortest_double(text, bits == 16 ? shortest_half(number) : number);
}

bool lp_parse_uint(lp_view text, uint64_t *out) {
    uint64_t number = 0;
    for (size_t i = 0; i < text.len; i++)
        if (!lp_is_digit(text.data[i]) || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, text.data[i] - '0', &number))
            return false;
    if (text.len)
        *out = number;
    return text.len > 0;
}

bool lp_parse_int(lp_view text, int64_t *out) {
    bool negative = lp_take_prefix(&text, "-");
    uint64_t magnitude;
    if (!negative)
        lp_take_prefix(&text, "+");
    if (!lp_parse_uint(text, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *out = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

typedef struct {
    const char *name;
    uint64_t factor;
} unit;

/* A number that may have a fraction, then one of the units, in any letter case. */
static bool parse_quantity(lp_view text, const unit *units, size_t unit_count, uint64_t *out) {
    char copy[48], *end;
    text = lp_view_trim(text);
    if (!text.len || text.len >= sizeof copy)
        return false;
    snprintf(copy, sizeof copy, "%.*s", LP_SHOW(text));
    double number = strtod(copy, &end);
    if (end == copy || end != copy + strspn(copy, "0123456789."))
        return false;
    end += strspn(end, " ");
    for (size_t i = 0; i < unit_count; i++)
        if (strcasecmp(end, units[i].name) == 0 && number * (double)units[i].factor < 0x1p62) {
            *out = (uint64_t)llround(number * (double)units[i].factor);
            return true;
        }
    return false;
}

bool lp_parse_size(lp_view text, uint64_t *bytes) {
#define SPELLINGS(letter, shift) \
    {letter, 1ull << (shift)}, {letter "b", 1ull << (shift)}, {letter "i", 1ull << (shift)}, { \
        letter "ib", 1ull << (shift) \
    }
    static const unit units[] = {
        {"", 1}, {"b", 1}, SPELLINGS("k", 10), SPELLINGS("m", 20), SPELLINGS("g", 30), SPELLINGS("t", 40),
    };
#undef SPELLINGS
    return parse_quantity(text, units, LP_COUNT(units), bytes);
}

bool lp_parse_duration(lp_view text, uint64_t *milliseconds) {
    static const unit units[] = {{"ms", 1},      {"s", 1000},    {"m", 60000},
                                 {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
    return parse_quantity(lp_view_is(text, "0") ? LP_LITERAL("0s") : text, units, LP_COUNT(units),
                          milliseconds);
}

lp_short_text lp_size_text(uint64_t bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned power = (unsigned)(63 - __builtin_clzll(bytes | 1)) / 10;
    lp_short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", power > 0, ldexp((double)bytes, -10 * (int)power),
             names[power]);
    return out;
}

lp_short_text lp_count_text(uint64_t count) {
    lp_short_text out = {0};
    uint8_t *at = (uint8_t *)out.text;
    for (unsigned left = lp_digit_count(count); left--;) {
        at = lp_write_digits(at, count / lp_powers_of_ten[left], 1);
        if (left && left % 3 == 0)
            *at++ = ',';
    }
    return out;
}
