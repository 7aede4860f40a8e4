//! `store FOLDER external|inline MEGABYTES SESSIONS PERCENT` prints the path of such a store.

use std::error::Error;

use statekeep_benches::Shape;
use statekeep_sample::Layout;

fn main() -> Result<(), Box<dyn Error>> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let [folder, layout, megabytes, sessions, percent] = &words[..] else {
        return Err("usage: store FOLDER external|inline MEGABYTES SESSIONS PERCENT".into());
    };
    let layout = Layout::ALL.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(layout));
    let shape = Shape {
        layout: layout.ok_or("the layout is external or inline")?,
        megabytes: megabytes.parse()?,
        sessions: sessions.parse()?,
        percent: percent.parse()?,
    };
    println!("{}", shape.kept_in(folder.as_ref())?.display());
    Ok(())
}
