/* SHA-256, through Nettle 3 or 4. */
#ifndef TACIT_SUPPORT_DIGEST_H
#define TACIT_SUPPORT_DIGEST_H

#include <nettle/sha2.h>
#include <nettle/version.h>

/* Writes SHA256_DIGEST_SIZE bytes. */
static inline void digest_finish(struct sha256_ctx *hash, uint8_t *sum) {
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(hash, sum);
#else
    sha256_digest(hash, SHA256_DIGEST_SIZE, sum);
#endif
}

#endif
