//! Amounts of memory and disk: as people write them, and as the disk has them.

use std::fmt;
use std::io;
use std::path::Path;
use std::str::FromStr;

use crate::{IoContext, Result};

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// A number of bytes. It parses from `512MiB` or `1.5 GB`; a bare number is GiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let number = lower.trim_end_matches(char::is_alphabetic);
        let unit = match &lower.as_bytes()[number.len()..] {
            [] => Some(1024_f64.powi(3)),
            [b'b'] => Some(1.0),
            [prefix, rest @ ..] => {
                let power = b"kmgt".iter().position(|it| it == prefix);
                match rest {
                    b"" | b"i" | b"ib" => power.map(|it| 1024_f64.powi(it as i32 + 1)),
                    b"b" => power.map(|it| 1000_f64.powi(it as i32 + 1)),
                    _ => None,
                }
            }
        };
        let bytes = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, count)| unit * count);
        match bytes.filter(|bytes| (0.0..1e18).contains(bytes)) {
            Some(bytes) => Ok(Self(bytes as u64)),
            None => Err(format!("'{text}' is not a size such as 512MiB; a bare number is GiB")),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog(1024) as usize).min(UNITS.len() - 1);
        let amount = self.0 as f64 / 1024_f64.powi(power as i32);
        let decimals = usize::from(power > 0 && amount < 100.0);
        write!(f, "{amount:.decimals$} {}", UNITS[power])
    }
}

/// Fails unless the disk of `folder` has room for `bytes` more. `purpose` completes "... needs".
pub fn require_disk(folder: &Path, bytes: u64, purpose: &str) -> Result<()> {
    let Ok(disk) = rustix::fs::statvfs(folder) else { return Ok(()) };
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // Some network file systems report no blocks at all.
    if disk.f_blocks == 0 || bytes <= free {
        return Ok(());
    }
    let cause = format!("{purpose} needs {} of disk, and {} are free", Size(bytes), Size(free));
    let folder = if folder.file_name().is_some_and(crate::durable::is_partial) {
        folder.parent().unwrap_or(folder)
    } else {
        folder
    };
    Err(io::Error::new(io::ErrorKind::StorageFull, cause)).cannot("write to", folder)
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn sizes_parse_and_print() {
        for (text, bytes) in [
            ("2", 2 << 30),
            ("0.5", 1 << 29),
            ("512MiB", 512 << 20),
            ("4g", 4 << 30),
            ("1.5 GB", 1_500_000_000),
            ("7B", 7),
            ("0", 0),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "-1", "much", "1 GiBs", "nan", "inf", "1e30"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        let printed = [7, 1536, 300 << 20].map(|bytes| Size(bytes).to_string());
        assert_eq!(printed, ["7 B", "1.5 KiB", "300 MiB"]);
    }
}
