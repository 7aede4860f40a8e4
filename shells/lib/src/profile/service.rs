//! The systemd unit, launchd agent or scheduled task that keeps a profile's gateway running.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use statekeep_core::profile::ProfileName;
use statekeep_sqlite::sys::fs;
use statekeep_sqlite::{Error, Result};

use crate::home::Layout;
use crate::identity::Rewrite;

const LIMIT: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug)]
enum Supervisor {
    Systemd,
    Launchd,
    TaskScheduler,
}

#[derive(Debug)]
pub(super) struct Service {
    pub(super) path: PathBuf,
    supervisor: Supervisor,
    label: String,
}

/// The user's services for `name`, whose folder is now at `folder`.
pub(super) fn of(layout: &Layout, name: &ProfileName, folder: &Path) -> Result<Vec<Service>> {
    let Some(user_home) = layout.user_home() else { return Ok(Vec::new()) };
    let moved_config = std::env::var_os("XDG_CONFIG_HOME")
        .filter(|_| std::env::home_dir().as_deref() == Some(user_home))
        .map(PathBuf::from);
    let mut candidates = Vec::new();
    let mut add = |supervisor, dir: PathBuf, label: String, extension: &str| {
        candidates.push(Service {
            path: dir.join(format!("{label}.{extension}")),
            supervisor,
            label,
        });
    };
    for config in moved_config.into_iter().chain([user_home.join(".config")]) {
        add(
            Supervisor::Systemd,
            config.join("systemd/user"),
            format!("hermes-gateway-{name}"),
            "service",
        );
    }
    add(
        Supervisor::Launchd,
        user_home.join("Library/LaunchAgents"),
        format!("ai.hermes.gateway-{name}"),
        "plist",
    );
    add(
        Supervisor::TaskScheduler,
        folder.join("gateway-service"),
        format!("Hermes_Gateway_{name}"),
        "cmd",
    );
    candidates.dedup_by(|a, b| a.path == b.path);
    let mut services = Vec::new();
    for service in candidates {
        if is_for(layout, name, &service.path)? {
            services.push(service);
        }
    }
    Ok(services)
}

/// A unit for all users, which only an administrator should remove.
pub(super) fn system_wide(layout: &Layout, name: &ProfileName) -> Result<Option<PathBuf>> {
    let unit = PathBuf::from(format!("/etc/systemd/system/hermes-gateway-{name}.service"));
    Ok(is_for(layout, name, &unit)?.then_some(unit))
}

/// Two roots with a profile of one name share a service name, so the file must say which it runs.
fn is_for(layout: &Layout, name: &ProfileName, file: &Path) -> Result<bool> {
    let Some(bytes) = fs::read_if_ours(file, LIMIT)? else { return Ok(false) };
    let text = String::from_utf8_lossy(&bytes);
    let linked = layout.usual_dir().filter(|_| layout.is_usual());
    let mut homes = (linked.iter().map(PathBuf::as_path).chain([layout.dir()]))
        .map(|dir| dir.join("profiles").join(name.as_str()));
    if text.contains("HERMES_HOME") {
        return Ok(homes.any(|home| text.contains(&*home.to_string_lossy())));
    }
    Ok(layout.user_home_for(name).is_some())
}

impl Service {
    pub(super) fn is_running(&self) -> bool {
        match self.supervisor {
            Supervisor::Systemd => systemctl(&["is-active", &self.label]),
            Supervisor::Launchd => run(Command::new("launchctl").args(["list", &self.label])),
            Supervisor::TaskScheduler => false,
        }
    }

    /// Returns whether its supervisor agreed.
    pub(super) fn start(&self) -> bool {
        match self.supervisor {
            Supervisor::Systemd => systemctl(&["start", &self.label]),
            Supervisor::Launchd => run(Command::new("launchctl").arg("load").arg(&self.path)),
            Supervisor::TaskScheduler => false,
        }
    }

    /// Whether another service has the name that its twin would get.
    pub(super) fn is_twin_taken(&self, rename: &Rewrite) -> Result<bool> {
        let text = rename.service(&fs::read_text(&self.path, LIMIT)?.unwrap_or_default());
        Ok(fs::read_text(&self.twin(rename), LIMIT)?.is_some_and(|there| there != text))
    }

    fn twin(&self, rename: &Rewrite) -> PathBuf {
        let path = self.path.with_file_name(rename.service(&self.label));
        path.with_added_extension(self.path.extension().unwrap_or_default())
    }

    /// Keeps a copy that no supervisor reads.
    pub(super) fn keep(&self) -> Result<PathBuf> {
        let kept = fs::suffixed(&self.path, ".old");
        fs::write_atomic(&kept, &fs::read(&self.path, LIMIT)?.unwrap_or_default()).map(|()| kept)
    }

    /// Writes its twin for a new name, with its overrides, and enables that if this one is. `None`
    /// for a scheduled task, which is not a file.
    pub(super) fn copy(&self, rename: &Rewrite) -> Result<Option<PathBuf>> {
        let (label, path) = (rename.service(&self.label), self.twin(rename));
        let renamed = |file: &Path| {
            Ok::<_, Error>(rename.service(&fs::read_text(file, LIMIT)?.unwrap_or_default()))
        };
        let text = renamed(&self.path)?;
        if matches!(self.supervisor, Supervisor::TaskScheduler) {
            return Ok(None);
        }
        let (overrides, moved) = (fs::suffixed(&self.path, ".d"), fs::suffixed(&path, ".d"));
        for file in &fs::list(&overrides)? {
            // A failed look must not pass for "no file", since the old folder is removed below.
            if !fs::metadata(file)?.is_some_and(|found| found.is_file()) {
                continue;
            }
            fs::create_dirs(fs::parent(&path), &moved)?;
            fs::write_atomic(
                &moved.join(file.file_name().unwrap_or_default()),
                renamed(file)?.as_bytes(),
            )?;
        }
        fs::write_atomic(&path, text.as_bytes())?;
        if matches!(self.supervisor, Supervisor::Systemd) && systemctl(&["is-enabled", &self.label])
        {
            systemctl(&["enable", &label]);
        }
        fs::remove_tree(&overrides)?;
        Ok(Some(path))
    }

    /// A supervisor that is missing or refuses is no error: what matters is whether the gateway
    /// still runs, and that is looked at next.
    pub(super) fn stop(&self) -> bool {
        match self.supervisor {
            Supervisor::Systemd => systemctl(&["stop", &self.label]),
            Supervisor::Launchd => run(Command::new("launchctl").arg("unload").arg(&self.path)),
            Supervisor::TaskScheduler => {
                run(Command::new("schtasks").args(["/End", "/TN", &self.label]))
            }
        }
    }

    pub(super) fn remove(&self, user_home: &Path) -> Result<()> {
        match self.supervisor {
            Supervisor::Systemd => _ = systemctl(&["disable", &self.label]),
            Supervisor::Launchd => {}
            Supervisor::TaskScheduler => {
                run(Command::new("schtasks").args(["/Delete", "/F", "/TN", &self.label]));
                let startup =
                    user_home.join("AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup");
                fs::remove_file(&startup.join(format!("{}.vbs", self.label)))?;
            }
        }
        fs::remove_file(&self.path)?;
        if let Supervisor::Systemd = self.supervisor {
            systemctl(&["daemon-reload"]);
        }
        Ok(())
    }
}

fn systemctl(words: &[&str]) -> bool {
    run(Command::new("systemctl").arg("--user").args(words))
}

/// Returns whether it succeeded.
fn run(command: &mut Command) -> bool {
    let quiet = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let Ok(mut child) = quiet.spawn() else { return false };
    let started = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    let _ = child.kill();
    child.wait().is_ok_and(|status| status.success())
}
