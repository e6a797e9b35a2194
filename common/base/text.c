/* The half of text.h that is about escaping bytes. */
#include "common/base/text.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#define REPLACEMENT "\xef\xbf\xbd"

void lp_put_hex(lp_buf *out, lp_view bytes) {
    uint8_t *text = lp_buf_reserve(out, 2 * bytes.len);
    for (size_t i = 0; i < bytes.len; i++) {
        text[2 * i] = "0123456789abcdef"[bytes.data[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[bytes.data[i] & 15];
    }
    out->len += 2 * bytes.len;
}

/* The byte that two hex digits spell, or -1. */
static int hex_byte(const uint8_t *digits) {
    int high = OPENSSL_hexchar2int(digits[0]), low = OPENSSL_hexchar2int(digits[1]);
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

bool lp_parse_hex(lp_view text, lp_buf *out) {
    for (lp_view pair; lp_take(&text, 2, &pair);) {
        int byte = hex_byte(pair.data);
        if (byte < 0)
            return false;
        lp_put_u8(out, (uint8_t)byte);
    }
    return text.len == 0;
}

void lp_put_base64(lp_buf *out, lp_view bytes) {
    /* In pieces, since OpenSSL counts in ints. */
    for (lp_view piece; bytes.len && lp_take(&bytes, LP_MIN(bytes.len, 3 << 20), &piece);) {
        uint8_t *text = lp_buf_reserve(out, piece.len / 3 * 4 + 5);
        out->len += (size_t)EVP_EncodeBlock(text, piece.data, (int)piece.len);
    }
}

void lp_put_base64url(lp_buf *out, lp_view bytes) {
    size_t start = out->len;
    lp_put_base64(out, bytes);
    while (out->len > start && out->data[out->len - 1] == '=')
        out->len--;
    for (size_t i = start; i < out->len; i++)
        out->data[i] = out->data[i] == '+' ? '-' : out->data[i] == '/' ? '_' : out->data[i];
}

bool lp_parse_base64(lp_view text, lp_buf *out) {
    for (int i = 0; i < 2 && lp_view_ends_with(text, LP_LITERAL("=")); i++)
        text.len--;
    if (text.len % 4 == 1 || text.len > INT_MAX / 2)
        return false;
    size_t padded = (text.len + 3) / 4 * 4;
    uint8_t *bytes = lp_buf_reserve(out, 2 * padded), *standard = bytes + padded;
    memset(standard, 'A', padded);
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        standard[i] = c == '-' ? '+' : c == '_' ? '/' : c;
        if (!isalnum(c) && standard[i] != '+' && standard[i] != '/')
            return false;
    }
    if (EVP_DecodeBlock(bytes, standard, (int)padded) < 0)
        return false;
    size_t len = text.len * 3 / 4;
    out->len += len;
    return text.len == padded || bytes[len] == 0; /* No encoder leaves bits over, but most plain words do. */
}

void lp_put_percent_encoded(lp_buf *out, lp_view text, const char *keep) {
    uint8_t *at = lp_buf_reserve(out, 3 * text.len);
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (isalnum(c) || (c && (strchr("-._~", c) || (keep && strchr(keep, c))))) {
            *at++ = c;
            continue;
        }
        *at++ = '%';
        *at++ = "0123456789ABCDEF"[c >> 4];
        *at++ = "0123456789ABCDEF"[c & 15];
    }
    out->len = (size_t)(at - out->data);
}

void lp_put_percent_decoded(lp_buf *out, lp_view text, bool plus_is_space) {
    uint8_t *at = lp_buf_reserve(out, text.len);
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        int escaped = c == '%' && i + 2 < text.len ? hex_byte(text.data + i + 1) : -1;
        *at++ = escaped >= 0 ? (uint8_t)escaped : c == '+' && plus_is_space ? ' ' : c;
        i += escaped >= 0 ? 2 : 0;
    }
    out->len = (size_t)(at - out->data);
}

/* Moves one character that is not ASCII. An invalid one's longest valid start becomes one U+FFFD. */
static void move_wide_character(lp_buf *out, lp_view *text) {
    uint8_t lead = text->data[0];
    size_t needed = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4, len = 1;
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (; len < LP_MIN(needed, text->len) && text->data[len] >= low && text->data[len] <= high; len++) {
        low = 0x80;
        high = 0xbf;
    }
    lp_put_view(out, len == needed ? (lp_view){text->data, len} : LP_LITERAL(REPLACEMENT));
    *text = lp_view_from(*text, len);
}

void lp_put_utf8(lp_buf *out, lp_view text) {
    while (text.len) {
        size_t ascii = 0;
        while (ascii + 8 <= text.len && !(lp_load_u64(text.data + ascii) & 0x8080808080808080))
            ascii += 8;
        while (ascii < text.len && text.data[ascii] < 0x80)
            ascii++;
        lp_put(out, text.data, ascii);
        text = lp_view_from(text, ascii);
        if (text.len)
            move_wide_character(out, &text);
    }
}

static void put_escape(lp_buf *out, uint8_t c) {
    static const char letters[] = {['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (c < sizeof letters && letters[c]) {
        lp_put(out, (char[]){'\\', letters[c]}, 2);
    } else {
        lp_put_text(out, "\\u00");
        lp_put_hex(out, (lp_view){&c, 1});
    }
}

/* The top bit of the first byte that is a control character, a quote, a backslash or not ASCII. */
static uint64_t special_bytes(uint64_t word) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t quotes = word ^ ones * '"', slashes = word ^ ones * '\\';
    return (word | (word - ones * ' ') | (quotes - ones) | (slashes - ones)) & ones * 0x80;
}

/* Four moves that overlap cover from 4 to 16 bytes, with no branch on the length. Says whether JSON takes
 * them as they are. */
static inline bool copy_short(uint8_t *out, lp_view text) {
    size_t inner = text.len >= 8 ? 4 : 0, places[] = {0, inner, text.len - 4 - inner, text.len - 4};
    uint64_t parts[LP_COUNT(places)];
#pragma GCC unroll 4
    for (size_t i = 0; i < LP_COUNT(places); i++) {
        parts[i] = lp_load_u32(text.data + places[i]);
        memcpy(out + places[i], &parts[i], 4);
    }
    return !(special_bytes(parts[0] | parts[1] << 32) | special_bytes(parts[2] | parts[3] << 32));
}

/* Copies the start of `text` that JSON takes as it is, eight bytes at a time, and returns its length. */
static size_t copy_plain(uint8_t *out, lp_view text) {
    if (text.len < 8) {
        size_t len = 0;
        for (; len < text.len && !(special_bytes(text.data[len]) & 0x80); len++)
            out[len] = text.data[len];
        return len;
    }
    for (size_t at = 0;; at = LP_MIN(at + 8, text.len - 8)) {
        uint64_t word = lp_load_u64(text.data + at), special = special_bytes(word);
        memcpy(out + at, &word, 8);
        if (special)
            return at + (size_t)__builtin_ctzll(special) / 8;
        if (at + 8 == text.len)
            return text.len;
    }
}

typedef int8_t text_block __attribute__((vector_size(16)));

static inline bool any_of(text_block flags) {
    uint64_t halves[2];
    memcpy(halves, &flags, sizeof halves);
    return halves[0] | halves[1];
}

/* Strings that hold JSON are full of quotes. This moves blocks that need no more than a backslash before some
 * of their bytes, without a branch for each. */
static void move_quoted_blocks(lp_buf *out, lp_view *text) {
    for (text_block block; text->len >= sizeof block; *text = lp_view_from(*text, sizeof block)) {
        const uint8_t *bytes = text->data;
        memcpy(&block, bytes, sizeof block);
        text_block escaped = (block == '"') | (block == '\\');
        if (any_of(block < ' ') || !any_of(escaped))
            return;
        uint8_t *at = lp_buf_reserve(out, 2 * sizeof block);
#pragma GCC unroll 16
        for (size_t i = 0; i < sizeof block; i++) {
            *at = '\\';
            at -= escaped[i];
            *at++ = bytes[i];
        }
        out->len = (size_t)(at - out->data);
    }
}

/* `text` starts with a byte that JSON does not take as it is. */
static void put_escaped(lp_buf *out, lp_view text) {
    while (text.len) {
        size_t before = text.len;
        if (text.data[0] >= 0x80)
            move_wide_character(out, &text);
        else
            move_quoted_blocks(out, &text);
        if (text.len == before) {
            put_escape(out, text.data[0]);
            text = lp_view_from(text, 1);
        }
        size_t plain = copy_plain(lp_buf_reserve(out, text.len), text);
        out->len += plain;
        text = lp_view_from(text, plain);
    }
}

void lp_put_json_string(lp_buf *out, lp_view text) {
    uint8_t *at = lp_buf_reserve(out, text.len + 2);
    bool is_done = text.len >= 4 && text.len <= 16 && copy_short(at + 1, text);
    size_t plain = is_done ? text.len : copy_plain(at + 1, text);
    at[0] = at[1 + plain] = '"';
    out->len += 1 + plain + (plain == text.len);
    if (plain < text.len) {
        put_escaped(out, lp_view_from(text, plain));
        lp_put_u8(out, '"');
    }
}

void lp_put_printable(lp_buf *out, lp_view text) {
    while (text.len) {
        uint8_t c = text.data[0];
        bool high_control = c == 0xc2 && text.len > 1 && (text.data[1] & 0xe0) == 0x80;
        if (c >= 0x80 && !high_control) {
            move_wide_character(out, &text);
            continue;
        }
        if (high_control || iscntrl(c))
            put_escape(out, text.data[high_control]);
        else
            lp_put_u8(out, c);
        text = lp_view_from(text, 1 + high_control);
    }
}
