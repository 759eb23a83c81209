//! Which addresses may be fetched from: public ones, and those that the user allows.

use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::sync::LazyLock;
use url::{Host, Url};

/// IANA's special-purpose ranges, multicast, and one cloud's host agent. For IPv6, only those that
/// lie in global unicast space.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
        172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 \
        198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split_whitespace().map(|range| range.parse().expect("it is tested")).collect()
});

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        // NAT64 carries an IPv4 address in its last four bytes.
        IpAddr::V6(six) if six.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(six.to_bits() as u32).into())
        }
        IpAddr::V6(six) if six.segments()[0] >> 13 != 1 => false,
        address => !SPECIAL.iter().any(|range| range.contains(&address)),
    }
}

/// Something private that may be fetched from after all.
#[derive(Clone, Debug)]
pub enum Exception {
    Range(IpNet),
    /// On any port, if it names none.
    Host(Host, Option<u16>),
}

impl FromStr for Exception {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(range) = text.parse().or(text.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self::Range(range));
        }
        let with_port =
            text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.map_or((text, None), |(host, port)| (host, Some(port)));
        let host = Host::parse(host).ok().filter(|_| !text.contains('*'));
        let what = "a host, a host and port, or a range such as 10.0.0.0/8";
        Ok(Self::Host(host.ok_or_else(|| format!("`{text}` is not {what}"))?, port))
    }
}

impl Exception {
    /// `address` is one that the URL's host resolves to.
    pub fn covers(&self, url: &Url, address: SocketAddr) -> bool {
        match self {
            Self::Range(range) => range.contains(&address.ip().to_canonical()),
            Self::Host(host, port) => {
                let is_host = match host {
                    Host::Domain(name) => url.domain() == Some(name),
                    Host::Ipv4(own) => address.ip() == *own,
                    Host::Ipv6(own) => address.ip() == *own,
                };
                is_host && port.is_none_or(|port| port == address.port())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_of_the_open_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 127.255.0.9 169.254.169.254 \
            172.16.0.1 172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 \
            ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2001::1 2002:7f00:1::1 \
            fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.128.0.1 172.15.255.255 172.32.0.0 \
            223.255.255.255 ::ffff:1.1.1.1 64:ff9b::101:101 2001:4860::1 2606:4700::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn an_exception_covers_what_it_names_and_no_more() {
        let url = Url::parse("http://wiki.example:81/").unwrap();
        let covers = |text: &str| {
            text.parse::<Exception>().unwrap().covers(&url, "10.0.0.5:81".parse().unwrap())
        };
        for text in ["10.0.0.0/8", "10.0.0.5", "10.0.0.5:81", "Wiki.Example", "wiki.example:81"] {
            assert!(covers(text), "{text}");
        }
        for text in ["10.0.1.0/24", "10.0.0.5:80", "example", "wiki.example:80", "::1", "[::1]:81"]
        {
            assert!(!covers(text), "{text}");
        }
        assert!("http://wiki.example/".parse::<Exception>().is_err());
    }
}
