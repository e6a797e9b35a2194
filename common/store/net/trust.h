/* The certificate authorities that every connection trusts. libcurl would parse the bundle again for each
 * blocking handle, which takes longer than a round trip. */
#pragma once

#include <curl/curl.h>

/* A CURLOPT_SSL_CTX_FUNCTION, for a handle that has no bundle of its own. Any thread. */
CURLcode lp_trust_authorities(CURL *curl, void *ssl_context, void *unused);
