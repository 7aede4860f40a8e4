//! Making our SQLite index a NUL as another release would.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::{ptr, slice};

use rusqlite::{Connection, ffi};
use statekeep_format::fts::NulRule;

use crate::error::Result;

type Emit = unsafe extern "C" fn(*mut c_void, c_int, *const c_char, c_int, c_int, c_int) -> c_int;
type Tokenize = unsafe extern "C" fn(
    *mut ffi::Fts5Tokenizer,
    *mut c_void,
    c_int,
    *const c_char,
    c_int,
    Option<Emit>,
) -> c_int;

/// SQLite's own `trigram`, which is the same function for every connection.
static BUILT_IN: OnceLock<Option<Tokenize>> = OnceLock::new();

thread_local! {
    static RULE: Cell<NulRule> = const { Cell::new(NulRule::Skips) };
}

/// Does `work` with this rule in force, on the connections that have been through [`install`].
pub(super) fn following<T>(rule: NulRule, work: impl FnOnce() -> T) -> T {
    let before = RULE.replace(rule);
    let result = work();
    RULE.set(before);
    result
}

/// Puts our wrapper in the place of `trigram`. An index that `db` has already used keeps the original.
pub(super) fn install(db: &Connection) -> Result<()> {
    let (mut api, mut statement) = (ptr::null_mut::<ffi::fts5_api>(), ptr::null_mut());
    let mut module = ffi::fts5_tokenizer { xCreate: None, xDelete: None, xTokenize: None };
    let (mut context, name) = (ptr::null_mut(), c"trigram".as_ptr());
    // SAFETY: the connection is open. This is FTS5's documented way to its API, which lives as long
    // as the connection; each call accepts a null statement. FTS5 copies `module`, and `context` is
    // the built-in tokenizer's own.
    let code = unsafe {
        let (ask, kind) = (c"SELECT fts5(?)".as_ptr(), c"fts5_api_ptr".as_ptr());
        ffi::sqlite3_prepare_v2(db.handle(), ask, -1, &raw mut statement, ptr::null_mut());
        ffi::sqlite3_bind_pointer(statement, 1, (&raw mut api).cast(), kind, None);
        ffi::sqlite3_step(statement);
        let asked = ffi::sqlite3_extended_errcode(db.handle());
        ffi::sqlite3_finalize(statement);
        match api.as_ref().and_then(|api| api.xFindTokenizer.zip(api.xCreateTokenizer)) {
            Some((find, create))
                if find(api, name, &raw mut context, &raw mut module) == ffi::SQLITE_OK =>
            {
                BUILT_IN.get_or_init(|| module.xTokenize);
                module.xTokenize = Some(tokenize);
                create(api, name, context, &raw mut module, None)
            }
            Some(_) => ffi::SQLITE_ERROR,
            None => asked,
        }
    };
    if code != ffi::SQLITE_OK {
        return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into());
    }
    Ok(())
}

unsafe extern "C" fn tokenize(
    tokenizer: *mut ffi::Fts5Tokenizer,
    context: *mut c_void,
    flags: c_int,
    text: *const c_char,
    length: c_int,
    emit: Option<Emit>,
) -> c_int {
    let Some(Some(built_in)) = BUILT_IN.get() else { return ffi::SQLITE_ERROR };
    let text = match usize::try_from(length) {
        // SAFETY: FTS5 passes `length` readable bytes.
        Ok(length @ 1..) if !text.is_null() => unsafe {
            slice::from_raw_parts(text.cast(), length)
        },
        _ => return ffi::SQLITE_OK,
    };
    let text = RULE.get().apply(text);
    // SAFETY: the other arguments are FTS5's own, and the text is no longer than it was.
    unsafe { built_in(tokenizer, context, flags, text.as_ptr().cast(), text.len() as c_int, emit) }
}
