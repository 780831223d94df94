//! Which of a driver's devices this process uses.

use firesteel_core::{Error, Result};

pub type Uuid = [u8; 16];

/// The positions in `devices` that Spark's `gpu` resource `addresses` name; all of them if there is no
/// address. `visible` is the value of `CUDA_VISIBLE_DEVICES`, or of its like.
///
/// Spark's addresses are the machine's, while a driver renumbers the devices that `visible` leaves. So
/// addresses that are all listed there mean their places in that list. Otherwise each is an ordinal or a UUID.
pub fn choose(addresses: &[String], visible: Option<&str>, devices: &[Option<Uuid>]) -> Result<Vec<usize>> {
    if addresses.is_empty() {
        return Ok((0..devices.len()).collect());
    }
    let place = |address: &str| visible?.split(',').position(|entry| entry.trim() == address.trim());
    let all_listed = addresses.iter().all(|address| place(address).is_some());
    let mut chosen = Vec::new();
    for address in addresses {
        let index = if all_listed { place(address) } else { identify(address.trim(), devices) };
        let index = index.filter(|&index| index < devices.len());
        let index = index.ok_or_else(|| unmatched(address, visible, devices))?;
        if !chosen.contains(&index) {
            chosen.push(index);
        }
    }
    Ok(chosen)
}

/// The devices that opened, or if none did, the first one's reason.
pub fn usable<T>(attempts: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut opened, mut refusal) = (Vec::new(), None);
    for attempt in attempts {
        match attempt {
            Ok(device) => opened.push(device),
            Err(cause) => refusal = refusal.or(Some(cause)),
        }
    }
    if opened.is_empty() {
        return Err(refusal.unwrap_or_else(|| Error::Absent("the driver shows no device".into())));
    }
    Ok(opened)
}

/// As in `CUDA_VISIBLE_DEVICES`, a UUID may be cut short while it stays unique.
fn identify(address: &str, devices: &[Option<Uuid>]) -> Option<usize> {
    let Some(start) = address.strip_prefix("GPU-").or_else(|| address.strip_prefix("MIG-")) else {
        return address.parse().ok();
    };
    let start = start.to_ascii_lowercase();
    let fits = |uuid: Uuid| !start.is_empty() && uuid_text(uuid).starts_with(&start);
    let mut matches = (0..devices.len()).filter(|&index| devices[index].is_some_and(fits));
    matches.next().filter(|_| matches.next().is_none())
}

fn uuid_text(uuid: Uuid) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&uuid[part])).join("-")
}

fn unmatched(address: &str, visible: Option<&str>, devices: &[Option<Uuid>]) -> Error {
    let label = |(index, uuid): (usize, &Option<Uuid>)| match uuid {
        Some(uuid) => format!("{index} (GPU-{})", uuid_text(*uuid)),
        None => index.to_string(),
    };
    let labels: Vec<_> = devices.iter().enumerate().map(label).collect();
    let seen = if labels.is_empty() { "none".to_owned() } else { labels.join(", ") };
    let limit = visible.map(|list| format!(", as its environment limits it to {list:?}")).unwrap_or_default();
    Error::Device(format!(
        "Spark's gpu address {address:?} matches no device; this process sees {seen}{limit}. \
         Check the script that discovers the gpu resource"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEVICES: [Option<Uuid>; 3] = [Some([0xab; 16]), Some([0xac; 16]), None];

    fn chosen(addresses: &[&str], visible: Option<&str>) -> Result<Vec<usize>> {
        choose(&addresses.iter().map(|&address| address.into()).collect::<Vec<_>>(), visible, &DEVICES)
    }

    #[test]
    fn no_address_means_every_device() {
        assert_eq!(chosen(&[], Some("4,5,6")), Ok(vec![0, 1, 2]));
    }

    #[test]
    fn listed_addresses_mean_their_places() {
        assert_eq!(chosen(&["0", "5"], Some("5, 1,0")), Ok(vec![2, 0]));
        assert_eq!(chosen(&["MIG-77"], Some("3,MIG-77")), Ok(vec![1]));
    }

    #[test]
    fn other_addresses_are_ordinals_or_uuids() {
        assert_eq!(chosen(&["0", "1"], Some("1,2,3")), Ok(vec![0, 1]));
        assert_eq!(chosen(&["GPU-acacacac-acac-acac-acac-acacacacacac", "MIG-AB"], None), Ok(vec![1, 0]));
    }

    #[test]
    fn a_device_named_twice_is_used_once() {
        assert_eq!(chosen(&["1", "GPU-ac", "1"], None), Ok(vec![1]));
    }

    #[test]
    fn an_address_that_matches_nothing_is_named_beside_what_is_visible() {
        for address in ["3", "7", "-1", "", "GPU-", "GPU-a", "GPU-ff", "first"] {
            let Err(Error::Device(reason)) = chosen(&[address], Some("4,5,6,7")) else { panic!("{address}") };
            for part in [&format!("{address:?}"), "0 (GPU-abababab-abab-", "4,5,6,7"] {
                assert!(reason.contains(part), "{reason}");
            }
        }
    }

    #[test]
    fn a_refusal_counts_only_where_nothing_opens() {
        let refused = |reason: &str| Error::Device(reason.into());
        assert_eq!(usable([Err(refused("old")), Ok(1)]), Ok(vec![1]));
        assert_eq!(usable::<u8>([Err(refused("old")), Err(refused("full"))]), Err(refused("old")));
        assert!(matches!(usable::<u8>([]), Err(Error::Absent(_))));
    }
}
