//! The address rule: a wildcard host reaches the public internet, and nothing near the worker.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Networks that are private, local, or set aside for a special purpose, with their prefix lengths.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let holds = |&(network, length): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(network)) >> (32 - length) == 0
    };
    !SPECIAL_V4.iter().any(holds)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| {
        is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
    };
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        // Protocol assignments, Teredo among them, and the two ranges for documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn public(addresses: &str) -> Vec<&str> {
        addresses.split_whitespace().filter(|address| is_public(address.parse().unwrap())).collect()
    }

    #[test]
    fn no_spelling_of_a_near_address_is_public() {
        let near =
            "0.0.0.0 10.1.2.3 100.100.100.200 127.8.0.1 169.254.169.254 172.31.255.255 192.168.0.1
                    224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe
                    64:ff9b:1::1 2001::1 2002:7f00:1:: fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        assert_eq!(public(near), [""; 0]);
    }

    #[test]
    fn their_neighbours_are() {
        let far = "1.0.0.0 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255
                   ::ffff:11.0.0.0 64:ff9b::b00:0 2001:200:: 2002:b00:: 2a00::1";
        assert_eq!(public(far).len(), 11);
    }
}
