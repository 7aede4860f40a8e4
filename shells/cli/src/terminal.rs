//! The terminal: colour, progress and questions. All that we print passes through here.

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use statekeep::{Progress, ProgressEvent};

use crate::signals;
use crate::text::escape;

/// What a colour means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Warning,
    Bad,
}

/// Escapes `text` and colours it. The output streams drop colour where it is not wanted.
pub fn paint(tone: Tone, text: &str) -> String {
    let style = match tone {
        Tone::Plain => Style::new(),
        Tone::Heading => Style::new().bold(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default().bold(),
    };
    format!("{style}{}{style:#}", escape(text))
}

/// How many columns a table or a sentence may take.
pub const WIDTH: usize = 80;

/// On a terminal, `text` broken between words. Elsewhere a program may be searching it.
pub fn folded(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    if io::stdout().is_terminal() { textwrap::fill(text, options) } else { text.into() }
}

/// Writes text that was already escaped to stdout.
pub fn print(painted: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(painted.as_bytes()).and_then(|()| stdout.flush())
}

/// Writes a line to stderr. There is nowhere to report a failure to.
pub fn tell(message: &str) {
    let _ = writeln!(anstream::stderr(), "{}", escape(message));
}

pub fn labelled(tone: Tone, label: &str, message: &str) {
    let _ = writeln!(anstream::stderr(), "{} {}", paint(tone, label), escape(message));
}

pub fn warn(message: &str) {
    labelled(Tone::Warning, "warning:", message);
}

/// A progress bar on stderr, if that is a terminal, whose work Ctrl-C cancels.
pub struct Meter {
    bar: ProgressBar,
    progress: Progress,
}

impl Meter {
    pub fn new(visible: bool) -> Self {
        let target =
            if visible { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let bar = ProgressBar::with_draw_target(None, target);
        let drawn = bar.clone();
        let progress = if bar.is_hidden() {
            Progress::default()
        } else {
            Progress::new(move |event| draw(&drawn, event))
        };
        signals::cancel_on_ctrl_c(progress.clone());
        Self { bar, progress }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Asks for one line. The end of input is an empty answer.
    pub fn ask(&self, question: &str) -> String {
        let _ = write!(io::stderr(), "{}", escape(question));
        let mut answer = String::new();
        let _ = signals::abruptly(|| io::stdin().read_line(&mut answer));
        answer.trim().to_owned()
    }
}

fn draw(bar: &ProgressBar, event: ProgressEvent<'_>) {
    if bar.is_finished() || bar.message() != event.task {
        let template =
            if event.total == 0 { "{msg}..." } else { "{msg} {bar:30} {percent:>3}%, {eta} left" };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style);
        }
        bar.reset();
        bar.set_message(event.task.to_owned());
    }
    bar.set_length(event.total);
    bar.set_position(event.done);
}
