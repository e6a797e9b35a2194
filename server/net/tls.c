#include "server/net/tls.h"

#include <stdlib.h>

#include <openssl/err.h>

/* HTTP/2 allows only these under TLS 1.2. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

static int select_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_len, const uint8_t *offered,
                           unsigned offered_len, void *user) {
    (void)ssl, (void)user;
    static const uint8_t ours[] = "\x02h2\x08http/1.1";
    int outcome =
        SSL_select_next_proto((uint8_t **)chosen, chosen_len, ours, sizeof ours - 1, offered, offered_len);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* It names the option, not the path, which may be a key that was given by mistake. */
static bool cannot_load(const char *what, const char *option, lp_error *err) {
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return lp_fail(err, LP_E_NOT_FOUND, "cannot use the file that %s names as %s: %s", option, what,
                   reason ? reason : "not valid");
}

static bool load_identity(SSL_CTX *tls, const char *cert_path, const char *key_path, lp_error *err) {
    SSL_CTX_set_default_passwd_cb_userdata(tls, ""); /* An encrypted key must fail, not prompt. */
    if (SSL_CTX_use_certificate_chain_file(tls, cert_path) != 1)
        return cannot_load("a PEM certificate chain", "--tls-cert", err);
    if (SSL_CTX_use_PrivateKey_file(tls, key_path, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls) != 1)
        return cannot_load("the certificate's unencrypted PEM key", "--tls-key", err);
    return true;
}

SSL_CTX *lp_tls_load(const char *cert_path, const char *key_path, lp_error *err) {
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    if (!tls)
        abort();
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(tls, CIPHERS);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF); /* Tickets resume sessions with no state here. */
    SSL_CTX_set_alpn_select_cb(tls, select_protocol, NULL);
    if (load_identity(tls, cert_path, key_path, err))
        return tls;
    SSL_CTX_free(tls);
    return NULL;
}
