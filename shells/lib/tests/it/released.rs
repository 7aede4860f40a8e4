//! Programs written against a release keep compiling. Each included file names all of one
//! release's public API, so breaking any of it fails the build of these tests.

#![allow(deprecated, unused, clippy::all, reason = "generated, and only compiled")]

use statekeep::ProfileName;
use statekeep_core::{Failure, Machine, Step, World};

include!("../released/1a588d6.rs");

/// The traits that a program implements gain no required item.
struct Own;

impl Machine for Own {
    type Effect = ();
    type Reply = ();
    type Outcome = Failure;

    fn step(&self) -> Step<(), Failure> {
        Step::Finish(Failure::Busy)
    }

    fn resume(&mut self, (): ()) {}
}

impl World<Own> for Own {
    fn perform(&mut self, (): ()) {}
}

impl statekeep::GatewayHost for Own {
    fn migrate(&mut self, _: &ProfileName, _: &ProfileName) -> Result<usize, String> {
        Ok(0)
    }

    fn purge(&mut self, _: &ProfileName) -> Result<usize, String> {
        Ok(0)
    }

    fn serve(&mut self, _: &[ProfileName]) -> Result<(), String> {
        Ok(())
    }
}
