//! Where a path really leads, whatever links and dots it is spelled with.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// As many links as Linux follows. The limit ends a loop of them.
const MAX_LINKS: usize = 40;

/// `path` without links or dots. Its end need not exist, and a link may lead to nothing yet.
pub fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut real = PathBuf::new();
    let mut links_left = MAX_LINKS;
    follow(&mut real, &absolute, &mut links_left);
    real
}

/// Walks along `path` from the folder `real`, which then is the place that was reached.
fn follow(real: &mut PathBuf, path: &Path, links_left: &mut usize) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            other => real.push(other),
        }
        if *links_left > 0
            && let Ok(target) = fs::read_link(&*real)
        {
            *links_left -= 1;
            real.pop();
            follow(real, &target, links_left);
        }
    }
}

/// Whether two descriptions are of one file or folder.
pub fn is_same(a: &Metadata, b: &Metadata) -> bool {
    a.dev() == b.dev() && a.ino() == b.ino()
}

/// Whether `path` leads to `place` or to somewhere within it. Nothing lies in what does not exist.
pub fn lies_in(path: &Path, place: &Path) -> bool {
    // Names are not compared, since mounts and letter case can give one folder several.
    let Ok(place) = fs::metadata(resolved(place)) else { return false };
    let is_the_place = |ancestor| fs::metadata(ancestor).is_ok_and(|it| is_same(&it, &place));
    resolved(path).ancestors().any(is_the_place)
}
