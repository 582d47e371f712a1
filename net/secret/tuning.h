/* Tuning constants of net/secret/ that tests override. */
#ifndef NET_SECRET_TUNING_H
#define NET_SECRET_TUNING_H

#define TLS_RECORDS_PER_KEY (1 << 23) /* RFC 8446 allows AES-GCM about three times as many */

#endif
