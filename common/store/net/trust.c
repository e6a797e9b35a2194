#include "common/store/net/trust.h"

#include "common/base/calendar.h"
#include "common/base/system.h"
#include "common/store/location.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

/* A server outlives its bundle. */
#define RELOAD_NS ((uint64_t)LP_DAY_SECONDS * LP_SECOND_NANOS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static X509_STORE *authorities;
static uint64_t loaded_ns;

static const char *bundle_path(CURL *curl) {
    const char *names[] = {"AWS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE"};
    for (size_t i = 0; i < LP_COUNT(names); i++)
        if (lp_is_set(getenv(names[i])))
            return getenv(names[i]);
    char *usual = NULL;
    curl_easy_getinfo(curl, CURLINFO_CAINFO, &usual);
    return usual;
}

/* As in libcurl, an intermediate certificate in the bundle is trusted by itself. */
static bool load(const char *path) {
    X509_STORE *fresh = X509_STORE_new();
    if (!fresh || !path || !X509_STORE_load_file(fresh, path)) {
        X509_STORE_free(fresh);
        return false;
    }
    X509_STORE_set_flags(fresh, X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_PARTIAL_CHAIN);
    X509_STORE_free(authorities);
    authorities = fresh;
    loaded_ns = lp_now_ns();
    return true;
}

CURLcode lp_trust_authorities(CURL *curl, void *ssl_context, void *unused) {
    (void)unused;
    pthread_mutex_lock(&lock);
    bool ok = ((authorities && lp_now_ns() - loaded_ns < RELOAD_NS) || load(bundle_path(curl))) &&
              SSL_CTX_set1_verify_cert_store((SSL_CTX *)ssl_context, authorities);
    pthread_mutex_unlock(&lock);
    return ok ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}
