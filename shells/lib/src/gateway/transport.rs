//! Where a home's control socket is, and one line of JSON over it.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

pub(crate) use platform::{Listener, connect};
use serde_json::Value;
use sha2::{Digest, Sha256};
use statekeep_sqlite::sys::fs;

/// Reads one line of at most `limit` bytes, as JSON.
pub(crate) fn read_line(stream: impl Read, limit: u64) -> io::Result<Value> {
    let mut line = Vec::new();
    BufReader::new(stream.take(limit + 1)).read_until(b'\n', &mut line)?;
    match line.len() as u64 {
        0 => Err(io::Error::other("the connection closed without a word")),
        length if length > limit => Err(io::Error::other(format!("a line is over {limit} bytes"))),
        _ => Ok(serde_json::from_slice(&line)?),
    }
}

/// Gives up on `work` after `patience`. Neither connecting nor a Windows pipe has a timeout.
pub(crate) fn within<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (done, result) = mpsc::channel();
    std::thread::Builder::new().spawn(move || done.send(work()).is_ok())?;
    result.recv_timeout(patience).unwrap_or_else(|_| {
        let message = format!("no answer in {} seconds", patience.as_secs());
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    })
}

/// The 16 hex digits by which Hermes tells one home's socket from another's.
fn fingerprint(home: &Path) -> String {
    let resolved = fs::resolve(home).unwrap_or_else(|_| home.into());
    let text = resolved.to_string_lossy();
    let text = if cfg!(windows) { text.to_lowercase().into() } else { text };
    Sha256::digest(text.as_bytes())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(unix)]
mod platform {
    use std::io;
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    use statekeep_sqlite::sys::fs;

    const SOCKET: &str = "gateway.sock";
    /// Holds the socket's path when that is too long to be in the home.
    const POINTER: &str = "gateway.sock.path";
    const LONGEST_PATH: usize = 100;
    /// Ends the thread of an exchange that was given up on.
    const LINGER: Option<Duration> = Some(Duration::from_secs(30));

    fn short_name(home: &Path) -> String {
        format!("hermes-gw-{}.sock", super::fingerprint(home))
    }

    pub(crate) fn connect(home: &Path) -> io::Result<UnixStream> {
        let pointed = fs::read_text(&home.join(POINTER), 4096).ok().flatten();
        // In a copy of a home, the pointer still leads to the original's gateway.
        let pointed = (pointed.map(|path| PathBuf::from(path.trim())))
            .filter(|path| path.ends_with(short_name(home)) && path.exists());
        let stream = UnixStream::connect(pointed.unwrap_or_else(|| home.join(SOCKET)))?;
        stream.set_read_timeout(LINGER)?;
        Ok(stream)
    }

    #[derive(Debug)]
    pub(crate) struct Listener {
        socket: UnixListener,
        files: [PathBuf; 2],
    }

    impl Listener {
        /// Replaces any socket file there is; the caller has made sure that nobody listens on it.
        pub(crate) fn bind(home: &Path) -> statekeep_sqlite::Result<Self> {
            let (mut path, pointer) = (home.join(SOCKET), home.join(POINTER));
            if path.as_os_str().len() > LONGEST_PATH {
                path = std::env::temp_dir().join(short_name(home));
                fs::write_atomic(&pointer, path.as_os_str().as_encoded_bytes())?;
            }
            fs::remove_file(&path)?;
            let socket = UnixListener::bind(&path)?;
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
            Ok(Self { socket, files: [path, pointer] })
        }

        pub(crate) fn accept(&self) -> io::Result<UnixStream> {
            let (stream, _) = self.socket.accept()?;
            stream.set_read_timeout(LINGER)?;
            stream.set_write_timeout(LINGER)?;
            Ok(stream)
        }
    }

    impl Drop for Listener {
        fn drop(&mut self) {
            self.files.iter().for_each(|file| drop(std::fs::remove_file(file)));
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::io;
    use std::path::Path;

    use interprocess::local_socket::{self, GenericNamespaced, Name, Stream, prelude::*};

    fn pipe(home: &Path) -> io::Result<Name<'static>> {
        format!("hermes-gateway-{}", super::fingerprint(home)).to_ns_name::<GenericNamespaced>()
    }

    pub(crate) fn connect(home: &Path) -> io::Result<Stream> {
        Stream::connect(pipe(home)?)
    }

    #[derive(Debug)]
    pub(crate) struct Listener(local_socket::Listener);

    impl Listener {
        pub(crate) fn bind(home: &Path) -> statekeep_sqlite::Result<Self> {
            Ok(Self(local_socket::ListenerOptions::new().name(pipe(home)?).create_sync()?))
        }

        pub(crate) fn accept(&self) -> io::Result<Stream> {
            self.0.accept()
        }
    }
}
