//! A command's result, ready to be printed for a person or for a program.

use std::fmt::{Debug, Display};
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Map, Value, json};
use statekeep::{Error, ErrorKind};

use crate::advice;
use crate::table::Table;
use crate::terminal::{self, Tone, paint};

/// How a command ended. Of several, the greatest is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Done,
    /// The status of a command that we ran.
    Passed(u8),
    Busy,
    Failed,
    Damaged,
}

impl Status {
    pub fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Busy => Self::Busy,
            ErrorKind::Corrupt => Self::Damaged,
            _ => Self::Failed,
        }
    }

    fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Passed(code) => code,
            Self::Busy => 75,
            Self::Failed => 1,
            Self::Damaged => 3,
        }
    }
}

/// Both forms of a result. Text is escaped as it is added, so no input can steer the terminal.
#[derive(Debug, Default)]
pub struct Report {
    fields: Map<String, Value>,
    text: String,
    warnings: Vec<String>,
    error: Option<(String, String)>,
    status: Status,
    essential: bool,
    held: Vec<Box<dyn Debug>>,
}

impl Report {
    /// A report whose JSON has the fields of `value`.
    pub fn new(value: &impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(Value::Object(fields)) => Self { fields, ..Self::default() },
            Ok(other) => Self::new(&json!({ "result": other })),
            // Only a path that is not UTF-8 can cause this; the text form still works.
            Err(error) => Self::new(&json!({ "omitted": error.to_string() })),
        }
    }

    pub fn failure(error: &Error) -> Self {
        let mut report = Self::default();
        report.fail(error);
        report
    }

    /// Adds the fields of `value` to the JSON.
    pub fn extend(&mut self, value: &impl Serialize) -> &mut Self {
        self.fields.extend(Self::new(value).fields);
        self
    }

    /// Has the text printed even with `--quiet`.
    pub fn essential(&mut self) -> &mut Self {
        self.essential = true;
        self
    }

    /// Keeps the library's result until this is printed. Dropping one says that any loss in it has
    /// been told.
    pub fn hold(&mut self, result: impl Debug + 'static) -> &mut Self {
        self.held.push(Box::new(result));
        self
    }

    /// Adds a field to the JSON.
    pub fn field(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        self.fields.insert(name.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    pub fn line(&mut self, line: impl Display) -> &mut Self {
        self.toned(Tone::Plain, line)
    }

    pub fn toned(&mut self, tone: Tone, line: impl Display) -> &mut Self {
        self.text += &paint(tone, &line.to_string());
        self.text.push('\n');
        self
    }

    /// A line that holds no command, and so may be folded.
    pub fn prose(&mut self, tone: Tone, line: impl Display) -> &mut Self {
        self.toned(tone, terminal::folded(&line.to_string(), "    "))
    }

    pub fn table(&mut self, table: &Table) -> &mut Self {
        self.text += &table.render();
        self
    }

    /// Adds a warning, which goes to stderr in both forms.
    pub fn warn(&mut self, warning: impl Display) -> &mut Self {
        self.warnings.push(warning.to_string());
        self
    }

    /// Raises the exit status to at least `status`.
    pub fn status(&mut self, status: Status) -> &mut Self {
        self.status = self.status.max(status);
        self
    }

    /// Marks it failed, and keeps what it says about the work that was done.
    pub fn fail(&mut self, error: &Error) -> &mut Self {
        let (message, hint) = (error.to_string(), advice::words(&error.advice()));
        self.field(
            "error",
            json!({ "code": error.kind().code(), "message": message, "hint": hint }),
        );
        if let Some(earlier) = self.error.replace((message, hint))
            && Some(&earlier) != self.error.as_ref()
        {
            self.warn(format!("{}\n  {}", earlier.0, earlier.1));
        }
        self.status(Status::of(error))
    }

    pub fn print(self, as_json: bool, quiet: bool) -> ExitCode {
        let printed = match (as_json, quiet) {
            (true, _) => print_json(&Value::Object(self.fields)),
            (false, true) if self.status == Status::Done && !self.essential => Ok(()),
            (false, _) => terminal::print(&self.text),
        };
        self.warnings.iter().for_each(|warning| terminal::warn(warning));
        if let Some((message, hint)) = self.error.filter(|_| !as_json) {
            terminal::labelled(Tone::Bad, "error:", &message);
            terminal::labelled(Tone::Heading, "hint:", &hint);
        }
        if printed.is_err() {
            std::mem::forget(self.held);
        }
        match printed {
            // A closed pipe means that the reader has all it wants.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                terminal::labelled(
                    Tone::Bad,
                    "error:",
                    &format!("cannot write the report: {error}"),
                );
                self.status.max(Status::Failed).code().into()
            }
            _ => self.status.code().into(),
        }
    }
}

fn print_json(value: &Value) -> io::Result<()> {
    writeln!(io::stdout(), "{value:#}")
}

/// Reports a command line that did not parse, or prints the help that it asked for.
pub fn usage(error: &clap::Error) -> ExitCode {
    let ours = std::env::args_os().take_while(|word| word != "--");
    if error.use_stderr() && ours.into_iter().any(|word| word == "--json") {
        let message = error.render().to_string();
        let error = json!({ "code": "usage", "message": message.trim(), "hint": "see --help" });
        let _ = print_json(&json!({ "error": error }));
    }
    let _ = error.print();
    ExitCode::from(if error.use_stderr() { 2 } else { 0 })
}
