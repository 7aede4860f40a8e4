//! statekeep.
