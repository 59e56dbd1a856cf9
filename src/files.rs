//! Small functions on the file system: atomic writes, and finding where a path leads.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use tempfile::NamedTempFile;

/// Linux gives up after as many.
const MAX_LINKS: u32 = 40;

/// New contents for a file, which take its place in one step. Dropping it changes nothing.
pub struct Replacement {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// Starts to replace the file that `path` leads to, keeping its mode and owner. A new file
    /// gets `mode`, less the umask.
    pub fn new(path: &Path, mode: u32) -> io::Result<Self> {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let temporary = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder_of(&target))?;
        if let Ok(old) = fs::metadata(&target) {
            // Only root may give a file away, but its group can often be kept.
            let _ = fchown(temporary.as_file(), None, Some(old.gid()));
            let _ = fchown(temporary.as_file(), Some(old.uid()), None);
            temporary.as_file().set_permissions(old.permissions())?;
            #[cfg(target_os = "linux")]
            copy_attributes(&target, temporary.as_file())?;
        }
        Ok(Self { temporary, target })
    }

    /// Returns where the new contents are until they are committed.
    pub fn path(&self) -> &Path {
        self.temporary.path()
    }

    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Puts the new contents on disk, in place of the old.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_data()?;
        self.temporary.persist(&self.target)?;
        sync_folder_of(&self.target);
        Ok(())
    }
}

/// Copies a file's access control list, without which its group could gain access, and the user's
/// extended attributes.
#[cfg(target_os = "linux")]
fn copy_attributes(from: &Path, to: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fsetxattr, getxattr, listxattr};

    // The kernel's limit, for the names together and for each value.
    const MAX_BYTES: usize = 64 * 1024;
    let mut names = vec![0; MAX_BYTES];
    // Some file systems have no attributes.
    let length = listxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0) {
        if name.starts_with(b"user.") || name == b"system.posix_acl_access" {
            let mut value = vec![0; MAX_BYTES];
            let length = getxattr(from, name, &mut value[..])?;
            fsetxattr(to, name, &value[..length], XattrFlags::empty())?;
        }
    }
    Ok(())
}

/// Writes a file whole or not at all. A new file gets `mode`, less the umask.
pub fn write_atomically(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let replacement = Replacement::new(path, mode)?;
    replacement.file().write_all(contents)?;
    replacement.commit()
}

/// Puts the name of a new file on disk, on the file systems that can sync a folder.
pub fn sync_folder_of(path: &Path) {
    if let Ok(folder) = File::open(folder_of(path)) {
        let _ = folder.sync_all();
    }
}

/// Returns the folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

/// Returns the nearest folder, from `folder` up, that is the top of a Git repository.
pub fn repository_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.join(".git").exists())
}

/// Joins `path` to `base` and removes `.` and `..`, without following any link.
pub fn without_dots(base: &Path, path: &Path) -> PathBuf {
    let mut joined = base.to_owned();
    for component in path.components() {
        push_component(&mut joined, component);
    }
    joined
}

/// Resolves `path` from a canonical `base`, as `canonicalize` would, but the path need not exist.
/// Returns None for a cycle of links, or a link in `/proc`.
pub fn follow_links(base: &Path, path: &Path) -> Option<PathBuf> {
    follow_counting_links(base.to_owned(), path, &mut 0)
}

fn follow_counting_links(mut at: PathBuf, path: &Path, links: &mut u32) -> Option<PathBuf> {
    for component in path.components() {
        push_component(&mut at, component);
        let Ok(target) = at.read_link() else { continue };
        *links += 1;
        // Links such as /proc/self/cwd would lead elsewhere for a command than for us.
        if *links > MAX_LINKS || at.starts_with("/proc") {
            return None;
        }
        at.pop();
        at = follow_counting_links(at, &target, links)?;
    }
    Some(at)
}

fn push_component(path: &mut PathBuf, component: Component) {
    match component {
        Component::ParentDir => {
            path.pop();
        }
        Component::CurDir => {}
        _ => path.push(component),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    #[test]
    fn a_replaced_file_keeps_its_attributes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        setxattr(file.path(), "user.note", b"kept", XattrFlags::empty()).unwrap();
        super::write_atomically(file.path(), b"new", 0o600).unwrap();
        let mut value = [0; 4];
        getxattr(file.path(), "user.note", &mut value[..]).unwrap();
        assert_eq!(&value, b"kept");
    }
}
