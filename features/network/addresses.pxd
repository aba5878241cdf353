# Addresses are two words: the 16 bytes in network order, read on a little-endian processor.
from libc.stdint cimport uint64_t

from capture.records cimport MAC_PREFIX
from features.table cimport Key

cdef inline bint is_ipv4(uint64_t* address) noexcept:
    return address[0] == 0 and address[1] & 0xFFFFFFFFULL == 0xFFFF0000ULL

cdef inline bint is_unspecified(uint64_t* address) noexcept:
    return address[0] == 0 and (address[1] == 0 or address[1] == 0xFFFF0000ULL)

cdef inline bint is_private(uint64_t* address) noexcept:
    """10/8, 100.64/10, 169.254/16, 172.16/12 and 192.168/16; fc00::/7 and fe80::/10."""
    cdef uint64_t front = address[1] >> 32 & 0xFFFF
    if is_ipv4(address):
        return front & 0xFF == 10 or front & 0xC0FF == 0x4064 or front & 0xF0FF == 0x10AC or front in (0xFEA9, 0xA8C0)
    return address[0] & 0xFE == 0xFC or address[0] & 0xC0FF == 0x80FE

cdef inline bint is_nearby(uint64_t* one, uint64_t* other) noexcept:
    """In the same /16 or /64."""
    return one[0] == other[0] and (one[0] != 0 or one[1] << 16 == other[1] << 16)

cdef inline Key key_of(uint64_t* a, uint64_t* b, uint64_t tag) noexcept:
    """Either address may be NULL."""
    cdef Key key
    key.a[0], key.a[1] = a[0] if a else 0, a[1] if a else 0
    key.b[0], key.b[1] = b[0] if b else 0, b[1] if b else 0
    key.tag = tag
    return key

cdef inline Key mac_key(uint64_t mac, uint64_t* b, uint64_t tag) noexcept:
    """With a MAC address as a."""
    cdef Key key = key_of(NULL, b, tag)
    key.a[0], key.a[1] = MAC_PREFIX, mac
    return key
